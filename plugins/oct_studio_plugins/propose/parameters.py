from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Parameters:
    label: str = field(default="", metadata={"help": "the id of the boundary or region", "window": False})
    examples: tuple[str, ...] = field(
        default=(), metadata={"help": "other exams in which it is marked", "path": True, "window": False}
    )
    label_set: str = field(
        default="", metadata={"help": "the label set, unless it is the measured one", "window": False}
    )
    grader: str = field(default="", metadata={"help": "whom the log names", "window": False})
    minutes: float = field(default=2.0, metadata={"help": "the longest that learning may take"})
    device: Literal["auto", "cpu", "cuda", "mps"] = field(default="auto", metadata={"help": "where it runs"})
