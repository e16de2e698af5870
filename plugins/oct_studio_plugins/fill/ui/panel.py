"""The generated panel, with the choice to use other visits, and a button that retrains the model."""

from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QCheckBox, QFileDialog

from oct_studio.core.patient import patient_key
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
        self.use_visits = QCheckBox("Use this eye's other visits")
        self.use_visits.setToolTip("Take the detail under an artifact from the same patient and eye in the worklist")
        self.body.addWidget(self.use_visits)
        self.train_button = button("Retrain…", self._train)
        self.train_button.setToolTip("Adapt the model to a folder of exams that hold maps or cubes")
        self.body.addWidget(self.train_button)

    @property
    def values(self) -> dict[str, Any]:
        exam, paths = self.host.exam, []
        if exam and exam.details.patient and exam.details.eye and self.use_visits.isChecked():
            whose = patient_key(exam.details.patient), exam.details.eye
            listed = (one for one in self.host.worklist() if (patient_key(one.patient), one.eye) == whose)
            paths = [one.path for one in listed if Path(one.path) != self.host.path]
        return super().values | {"other_visits": tuple(paths)}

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
