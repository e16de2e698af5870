"""The plugin's parameters, and the names that the window shares with it."""

from dataclasses import dataclass, field
from typing import Literal

from oct_studio.plugin.parameters import ModelChoice

TASK, FORECAST_TASK = "field", "field-forecaster"
#: How long a CNN trains on a cohort of the user's, in each fold.
STUDY_STEPS = 300
METHODS = {"map": "the RNFL map", "circle": "the circle's six sectors", "linear": "the circle, by linear regression"}


@dataclass(frozen=True)
class Parameters(ModelChoice):
    method: Literal["auto", "map", "circle", "linear"] = field(
        default="auto", metadata={"help": "auto is map where there is one, else circle; linear is the paper's model"}
    )
    forecast: str = field(
        default="", metadata={"help": "also forecast progression, with this shipped model or this model's folder"}
    )
