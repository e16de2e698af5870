"""Ask for what a file does not say, or correct what it does."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QWidget

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.facts import Facts, facts_of, origins_of, revise
from oct_studio.core.geometry import Origin
from oct_studio.core.parsing import parse_fact
from oct_studio.core.presets import PRESETS
from oct_studio.formats.scans import arrays
from oct_studio.gui.widgets import column, label, row

TITLES = {
    "eye": "Eye",
    "pattern": "Pattern",
    "first_bscan": "First B-scan",
    "circle_order": "Circle runs",
    "axial_um": "Row spacing, µm",
    "lateral_um": "A-scan spacing, µm",
    "bscan_um": "B-scan spacing, µm",
    "size_mm": "Size, mm",
    "layer": "Layer",
    "patient": "Patient code",
    "age": "Age",
    "date": "Date",
    "axial_length_mm": "Axial length, mm",
}
_CHOICES: dict[str, dict[Any, str]] = {
    "eye": {None: "Unknown", "OD": "Right (OD)", "OS": "Left (OS)"},
    "pattern": {"raster": "Raster (cube)", "radial": "Radials", "circle": "Circle", "line": "Line"},
    "first_bscan": {None: "Unknown", "superior": "Superior", "inferior": "Inferior"},
    "circle_order": {None: "Unknown", **{order: order.upper() for order in ("tsnit", "tinst", "nstin", "nitsn")}},
    "layer": {"rnfl": "RNFL", "gcc": "GCL+IPL"},
}
_HINTS = {
    "axial_um": "per pixel in depth",
    "lateral_um": "between A-scans",
    "bscan_um": "between B-scans",
    "size_mm": "width x height",
    "patient": "a code, never a name",
    "date": "YYYY-MM-DD",
}
TIPS = {
    "first_bscan": "Which end of the raster was scanned first. Without it, superior and inferior are not named",
    "circle_order": "The order in which the B-scan passes temporal, superior, nasal and inferior",
    "axial_um": "The axial scale: the depth of one pixel. Without it, nothing is given in µm",
    "lateral_um": "The lateral scale: the distance from one A-scan to the next",
    "age": "In years, at this exam. Without it, nothing is compared with healthy eyes",
    "axial_length_mm": "The eye's length, which corrects the size of the circle and of areas",
}
_OPTIONAL = ("patient", "age", "date", "axial_length_mm")


def fact_text(name: str, value: object) -> str:
    if name in _CHOICES:
        return _CHOICES[name].get(value, "")
    if isinstance(value, tuple):
        return " x ".join(f"{side:g}" for side in value)
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def relevant(exam: Exam, pattern: str | None) -> list[str]:
    """The facts that can be said of this exam, were it of this pattern."""
    if not exam.scans:
        return ["eye", "size_mm", "layer", *_OPTIONAL]
    if exam.scans[0].geometry.placed:
        return ["eye", "axial_um", "lateral_um", *_OPTIONAL]
    extra = {"raster": ["bscan_um", "first_bscan"], "circle": ["circle_order"]}.get(pattern or "", [])
    return [name for name in TITLES if name in ("eye", "pattern", "axial_um", "lateral_um", *extra, *_OPTIONAL)]


def lacking(exam: Exam) -> list[str]:
    """The unknown facts that measurements depend on."""
    facts = facts_of(exam)
    return [name for name in relevant(exam, facts.pattern) if name not in (*_OPTIONAL, *facts.known)]


class FactsDialog(QDialog):
    """It closes only once what was entered is valid."""

    def __init__(self, exam: Exam, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Exam details")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._exam = exam
        self._facts = facts_of(exam)
        self._assumed: dict[str, float] = {}
        self._form = QFormLayout()
        self.preset = QComboBox()
        self.preset.addItems(["Choose a device…", *(preset.title for preset in PRESETS)])
        self.preset.activated.connect(self._use_preset)
        if exam.scans:
            self._form.addRow("Preset", self.preset)
        self.inputs: dict[str, QComboBox | QLineEdit] = {}
        self._rows = {}
        origins = origins_of(exam)
        for name, title in TITLES.items():
            self.inputs[name] = self._input(name, getattr(self._facts, name))
            self.inputs[name].setToolTip(TIPS.get(name, ""))
            origin = label(origins.get(name, ""), "muted")
            origin.setFixedWidth(56)
            self._rows[name] = row(self.inputs[name], origin)
            self._form.addRow(title, self._rows[name])
        self.problem = label(style="warning", wrap=True)
        buttons = _buttons(self)
        introduction = (
            "This file does not give everything that measurements need. Leave empty what you do not know: "
            "without a scale there are no µm, and without the eye no nasal or temporal."
        )
        heading = label(introduction, wrap=True)
        self.setLayout(column(heading, self._form, self.problem, buttons, margin=16, spacing=12))
        heading.setVisible(bool(lacking(exam)))
        self.setMinimumWidth(440)
        self._show_relevant()

    def _input(self, name: str, value: object) -> QComboBox | QLineEdit:
        if name not in _CHOICES:
            return QLineEdit(fact_text(name, value), placeholderText=_HINTS.get(name, ""))
        titles = _CHOICES[name]
        if name == "pattern" and not (self._exam.scans and self._exam.scans[0].shape[0] > 1):
            titles = {choice: titles[choice] for choice in ("circle", "line")}
        box = _choice_box(titles, value)
        box.currentIndexChanged.connect(self._show_relevant)
        return box

    def _value(self, name: str) -> object:
        entry, before = self.inputs[name], getattr(self._facts, name)
        if isinstance(entry, QComboBox):
            return entry.currentData()
        # Numbers are shown rounded, so text that was not touched stands for its exact value.
        for exact in (self._assumed.get(name), before):
            if exact is not None and entry.text() == fact_text(name, exact):
                return exact
        return parse_fact(name, entry.text())

    def _show_relevant(self) -> None:
        shown = relevant(self._exam, str(self._value("pattern")))
        for name, layout in self._rows.items():
            self._form.setRowVisible(layout, name in shown)

    def _use_preset(self, index: int) -> None:
        if index:
            self._assumed = PRESETS[index - 1].facts(self._exam.scans[0].shape).known
            if self._value("pattern") == "circle":  # A preset's width is that of straight B-scans.
                del self._assumed["lateral_um"]
            for name, value in self._assumed.items():
                if isinstance(entry := self.inputs[name], QLineEdit):
                    entry.setText(fact_text(name, value))

    def revised(self) -> Exam:
        """A copy of the exam as it is now, with what was entered."""
        entered: dict[str, Any] = {
            name: self._value(name) for name in relevant(self._exam, str(self._value("pattern")))
        }
        assumed: dict[str, Origin] = {n: "assumed" for n, value in self._assumed.items() if entered.get(n) == value}
        return revise(self._exam, replace(self._facts, **entered), assumed)

    def accept(self) -> None:
        try:
            self.revised()
        except UserError as error:
            self.problem.setText(str(error))
        else:
            super().accept()


class KindDialog(QDialog):
    """Asks whether a bare 2D array is a B-scan or a thickness map, and of a map all that measuring needs.

    It starts at what was `given` on the command line, and then at the `last` array's kind and size, but never at its
    eye. On acceptance, `facts` hold the answers.
    """

    def __init__(self, path: Path, given: Facts, last: Facts | None, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Open an array")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.facts = Facts()
        self.kind = _choice_box({None: "A B-scan", "rnfl": "An RNFL map in µm", "gcc": "A GCL+IPL map in µm"})
        self.eye = _choice_box(_CHOICES["eye"], given.eye)
        self.size_mm = QLineEdit(fact_text("size_mm", last and last.size_mm), placeholderText="such as 6 x 6")
        self.age = QLineEdit(fact_text("age", given.age), placeholderText="for the reference limits")
        self._form = QFormLayout()
        self._form.addRow("It is", self.kind)
        for name in ("size_mm", "eye", "age"):
            self._form.addRow(TITLES[name], getattr(self, name))
        self.kind.currentIndexChanged.connect(self._show_relevant)
        self.kind.setCurrentIndex(max(self.kind.findData(given.layer or _likely_layer(path, last)), 0))
        self.problem = label(style="warning", wrap=True)
        heading = label(f"{path.name} does not say what it holds.")
        self.setLayout(column(heading, self._form, self.problem, _buttons(self), margin=16, spacing=12))
        self.setMinimumWidth(380)
        self._show_relevant()

    def _show_relevant(self) -> None:
        for entry in (self.size_mm, self.eye, self.age):
            entry.setEnabled(self.kind.currentData() is not None)

    def accept(self) -> None:
        try:
            if layer := self.kind.currentData():
                size_mm, age = parse_fact("size_mm", self.size_mm.text()), parse_fact("age", self.age.text())
                self.facts = Facts(size_mm=size_mm, layer=layer, eye=self.eye.currentData(), age=age)
                if size_mm is None:
                    raise UserError("A map needs its size.")
        except UserError as error:
            self.problem.setText(str(error))
        else:
            super().accept()


def _likely_layer(path: Path, last: Facts | None) -> str | None:
    """Where the dialog starts: at the layer in the file's name, else as last time. None is a B-scan."""
    if re.search(r"gcc|gcl|gcipl|rnfl", name := path.stem.lower()):
        return "rnfl" if "rnfl" in name else "gcc"
    if last is not None:
        return last.layer
    if path.suffix.lower() == ".npy":  # B-scans nearly always hold whole numbers, and maps do not.
        return "rnfl" if arrays.read_npy(path, Facts()).dtype.kind == "f" else None
    return "rnfl"


def _choice_box(titles: dict[Any, str], chosen: object = None) -> QComboBox:
    box = QComboBox()
    for choice, title in titles.items():
        box.addItem(title, choice)
    box.setCurrentIndex(max(box.findData(chosen), 0))
    return box


def _buttons(dialog: QDialog) -> QDialogButtonBox:
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    return buttons
