"""The table of a folder's exams. A child process reads them, so thousands never hold up the window."""

import html
from collections import deque
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, Qt, Signal
from PySide6.QtGui import QColor

from oct_studio.commands import cohort
from oct_studio.commands.cohort import Entry
from oct_studio.gui import theme
from oct_studio.gui.background import Background
from oct_studio.measure.settings import DEFAULT_SETTINGS, Settings
from oct_studio.pipeline.worker import Worker

COLUMNS = {
    "patient": "Patient",
    "eye": "Eye",
    "date": "Date",
    "status": "Status",
    "quality": "Quality",
    "rnfl_um": "RNFL",
}
_CHUNK = 20
_STATUS_COLOURS = {"Reviewed": theme.CURSOR, "Corrected": theme.HAND, "Unreadable": theme.DANGER}
_ROOT = QModelIndex()


def _text(entry: Entry, name: str) -> str:
    value = getattr(entry, name)
    if name == "patient":
        return value or Path(entry.path).name
    return "" if value is None else {"quality": "{:.0f}", "rnfl_um": "{:.0f}"}.get(name, "{}").format(value)


class Cohort(QAbstractTableModel):
    """`shown` holds the entries that pass the filter, in the chosen order."""

    #: Entries arrived or changed.
    updated = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.folder: Path | None = None
        self.entries: dict[str, Entry] = {}
        self.shown: list[Entry] = []
        self._search: dict[str, str] = {}
        self._waiting: deque[Path] = deque()
        self._words: list[str] = []
        self._order = "patient", False
        self._reading, self._settings = False, DEFAULT_SETTINGS
        self._background, self._worker = Background(self), Worker()

    @property
    def unread(self) -> int:
        return len(self._waiting) + self._reading

    def show(self, folder: Path | None, paths: list[Path]) -> None:
        self.folder, self.entries, self._search, self._waiting = folder, {}, {}, deque(paths)
        self.put([Entry(str(path)) for path in paths])
        self._read_on()

    def measure_with(self, settings: Settings) -> None:
        """Read the exams again, if these settings would change their numbers."""
        if (settings := Settings(circle_mm=settings.circle_mm, magnify=settings.magnify)) != self._settings:
            self._settings = settings
            self.show(self.folder, [Path(path) for path in self.entries])

    def put(self, entries: list[Entry]) -> None:
        for entry in entries:
            self.entries[entry.path] = entry
            cells = [_text(entry, name) for name in COLUMNS] if entry.status else []
            self._search[entry.path] = " ".join([*cells, entry.path.removeprefix(str(self.folder))]).casefold()
        self._arrange()
        self.updated.emit()

    def follow(self, old: Path, new: Path) -> None:
        """An exam that was saved under another name keeps its row."""
        if (entry := self.entries.get(str(old))) and old != new:
            self.entries.pop(str(new), None)
            self.entries = {str(new) if path == entry.path else path: kept for path, kept in self.entries.items()}
            self.put([replace(entry, path=str(new))])

    def _read_on(self) -> None:
        if self._waiting and not self._reading:
            chunk = [self._waiting.popleft() for _ in range(min(_CHUNK, len(self._waiting)))]
            self._reading = True
            work = partial(self._worker.call, "Reading the worklist", cohort.summarise, chunk, self._settings)
            self._background.run(work, partial(self._read, chunk, self._settings))

    def _read(self, chunk: list[Path], settings: Settings, outcome: dict[str, list[Entry]] | Exception) -> None:
        self._reading = False
        if isinstance(outcome, Exception):
            outcome = {str(path): [Entry(str(path), status="Unread", note=str(outcome))] for path in chunk}
        # An entry that is gone, or was filled in meanwhile from the open exam, stays as it is.
        fresh = [path for path in outcome if path in self.entries and not self.entries[path].status]
        if settings != self._settings:
            fresh = []
        for path in fresh:
            del self.entries[path]
        self._read_on()
        self.put([entry for path in fresh for entry in outcome[path]])

    def filter(self, text: str) -> None:
        self._words = text.casefold().split()
        self._arrange()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._order = list(COLUMNS)[column], order == Qt.SortOrder.DescendingOrder
        self._arrange()

    def _arrange(self) -> None:
        """By the chosen column with unknown values last, and then by patient, eye and date; else as listed."""
        name, descending = self._order
        kept = [e for path, e in self.entries.items() if all(word in self._search[path] for word in self._words)]
        kept.sort(key=lambda e: (e.patient, e.eye or "", e.date or "") if e.patient else ("", "", ""))
        known = sorted(
            (e for e in kept if getattr(e, name) is not None), key=lambda e: getattr(e, name), reverse=descending
        )
        self.beginResetModel()
        self.shown = known + [entry for entry in kept if getattr(entry, name) is None]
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
        return 0 if parent.isValid() else len(self.shown)

    def columnCount(self, parent: Any = _ROOT) -> int:
        return len(COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        is_title = orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return list(COLUMNS.values())[section] if is_title else None

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        entry, name = self.shown[index.row()], list(COLUMNS)[index.column()]
        if role == Qt.ItemDataRole.DisplayRole:
            return _text(entry, name)
        if role == Qt.ItemDataRole.ToolTipRole:
            return f"<p>{html.escape(entry.path)}</p><p>{html.escape(entry.note)}</p>"
        if role == Qt.ItemDataRole.ForegroundRole and name == "status" and entry.status in _STATUS_COLOURS:
            return QColor(_STATUS_COLOURS[entry.status])
        return None

    def close(self) -> None:
        self._waiting.clear()
        self.entries.clear()
        self._worker.close()
        self._background.join()
