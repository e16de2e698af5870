"""One verdict for an eye, from its structure and its function, with one error rate."""

import math
from dataclasses import dataclass
from typing import Literal

from oct_studio.measure.statistics.trends import ALPHA

Level = Literal["progressing", "possible", "none-found", "cannot-tell"]
HEADLINES: dict[Level, str] = {
    "progressing": "Progressing",
    "possible": "Possible progression",
    "none-found": "No progression found",
    "cannot-tell": "Cannot tell",
}
#: Below this p-value, progression is possible.
POSSIBLE_BELOW = 0.1


@dataclass(frozen=True)
class Call:
    """A level and its p-value, which is below `ALPHA` exactly if it is `progressing`, and None if `cannot-tell`."""

    level: Level
    p_value: float | None


@dataclass(frozen=True)
class Verdict:
    whole: Call
    structure: Call
    function: Call


def judge(p_structure: float | None, p_function: float | None, structure_event: bool, function_event: bool) -> Verdict:
    """Join the two p-values by Fisher's method, as a closed test: a part progresses only if the whole eye does.

    Args:
        p_structure: None if there are too few scans.
        p_function: None if there are too few fields.
        structure_event: Whether the last scan shows a fall that no visit has confirmed yet.
        function_event: Likewise, the last field.
    """
    p_whole = p_function if p_structure is None else p_structure
    if p_structure is not None and p_function is not None:
        product = max(p_structure * p_function, 1e-300)
        p_whole = product * (1 - math.log(product))

    def part(p_value: float | None, has_event: bool) -> Call:
        if p_value is None or p_whole is None:
            return Call("cannot-tell", None)
        joined = max(p_value, p_whole)
        if joined < ALPHA:
            return Call("progressing", joined)
        return Call("possible" if has_event or p_value < POSSIBLE_BELOW else "none-found", joined)

    structure, function = part(p_structure, structure_event), part(p_function, function_event)
    whole = part(p_whole, "possible" in (structure.level, function.level))
    return Verdict(whole, structure, function)
