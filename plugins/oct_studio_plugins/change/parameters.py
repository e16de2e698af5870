"""The choices that a user has. The window imports this, so it must not import torch."""

from dataclasses import dataclass, field
from typing import Literal

from oct_studio.figures.printout import Printout
from oct_studio.plugin.parameters import ModelChoice
from oct_studio.plugin.series_parameters import SeriesChoices


@dataclass(frozen=True)
class Parameters(Printout, SeriesChoices, ModelChoice):
    layer: Literal["auto", "rnfl", "gcc"] = field(
        default="auto", metadata={"help": "auto follows the RNFL round a disc, and GCL+IPL in a macular cube"}
    )
