"""The scale and the note that NIfTI, NRRD, MetaImage and TIFF files carry beside their pixels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oct_studio.core.exam import Exam, Scan
from oct_studio.core.facts import Facts
from oct_studio.core.parsing import parse_fact
from oct_studio.formats.scans.common import described

UM_PER = {"meter": 1e6, "mm": 1e3, "micron": 1.0, "microns": 1.0, "um": 1.0, "µm": 1.0, "\\u00B5m": 1.0}
#: What our own files note beside their spacing, as `name=value` words.
_NOTED = ("eye", "pattern", "first_bscan", "circle_order", "layer")
#: The facts that may have been assumed, by a letter each: NIfTI has room for 80 characters.
_LETTERS = {
    name[0]: name for name in ("axial_um", "lateral_um", "bscan_um", "pattern", "first_bscan", "circle_order", "eye")
}


@dataclass(frozen=True)
class StatedFacts:
    """What we write beside an array, and which of those facts were only assumed."""

    facts: Facts
    assumed: tuple[str, ...] = ()

    @property
    def note(self) -> str:
        words = [f"{name}={value}" for name, value in self.facts.known.items() if name in _NOTED]
        letters = "".join(letter for letter, name in _LETTERS.items() if name in self.assumed)
        return " ".join([*words, f"assumed={letters}"] if letters else words)


def noted(note: str) -> dict[str, str]:
    return dict(re.findall(r"(\w+)=(\w+)", note))


def exam_of(scan: Scan, steps: Sequence[float], unit: str | None, note: str) -> Exam:
    """An exam of a scan whose file gives its spacings, in axis order, in this unit or else in mm."""
    # No OCT pixel is 0.1 mm deep, so such a number is in µm whatever the header says. 1 is a placeholder.
    is_guessed = 0.1 <= steps[1] != 1 and unit in (None, "mm")
    per_unit = 1.0 if is_guessed else UM_PER[unit or "mm"]
    names, words = ("bscan_um", "axial_um", "lateral_um"), noted(note)
    facts: dict[str, Any] = {name: step * per_unit for name, step in zip(names, steps, strict=True) if 0 < step != 1}
    facts |= {name: parse_fact(name, value) for name, value in words.items() if name in _NOTED and name != "layer"}
    assumed = [name for letter, name in _LETTERS.items() if letter in words.get("assumed", "")]
    return described(scan, None, (*assumed, *names) if is_guessed else tuple(assumed), **facts)
