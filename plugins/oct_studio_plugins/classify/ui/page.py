"""The Classify page: the exam's stored result."""

from functools import partial

from oct_studio.core.finding import Finding
from oct_studio.gui.pages import Page
from oct_studio.gui.views.figure import FigureView
from oct_studio.gui.widgets import Banner, column
from oct_studio.plugin.findings import current_findings
from oct_studio.plugin.host import Host
from oct_studio_plugins.classify import figure
from oct_studio_plugins.classify.parameters import TASK


class ClassifyPage(Page):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.view, self.stale = FigureView(), Banner()
        self._shown: Finding | None = None
        layout = column(self.stale, self.view, spacing=0)
        layout.setStretch(1, 1)
        self.setLayout(layout)

    def refresh(self) -> None:
        exam = self.host.exam
        finding = exam.findings.get(TASK) if exam else None
        self.stale.hide()
        if exam is None or finding is None:
            self.view.show_notice("Press Classify to estimate how likely this eye is to have glaucoma.")
            return
        if finding is not self._shown:
            self.view.show_notice("")
        self._shown = finding
        self.view.show_drawing(partial(figure.draw, finding))
        if TASK not in current_findings(exam, self.host.settings):
            reason = "This is out of date: the exam, how it is measured, or OCT Studio has changed since."
            self.stale.tell(reason, "Classify again", self.host.panel(TASK).run)
