"""Where two gradings of one exam disagree beyond a protocol's limits, and a start for settling that."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import get_args

import numpy as np

from oct_studio.core import extras, forms, review
from oct_studio.core.edits import Where
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.extras import Marks
from oct_studio.core.protocol import Label, Protocol
from oct_studio.measure.grading import sizes
from oct_studio.measure.structure import comparison

#: A boundary is disputed if only one grader drew it in more than this share of a B-scan.
_ONE_SIDED_SHARE = 0.1


@dataclass(frozen=True)
class Dispute:
    """`bscan` is None for an answer or an outline of the whole exam. `words` say what differs, and by how much."""

    words: str
    scan: int = 0
    bscan: int | None = None
    ascan: int | None = None


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The numerator and the denominator of two masks' Dice, which add up over B-scans."""
    return np.array([2 * np.count_nonzero(first & second), np.count_nonzero(first) + np.count_nonzero(second)])


def _marks(scan: Scan, names: tuple[str, str]) -> Iterator[tuple[int, Marks, Marks]]:
    first, second = (scan.label_sets[name].extras for name in names)
    return ((bscan, first.get(bscan, {}), second.get(bscan, {})) for bscan in sorted({*first, *second}))


def dice(exam: Exam, names: tuple[str, str], label: Label) -> float | None:
    """Of a region or of outlines, over the exam. None if neither label set has any."""
    if label.kind == "outline":
        pairs = ([sizes.outlined(exam, name, label, picture) for name in names] for picture in get_args(forms.Picture))
    else:
        each = ((scan, marks) for scan in exam.scans for _, *marks in _marks(scan, names))
        pairs = ([extras.mask(one, label.key, scan.shape[1:]) for one in marks] for scan, marks in each)
    shared, total = sum((overlap(*pair) for pair in pairs), np.zeros(2))
    return float(shared / total) if total else None


def distance_um(exam: Exam, names: tuple[str, str], label: Label) -> float | None:
    """The mean distance between two label sets' lines of a boundary, where both have it."""
    apart = [np.zeros(0)]
    for scan in exam.scans:
        for _, *marks in _marks(scan, names):
            first, second = (extras.line(one, label.key, scan.shape[2]) for one in marks)
            apart.append(np.abs(first - second) * (scan.geometry.axial_um or np.nan))
    known = np.concatenate(apart)
    return float(np.nanmean(known)) if np.isfinite(known).any() else None


def among(exam: Exam, names: Iterable[str], protocol: Protocol) -> list[Dispute]:
    """The disputes between any two of these label sets, which every scan has: the exam's first, then by B-scan."""
    each = (dispute for pair in combinations(names, 2) for dispute in _between(exam, pair, protocol))
    return sorted(dict.fromkeys(each), key=lambda one: (one.bscan is not None, one.scan, one.bscan or 0))


def _between(exam: Exam, names: tuple[str, str], protocol: Protocol) -> list[Dispute]:
    disputes = [Dispute(words) for words in _differing_answers(exam, names, protocol, None)]
    for label in protocol.labels:
        if label.kind == "outline" and (score := dice(exam, names, label)) is not None and score < label.tolerance:
            disputes.append(Dispute(f"{label.name}: Dice {score:.2f}"))
    for index, scan in enumerate(exam.scans):
        disputes += _of_tissues(scan, index, names, protocol.team.tissue_limit_um)
        for bscan, *marks in _marks(scan, names):
            answers = _differing_answers(exam, names, protocol, (index, bscan))
            disputes += [Dispute(words, index, bscan) for words in answers]
            for label in protocol.labels:
                if difference := _of_label(scan, label, *marks):
                    disputes.append(Dispute(f"{label.name}: {difference[0]}", index, bscan, difference[1]))
    return disputes


def _differing_answers(
    exam: Exam, names: tuple[str, str], protocol: Protocol, at: tuple[int, int] | None
) -> Iterator[str]:
    scan, bscan = at or (0, 0)
    for question in (question for question in protocol.questions if (question.per == "bscan") == bool(at)):
        given = [forms.answer_of(exam, Where(scan, name, bscan), question) for name in names]
        if question.differ(*given):
            yield f"{question.text}: {' or '.join('no answer' if one is None else str(one) for one in given)}"


def _of_tissues(scan: Scan, index: int, names: tuple[str, str], limit_um: float) -> Iterator[Dispute]:
    sets = [scan.label_sets[name] for name in names]
    scores = comparison.disputes(scan, sets, limit_um=limit_um)
    for bscan, ascan, score in review.queue(scores, np.zeros(len(scores), bool)):
        if score > 1:
            yield Dispute(
                f"Tissues: {comparison.in_words(scan, sets, bscan, ascan) or 'too far apart'}", index, bscan, ascan
            )


def _of_label(scan: Scan, label: Label, first: Marks, second: Marks) -> tuple[str, int | None] | None:
    """How one B-scan's marks differ, if that is beyond the limit, and at which A-scan most."""
    if label.key not in first and label.key not in second:
        return None
    if label.kind == "point":
        counts = [len(extras.points(marks, label.key)) for marks in (first, second)]
        return (f"{counts[0]} or {counts[1]}", None) if abs(counts[0] - counts[1]) > label.tolerance else None
    if label.kind == "region":
        one, other = (extras.mask(marks, label.key, scan.shape[1:]) for marks in (first, second))
        shared, total = overlap(one, other)
        worst = int((one != other).sum(axis=0).argmax())
        return (f"Dice {shared / total:.2f}", worst) if shared < label.tolerance * total else None
    one, other = (extras.line(marks, label.key, scan.shape[2]) for marks in (first, second))
    if (one_sided := np.isnan(one) != np.isnan(other)).mean() > _ONE_SIDED_SHARE:
        return "drawn by only one", int(np.median(np.flatnonzero(one_sided)))
    apart_um = np.nan_to_num(np.abs(one - other)) * (scan.geometry.axial_um or comparison.NOMINAL_UM)
    ((_, ascan, score),) = review.queue(apart_um[None], np.zeros(1, bool))
    words = f"{score:.0f} µm apart" if scan.geometry.axial_um else "too far apart"
    return (words, ascan) if score > label.tolerance else None


def settled_form(first: forms.Form, second: forms.Form) -> forms.Form:
    """The answers on which two graders agree exactly, and the first one's outlines."""
    agreed = {key: given for key, given in first.answers.items() if second.answers.get(key) == given}
    return forms.Form(agreed, first.outlines)
