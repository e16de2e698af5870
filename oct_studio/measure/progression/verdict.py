"""One verdict for an eye, from its structure and its function, with one error rate."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from oct_studio.measure.statistics.trends import ALPHA

if TYPE_CHECKING:
    from oct_studio.measure.progression.function import Function
    from oct_studio.measure.progression.structure import Structure

Level = Literal["progressing", "possible", "none-found", "cannot-tell"]
HEADLINES: dict[Level, str] = {
    "progressing": "Progressing",
    "possible": "Possible progression",
    "none-found": "No progression found",
    "cannot-tell": "Cannot tell",
}
#: Below this p-value, progression is possible.
POSSIBLE_BELOW = 0.1
#: Six sectors' means show less than a map or a profile does, so they count for this much beside the fields.
_TABLE_WEIGHT = 0.5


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


def judge(structure: "Structure | None", function: "Function | None") -> Verdict:
    """Join the two p-values by a weighted Fisher's method, as a closed test: a part progresses only if the whole does.

    An event at the last visit makes progression possible, whatever the p-value.
    """
    p_structure, p_function = structure.p_value if structure else None, function.p_value if function else None
    p_whole = p_function if p_structure is None else p_structure
    if structure and p_structure is not None and p_function is not None:
        weight = _TABLE_WEIGHT if structure.layers[0].series.baseline.kind == "sectors" else 1
        product = max(p_structure**weight * p_function, 1e-100)
        if weight == 1:
            p_whole = product * (1 - math.log(product))
        else:
            p_whole = (product - weight * product ** (1 / weight)) / (1 - weight)

    def part(p_value: float | None, has_event: bool) -> Call:
        if p_value is None or p_whole is None:
            return Call("cannot-tell", None)
        joined = max(p_value, p_whole)
        if joined < ALPHA:
            return Call("progressing", joined)
        return Call("possible" if has_event or p_value < POSSIBLE_BELOW else "none-found", joined)

    scans = part(p_structure, bool(structure and structure.event))
    fields = part(p_function, bool(function and function.has_event))
    return Verdict(part(p_whole, "possible" in (scans.level, fields.level)), scans, fields)
