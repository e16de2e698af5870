"""The table of an eye's values by visit, in which pressures, treatments and surgery are typed."""

import datetime

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from oct_studio.gui import theme
from oct_studio.gui.widgets import plain_tip
from oct_studio_plugins.patient.figure import words
from oct_studio_plugins.patient.result import SCALES, EyeOverview, Quantity, VisitSummary

#: Each column's title and width. One without a width takes what is left.
COLUMNS = {
    "date": ("Date", 76),
    "rnfl": ("RNFL", 36),
    "mrw": ("Rim", 34),
    "gcc": ("GCL+IPL", 54),
    "md": ("MD", 42),
    "iop": ("IOP", 34),
    "treatment": ("Treatment", 0),
    "surgery": ("Surgery", 0),
    "menu": ("", 22),
}
#: The field of a `ClinicNote` that each typed column fills.
TYPED = {"md": "md_db", "iop": "iop_mmhg", "treatment": "treatment", "surgery": "surgery"}
_ROW_PX = 20


class VisitTable(QTableWidget):
    """The newest visit is first. Above it is a row for a day that is not listed yet."""

    #: A date, a field of `ClinicNote`, and its text.
    typed = Signal(str, str, str)
    #: A `VisitSummary`, and one of its quantities whose scan or field is wanted.
    chosen = Signal(object, str)
    #: A `VisitSummary`, and where on the screen its menu is wanted.
    menu_wanted = Signal(object, QPoint)

    def __init__(self) -> None:
        super().__init__(0, len(COLUMNS))
        self.visits: list[VisitSummary | None] = []
        self.setObjectName("small")
        self.setHorizontalHeaderLabels([title for title, _ in COLUMNS.values()])
        header = self.horizontalHeader()
        header.setMinimumSectionSize(20)
        header.setHighlightSections(False)
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        for place, (_, width) in enumerate(COLUMNS.values()):
            header.resizeSection(place, width) if width else header.setSectionResizeMode(
                place, QHeaderView.ResizeMode.Stretch
            )
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(_ROW_PX)
        self.verticalHeader().setDefaultSectionSize(_ROW_PX)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.customContextMenuRequested.connect(lambda at: self._ask_menu(self.rowAt(at.y()), at))
        self.itemChanged.connect(self._changed)
        self.itemClicked.connect(self._clicked)

    @property
    def is_editing(self) -> bool:
        return self.state() == QTableWidget.State.EditingState

    def show_visits(self, overview: EyeOverview | None) -> None:
        self.blockSignals(True)
        self.visits = [None, *reversed(overview.visits)] if overview else []
        self.clearContents()
        self.setRowCount(len(self.visits))
        for place, name in enumerate(COLUMNS):
            is_empty = not any(visit and name in visit.values for visit in self.visits)
            self.setColumnHidden(place, name in ("rnfl", "mrw", "gcc") and is_empty)
            for number, visit in enumerate(self.visits):
                assert overview
                self.setItem(number, place, _item(overview, visit, name) if visit else _new_item(name))
        self.blockSignals(False)

    def cell(self, row: int, name: str) -> QTableWidgetItem:
        item = self.item(row, list(COLUMNS).index(name))
        assert item
        return item

    def _changed(self, item: QTableWidgetItem) -> None:
        if (name := list(COLUMNS)[item.column()]) in TYPED:
            self.typed.emit(self.cell(item.row(), "date").text().strip(), TYPED[name], item.text().strip())

    def _clicked(self, item: QTableWidgetItem) -> None:
        name, visit = list(COLUMNS)[item.column()], self.visits[item.row()]
        if item.flags() & Qt.ItemFlag.ItemIsEditable:
            self.editItem(item)
        elif name == "menu":
            self._ask_menu(item.row(), self.visualItemRect(item).bottomLeft())
        elif visit and name in SCALES and item.text():
            self.chosen.emit(visit, name)

    def _ask_menu(self, row: int, at: QPoint) -> None:
        if row > 0:
            self.menu_wanted.emit(self.visits[row], self.viewport().mapToGlobal(at))


def _made(text: str, tip: str, is_editable: bool, colour: str = theme.TEXT) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    item.setToolTip(plain_tip(tip))
    item.setForeground(QColor(colour))
    if is_editable:
        item.setBackground(QColor(theme.CANVAS))
    else:
        item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
    return item


def _new_item(name: str) -> QTableWidgetItem:
    if name == "date":
        return _made(datetime.date.today().isoformat(), "A new day. Click to change its date", True, theme.HAND)
    return _made("", "Click to type" if name in TYPED else "", name in TYPED)


def _item(overview: EyeOverview, visit: VisitSummary, name: str) -> QTableWidgetItem:
    if name == "menu":
        return _made("⋯", "Open, leave out, make the baseline…", False)
    if name == "date":
        why = words.left_out(visit)
        return _made(words.when(visit), why, False, theme.MUTED if why else theme.TEXT)
    quantity: Quantity | None = next((quantity for quantity in SCALES if quantity == name), None)
    if name not in TYPED or (name == "md" and visit.fields):
        assert quantity
        value, why = words.measured(visit, quantity)
        item = _made(
            "" if value is None else words.value_text(quantity, value), why, False, theme.MUTED if why else theme.TEXT
        )
        font = item.font()
        font.setStrikeOut(bool(why))
        item.setFont(font)
        return item
    notes = [note for note in visit.notes if getattr(note, TYPED[name]) not in (None, "")]
    is_own = all(note in overview.history.stored.patient.eye(overview.eye).notes for note in notes)
    if quantity:
        text = words.value_text(quantity, visit.values[quantity]) if quantity in visit.values else ""
    else:
        text = "; ".join(getattr(note, name) for note in notes)
    tip = (text or "Click to type") if is_own else f"{text}. It is from the manifest, so change it there"
    return _made(text, tip, is_own and bool(visit.date))
