"""The generated panel, with buttons that train and evaluate on the user's own labelled eyes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QFileDialog

from oct_studio.core.records import from_plain
from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.widgets import button, label, row
from oct_studio.learn.cards import Card, new_model_folder
from oct_studio.plugin.host import Host, Jobs
from oct_studio.plugin.registry import Plugin
from oct_studio_plugins.classify.result import Evaluation

_ABOUT = (
    "Choose a table with the columns path, patient and diagnosis (glaucoma or healthy), "
    "or a table of sectors with a diagnosis."
)


class Panel(PluginPanel):
    def __init__(self, plugin: Plugin, host: Host, jobs: Jobs) -> None:
        super().__init__(plugin, host, jobs)
        self.evaluation: Any = None
        self.card_button = button("What the model learned from", self._show_card)
        self.train_button = button("Train…", self.train)
        self.train_button.setToolTip("Train a classifier on these eyes, and choose it as the model")
        self.evaluate_button = button("Evaluate…", self.evaluate)
        self.evaluate_button.setToolTip("Compare classifiers and criteria, leaving each patient out")
        self.body.addWidget(self.card_button)
        self.body.addSpacing(14)
        self.body.addWidget(label("YOUR LABELLED EYES", "heading"))
        self.body.addWidget(label(_ABOUT, "muted", wrap=True))
        self.body.addLayout(row(self.train_button, self.evaluate_button))

    def _on_labelled_eyes(self, title: str, function: str, use: Callable[[Path, Any], str], **more: Any) -> None:
        path, _ = QFileDialog.getOpenFileName(
            self, "Choose your labelled eyes", "", "Tables (*.csv *.tsv *.txt *.xlsx)"
        )
        if path:
            job = partial(
                self.plugin.call, function, path, model=self.values["model"], settings=self.host.settings, **more
            )
            self.jobs.run_apart(self.plugin.id, title, job, partial(use, Path(path)))

    def train(self) -> None:
        folder = new_model_folder(self.plugin.id)

        def adopt(source: Path, card: Card) -> str:
            self.choose_model(str(folder))
            figure = card.figures[0]
            return f"Trained on {source.name}, and chosen as the model. {figure['what']}: {figure['value']}."

        self._on_labelled_eyes("Training", "training:train_file", adopt, output=folder)

    def evaluate(self) -> None:
        def show(source: Path, values: dict[str, Any]) -> str:
            evaluation = from_plain(Evaluation, values)
            if self.evaluation:
                self.evaluation.deleteLater()
            self.evaluation = self.plugin.load("ui.evaluation:EvaluationDialog")(self, self.host, source, evaluation)
            self.evaluation.show()
            return f"Evaluated on {evaluation.about}"

        self._on_labelled_eyes("Evaluating", "evaluation:evaluate_file", show)
