"""What belongs to a grading as a whole: its answers, its outlines on the fundus, and its sign-off.

A grading is the label sets of one name in an exam, with a `Form`. The form is kept as one of the exam's findings.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise
from typing import Literal

import numpy as np

from oct_studio.core import edits, extras
from oct_studio.core.edits import Edit, Where
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.extras import Key
from oct_studio.core.finding import FORM_OF, PHOTOGRAPH, Finding
from oct_studio.core.geometry import Point
from oct_studio.core.log import LogEntry
from oct_studio.core.protocol import Answer, Label, Protocol, Question
from oct_studio.core.records import to_plain

Picture = Literal["localizer", "photograph"]
OPENED, SIGNED_OFF, REOPENED = "Opened", "Signed off", "Sign-off withdrawn"
#: A longer pause between two changes counts as this many seconds of work.
_LONGEST_PAUSE = 300
_UNLISTED = "#c8d0da"


@dataclass(frozen=True)
class Outline:
    """A polygon of one label. `corners` are (x, y) in the pixels of its `picture`."""

    label: str
    picture: Picture
    corners: tuple[Point, ...]


@dataclass(frozen=True)
class Form:
    """`protocol_version` and `seconds` of work are those at the last sign-off.

    An adjudication `settles` the gradings that had these times of sign-off, by the name of their label set.
    """

    answers: dict[str, str | float] = field(default_factory=dict)
    outlines: tuple[Outline, ...] = ()
    log: tuple[LogEntry, ...] = ()
    signed_off: str = ""
    protocol_version: int = 0
    seconds: float = 0.0
    settles: dict[str, str] = field(default_factory=dict)


def form_of(exam: Exam, label_set: str) -> Form:
    """The form of the label sets of this name. Its `signed_off` is the time of that in UTC, or empty."""
    finding = exam.findings.get(FORM_OF + label_set)
    return finding.read(Form) if finding else Form()


def as_finding(form: Form, label_set: str) -> dict[str, Finding]:
    return {FORM_OF + label_set: Finding(to_plain(form))}


def _logged(exam: Exam, label_set: str, form: Form, who: str, what: str, detail: str = "") -> Edit:
    form = replace(form, log=(*form.log, LogEntry.now(who, what, slice(0, 0), reason=detail)))
    return edits.put(what, exam, {}, as_finding(form, label_set))


def answer_of(exam: Exam, at: Where, question: Question) -> Answer | None:
    """For a question on the whole exam, only the label set of `at` counts."""
    if question.per == "exam":
        return form_of(exam, at.part).answers.get(question.id)
    labels = exam.scans[at.scan].label_sets.get(at.part)
    return extras.answer(labels.extras.get(at.bscan, {}), question.key) if labels else None


def answer(exam: Exam, places: Iterable[Where], question: Question, given: Answer | None, who: str) -> Edit:
    """Answer a question for these B-scans of a label set, or for the exam. None takes the answer back."""
    if given is not None and not question.accepts(given):
        low, high = question.range
        wanted = {"choice": " or ".join(question.choices), "number": f"a number from {low:g} to {high:g}"}
        raise UserError(f"{question.text} must be {wanted.get(question.kind, 'a shorter text')}.")
    detail, bscans = f"{question.text}: {'none' if given is None else given}"[:200], {}
    for at in places:
        if question.per == "exam":
            form = form_of(exam, at.part)
            answers = {key: value for key, value in {**form.answers, question.id: given}.items() if value is not None}
            return _logged(exam, at.part, replace(form, answers=answers), who, "Answer", detail)
        labels = exam.scans[at.scan].label_sets[at.part]
        change = LogEntry.now(who, "Answer", slice(0, 0), reason=detail)
        bscans[at] = labels.pack_marked(at.bscan, {question.key: extras.Mark(answer=given)}, change)
    return Edit("Answer", bscans=bscans)


def with_outlines(exam: Exam, label_set: str, outlines: Iterable[Outline], who: str, name: str) -> Edit:
    """Replace a grading's outlines. The log names the label that changed."""
    return _logged(exam, label_set, replace(form_of(exam, label_set), outlines=tuple(outlines)), who, "Outline", name)


def picture_of(exam: Exam, picture: Picture) -> np.ndarray | None:
    """uint8, grey `(rows, columns)` or RGB `(rows, columns, 3)`."""
    if picture == "localizer":
        return exam.localizer
    return exam.findings[PHOTOGRAPH].arrays["rgb"] if PHOTOGRAPH in exam.findings else None


