"""The Field page: the exam's measured fields, their course over time, and the predicted field."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QCheckBox, QComboBox

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.field import VisualField
from oct_studio.core.patient import EyeRecord
from oct_studio.formats import reading
from oct_studio.formats.store import patient_record
from oct_studio.gui.pages import Page
from oct_studio.gui.printing import print_page
from oct_studio.gui.views.figure import FigureView
from oct_studio.gui.widgets import button, column, row
from oct_studio.measure.perimetry import index_of_field
from oct_studio.measure.progression.function import FieldTest
from oct_studio.plugin.findings import current_findings
from oct_studio.plugin.host import Host
from oct_studio_plugins.field import words
from oct_studio_plugins.field.figure import PAGE_INCHES, FieldSheet, write_pdf
from oct_studio_plugins.field.parameters import TASK
from oct_studio_plugins.field.progression import dated_fields, followed
from oct_studio_plugins.field.result import PredictedField
from oct_studio_plugins.field.series_figure import SeriesSheet
from oct_studio_plugins.field.ui.importing import Importer

_NO_FIELD = "No measured field. Import one from a table or a DICOM file."
_NO_PREDICTION = "No predicted field. Press Predict field."


class FieldPage(Page):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.view, self.tests = FigureView(), QComboBox()
        self._path = host.path
        self._listed: list[VisualField] = []
        self._stored: patient_record.StoredRecord | None = None
        self.tests.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.tests.setAccessibleName("Test")
        self.tests.activated.connect(self._show)
        self.import_button = button("Import…", Importer(host, self).choose)
        self.import_button.setToolTip("Attach 24-2, 30-2 or 10-2 fields from a table or DICOM files")
        self.leave_out, self.baseline = QCheckBox("Leave out"), QCheckBox("New baseline")
        self.leave_out.setToolTip("This test takes no part in the trends and the verdict")
        self.baseline.setToolTip("Follow the fields from this test on, as after surgery")
        self.leave_out.clicked.connect(self._leave_out)
        self.baseline.clicked.connect(self._start_here)
        self.remove_button, self.pdf_button = button("Remove", self._remove), button("Save PDF…", self._save)
        self.print_button = button("Print…", self._print)
        self.remove_button.setToolTip("Take this test off the exam")
        choices = self.tests, self.leave_out, self.baseline
        bar = row(self.import_button, *choices, None, self.remove_button, self.print_button, self.pdf_button, margin=6)
        layout = column(bar, self.view, spacing=0)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        host.replaced.connect(self._replaced)
        host.patient.changed.connect(self.outdate)  # Another page may have edited the record.

    def _replaced(self) -> None:
        """The page needs no work-up, so it does not wait for one. One exam's field never outstays it on screen."""
        if self.host.path != self._path:
            self._path, self._listed = self.host.path, []
            self.tests.clear()
            self._show_controls()
            self.view.show_notice("")
        self.outdate()

    def refresh(self) -> None:
        exam = self.host.exam
        assert exam is not None
        if exam.fields != self._listed:
            self._listed = list(exam.fields)
            self.tests.clear()
            self.tests.addItems([f"Test {n}: {words.title_of(field)}" for n, field in enumerate(exam.fields, 1)])
            if sum(field.pattern == "24-2" for field in exam.fields) > 1:
                self.tests.addItem("Progression")
            self.tests.setCurrentIndex(index_of_field(exam) or 0)
        self._stored, about = None, exam.details
        with self.host.reporting():
            if len(exam.fields) > 1:
                anchor = patient_record.Anchor(self.host.path, about.patient, about.eye, reading.fingerprint(exam))
                self._stored = patient_record.read([anchor])
        self._show()

    @property
    def _record(self) -> EyeRecord:
        exam = self.host.exam
        return self._stored.patient.eye(exam.details.eye) if exam and self._stored else EyeRecord()

    @property
    def _chosen(self) -> VisualField | None:
        """With its date and age. None while the series is shown."""
        fields = dated_fields(self.host.exam) if self.host.exam else []
        return fields[self.tests.currentIndex()] if 0 <= self.tests.currentIndex() < len(fields) else None

    def _drawing(self, exam: Exam, hints: tuple[str, str] = ("", "")) -> FieldSheet | SeriesSheet:
        if exam.fields and self._chosen is None:
            return SeriesSheet(exam.details, followed(dated_fields(exam), self._record))
        if finding := current_findings(exam, self.host.settings).get(TASK):
            return FieldSheet(exam.details, self._chosen, finding.read(PredictedField), hints)
        outdated = "The predicted field is OUT OF DATE. Predict it again."
        return FieldSheet(exam.details, self._chosen, None, (hints[0], outdated) if TASK in exam.findings else hints)

    def _show_controls(self) -> None:
        chosen, record = self._chosen, self._record
        self.tests.setVisible(self.tests.count() > 0)
        self.remove_button.setVisible(chosen is not None)
        self.leave_out.setVisible(bool(chosen and self._stored))
        self.baseline.setVisible(bool(chosen and self._stored and chosen.date))
        self._enable_printing(False)
        if chosen:
            self.leave_out.setChecked(bool({FieldTest(chosen).key, chosen.date} & record.fields_left_out.keys()))
            self.baseline.setChecked(chosen.date == record.field_baseline)

    def _show(self) -> None:
        self._show_controls()
        if (exam := self.host.exam) and (exam.fields or TASK in exam.findings):
            try:
                self.view.show_drawing(self._drawing(exam, (_NO_FIELD, _NO_PREDICTION)))
                self._enable_printing(True)
            except UserError as error:
                self.view.show_notice(str(error))
        else:
            self.view.show_notice(f"{_NO_FIELD}\n{_NO_PREDICTION}")

    def _leave_out(self, is_left_out: bool) -> None:
        if chosen := self._chosen:
            key = FieldTest(chosen).key
            others = {name: why for name, why in self._record.fields_left_out.items() if name not in (key, chosen.date)}
            self._edit_record(fields_left_out=others | {key: ""} if is_left_out else others)

    def _start_here(self, is_baseline: bool) -> None:
        if chosen := self._chosen:
            self._edit_record(field_baseline=chosen.date if is_baseline else "")

    def _edit_record(self, **changes: Any) -> None:
        with self.host.reporting():
            if self._stored and self.host.exam:
                edited = self._stored.patient.with_eye(self.host.exam.details.eye, replace(self._record, **changes))
                self._stored = patient_record.write(self._stored, edited)
                self.host.patient.outdate()
                if self._stored.note:
                    self.host.hint(self._stored.note)
        self.outdate()

    def _remove(self) -> None:
        if exam := self.host.exam:
            kept = [field for index, field in enumerate(exam.fields) if index != self.tests.currentIndex()]
            self.host.revise("Remove field", replace(exam, fields=kept))

    def _enable_printing(self, can_print: bool) -> None:
        self.print_button.setEnabled(can_print)
        self.pdf_button.setEnabled(can_print)

    def _printed(self) -> FieldSheet | SeriesSheet:
        """What is shown, with the panel's comment and sign-off."""
        assert self.host.exam is not None
        return replace(self._drawing(self.host.exam), printout=self.host.panel(TASK).printout.printout)

    def _print(self) -> None:
        with self.host.reporting():
            print_page(self, self._printed(), PAGE_INCHES)

    def _save(self) -> None:
        def write(path: Path) -> None:
            job = partial(write_pdf, self._printed(), path)
            self.host.jobs.run_apart("field printout", "Saving the printout", job, lambda _: f"Saved {path}")

        self.host.ask_where("Save the printout", "field", {"pdf": "PDF"}, write)
