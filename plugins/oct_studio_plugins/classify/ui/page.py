"""The Classify page: the exam's stored result."""

from functools import partial
from typing import TYPE_CHECKING, Any

from oct_studio.core import header
from oct_studio.core.finding import Finding
from oct_studio.gui.pages import Page
from oct_studio.gui.views.figure import FigureView
from oct_studio.gui.widgets import Banner, column
from oct_studio_plugins.classify.parameters import TASK

if TYPE_CHECKING:
    from oct_studio.gui.window import Window


def _draw(finding: Finding, *canvas: Any) -> None:
    from oct_studio_plugins.classify import figure  # On the drawing thread, since it imports matplotlib.

    figure.draw(finding, *canvas)


class ClassifyPage(Page):
    def __init__(self, host: "Window") -> None:
        super().__init__(host)
        self.view, self.stale = FigureView(), Banner()
        self._shown: Finding | None = None
        layout = column(self.stale, self.view, spacing=0)
        layout.setStretch(1, 1)
        self.setLayout(layout)

    def refresh(self) -> None:
        exam = self.session.exam
        finding = exam.findings.get(TASK) if exam else None
        self.stale.hide()
        if exam is None or finding is None:
            self.view.show_notice("Press Classify to estimate how likely this eye is to have glaucoma.")
            return
        if finding is not self._shown:
            self.view.show_notice("")
        self._shown = finding
        self.view.show_drawing(partial(_draw, finding))
        if header.is_stale(finding, exam):
            self.stale.tell(
                "The exam has changed since this was worked out.", "Classify again", self.host.plugin_panels[TASK].run
            )
