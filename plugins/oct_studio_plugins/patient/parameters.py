"""The choices that a user has."""

from dataclasses import dataclass, field

from oct_studio.figures.printout import Printout
from oct_studio.plugin.series_parameters import SeriesChoices


@dataclass(frozen=True)
class Parameters(Printout, SeriesChoices):
    change_model: str = field(
        default="", metadata={"help": "a site's change model, for its rate of ageing", "path": True, "window": False}
    )
