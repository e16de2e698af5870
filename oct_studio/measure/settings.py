"""How an exam is measured. The window, the commands and Python all pass this one dataclass to `prepare`."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from oct_studio.core.errors import UserError
from oct_studio.core.limits import check_range

Axis = Literal["auto", "horizontal", "fovea"]
Device = Literal["auto", "cpu", "cuda", "mps"]
#: The layers whose maps can be written.
LAYERS = ("rnfl", "gcc", "retina", "rpe", "choroid")
#: The circle of Cirrus's reports.
CIRCLE_MM = 3.46


def _option(default: Any, about: str) -> Any:
    return field(default=default, metadata={"help": about})


@dataclass(frozen=True)
class Settings:
    """Each field is also a flag of every command that measures, and a keyword of the matching Python function."""

    circle_mm: float = _option(CIRCLE_MM, "the circle's diameter (default 3.46); a circle scan keeps its own")
    axis: Axis = _option("auto", "what angles count from; auto turns only the six sectors to the fovea")
    reference: str = _option("auto", "auto, a shipped reference's name, or a file from the reference command")
    magnify: bool = _option(True, "correct the scale for an axial length that you gave")
    label_set: str = _option("", "measure this label set, such as Device")
    segment_model: str = _option("", "the model for scans that need segmenting: a name, or a model's folder")
    device: Device = _option("auto", "where models run")

    def __post_init__(self) -> None:
        check_range("circle's diameter in mm", self.circle_mm, 2, 8)
        if self.axis not in get_args(Axis):
            raise UserError(f"The axis must be {' or '.join(get_args(Axis))}, not {self.axis!r}.")


DEFAULT_SETTINGS = Settings()
