"""The generated panel, with a button that retrains the model on the user's own maps."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog

from oct_studio.formats.tables.manifest import Row
from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.widgets import button
from oct_studio.learn.cards import Card, new_model_folder
from oct_studio.pipeline.study import Study
from oct_studio.plugin.contract import Training
from oct_studio.plugin.host import Host, Jobs
from oct_studio.plugin.registry import Plugin


class Panel(PluginPanel):
    def __init__(self, plugin: Plugin, host: Host, jobs: Jobs) -> None:
        super().__init__(plugin, host, jobs)
        self.options.show()
        self.train_button = button("Retrain…", self._train)
        self.train_button.setToolTip("Adapt the model to a folder of exams that hold maps or cubes")
        self.body.addWidget(self.train_button)

    def _train(self) -> None:
        if not (name := QFileDialog.getExistingDirectory(self, "Choose a folder of exams")):
            return
        folder, exams = new_model_folder(self.plugin.id), Study([Row(Path(name).name, Path(name))])
        training = Training(
            folder, exams=exams, rows=exams.rows, model=self.values["model"], device=self.values["device"]
        )

        def choose(card: Card) -> str:
            self.choose_model(str(folder))
            figures = (f"{figure['what']}: {figure['value']}." for figure in card.figures)
            return " ".join(["Retrained, and chosen as the model.", *figures])

        self.jobs.run_apart(self.plugin.id, "Training", partial(self.plugin.train, training), choose)
