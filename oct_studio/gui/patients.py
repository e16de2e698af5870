"""The table of a folder's patients, and the patient who is on screen."""

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, Qt, Signal
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QStyledItemDelegate

from oct_studio.core.facts import facts_of
from oct_studio.gui import theme
from oct_studio.gui.indexer import Indexer, IndexJob, is_series
from oct_studio.gui.session import Session
from oct_studio.gui.widgets import plain_tip
from oct_studio.pipeline import worklist
from oct_studio.pipeline.patient_files import PatientFiles, assess, headlines_of
from oct_studio.pipeline.worklist import Entry
from oct_studio.plugin.contract import EyeAnswer, Headline

ORDERS = FASTEST, BY_CODE, LATEST = "Fastest loss first", "By code", "Latest visit first"
_TITLES, _SIDES = ("Patient", "Right eye", "Left eye"), ("", "OD", "OS")
_RANKS = {"progressing": 0, "possible": 1, "none-found": 2, "cannot-tell": 3}
_SHORT = {"possible": "Possible", "none-found": "None found"}
_ROOT = QModelIndex()


def _last_date(entries: list[Entry]) -> str:
    return max((entry.date or "" for entry in entries), default="")


class PatientTable(QAbstractTableModel):
    """`shown` holds the keys of the patients who pass the search, in the chosen order.

    An exam without a patient's code is listed only among the exams.
    """

    def __init__(self, indexer: Indexer) -> None:
        super().__init__(indexer)
        self._indexer, self._order = indexer, FASTEST
        self._matching: set[str] | None = None
        self.shown: list[str] = []
        self.count = 0
        indexer.judged.connect(self._arrange)

    def filter(self, matching: set[str] | None) -> None:
        self._matching = matching
        self._arrange()

    def order_by(self, order: str) -> None:
        self._order = order
        self._arrange()

    def _urgency(self, whose: str) -> tuple[int, float]:
        """A steep line that may be chance comes after any loss that is found."""
        eyes = (self._indexer.headlines(whose) or {}).values()
        return min(((_RANKS[eye.level], -eye.loss_per_year) for eye in eyes), default=(_RANKS["cannot-tell"], 0))

    def _arrange(self) -> None:
        patients = self._indexer.patients
        listed = [whose for whose, own in patients.items() if own[0].patient or own[0].status == worklist.TABLE]
        shown = sorted(listed if self._matching is None else self._matching.intersection(listed))
        if self._order == FASTEST:
            shown.sort(key=self._urgency)
        elif self._order == LATEST:
            shown.sort(key=lambda whose: _last_date(patients[whose]), reverse=True)
        if (shown, len(listed)) != (self.shown, self.count):
            self.beginResetModel()
            self.shown, self.count = shown, len(listed)
            self.endResetModel()
        elif shown:
            self.dataChanged.emit(self.index(0, 0), self.index(len(shown) - 1, len(_TITLES) - 1))

    def rowCount(self, parent: Any = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.shown)

    def columnCount(self, parent: Any = _ROOT) -> int:
        return len(_TITLES)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        is_title = orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return _TITLES[section] if is_title else None

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        """The user's role gives the cell's lines, each with its colour."""
        whose, side = self.shown[index.row()], _SIDES[index.column()]
        if whose not in self._indexer.patients:
            return None
        headlines = self._indexer.headlines(whose) or {}
        if role == Qt.ItemDataRole.ToolTipRole:
            chosen = [headlines[side]] if side in headlines else headlines.values()
            return "".join(plain_tip(f"{one.words}. {one.why}") for one in chosen)
        if role not in (Qt.ItemDataRole.UserRole, Qt.ItemDataRole.AccessibleTextRole):
            return None
        lines = self._eye_lines(whose, side, headlines.get(side)) if side else self._own_lines(whose, headlines)
        return lines if role == Qt.ItemDataRole.UserRole else "\n".join(words for words, _ in lines)

    def _own_lines(self, whose: str, headlines: dict[str, Headline]) -> list[tuple[str, str]]:
        files = self._indexer.files_of(whose)
        visits = len({entry.date for entry in files.entries if entry.date})
        lines = [
            (files.title, theme.TEXT),
            (f"{visits} visit{'' if visits == 1 else 's'}" if visits else "", theme.MUTED),
        ]
        if any(one.is_mixed for one in headlines.values()):
            lines.append(("Two people?", theme.WARNING))
        elif unknown := headlines.get(""):
            lines.append((f"Eye? {_SHORT.get(unknown.level, unknown.words)}", theme.VERDICTS[unknown.level][1]))
        return lines

    def _eye_lines(self, whose: str, side: str, headline: Headline | None) -> list[tuple[str, str]]:
        everything = self._indexer.patients[whose]
        if not (entries := [entry for entry in everything if entry.eye == side]):
            return []
        date = _last_date([entry for entry in entries if entry.status != worklist.NOTE]) or "No dates", theme.MUTED
        if headline is None or not is_series(everything):
            return [("…" if is_series(everything) else "One visit", theme.MUTED), date]
        mark, colour = theme.VERDICTS[headline.level]
        return [(f"{mark} {_SHORT.get(headline.level, headline.words)}", colour), date, (headline.rate, theme.MUTED)]


