"""A window with an evaluation's ROC curves and table."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QDialog, QWidget

from oct_studio.gui.views.figure import FigureView
from oct_studio.gui.widgets import button, column, row
from oct_studio.pipeline.output import check_free
from oct_studio.plugin.host import Host
from oct_studio_plugins.classify.result import Evaluation
from oct_studio_plugins.classify.train import evaluation_figure


class EvaluationDialog(QDialog):
    def __init__(self, parent: QWidget, host: Host, source: Path, evaluation: Evaluation) -> None:
        super().__init__(parent)
        self._source, self._evaluation, self.view = source, evaluation, FigureView()
        kinds = {"pdf": "PDF", "csv": "Table"}
        ask = partial(host.ask_where, "Save the evaluation", "evaluation", kinds, self._write)
        self.save_button = button("Save…", ask)
        layout = column(self.view, row(None, self.save_button, button("Close", self.accept)), margin=8)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.resize(1240, 680)
        self.setWindowTitle(f"Evaluation of {source.name}")
        self.view.show_drawing(partial(evaluation_figure.draw, evaluation))

    def _write(self, path: Path) -> None:
        check_free(path, force=True, sources=[self._source])
        evaluation_figure.write(self._evaluation, path)
