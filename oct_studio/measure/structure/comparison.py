"""How far label sets of one scan agree, and a set that settles between two."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oct_studio.core import boundaries, extras, surfaces
from oct_studio.core.exam import Scan
from oct_studio.core.extras import Mark, Marks
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.tissues import BOUNDARIES, LAMINA_FLOOR, LAYERS, Tissue, top_of

#: Boundaries further apart than this disagree. A scan without a scale counts 4 µm to the pixel here.
TOLERANCE_UM = 12.0
NOMINAL_UM = 4.0
#: The floors of the choroid and the lamina are faint, and may lie this many times further apart.
_SLACK = np.array([1, 1, 1, 1, 1, 3, 6], np.float32)[:, None]


@dataclass(frozen=True)
class Agreement:
    """Of one tissue, over the A-scans where both sets have its two boundaries. Differences are first less second."""

    dice: float
    mean_difference: float
    mean_absolute_difference: float


@dataclass(frozen=True)
class BoundaryAgreement:
    """Of one boundary, over the `ascans` where both sets have it. A positive difference puts the first deeper."""

    mean_difference: float
    mean_absolute_difference: float
    ascans: int


def of_surfaces(first: np.ndarray, second: np.ndarray, unit: float = 1.0) -> dict[Tissue, Agreement]:
    """From surfaces `(..., 7, ascan)` in rows. Differences are in `unit`s to the row."""
    agreements = {}
    for tissue in LAYERS:
        edges = np.stack([lines[..., top_of(tissue) + side, :].ravel() for lines in (first, second) for side in (0, 1)])
        top, floor, other_top, other_floor = edges[:, np.isfinite(edges).all(axis=0)].astype(float)
        if total := (floor - top + other_floor - other_top).sum():
            shared = (np.minimum(floor, other_floor) - np.maximum(top, other_top)).clip(0).sum()
            difference = ((floor - top) - (other_floor - other_top))[(floor > top) | (other_floor > other_top)] * unit
            agreements[tissue] = Agreement(
                float(2 * shared / total), float(difference.mean()), float(abs(difference).mean())
            )
    return agreements


def compare(scan: Scan, first: LabelSet, second: LabelSet) -> dict[Tissue, Agreement]:
    """Differences are in µm, or in pixels where the scan has no axial scale."""
    return of_surfaces(first.surfaces(), second.surfaces(), scan.geometry.axial_um or 1)


def compare_boundaries(scan: Scan, first: LabelSet, second: LabelSet) -> dict[str, BoundaryAgreement]:
    """Each boundary that both sets have, by its name in `BOUNDARIES`, whether or not they share a whole tissue."""
    one, other = (labels.surfaces().swapaxes(0, 1) for labels in (first, second))
    differences = (one - other) * (scan.geometry.axial_um or 1)
    differences[LAMINA_FLOOR, boundaries.lacks_lamina(one) & boundaries.lacks_lamina(other)] = np.nan
    shared = {name: line[np.isfinite(line)].astype(float) for name, line in zip(BOUNDARIES, differences, strict=True)}
    return {
        name: BoundaryAgreement(float(d.mean()), float(abs(d).mean()), d.size) for name, d in shared.items() if d.size
    }


def _spans_um(scan: Scan, sets: Sequence[LabelSet], bscans: slice) -> tuple[np.ndarray, np.ndarray]:
    """How far the sets lie apart at each surface `(bscan, 7, ascan)`, and where only some withhold the RNFL."""
    numbers = range(scan.shape[0])[bscans]
    lines = np.array([[labels.lines(bscan) for bscan in numbers] for labels in sets])
    spans = np.nan_to_num(np.fmax.reduce(lines) - np.fmin.reduce(lines)) * (scan.geometry.axial_um or NOMINAL_UM)
    graded = np.array([[labels.vouched(bscan)[:2].all(axis=0) for bscan in numbers] for labels in sets])
    return spans, np.asarray(graded.any(axis=0) & ~graded.all(axis=0))


def in_words(scan: Scan, sets: Sequence[LabelSet], bscan: int, ascan: int) -> str:
    """How far the sets' boundaries lie apart at most in one A-scan. Empty for a scan without a scale."""
    spans, is_contested = _spans_um(scan, sets, np.s_[bscan : bscan + 1])
    if is_contested[0, ascan]:
        return "ungradable in one set"
    return f"{spans[0, :, ascan].max():.0f} µm apart" if scan.geometry.axial_um else ""


def disputes(
    scan: Scan, sets: Sequence[LabelSet], bscans: slice = np.s_[:], limit_um: float = TOLERANCE_UM
) -> np.ndarray:
    """`(bscan, ascan)`: the sets' disagreement as a multiple of what is tolerated, so that over 1 is a dispute.

    An A-scan that only some of them can grade counts as 3.
    """
    if len(sets) < 2:
        return np.zeros((len(range(scan.shape[0])[bscans]), scan.shape[2]))
    spans, is_contested = _spans_um(scan, sets, bscans)
    return np.where(is_contested, 3, (spans / (_SLACK * limit_um)).max(axis=1))


def adjudicate(scan: Scan, first: str, second: str) -> LabelSet:
    """Each boundary midway between two sets'. Where they disagree its confidence is 0, and nothing is reviewed."""
    a, b = scan.label_sets[first], scan.label_sets[second]
    one, other = a.surfaces(), b.surfaces()
    settled = a.part()
    for bscan in np.flatnonzero((a.volume != b.volume).any(axis=(1, 2))).tolist():
        lines = _middle(one[bscan], other[bscan])
        ordered = np.where(np.isnan(lines), np.nan, np.fmax.accumulate(lines))
        whole = not np.isnan(ordered).any()
        drawn = surfaces.fill(ordered, scan.shape[1]) if whole else surfaces.fill_partial(ordered, scan.shape[1])
        settled.volume[bscan] = np.where(np.isnan(ordered).all(axis=0), a.volume[bscan], drawn)
        settled.touch(bscan)
    settled.source[:] = (a.source | b.source) & ~np.uint8(Source.SPREAD)
    settled.confidence[:] = np.where(disputes(scan, [a, b]) > 1, 0, np.nan)
    for bscan in np.flatnonzero(settled.by_hand.any(axis=1)).tolist():
        settled.drawn[bscan] = a.drawn_bits(bscan) | b.drawn_bits(bscan)
    settled.gradable[:], settled.reviewed[:], settled.bmo[:] = a.gradable & b.gradable, False, _middle(a.bmo, b.bmo)
    for bscan, changes in b.log.items():
        settled.log[bscan] = tuple(sorted({*a.log.get(bscan, ()), *changes}, key=lambda change: change.when))
    for bscan in {*a.extras, *b.extras}:
        settled.extras[bscan] = _settled_marks(a.extras.get(bscan, {}), b.extras.get(bscan, {}))
    settled.author, settled.note = f"adjudication of {first} and {second}", a.note or b.note
    return settled


def _settled_marks(first: Marks, second: Marks) -> Marks:
    """Boundaries midway, and only equal answers. Regions and points are the first's, or else the second's."""
    marks = {**second, **first}
    for key in marks:
        one, other = first.get(key), second.get(key)
        if key.kind == "answer" and extras.answer(first, key) != extras.answer(second, key):
            marks[key] = Mark()
        elif key.kind == "boundary" and one and other:
            marks[key] = Mark(_middle(one.values, other.values))
    return marks


def _middle(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Where only one is known, that one."""
    return (np.fmin(one, other) + np.fmax(one, other)) / 2
