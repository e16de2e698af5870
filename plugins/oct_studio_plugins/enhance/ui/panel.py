"""The generated panel, with a button that adapts the model to the open exam."""

from dataclasses import replace
from functools import partial

from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.widgets import button
from oct_studio.learn.cards import Card, new_model_folder
from oct_studio.plugin.contract import Training
from oct_studio.plugin.host import Host, Jobs
from oct_studio.plugin.registry import Plugin

_ADAPT_MINUTES = 1.0


class Panel(PluginPanel):
    def __init__(self, plugin: Plugin, host: Host, jobs: Jobs) -> None:
        super().__init__(plugin, host, jobs)
        self.adapt_button = button("Adapt to my device", self.adapt)
        self.adapt_button.setToolTip("Fine-tune the model on this exam's B-scans, for about a minute")
        self.form.addRow(self.adapt_button)
        host.replaced.connect(self._enable_adapting)
        self._enable_adapting()

    def _enable_adapting(self) -> None:
        self.adapt_button.setEnabled(self.host.scan is not None)

    def adapt(self) -> None:
        if exam := self.host.exam:
            values, folder = self.values, new_model_folder(self.plugin.id)
            raw = replace(exam, scans=[replace(scan, label_sets={}, enhanced=None) for scan in exam.scans])

            def adopt(card: Card) -> str:
                self.choose_model(str(folder))
                return f"Adapted, and chosen as the model. {card.figures[0]['what']}: {card.figures[0]['value']}."

            training = Training(
                folder, exams=[raw], model=values["model"], minutes=_ADAPT_MINUTES, device=values["device"]
            )
            self.jobs.run_apart(self.plugin.id, "Adapting", partial(self.plugin.train, training), adopt)
