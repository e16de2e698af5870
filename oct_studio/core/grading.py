"""Whose a label set is, and handing labels from one set to another."""

from dataclasses import replace

import numpy as np

from oct_studio.core import edits
from oct_studio.core.edits import Edit, Where
from oct_studio.core.exam import WORKING_SET, Exam, Scan
from oct_studio.core.labels import ALL_DRAWN, RECORDED, LabelSet, Source
from oct_studio.core.log import LogEntry

ADJUDICATED = "Adjudicated"
_GRADER = "Grader "


def set_of(grader: str) -> str:
    return _GRADER + grader


def is_graders(name: str) -> bool:
    """Whether a label set is a grader's own or an adjudicator's."""
    return name.startswith((_GRADER, ADJUDICATED))


def is_others(name: str, labels: LabelSet, grader: str) -> bool:
    """Whether a label set shows the work of anyone but this grader. Hand work without a name may be anyone's."""
    if name == set_of(grader):
        return False
    authors = {change.who for changes in labels.log.values() for change in changes}
    unsigned = np.delete(labels.by_hand.any(axis=1), list(labels.log)).any()
    imported = (labels.source & Source.IMPORTED.value).any()
    return is_graders(name) or bool(authors - {grader} or unsigned or imported)


def fresh_copy(labels: LabelSet) -> LabelSet:
    """Labels for someone to start from, with nothing reviewed yet."""
    copy = labels.part()
    copy.reviewed[:] = False
    return copy


def free_name(scan: Scan, name: str) -> str:
    numbered = (f"{name} {number}" for number in range(2, len(scan.label_sets) + 3))
    return next(free for free in (name, *numbered) if free not in scan.label_sets)


def use_for_measuring(exam: Exam, scan_index: int, name: str) -> Edit:
    """Copy a label set to the working one, whose present labels stay under another name."""
    scan = exam.scans[scan_index]
    parts = {(scan_index, WORKING_SET): scan.label_sets[name].part()}
    if earlier := scan.label_sets.get(WORKING_SET):
        parts[scan_index, free_name(scan, "Earlier segmentation")] = earlier
    return edits.put("Use for measuring", exam, parts)


def take(exam: Exam, at: Where, other: str, who: str) -> Edit:
    """Give one B-scan the labels that another set has there. Having been chosen, they count as hand work."""
    sets, only = exam.scans[at.scan].label_sets, np.s_[at.bscan : at.bscan + 1]
    taken = sets[other].part(only)
    change = LogEntry.now(who, f"Taken from {other}", slice(0, taken.volume.shape[2]))
    taken = replace(taken, source=taken.source | Source.HAND.value, reviewed=sets[at.part].reviewed[only])
    taken.drawn |= np.where(taken.gradable, ALL_DRAWN | RECORDED, RECORDED)
    taken.record(0, change)
    return Edit(change.what, bscans={at: taken.pack(0)})
