"""The Field page: the exam's measured fields, their trend, and the predicted field."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QComboBox

from oct_studio.core import header
from oct_studio.core.exam import Exam
from oct_studio.core.field import VisualField
from oct_studio.figures.style import Drawing
from oct_studio.gui.pages import Page
from oct_studio.gui.views.figure import FigureView
from oct_studio.gui.widgets import button, column, row
from oct_studio.measure.perimetry import index_of_field, with_age
from oct_studio_plugins.field import printout, words
from oct_studio_plugins.field.parameters import TASK
from oct_studio_plugins.field.progression import dated_fields
from oct_studio_plugins.field.series_chart import draw_series
from oct_studio_plugins.field.ui.importing import Importer

if TYPE_CHECKING:
    from oct_studio.gui.window import Window

_NO_FIELD = "No measured field. Import one from a table or a DICOM file."
_NO_PREDICTION = "No predicted field. Press Predict field."


class FieldPage(Page):
    def __init__(self, host: "Window") -> None:
        super().__init__(host)
        self.view, self.tests = FigureView(), QComboBox()
        self.tests.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.tests.setAccessibleName("Test")
        self.tests.activated.connect(self._show)
        self.import_button = button("Import…", Importer(self.session, self).choose)
        self.import_button.setToolTip("Attach 24-2 or 10-2 fields from a table or DICOM files")
        self.remove_button, self.pdf_button = button("Remove", self._remove), button("Save PDF…", self._save)
        self.remove_button.setToolTip("Take this test off the exam")
        bar = row(self.import_button, self.tests, self.remove_button, None, self.pdf_button, margin=6)
        layout = column(bar, self.view, spacing=0)
        layout.setStretch(1, 1)
        self.setLayout(layout)

    def refresh(self) -> None:
        exam = self.session.exam
        assert exam is not None
        titles = [f"{number}. {words.title_of(field)}" for number, field in enumerate(exam.fields, 1)]
        titles += ["Progression"] * (sum(field.pattern == "24-2" for field in exam.fields) > 1)
        if titles != [self.tests.itemText(index) for index in range(self.tests.count())]:
            self.tests.clear()
            self.tests.addItems(titles)
            self.tests.setCurrentIndex(index_of_field(exam) or 0)
        self.tests.setVisible(bool(titles))
        self._show()

    @property
    def _chosen(self) -> VisualField | None:
        fields = self.session.exam.fields if self.session.exam else []
        return fields[self.tests.currentIndex()] if 0 <= self.tests.currentIndex() < len(fields) else None

    def _drawing(self, exam: Exam, hints: tuple[str, str] = ("", "")) -> Drawing:
        if exam.fields and self._chosen is None:
            return partial(draw_series, dated_fields(exam), exam.details)
        values = exam.findings[TASK].values if TASK in exam.findings else None
        is_stale = values is not None and header.is_stale(exam.findings[TASK], exam)
        if values and (note := values["note"]):
            values, hints = None, hints if is_stale else (hints[0], f"No field can be predicted. {note}")
        chosen = self._chosen and with_age(self._chosen, exam)
        return printout.Printout(exam.details, chosen, values, is_stale, hints)

    def _show(self) -> None:
        if exam := self.session.exam:
            self.remove_button.setVisible(self._chosen is not None)
            self.pdf_button.setEnabled(is_filled := bool(exam.fields) or TASK in exam.findings)
            if is_filled:
                self.view.show_drawing(self._drawing(exam, (_NO_FIELD, _NO_PREDICTION)))
            else:
                self.view.show_notice(f"{_NO_FIELD}\n{_NO_PREDICTION}")

    def _remove(self) -> None:
        if exam := self.session.exam:
            self.session.revise("Remove field", replace(exam, fields=[f for f in exam.fields if f is not self._chosen]))

    def _save(self) -> None:
        if exam := self.session.exam:
            drawing = self._drawing(exam)

            def write(path: Path) -> None:
                job = partial(printout.write_pdf, drawing, path)
                self.host.jobs.run_apart("field printout", "Saving the printout", job, lambda _: f"Saved {path}")

            self.host.files.ask_where("Save the printout", "field", {"pdf": "PDF"}, write)
