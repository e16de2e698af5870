"""The table of a folder's exams, with what a grader needs of each."""

from operator import attrgetter
from pathlib import Path
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from PySide6.QtGui import QColor

from oct_studio.gui import theme
from oct_studio.gui.indexer import Indexer
from oct_studio.gui.widgets import plain_tip
from oct_studio.pipeline.worklist import Entry

COLUMNS = {
    "patient": "Patient",
    "eye": "Eye",
    "date": "Date",
    "status": "Status",
    "quality": "Quality",
    "rnfl_um": "RNFL",
}
_STATUS_COLOURS = {"Reviewed": theme.CURSOR, "Corrected": theme.HAND, "Unreadable": theme.DANGER}
_ROOT = QModelIndex()


def _text(entry: Entry, name: str) -> str:
    value = getattr(entry, name)
    if name == "patient":
        return value or Path(entry.path).name
    return f"{value:.0f}" if isinstance(value, float) else value or ""


class ExamTableModel(QAbstractTableModel):
    """The table of exams.

    Attributes:
        shown: The exams that pass the search, in the chosen order.
        rows: Those of them that are in the table: one patient's, or all.
        whose: That patient, or empty.
        matching: The patients who have anything that passes the search. None if there is no search.
    """

    #: Entries arrived or changed.
    updated = Signal()

    def __init__(self, indexer: Indexer) -> None:
        super().__init__(indexer)
        self._indexer, self.whose = indexer, ""
        self.shown, self.rows = list[Entry](), list[Entry]()
        self.matching: set[str] | None = None
        self._words: list[str] = []
        self._order = "patient", False
        indexer.updated.connect(self._arrange)
        indexer.updated.connect(self.updated)

    @property
    def entries(self) -> dict[str, Entry]:
        return self._indexer.exams

    @property
    def unread(self) -> int:
        return self._indexer.unread

    def narrow_to(self, whose: str) -> None:
        self.whose = whose
        self._arrange()

    def filter(self, text: str) -> None:
        self._words = text.casefold().split()
        self._arrange()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._order = list(COLUMNS)[column], order == Qt.SortOrder.DescendingOrder
        self._arrange()

    def _passes(self, entry: Entry) -> bool:
        name = entry.path.removeprefix(self._indexer.listed.folder)
        text = f"{entry.patient or ''} {entry.eye or ''} {entry.date or ''} {entry.status} {name}".casefold()
        return all(word in text for word in self._words)

    def _arrange(self) -> None:
        """By the chosen column with unknown values last, and then by patient, eye and date; else as listed."""
        name, descending = self._order
        kept, patients = list(self.entries.values()), self._indexer.patients.items()
        self.matching = None
        if self._words:
            kept = list(filter(self._passes, kept))
            self.matching = {whose for whose, entries in patients if any(map(self._passes, entries))}
        kept.sort(key=lambda e: (e.patient, e.eye or "", e.date or "") if e.patient else ("", "", ""))
        known = sorted((e for e in kept if getattr(e, name) is not None), key=attrgetter(name), reverse=descending)
        self.beginResetModel()
        self.shown = known + [entry for entry in kept if getattr(entry, name) is None]
        self.rows = [entry for entry in self.shown if entry.whose == self.whose] if self.whose else self.shown
        self.endResetModel()

    def next_unreviewed(self, after: Path | None, masked: bool = False) -> Path | None:
        """A status is that of the measured labels, so a `masked` grader passes over no exam for it."""
        passed = ("Unreadable", "Map") if masked else ("Unreadable", "Map", "Reviewed")
        paths = [entry.path for entry in self.shown]
        start = paths.index(str(after)) + 1 if str(after) in paths else 0
        for entry in self.shown[start:] + self.shown[: max(start - 1, 0)]:
            if entry.status not in passed:
                return Path(entry.path)
        return None

    def rowCount(self, parent: Any = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: Any = _ROOT) -> int:
        return len(COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        is_title = orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return list(COLUMNS.values())[section] if is_title else None

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        entry, name = self.rows[index.row()], list(COLUMNS)[index.column()]
        if role == Qt.ItemDataRole.DisplayRole:
            return _text(entry, name)
        if role == Qt.ItemDataRole.ToolTipRole:
            return "".join(map(plain_tip, [entry.path, *entry.note.splitlines()]))
        if role == Qt.ItemDataRole.ForegroundRole and name == "status" and entry.status in _STATUS_COLOURS:
            return QColor(_STATUS_COLOURS[entry.status])
        return None
