"""Choose files of visual fields, settle what they leave open, and attach their tests to the open exam."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QDialog, QFileDialog, QListWidget, QMessageBox, QWidget

from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Exam, Eye
from oct_studio.core.field import VisualField
from oct_studio.formats.fields import fields_of, not_anothers, read_fields, with_fields
from oct_studio.formats.fields.points import OrderUnknown, PointOrder
from oct_studio.gui.background import Background
from oct_studio.gui.widgets import button, column, label, row
from oct_studio.plugin.host import Host
from oct_studio_plugins.field import words

_ORDERS: dict[str, PointOrder] = {"As a right eye": "right-eye", "As printed": "printed"}


def _read(paths: list[Path], eye: Eye | None, order: PointOrder | None) -> list[VisualField]:
    fields = []
    for path in paths:
        try:
            fields += read_fields(path, eye, order)
        except UserError as error:
            raise type(error)(f"{path.name}: {error}") from error
    return fields


class Picker(QDialog):
    """The tests that can only be this exam's start out chosen."""

    def __init__(self, exam: Exam, fields: list[VisualField], parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Choose the tests to attach")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._fields = fields
        self.tests = QListWidget()
        self.tests.setUniformItemSizes(True)
        self.tests.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.tests.addItems([f"{field.patient or 'No code'}: {words.title_of(field)}" for field in fields])
        self.attach_button = button("Attach", self.accept, "primary")
        self.attach_button.setEnabled(False)
        self.attach_button.setDefault(True)
        cancel = button("Cancel", self.reject)
        cancel.setAutoDefault(False)
        self.tests.itemSelectionChanged.connect(lambda: self.attach_button.setEnabled(bool(self.tests.selectedItems())))
        with suppress(UserError):
            own = set(fields_of(exam, fields))
            for index, field in enumerate(fields):
                if field in own:
                    self.tests.item(index).setSelected(True)
        whose = f"patient {exam.details.patient}" if exam.details.patient else "a patient without a code"
        heading = label(f"This exam is of {whose}, {exam.details.eye}.", wrap=True)
        self.setLayout(column(heading, self.tests, row(None, cancel, self.attach_button), margin=12))
        self.resize(420, 420)

    @property
    def chosen(self) -> list[VisualField]:
        return [self._fields[index] for index in sorted(index.row() for index in self.tests.selectedIndexes())]


class Importer(QObject):
    def __init__(self, host: Host, page: QWidget) -> None:
        super().__init__(page)
        self._host, self._page, self._background = host, page, Background(self)

    def choose(self) -> None:
        exam, path = self._host.exam, self._host.path
        if exam is None or path is None:
            return
        with self._host.reporting():
            self._host.check_writable()
            with_fields(exam, [])  # Refuses an exam of an unknown eye.
            kinds = "Tables and DICOM (*)"
            names, _ = QFileDialog.getOpenFileNames(self._page, "Import fields", str(path.parent), kinds)
            if names:
                self._start(exam, list(map(Path, names)), None)

    def _start(self, exam: Exam, paths: list[Path], order: PointOrder | None) -> None:
        self._background.run(partial(_read, paths, exam.details.eye, order), partial(self._was_read, exam, paths))

    def _was_read(self, exam: Exam, paths: list[Path], outcome: Any) -> None:
        if exam is not self._host.exam:
            return
        if isinstance(outcome, OrderUnknown):
            self._ask_order(exam, paths)
        elif isinstance(outcome, Exception):
            self._host.warn(plain(outcome))
        elif not (fields := [field for field in outcome if field.eye == exam.details.eye]):
            self._host.warn(f"None of these tests is of the exam's eye, {exam.details.eye}.")
        else:
            with self._host.reporting():
                self._offer(exam, not_anothers(exam, fields))

    def _offer(self, exam: Exam, fields: list[VisualField]) -> None:
        """A single test is attached at once, unless only it, and not the exam, says whose it is."""
        if len(fields) == 1 and (exam.details.patient or not fields[0].patient):
            self._attach(exam, fields)
        else:
            picker = Picker(exam, fields, self._page)
            picker.accepted.connect(lambda: self._attach(exam, picker.chosen))
            picker.open()

    def _ask_order(self, exam: Exam, paths: list[Path]) -> None:
        box = QMessageBox(QMessageBox.Icon.Question, "Point order", "How does this table list a left eye's points?")
        box.setParent(self._page, Qt.WindowType.Dialog)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.setInformativeText(
            "As a right eye: mirrored, so that each row runs from nasal to temporal. Most research tables do this.\n\n"
            "As printed: each row runs from left to right on the left eye's printout."
        )
        for title, order in _ORDERS.items():
            answer = box.addButton(title, QMessageBox.ButtonRole.AcceptRole)
            answer.clicked.connect(lambda _=False, order=order: self._start(exam, paths, order))
        box.addButton(QMessageBox.StandardButton.Cancel)
        box.open()

    def _attach(self, exam: Exam, fields: list[VisualField]) -> None:
        if exam is self._host.exam:
            with self._host.reporting():
                self._host.revise("Import fields", with_fields(exam, fields))
