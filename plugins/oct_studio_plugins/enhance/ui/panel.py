"""The generated panel, with a before/after wipe and a button that adapts the model."""

from dataclasses import replace
from functools import partial

from oct_studio.gui.jobs import Jobs
from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.session import Session
from oct_studio.gui.widgets import button, holding, label, row, slider
from oct_studio.learn.cards import Card, new_model_folder
from oct_studio.plugin.contract import Training
from oct_studio.plugin.registry import Plugin

_ADAPT_MINUTES = 1.0


class Panel(PluginPanel):
    def __init__(self, plugin: Plugin, session: Session, jobs: Jobs) -> None:
        super().__init__(plugin, session, jobs)
        self.wipe = slider("Wipe between raw and enhanced", 0, 100, round(100 * session.display.wipe), self._wiped)
        self._wipe_row = holding(row(label("Wipe", "muted"), self.wipe))
        self.adapt_button = button("Adapt to my device", self.adapt)
        self.adapt_button.setToolTip("Fine-tune the model on this exam's B-scans, for about a minute")
        self.body.insertWidget(self.body.indexOf(self.options), self._wipe_row)
        self.form.addRow(self.adapt_button)
        session.replaced.connect(self._show_wipe)
        self._show_wipe()

    def _wiped(self, percent: int) -> None:
        self.session.display.wipe = percent / 100

    def _show_wipe(self) -> None:
        scan = self.session.scan
        self._wipe_row.setVisible(scan is not None and scan.enhanced is not None)
        self.adapt_button.setEnabled(scan is not None)

    def adapt(self) -> None:
        if exam := self.session.exam:
            values, folder = self.values, new_model_folder(self.plugin.id)
            raw = replace(exam, scans=[replace(scan, label_sets={}, enhanced=None) for scan in exam.scans])

            def adopt(card: Card) -> str:
                self.choose_model(str(folder))
                return f"Adapted, and chosen as the model. {card.figures[0]['what']}: {card.figures[0]['value']}."

            training = Training(folder, None, [raw], values["model"], None, _ADAPT_MINUTES, values["device"])
            self.jobs.run_apart(self.plugin.id, "Adapting", partial(self.plugin.train, training), adopt)
