"""Marks that a grader puts on labels: reviewed, or ungradable with a reason. And which B-scans to look at first."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from oct_studio.core.edits import Edit, Where
from oct_studio.core.labels import ALL_DRAWN, RECORDED, WAS_WITHHELD, LabelSet, Source
from oct_studio.core.log import GRADABLE, REOPENED, REVIEWED, UNGRADABLE, LogEntry

REASONS = ("Weak signal", "Blink", "Motion", "Shadow or floater", "Cut off or folded", "Disease hides the layers")
#: A B-scan is as doubtful as this share of its A-scans, the worst, is on average.
_WORST_SHARE = 0.1


def mark_reviewed(labels: LabelSet, places: Iterable[Where], reviewed: bool, who: str) -> Edit:
    change = LogEntry.now(who, REVIEWED if reviewed else REOPENED, slice(0, labels.volume.shape[2]))
    bscans = {
        at: labels.pack(at.bscan, reviewed=reviewed, log=(*labels.log.get(at.bscan, ()), change))
        for at in places
        if labels.reviewed[at.bscan] != reviewed
    }
    return Edit(change.what, bscans=bscans)


def mark_ungradable(labels: LabelSet, places: Iterable[Where], span: slice, reason: str, who: str) -> Edit:
    """Mark a span of A-scans as ungradable. That outlasts segmenting, as a hand edit does.

    Without a reason, it lifts such marks, and overrules the labeller where that withheld A-scans that have no mark.
    """
    change, bscans = LogEntry.now(who, UNGRADABLE if reason else GRADABLE, span, reason=reason), {}
    for at in places:
        rows = {name: labels.arrays[name][at.bscan].copy() for name in ("gradable", "source", "drawn")}
        gradable, source, drawn = (row[span] for row in rows.values())
        withheld = ~gradable & (labels.reasons(at.bscan)[span] == "")
        if reason:
            drawn[withheld] |= WAS_WITHHELD
            gradable[:] = False
        else:
            source[withheld] |= np.uint8(Source.HAND)
            drawn[withheld] = ALL_DRAWN | RECORDED
            gradable[:] = drawn & WAS_WITHHELD == 0
            drawn &= ~WAS_WITHHELD
        bscans[at] = labels.pack(at.bscan, log=(*labels.log.get(at.bscan, ()), change), **rows)
    return Edit(change.what, bscans=bscans)


def joined(edits: list[Edit]) -> Edit:
    """Edits of different B-scans, as one step."""
    return reduce(lambda a, b: Edit(a.title, bscans=a.bscans | b.bscans), edits)


def doubt(labels: LabelSet) -> np.ndarray:
    """`(bscan, ascan)`, from 0 to 1. Not in doubt is what a person marked, or corrected and left with an RNFL."""
    scores = np.where(labels.gradable, 1 - np.nan_to_num(labels.confidence, nan=1), 1)
    for bscan in labels.log:
        scores[bscan, (labels.reasons(bscan) != "") | labels.vouched(bscan)[:2].all(axis=0) & labels.by_hand[bscan]] = 0
    return scores


def queue(scores: np.ndarray, done: np.ndarray) -> list[tuple[int, int, float]]:
    """The B-scans that are not `done`, worst first, each with its worst A-scan and its score.

    `scores` are `(bscan, ascan)`.
    """
    count = max(1, round(_WORST_SHARE * scores.shape[1]))
    worst = np.partition(scores, -count, axis=1)[:, -count:].mean(axis=1)
    order = np.argsort(-worst, kind="stable").tolist()
    return [(bscan, int(scores[bscan].argmax()), float(worst[bscan])) for bscan in order if not done[bscan]]
