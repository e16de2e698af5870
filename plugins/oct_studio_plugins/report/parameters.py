from dataclasses import dataclass, field

from oct_studio.measure.profile import Order
from oct_studio.measure.workup import Choices


@dataclass(frozen=True)
class Parameters(Choices):
    order: Order = field(default="nstin", metadata={"help": "of the circle; nstin has the temporal side in the middle"})
    fellow: str = field(default="", metadata={"help": "the other eye's file, for the both-eyes summary"})
    label_set: str = field(default="", metadata={"help": "report this label set, such as Device"})
