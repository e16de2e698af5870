"""Every change to an exam is an `Edit`, and one history holds them all."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from psygnal import Signal

from oct_studio.core import header as headers
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Part
from oct_studio.core.finding import FORM_OF, Finding
from oct_studio.core.labels import LabelSet

UNDO_STEPS = 1000


class Where(NamedTuple):
    scan: int
    part: str
    bscan: int


@dataclass(frozen=True)
class Edit:
    """The new state of what changes: perhaps the header, packed B-scans, and whole `parts` by scan and name.

    A part that the header adds comes whole, or as all of its B-scans.
    """

    title: str
    header: headers.Header | None = None
    bscans: dict[Where, bytes] = field(default_factory=dict)
    parts: Mapping[tuple[int, str], Part] = field(default_factory=dict)


def inverse(exam: Exam, edit: Edit) -> Edit:
    """The edit that would undo one that is about to be applied. It keeps whole parts as they are, uncopied."""
    bscans = {
        at: labels.pack(at.bscan) for at in edit.bscans if (labels := exam.scans[at.scan].label_sets.get(at.part))
    }
    parts = {
        (index, name): part
        for index, record in enumerate(edit.header["scans"] if edit.header else [])
        for name, part in exam.scans[index].parts.items()
        if (index, name) in edit.parts or name not in record["parts"]
    }
    return Edit(edit.title, headers.describe(exam) if edit.header else None, bscans, parts)


def apply(exam: Exam, edit: Edit) -> None:
    for (index, name), part in edit.parts.items():
        if isinstance(part, LabelSet):
            exam.scans[index].label_sets[name] = part
        else:
            exam.scans[index].enhanced = part
    if edit.header:
        headers.restore(exam, edit.header)
    for at, content in edit.bscans.items():
        if changed := exam.scans[at.scan].parts.get(at.part):
            changed.unpack(at.bscan, content)


def put(title: str, exam: Exam, parts: Mapping[tuple[int, str], Part], findings: Mapping[str, Finding] = {}) -> Edit:
    """The edit that adds or replaces whole parts, keyed by scan and name, and findings. The exam takes them over."""
    header = headers.describe(exam)
    header["findings"] |= findings
    for (index, name), part in parts.items():
        header["scans"][index]["parts"][name] = headers.about(part)
    return Edit(title, header, parts=parts)


def signed_off(findings: Mapping[str, Finding]) -> dict[str, Finding]:
    """The forms of the gradings that are signed off, by the name of their label sets."""
    forms = {name.removeprefix(FORM_OF): one for name, one in findings.items() if name.startswith(FORM_OF)}
    return {name: form for name, form in forms.items() if form.values.get("signed_off")}


def check_unlocked(exam: Exam, label_set: str) -> None:
    if label_set in signed_off(exam.findings):
        raise UserError("This grading is signed off. Reopen it to change it.")


def _check_locks(exam: Exam, edit: Edit) -> None:
    """The one change that a signed-off grading allows is to withdraw the sign-off, with a new entry in its log."""
    for name in {at.part for at in edit.bscans} | {name for _, name in edit.parts}:
        check_unlocked(exam, name)
    if edit.header:
        for name, form in signed_off(exam.findings).items():
            after = edit.header["findings"].get(FORM_OF + name, Finding())
            is_logged = len(after.values.get("log", ())) > len(form.values["log"])
            if after != form and not (is_logged and not after.values["signed_off"]):
                check_unlocked(exam, name)


class History:
    """Undo and redo. `store` makes an edit durable before it is applied; if it raises, nothing changes."""

    changed = Signal(Edit)
    #: The grader whom the log names.
    who = ""

    def __init__(self, exam: Exam, store: Callable[[Edit], None] = lambda edit: None) -> None:
        self.exam = exam
        self._store = store
        self.undoable: list[Edit] = []
        self.redoable: list[Edit] = []

    def do(self, edit: Edit) -> Edit:
        locked = signed_off(self.exam.findings).keys()
        self.undoable.append(self._commit(edit))
        if signed_off(self.exam.findings).keys() != locked:  # Undo must not take a sign-off or its withdrawal back.
            self.undoable.clear()
        del self.undoable[:-UNDO_STEPS]
        self.redoable.clear()
        self.changed.emit(edit)
        return edit

    def undo(self) -> Edit | None:
        return self._move(self.undoable, self.redoable)

    def redo(self) -> Edit | None:
        return self._move(self.redoable, self.undoable)

    def _move(self, source: list[Edit], target: list[Edit]) -> Edit | None:
        if not source:
            return None
        target.append(self._commit(source[-1]))
        edit = source.pop()
        self.changed.emit(edit)
        return edit

    def _commit(self, edit: Edit) -> Edit:
        _check_locks(self.exam, edit)
        self._store(edit)
        back = inverse(self.exam, edit)
        apply(self.exam, edit)
        return back
