"""The verdict and the rates, as the panel shows them."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QWidget

from oct_studio.gui import theme
from oct_studio.gui.widgets import column, label
from oct_studio_plugins.change.report import table_of
from oct_studio_plugins.change.result import Change

_ROWS = 8
_EVENT_COLOURS = {"possible": theme.WARNING, "likely": theme.DANGER}


class Summary(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.headline, self.evidence = label(style="title", wrap=True), label(wrap=True)
        self.events, self.model = label(wrap=True), label(style="muted", wrap=True)
        self._cells = [[label(style="" if number else "muted") for _ in range(4)] for number in range(_ROWS + 1)]
        grid = QGridLayout()
        grid.setVerticalSpacing(3)
        grid.setHorizontalSpacing(7)
        for number, cells in enumerate(self._cells):
            for place, cell in enumerate(cells):
                grid.addWidget(
                    cell, number, place, Qt.AlignmentFlag.AlignRight if place else Qt.AlignmentFlag.AlignLeft
                )
        self.setLayout(column(self.headline, self.evidence, grid, self.events, self.model, spacing=8))

    def show_change(self, change: Change) -> None:
        self.headline.setText(change.headline)
        self.headline.setStyleSheet(f"color: {theme.DANGER if change.progressing else theme.TEXT}")
        self.evidence.setText(change.evidence)
        self.events.setText(f"Loss against two baselines: {change.event}.")
        self.events.setVisible(change.event is not None)
        self.model.setText(f"{change.model}. {change.model_note}")
        table = table_of(change)
        rows = [("", "µm/yr", "95% CI", "", "Event"), *table] if table else []
        for number, cells in enumerate(self._cells):
            name, slope, interval, _, event = rows[number] if number < len(rows) else ("",) * 5
            for cell, words in zip(cells, (name, slope, interval, event), strict=True):
                cell.setText(words)
                cell.setVisible(number < len(rows))
            cells[-1].setStyleSheet(f"color: {_EVENT_COLOURS.get(event, theme.MUTED)}")
