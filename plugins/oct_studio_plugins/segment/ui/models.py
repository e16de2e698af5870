"""The list of segmentation models: read one's figures, adopt it, go back, import and export."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import (
    QFileDialog,
    QHeaderView,
    QListWidget,
    QListWidgetItem,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from oct_studio.gui import theme
from oct_studio.gui.sheets import show_text
from oct_studio.gui.widgets import button, column, label, row
from oct_studio.learn import cards, library
from oct_studio.plugin.host import Host

TASK = "segment"


class Models(QWidget):
    """`changed` is called when the models or the default have changed."""

    def __init__(self, host: Host, changed: Callable[[], object]) -> None:
        super().__init__()
        self._host, self._changed = host, changed
        self._cards: dict[Path, cards.Card] = {}
        self.list = QListWidget()
        self.list.setFixedHeight(132)
        self.list.currentRowChanged.connect(self._show_figures)
        self.adopt_button = button("Adopt", self.adopt, "primary")
        self.adopt_button.setToolTip("Make this the model that Segment uses. Adopt another to go back")
        others = button("Card", self._show_card), button("Import…", self._import), button("Export…", self._export)
        self.about = label(style="muted", wrap=True)
        self.table = QTableWidget(0, 3)
        self.table.setHorizontalHeaderLabels(["On the held-out patients", "Old", "New"])
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.table.horizontalHeader().setDefaultSectionSize(64)
        self.table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(23)
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setShowGrid(False)
        layout = column(
            label("MODELS", "heading"), self.list, row(self.adopt_button, *others), self.about, self.table, None
        )
        layout.setStretchFactor(self.table, 100)
        self.setLayout(layout)
        self.refresh()

    @property
    def chosen(self) -> Path:
        return list(self._cards)[self.list.currentRow()]

    def refresh(self, chosen: Path | None = None) -> None:
        default = cards.model_folder(TASK, must_exist=False)
        self.list.clear()
        self._cards = dict(reversed(cards.all_models(TASK).items()))
        for folder, card in self._cards.items():
            tags = {"shipped": folder in cards.shipped_models(), "in use": folder == default}
            title = "  ·  ".join([card.name, *(tag for tag, applies in tags.items() if applies)])
            QListWidgetItem(title, self.list).setSizeHint(QSize(0, 26))
        folders = list(self._cards)
        self.list.setCurrentRow(next((folders.index(folder) for folder in (chosen, default) if folder in folders), 0))
        self._changed()

    def _show_figures(self, index: int) -> None:
        if index < 0:
            return
        card = self._cards[self.chosen]
        compared = [figure for figure in card.figures if "old" in figure]
        plain = [f"{figure['what']}: {figure['value']}." for figure in card.figures if "old" not in figure]
        self.about.setText("\n".join([*plain, *card.limits[:1], card.summary]))
        self.adopt_button.setEnabled(self.chosen != cards.model_folder(TASK, must_exist=False))
        self.table.setVisible(bool(compared))
        self.table.setRowCount(len(compared))
        for line, figure in enumerate(compared):
            gain = (figure["new"] - figure["old"]) * (1 if figure["better"] == "higher" else -1)
            mark = " ✓" if gain > 0 else " ✗" if gain < 0 else ""
            texts = figure["what"], f"{figure['old']:g}", f"{figure['new']:g}{mark}"
            for place, text in enumerate(texts):
                self.table.setItem(line, place, cell := QTableWidgetItem(text))
            cell.setForeground(QColor(theme.CURSOR if gain > 0 else theme.WARNING if gain < 0 else theme.TEXT))

    def adopt(self) -> None:
        with self._host.reporting():
            self.refresh(library.adopt(self.chosen))

    def _show_card(self) -> None:
        show_text(self, "Model card", self._cards[self.chosen].as_text())

    def _import(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Import a model", "", "Models (*.zip)")[0]:
            with self._host.reporting():
                self.refresh(library.bring_in(Path(name)))

    def _export(self) -> None:
        chosen = self.chosen
        self._host.ask_where(
            "Export the model",
            chosen.name.replace(".", "-"),
            {"zip": "Model"},
            lambda path: library.export(chosen, path),
        )