class LinesDelegate(QStyledItemDelegate):
    """Paints a cell of the `PatientTable`: a bold line, and two smaller ones."""

    HEIGHT = 52

    def paint(self, painter: QPainter, option: Any, index: Any) -> None:
        super().paint(painter, option, index)
        painter.save()
        painter.fillRect(option.rect.adjusted(0, self.HEIGHT - 1, 0, 0), QColor(theme.RAISED))
        for number, (words, colour) in enumerate(index.data(Qt.ItemDataRole.UserRole) or []):
            font, box = painter.font(), option.rect.adjusted(5, 3 + 15 * number + bool(number), -1, 0)
            font.setBold(not number)
            font.setPixelSize(11 if number else 12)
            painter.setFont(font)
            painter.setPen(QColor(colour))
            painter.drawText(box, painter.fontMetrics().elidedText(words, Qt.TextElideMode.ElideMiddle, box.width()))
        painter.restore()


class PatientOnScreen(QObject):
    """The window's side of `plugin.host.ShownPatient`: who was chosen in the list, or else whose exam is open."""

    changed = Signal()
    progressed = Signal(float, str)

    def __init__(self, session: Session, indexer: Indexer) -> None:
        super().__init__(indexer)
        self._session, self._indexer = session, indexer
        self.files: PatientFiles | None = None
        self.answers: list[EyeAnswer] = []
        self._chosen, self._is_watched, self._edits = "", False, 0
        #: What the answers would rest on now, what they do rest on, and what has been asked for.
        self._basis: tuple = ()
        self._answered: tuple = ()
        indexer.urgent = self._task
        for signal in (indexer.judged, session.replaced, session.edited):
            signal.connect(self._refresh)

    @property
    def is_current(self) -> bool:
        return self._answered == self._basis

    @property
    def is_complete(self) -> bool:
        return not self._indexer.unread

    def choose(self, whose: str) -> None:
        self._chosen = whose
        self._refresh()

    def watch(self, is_watched: bool) -> None:
        self._is_watched = is_watched
        self._edits += is_watched  # The record may have been edited on another page.
        self._refresh()
        self._ask()

    def outdate(self) -> None:
        self._edits += 1
        if self.files:
            self._indexer.outdate(self.files.whose)
        self._refresh()

    def _present(self) -> PatientFiles | None:
        indexer, document = self._indexer, self._session.document
        if document is None:
            return indexer.files_of(self._chosen) if self._chosen in indexer.patients else None
        details, listed = document.exam.details, indexer.exams.get(str(document.path))
        entry = Entry(str(document.path), details.patient, details.eye, details.date)
        if listed and listed.whose == entry.whose:
            return indexer.files_of(entry.whose)
        if not document.exam.scans and (facts := facts_of(document.exam)).size_mm:
            entry = replace(entry, cells={"size_mm": "{} {}".format(*facts.size_mm), "layer": str(facts.layer)})
        files = indexer.files_of(entry.whose)
        return replace(files, entries=[entry, *(other for other in files.entries if other.path != entry.path)])

    def _refresh(self) -> None:
        files, document, basis = self._present(), self._session.document, tuple[Any, ...]()
        if files:
            if document and files.whose != self._chosen:
                self._chosen = ""
            own = worklist.stamp_of(str(document.path)) if document and self._is_watched else None
            basis = files.whose, self._indexer.stamp_of(files.whose), own, self._edits
        if basis[:1] != self._basis[:1]:
            self.answers, self._answered = [], ()
        self.files = files
        if basis != self._basis:
            self._basis = basis
            self.changed.emit()
            self._ask()

    def _ask(self) -> None:
        if self._is_watched and not self.is_current:
            self._indexer.interrupt()
            self._indexer.go_on()

    def _task(self) -> IndexJob | None:
        if self.is_current or not (self._is_watched and self.files):
            return None
        job = partial(assess, self.files, self._session.settings)
        return IndexJob(job, partial(self._use, self.files, self._basis), progress=self.progressed.emit)

    def _use(self, files: PatientFiles, basis: tuple, outcome: list[EyeAnswer] | Exception) -> None:
        if basis == self._basis:
            self.answers = [EyeAnswer(None, None, str(outcome))] if isinstance(outcome, Exception) else outcome
            self._answered = basis
            if files.entries == self._indexer.patients.get(files.whose):
                self._indexer.set_verdicts(files.whose, basis[1], headlines_of(self.answers))
            self.changed.emit()
