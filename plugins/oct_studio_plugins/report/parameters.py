from dataclasses import dataclass, field

from oct_studio.measure.settings import Settings
from oct_studio.measure.structure.profile import Order


@dataclass(frozen=True)
class Parameters(Settings):
    order: Order = field(default="nstin", metadata={"help": "of the circle; nstin has the temporal side in the middle"})
    fellow: str = field(default="", metadata={"help": "the other eye's file, for the both-eyes summary"})
