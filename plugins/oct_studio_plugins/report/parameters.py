"""The report's own choices. How it measures is in `Settings`."""

from dataclasses import dataclass, field

from oct_studio.figures.printout import Printout
from oct_studio.measure.structure.profile import Order


@dataclass(frozen=True)
class Parameters(Printout):
    order: Order = field(
        default="tsnit", metadata={"help": "of the circle; nstin has the temporal side in the middle", "window": False}
    )
    visit: tuple[str, ...] = field(
        default=(),
        metadata={
            "help": "exams, fields, folders or manifests; those of the same eye and day join the report",
            "path": True,
            "window": False,
        },
    )
    fellow: str = field(
        default="", metadata={"help": "the other eye's file, for the both-eyes summary", "path": True, "window": False}
    )
