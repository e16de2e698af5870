"""Make or change a study's protocol."""

from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_args

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import (
    QCheckBox,
    QColorDialog,
    QComboBox,
    QDialog,
    QDoubleSpinBox,
    QFormLayout,
    QHeaderView,
    QLineEdit,
    QSpinBox,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from oct_studio.core.errors import UserError
from oct_studio.core.protocol import Label, Protocol, Question, Team, id_for
from oct_studio.formats import protocol_file
from oct_studio.gui.grading.desk import Desk
from oct_studio.gui.widgets import button, column, holding, label, row

_COLOURS = ("#7dff8a", "#ff3df0", "#ffa94d", "#63e6be", "#ffffff", "#b5f23d", "#ff4d6d", "#74c0fc")
_WORDS = {"bscan": "B-scan", "per": "Asked per", "ordered": "Grades"}
_TIPS = {
    "choices": "With a semicolon between them",
    "keys": "A letter or digit for each choice, with a semicolon between them. Alt and that key gives the answer",
    "ordered": "The choices run from least to most",
    "limit": "When two graders disagree. Boundary: µm apart, 12 if empty. Region, outline: the least Dice, 0.5 if "
    "empty. Points, numbers and grades: the greatest difference",
}


def _split(text: str, separator: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(separator) if part.strip())


class ItemTable(QTableWidget):
    """A row for each label or question, and a column for each of its settings. A row keeps its id when renamed."""

    def __init__(self, kind: type[Label] | type[Question], items: tuple[Any, ...]) -> None:
        self._kind, self._fields = kind, fields(kind)[1:]
        super().__init__(0, len(self._fields))
        for place, field in enumerate(self._fields):
            self.setHorizontalHeaderItem(
                place, heading := QTableWidgetItem(_WORDS.get(field.name, field.name.capitalize()))
            )
            heading.setToolTip(_TIPS.get(field.name, ""))
            mode = QHeaderView.ResizeMode
            stretches = field.name in ("name", "text", "choices")
            self.horizontalHeader().setSectionResizeMode(place, mode.Stretch if stretches else mode.ResizeToContents)
        self.verticalHeader().hide()
        self.setWordWrap(False)
        self.itemChanged.connect(self._show_colour)
        self.itemDoubleClicked.connect(self._pick_colour)
        for item in items:
            self.add(item, item.id)
        self.setCurrentCell(0, 0)

    def _show_colour(self, cell: QTableWidgetItem) -> None:
        if self._fields[cell.column()].name == "colour":
            cell.setData(Qt.ItemDataRole.DecorationRole, QColor(cell.text()))

    def _pick_colour(self, cell: QTableWidgetItem) -> None:
        if self._fields[cell.column()].name == "colour":
            colour = QColorDialog.getColor(QColor(cell.text()), self)
            cell.setText(colour.name() if colour.isValid() else cell.text())

    def add(self, item: Label | Question, item_id: str = "") -> None:
        self.insertRow(number := self.rowCount())
        for place, field in enumerate(self._fields):
            value = getattr(item, field.name)
            self.setItem(number, place, cell := QTableWidgetItem())
            cell.setData(Qt.ItemDataRole.UserRole, item_id)
            if field.name in ("kind", "per"):
                self.setCellWidget(number, place, box := QComboBox())
                for choice in get_args(field.type):
                    box.addItem(_WORDS.get(choice, choice.capitalize()), choice)
                box.setCurrentIndex(box.findData(value))
            elif isinstance(value, bool):
                self.setCellWidget(number, place, check := QCheckBox())
                check.setStyleSheet("margin-left: 12px")
                check.setChecked(value)
            else:
                is_usual = value == field.default and not isinstance(value, str)
                cell.setText("" if is_usual else "; ".join(value) if isinstance(value, tuple) else str(value))
        self.setCurrentCell(number, 0)

    def _value(self, number: int, place: int) -> Any:
        field, cell, box = self._fields[place], self.item(number, place), self.cellWidget(number, place)
        assert cell
        if isinstance(box, QComboBox):
            return box.currentData()
        if isinstance(box, QCheckBox):
            return box.isChecked()
        if field.type is str or field.default == ():
            return cell.text().strip() if field.type is str else _split(cell.text(), ";")
        try:
            return float(cell.text().replace(",", ".")) if cell.text().strip() else field.default
        except ValueError:
            raise UserError(f"The {field.name} must be a number.") from None

    def read(self, taken: set[str]) -> tuple[Any, ...]:
        """New rows get ids that are not `taken`, and those are added to it."""
        items = []
        for number in range(self.rowCount()):
            first = self.item(number, 0)
            assert first
            taken.add(item_id := first.data(Qt.ItemDataRole.UserRole) or id_for(first.text(), taken))
            try:
                items.append(self._kind(item_id, *(self._value(number, place) for place in range(len(self._fields)))))
            except UserError as error:
                self.setCurrentCell(number, 0)
                raise UserError(f"{first.text() or f'Row {number + 1}'}: {error}") from None
        return tuple(items)


class ProtocolEditor(QDialog):
    """For a folder without a protocol, it starts from the glaucoma one."""

    def __init__(self, desk: Desk, folder: Path) -> None:
        self._desk, self._folder, self._exists = desk, folder, (folder / protocol_file.NAME).exists()
        protocol = self._first = protocol_file.read(folder) if self._exists else protocol_file.shipped()
        super().__init__(desk.window)
        team = protocol.team
        self.name = QLineEdit(protocol.name)
        self.graders, self.adjudicators = (
            QLineEdit(", ".join(names), placeholderText="Names, with commas between them")
            for names in (team.graders, team.adjudicators)
        )
        self.per_exam, self.share = (
            QSpinBox(minimum=1, value=team.per_exam),
            QDoubleSpinBox(suffix=" %", maximum=100, decimals=1),
        )
        self.limit = QDoubleSpinBox(suffix=" µm", minimum=0.1, maximum=10_000, decimals=1)
        self.share.setValue(100 * team.regraded_share)
        self.limit.setValue(team.tissue_limit_um)
        self.masked = QCheckBox("Mask graders until they sign off. This is not access control")
        self.masked.setChecked(team.masked)
        self.labels, self.questions = ItemTable(Label, protocol.labels), ItemTable(Question, protocol.questions)
        self.problem = label(style="warning", wrap=True)
        people, rules = QFormLayout(), QFormLayout()
        for title, entry in (("Study", self.name), ("Graders", self.graders), ("Adjudicators", self.adjudicators)):
            people.addRow(label(title, "muted"), entry)
        for title, spin in (
            ("Graders per exam", self.per_exam),
            ("Graded once more", self.share),
            ("Tissues may differ by", self.limit),
        ):
            rules.addRow(label(title, "muted"), spin)
        people.addRow("", self.masked)
        self.save_button = button("Save", self.save, "primary")
        foot = row(self.problem, button("Cancel", self.reject), self.save_button)
        foot.setStretch(0, 1)
        self.save_button.setDefault(True)
        labels = self._titled(
            "LABELS",
            self.labels,
            lambda: Label("new", "New label", "region", _COLOURS[self.labels.rowCount() % len(_COLOURS)]),
        )
        questions = self._titled("FORM", self.questions, lambda: Question("new", "New question", choices=("No", "Yes")))
        self.setLayout(
            column(row(people, rules, spacing=24), labels, self.labels, questions, self.questions, foot, margin=12)
        )
        for table in (self.labels, self.questions):
            self.layout().setStretchFactor(table, 1)  # type: ignore[union-attr]
        self.setWindowTitle(f"Protocol, version {protocol.version}" if self._exists else "New study")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(1040, 660)

    @staticmethod
    def _titled(title: str, table: ItemTable, new: Callable[[], Label | Question]) -> QWidget:
        add, remove = (
            button("Add", lambda: table.add(new())),
            button("Remove", lambda: table.removeRow(table.currentRow())),
        )
        remove.setToolTip("What has been marked or answered stays in the exams")
        for one in (add, remove):
            one.setAutoDefault(False)
        return holding(row(label(title, "heading"), None, add, remove))

    def save(self) -> None:
        self.save_button.setFocus()  # This ends the editing of a cell.
        first = self._first
        try:
            graders, adjudicators = (_split(entry.text(), ",") for entry in (self.graders, self.adjudicators))
            team = Team(
                graders,
                adjudicators,
                self.per_exam.value(),
                round(self.share.value() / 100, 4),
                self.masked.isChecked(),
                self.limit.value(),
            )
            taken = {one.id for one in first.labels} | {one.id for one in first.questions}
            protocol = Protocol(
                self.name.text().strip(), first.version, team, self.labels.read(taken), self.questions.read(taken)
            )
            if self._exists and protocol_file.read(self._folder) != first:
                raise UserError("Someone else has changed the protocol meanwhile. Cancel, and edit it again.")
            if protocol != first or not self._exists:
                protocol = replace(protocol, version=first.version + self._exists)
                protocol_file.write(protocol, self._folder)
        except UserError as error:
            self.problem.setText(str(error))
        else:
            self.accept()
            self._desk.use_protocol(protocol, self._folder)
