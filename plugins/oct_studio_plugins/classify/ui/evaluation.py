"""A window with an evaluation's ROC curves and table."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QDialog

from oct_studio.gui.views.figure import FigureView
from oct_studio.gui.widgets import button, column, row
from oct_studio.pipeline.output import check_free
from oct_studio_plugins.classify import evaluation_figure

if TYPE_CHECKING:
    from oct_studio.gui.window import Window


class EvaluationDialog(QDialog):
    def __init__(self, host: "Window") -> None:
        super().__init__(host)
        self._source, self._found, self.view = Path(), dict[str, Any](), FigureView()
        kinds = {"pdf": "PDF", "csv": "Table"}
        ask = partial(host.files.ask_where, "Save the evaluation", "evaluation", kinds, self._write)
        self.save_button = button("Save…", ask)
        layout = column(self.view, row(None, self.save_button, button("Close", self.accept)), margin=8)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.resize(1240, 680)

    def show_result(self, source: Path, found: dict[str, Any]) -> None:
        self._source, self._found = source, found
        self.setWindowTitle(f"Evaluation of {source.name}")
        self.view.show_drawing(partial(evaluation_figure.draw, found))
        self.show()

    def _write(self, path: Path) -> None:
        check_free(path, force=True, sources=[self._source])
        evaluation_figure.write(self._found, path)
