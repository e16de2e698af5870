"""A table in which the user types pressures, field MDs, treatments and surgery."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QDialog, QTableWidget, QTableWidgetItem, QWidget

from oct_studio.core.errors import UserError
from oct_studio.core.parsing import parse_fact
from oct_studio.core.patient import ClinicNote
from oct_studio.gui import theme
from oct_studio.gui.widgets import button, column, label, row
from oct_studio.pipeline.series import note_from

_COLUMNS = {"date": "Date", "iop_mmhg": "IOP, mmHg", "md_db": "MD, dB", "treatment": "Treatment", "surgery": "Surgery"}


class NotesDialog(QDialog):
    decided = Signal(object)

    def __init__(self, parent: QWidget, notes: tuple[ClinicNote, ...], dates: list[str]) -> None:
        """It offers a row for each of the `dates`, and always an empty one."""
        super().__init__(parent)
        self.setWindowTitle("Pressure and treatment")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        rows = [*notes, *(ClinicNote(date) for date in set(dates) - {note.date for note in notes})]
        self.table = QTableWidget(len(rows) + 1, len(_COLUMNS))
        self.table.setHorizontalHeaderLabels(list(_COLUMNS.values()))
        self.table.horizontalHeader().setStretchLastSection(True)
        self.table.verticalHeader().hide()
        self.table.setStyleSheet(f"QTableWidget {{ gridline-color: {theme.BORDER}; }}")
        for number, note in enumerate(sorted(rows, key=lambda note: note.date)):
            for place, value in enumerate(getattr(note, name) for name in _COLUMNS):
                self.table.setItem(number, place, QTableWidgetItem("" if value is None else str(value)))
        self.table.cellChanged.connect(lambda number, _: self.table.setRowCount(max(self.table.rowCount(), number + 2)))
        self.problem, self.keep_button = label(style="warning", wrap=True), button("Keep", self._keep, "primary")
        hint = label("Dates are YYYY-MM-DD. After surgery, change is followed anew.", "muted")
        cancel = button("Cancel", self.reject)
        for each in (cancel, self.keep_button):
            each.setAutoDefault(False)  # Enter ends a cell, and must not close the table.
        ends = row(None, cancel, self.keep_button)
        self.setLayout(column(hint, self.table, self.problem, ends, margin=12))
        self.resize(640, 420)

    def _keep(self) -> None:
        self.keep_button.setFocus()  # This ends the editing of a cell.
        notes = []
        for number in range(self.table.rowCount()):
            items = {name: self.table.item(number, place) for place, name in enumerate(_COLUMNS)}
            cells = {name: item.text().strip() for name, item in items.items() if item}
            try:
                notes.append(note_from(cells, parse_fact("date", cells.get("date", ""))))
            except UserError as error:
                self.problem.setText(f"Row {number + 1}: {error}")
                return
        self.decided.emit(tuple(filter(None, notes)))
        self.accept()