def attach_photograph(exam: Exam, rgb: np.ndarray) -> Edit:
    names = [name.removeprefix(FORM_OF) for name in exam.findings if name.startswith(FORM_OF)]
    if any(outline.picture == "photograph" for name in names for outline in form_of(exam, name).outlines):
        raise UserError("The photograph has outlines on it, so it is not replaced. Remove those first.")
    return edits.put("Attach a photograph", exam, {}, {PHOTOGRAPH: Finding(arrays={"rgb": rgb})})


def labels_in(exam: Exam, label_set: str, protocol: Protocol | None) -> tuple[Label, ...]:
    """The protocol's labels, and then any others that this label set has marks of, named by their ids."""
    labels = protocol.labels if protocol else ()
    sets = [scan.label_sets[label_set] for scan in exam.scans if label_set in scan.label_sets]
    keys = {key for one in sets for marks in one.extras.values() for key in marks if key.kind != "answer"}
    keys |= {Key("outline", outline.label) for outline in form_of(exam, label_set).outlines}
    unlisted, note = sorted(keys - {label.key for label in labels}), " (not in the protocol)" if protocol else ""
    return (*labels, *(Label(key.id, key.id[:36] + note, key.kind, _UNLISTED) for key in unlisted))  # type: ignore[arg-type]


def unanswered(exam: Exam, label_set: str, protocol: Protocol) -> list[tuple[Question, Where | None]]:
    """The required questions that lack an answer, each with the first B-scan that does, if it is asked of B-scans.

    A B-scan that is ungradable throughout needs none.
    """
    lacking: list[tuple[Question, Where | None]] = []
    places = [
        Where(index, label_set, bscan)
        for index, scan in enumerate(exam.scans)
        for bscan in range(scan.shape[0])
        if label_set not in scan.label_sets or scan.label_sets[label_set].gradable[bscan].any()
    ]
    for question in (question for question in protocol.questions if question.required):
        for at in places if question.per == "bscan" else [Where(0, label_set, 0)]:
            if not question.accepts(answer_of(exam, at, question)):
                lacking.append((question, at if question.per == "bscan" else None))
                break
    return lacking


def note_opening(exam: Exam, label_set: str, who: str) -> Edit:
    """So that the time before the first change counts as work."""
    return _logged(exam, label_set, form_of(exam, label_set), who, OPENED)


def sign_off(exam: Exam, label_set: str, protocol: Protocol, who: str) -> Edit:
    """Lock a grading. `History` then refuses every change to it but `reopen`."""
    for question, at in unanswered(exam, label_set, protocol):
        where = f" in B-scan {at.bscan + 1}" if at else ""
        raise UserError(f"It cannot be signed off yet: “{question.text}” needs an answer{where}.")
    form, now = form_of(exam, label_set), LogEntry.now(who, SIGNED_OFF, slice(0, 0))
    logs = [
        log for scan in exam.scans if label_set in scan.label_sets for log in scan.label_sets[label_set].log.values()
    ]
    seconds = _seconds_of_work([change for log in (*logs, form.log, [now]) for change in log if change.who == who])
    signed = replace(form, signed_off=now.when, protocol_version=protocol.version, seconds=seconds)
    return _logged(exam, label_set, signed, who, SIGNED_OFF, f"Protocol version {protocol.version}")


def _seconds_of_work(changes: list[LogEntry]) -> float:
    """The time between one person's changes, but not from one sitting to the next."""
    pauses = [
        (datetime.fromisoformat(later.when) - datetime.fromisoformat(earlier.when)).total_seconds()
        for earlier, later in pairwise(sorted(changes, key=lambda change: change.when))
        if later.what not in (OPENED, REOPENED)
    ]
    return round(sum(min(pause, _LONGEST_PAUSE) for pause in pauses), 1)


def reopen(exam: Exam, label_set: str, who: str, reason: str) -> Edit:
    if not (reason := " ".join(reason.split())[:200]):
        raise UserError("Reopening a grading takes a reason.")
    return edits.put(REOPENED, exam, {}, as_finding(withdrawn(form_of(exam, label_set), who, reason), label_set))


def withdrawn(form: Form, who: str, reason: str) -> Form:
    change = LogEntry.now(who, REOPENED, slice(0, 0), reason=reason)
    return replace(form, signed_off="", log=(*form.log, change)) if form.signed_off else form
