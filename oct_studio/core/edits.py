"""Every change to an exam is an `Edit`, and one history holds them all."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from psygnal import Signal

from oct_studio.core import header as headers
from oct_studio.core.exam import Exam
from oct_studio.core.labels import WORKING_SET, LabelSet

UNDO_STEPS = 1000


class Where(NamedTuple):
    scan: int
    label_set: str
    bscan: int


@dataclass(frozen=True)
class Edit:
    """The new state of what changes: perhaps the header, and packed B-scans of label sets.

    An edit whose header adds a label set holds all of that set's B-scans.
    """

    title: str
    header: headers.Header | None = None
    bscans: dict[Where, bytes] = field(default_factory=dict)


def apply(exam: Exam, edit: Edit) -> Edit:
    """Change the exam, and return the edit that changes it back."""
    places = set(edit.bscans)
    for index, record in enumerate(edit.header["scans"] if edit.header else []):
        scan = exam.scans[index]
        removed = scan.label_sets.keys() - record["label_sets"].keys()
        places |= {Where(index, name, bscan) for name in removed for bscan in range(scan.shape[0])}
    earlier = {
        place: labels.pack(place.bscan)
        for place in places
        if (labels := exam.scans[place.scan].label_sets.get(place.label_set))
    }
    inverse = Edit(edit.title, headers.describe(exam) if edit.header else None, earlier)
    if edit.header:
        headers.restore(exam, edit.header)
    for place, packed in edit.bscans.items():
        if (labels := exam.scans[place.scan].label_sets.get(place.label_set)) and earlier.get(
            place
        ) != packed:
            labels.unpack(place.bscan, packed)
    return inverse


def put_labels(title: str, exam: Exam, label_sets: dict[int, LabelSet], name: str = WORKING_SET) -> Edit:
    """The edit that makes these, keyed by scan, the label sets of that name."""
    header, bscans = headers.describe(exam), {}
    for index, labels in label_sets.items():
        header["scans"][index]["label_sets"][name] = {"author": labels.author, "note": labels.note}
        bscans |= {Where(index, name, bscan): labels.pack(bscan) for bscan in range(len(labels.volume))}
    return Edit(title, header, bscans)


def put_model_labels(title: str, exam: Exam, label_sets: dict[int, LabelSet]) -> Edit:
    """The edit that makes a model's labels the working set, keeping every hand edit that is there now.

    Merging with the present labels, not with those that the job started from, is what keeps a late result
    from burying newer work. A first working set inherits the hand edits of the set that was shown before.
    """
    for index, labels in label_sets.items():
        scan = exam.scans[index]
        if scan.default_set is not None:
            labels.keep_hand_edits(scan.label_sets[scan.default_set])
    return put_labels(title, exam, label_sets)


class History:
    """Undo and redo. `store` makes an edit durable before it is applied; if it raises, nothing changes."""

    changed = Signal(Edit)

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
