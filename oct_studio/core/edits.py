"""Every change to an exam is an `Edit`, and one history holds them all."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from psygnal import Signal

from oct_studio.core import header as headers
from oct_studio.core.exam import Exam, Part
from oct_studio.core.finding import Finding
from oct_studio.core.labels import LabelSet

UNDO_STEPS = 1000


class Where(NamedTuple):
    scan: int
    part: str
    bscan: int


@dataclass(frozen=True)
class Edit:
    """The new state of what changes: perhaps the header, and packed B-scans of scans' parts.

    An edit whose header adds a part holds all of that part's B-scans. It may also bring the part `ready` for
    use, by scan and name, which spares the unpacking.
    """

    title: str
    header: headers.Header | None = None
    bscans: dict[Where, bytes] = field(default_factory=dict)
    ready: Mapping[tuple[int, str], Part] = field(default_factory=dict)


def apply(exam: Exam, edit: Edit) -> Edit:
    """Change the exam, and return the edit that changes it back."""
    places = set(edit.bscans)
    for index, record in enumerate(edit.header["scans"] if edit.header else []):
        scan = exam.scans[index]
        removed = scan.parts.keys() - record["parts"].keys()
        places |= {Where(index, name, bscan) for name in removed for bscan in range(scan.shape[0])}
    earlier = {at: part.pack(at.bscan) for at in places if (part := exam.scans[at.scan].parts.get(at.part))}
    inverse = Edit(edit.title, headers.describe(exam) if edit.header else None, earlier)
    for (index, name), ready in edit.ready.items():
        if isinstance(ready, LabelSet):
            exam.scans[index].label_sets[name] = ready
        else:
            exam.scans[index].enhanced = ready
    if edit.header:
        headers.restore(exam, edit.header)
    for at, packed in edit.bscans.items():
        if at[:2] not in edit.ready and (part := exam.scans[at.scan].parts.get(at.part)) and earlier.get(at) != packed:
            part.unpack(at.bscan, packed)
    return inverse


def put(title: str, exam: Exam, parts: Mapping[tuple[int, str], Part], findings: Mapping[str, Finding] = {}) -> Edit:
    """The edit that adds or replaces whole parts, keyed by scan and name, and findings. The exam takes them over."""
    header = headers.describe(exam)
    header["findings"] |= {name: finding.record for name, finding in findings.items()}
    bscans: dict[Where, bytes] = {}
    for (index, name), part in parts.items():
        header["scans"][index]["parts"][name] = headers.about(part)
        bscans |= {Where(index, name, bscan): part.pack(bscan) for bscan in range(exam.scans[index].shape[0])}
    return Edit(title, header, bscans, parts)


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

    def do(self, edit: Edit) -> None:
        self.undoable.append(self._commit(edit))
        del self.undoable[:-UNDO_STEPS]
        self.redoable.clear()
        self.changed.emit(edit)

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
        self._store(edit)
        return apply(self.exam, edit)
