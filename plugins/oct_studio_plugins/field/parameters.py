"""The plugin's parameters, and the names that the window shares with it."""

from dataclasses import dataclass, field
from typing import Literal

from oct_studio.figures.printout import Printout
from oct_studio.plugin.parameters import ModelChoice

TASK, FORECAST_TASK = "field", "field-forecaster"
#: How long a CNN trains on a cohort of the user's, in each fold.
STUDY_STEPS = 300
METHODS = {"map": "the RNFL map", "circle": "the circle's six sectors", "linear": "the circle, by linear regression"}


@dataclass(frozen=True)
class Parameters(ModelChoice, Printout):
    method: Literal["auto", "map", "circle", "linear"] = field(
        default="auto", metadata={"help": "auto is the circle, with the macula if there is one; linear is the paper's"}
    )
    forecast: str = field(
        default="", metadata={"help": "also forecast progression, with this shipped model or this model's folder"}
    )
