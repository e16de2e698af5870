"""What a grader does to whole B-scans and label sets of the open exam."""

from functools import partial
from typing import Any

import numpy as np
from PySide6.QtWidgets import QInputDialog, QWidget

from oct_studio.core import edits, grading, review
from oct_studio.core.edits import Where
from oct_studio.core.labels import LabelSet
from oct_studio.gui.background import wait_for
from oct_studio.gui.session import Session
from oct_studio.measure.structure import comparison

_MAX_REASON = 200
#: The reason that was given last comes first.
_reasons = list(review.REASONS)


def to_mark(session: Session, bscans: slice, whole_exam: bool = False) -> list[tuple[LabelSet, list[Where]]]:
    """The label set to edit, blank if there was none, and the places in it. Of the `whole_exam`, each scan's."""
    session.finish_stroke()
    exam, name = session.exam, session.set_to_edit()
    if exam is None or name is None:
        return []
    names = {i: name if name in scan.label_sets else session.own_set for i, scan in enumerate(exam.scans)}
    names = names if whole_exam else {session.scan_index: name}
    blank = {(i, n): LabelSet.blank(exam.scans[i].shape) for i, n in names.items() if n not in exam.scans[i].label_sets}
    if blank:
        session.do(edits.put("New labels", exam, blank))
    return [
        (labels, [Where(i, n, bscan) for bscan in range(len(labels.volume))[bscans]])
        for i, n in names.items()
        if (labels := exam.scans[i].label_sets.get(n))
    ]


def this_bscan(session: Session) -> slice:
    return slice(session.bscan, session.bscan + 1)


def is_reviewed(session: Session, bscans: slice = np.s_[:]) -> bool:
    return session.labels is not None and bool(session.labels.reviewed[bscans].all())


def mark_reviewed(session: Session, bscans: slice, reviewed: bool) -> None:
    for labels, places in to_mark(session, bscans):
        if (edit := review.mark_reviewed(labels, places, reviewed, session.display.grader)).bscans:
            session.do(edit)


def toggle_reviewed(session: Session, bscans: slice = np.s_[:]) -> None:
    mark_reviewed(session, bscans, not is_reviewed(session, bscans))


def toggle_ungradable(session: Session, parent: QWidget, span: slice | None = None, whole_exam: bool = False) -> None:
    """Ask why a span, this B-scan or the exam is ungradable. If it already is, it ceases to be."""
    bscans, labels, reason = np.s_[:] if whole_exam else this_bscan(session), session.labels, ""
    if labels is None or labels.gradable[bscans, span or np.s_[:]].any():
        reason, accepted = QInputDialog.getItem(parent, "Mark as ungradable", "Why?", _reasons)
        if not (accepted and (reason := " ".join(reason.split())[:_MAX_REASON])):
            return
        _reasons[:] = dict.fromkeys([reason, *_reasons])
    marks = [
        review.mark_ungradable(labels, places, span or slice(0, labels.volume.shape[2]), reason, session.display.grader)
        for labels, places in to_mark(session, bscans, whole_exam)
    ]
    if marks:
        session.do(review.joined(marks))


def queue(session: Session) -> list[tuple[int, int, float]]:
    """`review.queue`, by doubt or, while label sets are compared, by how far they disagree.

    Reviewing one's own B-scan settles no dispute. Only the adjudicator's review does.
    """
    scan, labels = session.scan, session.labels
    if scan is None or labels is None:
        return []
    if not session.compared:
        return review.queue(review.doubt(labels), labels.reviewed)
    disputes = comparison.disputes(scan, [labels, *session.compared.values()])
    is_adjudicating = (session.label_set or "").startswith(grading.ADJUDICATED)
    return review.queue(disputes, labels.reviewed & (is_adjudicating or (disputes <= 1).all(axis=1)))


def describe(session: Session, bscan: int, ascan: int, score: float) -> str:
    """An entry of the queue, in words."""
    scan, labels = session.scan, session.labels
    if not (scan and labels and session.compared):
        return f"confidence {1 - score:.0%}" if score > 0 else ""
    return comparison.in_words(scan, [labels, *session.compared.values()], bscan, ascan)


def go_on(session: Session, accept: bool) -> None:
    """Go to the worst B-scan that is left or, from one that the queue led to and is not accepted, to the next."""
    if accept:
        mark_reviewed(session, this_bscan(session), True)
    waiting = queue(session)
    order = [bscan for bscan, _, _ in waiting]
    if not waiting:
        session.hinted.emit(
            "Every B-scan is reviewed, and none is disputed." if session.compared else "Every B-scan is reviewed."
        )
        return
    is_walking = session.bscan in order and (accept or session.queue_at == session.bscan)
    place = (order.index(session.bscan) + 1) % len(order) if is_walking else 0
    session.queue_at, ascan, _ = waiting[place]
    session.go_to(session.queue_at, ascan)
    words = f"{place + 1} of the {len(order)} left to review, worst first", describe(session, *waiting[place])
    session.hinted.emit("  ·  ".join(filter(None, words)))


def use_for_measuring(session: Session) -> None:
    session.finish_stroke()
    if session.exam and session.label_set:
        session.do(wait_for(partial(grading.use_for_measuring, session.exam, session.scan_index, session.label_set)))
        session.show_label_set(None)


def take(session: Session, which: int) -> None:
    """Take this B-scan's labels from the first or second of the compared sets."""
    session.finish_stroke()
    others = list(session.compared)
    if session.exam and which < len(others) and (name := session.set_to_edit()):
        at = Where(session.scan_index, name, session.bscan)
        session.do(grading.take(session.exam, at, others[which], session.display.grader))


def _after(current: object, choices: list) -> Any:
    return choices[(choices.index(current) + 1) % len(choices) if current in choices else 0]


def show_next_set(session: Session) -> None:
    session.show_label_set(_after(session.label_set, session.label_sets))
    session.hinted.emit(f"Showing {session.label_set}")


def compare_next_set(session: Session) -> None:
    others = [(name,) for name in session.label_sets if name != session.label_set]
    session.display.compared = _after(tuple(session.compared), [(), *others])
