"""The verdict and the rates, as the panel shows them."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QWidget

from oct_studio.gui import theme
from oct_studio.gui.widgets import column, label
from oct_studio_plugins.change.report import table_of
from oct_studio_plugins.change.result import Change

_ROWS = 12
_COLOURS = {"possible": theme.WARNING, "likely": theme.DANGER, "progressing": theme.DANGER}


class Summary(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.headline, self.evidence = label(style="title", wrap=True), label(wrap=True)
        self.model = label(style="muted", wrap=True)
        self._cells = [[label(style="" if number else "muted") for _ in range(3)] for number in range(_ROWS)]
        grid = QGridLayout()
        grid.setVerticalSpacing(2)
        grid.setHorizontalSpacing(7)
        for number, cells in enumerate(self._cells):
            for place, cell in enumerate(cells):
                side = Qt.AlignmentFlag.AlignRight if place else Qt.AlignmentFlag.AlignLeft
                grid.addWidget(cell, number, place, side)
        self.setLayout(column(self.headline, self.evidence, grid, self.model, spacing=8))

    def show_change(self, change: Change) -> None:
        self.headline.setText(change.headline)
        self.headline.setStyleSheet(f"color: {_COLOURS.get(change.level, theme.TEXT)}")
        self.evidence.setText(change.evidence)
        self.model.setText(f"Boundaries by {change.labeller}. {change.model}" if change.labeller else change.model)
        rows = table_of(change)
        for number, cells in enumerate(self._cells):
            name, slope, interval, event = rows[number] if number < len(rows) else ("",) * 4
            title = f"{name}: {event} loss" if number and event else name
            for cell, words in zip(cells, (title, slope, interval), strict=True):
                cell.setText(words)
                cell.setVisible(number < len(rows))
            cells[0].setStyleSheet(f"color: {_COLOURS.get(event, theme.TEXT)}")
