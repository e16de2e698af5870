from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Parameters:
    boundary: Literal[
        "corrected", "ilm", "rnfl_floor", "ipl_floor", "rpe_top", "bruchs_membrane", "choroid_floor", "lamina_floor"
    ] = field(
        default="corrected",
        metadata={"help": "what was corrected by hand, or one boundary along the whole of the reviewed B-scans too"},
    )
    label: str = field(default="", metadata={"help": "the id of a study's boundary, to spread that", "window": False})
    label_set: str = field(
        default="", metadata={"help": "the label set, unless it is the measured one", "window": False}
    )
    locked: str = field(default="", metadata={"help": "the numbers of tissues that must not change", "window": False})
    grader: str = field(default="", metadata={"help": "whom the log names", "window": False})
    device: Literal["auto", "cpu", "cuda", "mps"] = field(default="auto", metadata={"help": "where it runs"})
