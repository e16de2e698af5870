"""The Work-up page: every measure of the open exam, each a click away from its B-scan."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QFileDialog, QMenu, QSizePolicy

from oct_studio.figures.sheet import Finder, Spot
from oct_studio.formats.tables.manifest import Row
from oct_studio.gui.pages import Page
from oct_studio.gui.sheets import show_text
from oct_studio.gui.views.figure import FigureView
from oct_studio.gui.widgets import button, column, row
from oct_studio.measure.settings import CIRCLE_MM
from oct_studio.measure.structure.measured_scan import device_of, with_landmarks
from oct_studio.measure.structure.sampling import nearest_ascan
from oct_studio.measure.structure.sectors import CIRCLES_MM
from oct_studio.measure.workup import Workup
from oct_studio.pipeline.study import Study
from oct_studio.plugin.host import Cursor, Host
from oct_studio_plugins.report import screen, site
from oct_studio_plugins.report.ui.panel import ORDERS

_AXES = {"Usual axes": "auto", "Horizontal": "horizontal", "Fovea axis": "fovea"}
_REFERENCES = {
    "Usual limits": "auto",
    "Cirrus": "cirrus",
    "Spectralis": "spectralis",
    "Spectralis clinic": "spectralis-clinic",
}
_JOB = "reference"
_LANDMARKS = {"disc_centre": "Disc centre", "fovea": "Fovea"}


def circle_choices(workup: Workup | None, chosen_mm: float) -> tuple[dict[str, float], str]:
    """The diameter to set for each circle that can be measured, by its title; and the title of the one in use."""
    if not (workup and workup.profile and workup.circles):
        return {f"{mm:g} mm": mm for mm in sorted({*CIRCLES_MM, chosen_mm})}, f"{chosen_mm:g} mm"
    own_mm = sorted(circle.diameter_mm for circle in workup.circles if circle.diameter_mm)
    if not own_mm:
        return {"Size unknown": chosen_mm}, "Size unknown"
    # A standard diameter that picks the same circle also suits the next exam, which may be a cube.
    standard = {min(own_mm, key=lambda own: abs(own - mm)): mm for mm in (*CIRCLES_MM, CIRCLE_MM)}
    choices = {f"{own:.2f} mm, as scanned": standard.get(own, min(max(own, 2), 8)) for own in own_mm}
    return choices, f"{workup.profile.diameter_mm or 0:.2f} mm, as scanned"


def automatic_limits(workup: Workup | None) -> str:
    """The title of the `auto` reference. It is the device's only if the exam is known to be from that device."""
    if workup is None or workup.settings.reference != "auto":
        return "Usual limits"
    if workup.reference.source.device == device_of(workup.details):
        return "Device's limits"
    return f"Usual limits ({workup.reference.name.title()})"


class _HoveredFigure(FigureView):
    """Reports where the mouse is as a click of no button."""

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)


class WorkupPage(Page):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._finders = dict[str, Finder]()
        self._placing: str | None = None
        self.workup: Workup | None = None
        self.figure = _HoveredFigure()
        self.figure.setMouseTracking(True)
        self.figure.clicked.connect(self._pointed)
        self.circle = self._box("The circle's diameter", {}, "circle_mm")
        self.axis = self._box(
            "What angles are counted from. Usually only the six sectors follow the fovea.", _AXES, "axis"
        )
        self.reference = self._box("Reference limits", _REFERENCES, "reference")
        self.reference.addItem("From a file…", self._open_reference)
        self.reference.addItem("Build your own…", self._build_reference)
        self.order = self._box("The order of the circle", ORDERS)
        printed_order = host.panel("report").order
        self.order.setCurrentIndex(printed_order.currentIndex())
        self.order.currentIndexChanged.connect(printed_order.setCurrentIndex)
        printed_order.currentIndexChanged.connect(self.order.setCurrentIndex)
        printed_order.currentIndexChanged.connect(self.outdate)
        self.view = self._box("Field view turns the maps over", {"Retina view": False, "Field view": True})
        self.points = QCheckBox("Field points")
        self.points.toggled.connect(self.outdate)
        self.move_button = button("Landmarks…", lambda: None)
        self.move_button.setToolTip("Put the disc's centre or the fovea elsewhere. A right click on a map does so too.")
        menu = QMenu(self)
        for name, title in _LANDMARKS.items():
            menu.addAction(title, partial(self._begin_placing, name))
        menu.addAction("Find both automatically", self._reset_landmarks)
        self.move_button.setMenu(menu)
        self.segment = button("Segment", self._segment, "primary")
        self.cancel_button = button("Stop building", partial(host.jobs.cancel, _JOB))
        controls = self.circle, self.axis, self.reference, self.order, self.view, self.points
        bar = row(self.segment, *controls, None, self.cancel_button, self.move_button, margin=6)
        layout = column(bar, self.figure, spacing=0)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        host.jobs.progressed.connect(self._progressed)
        host.jobs.ended.connect(self._ended)

    def _box(self, tip: str, items: dict[str, Any], choice: str = "") -> QComboBox:
        """With `choice`, it sets that one of the choices that all pages measure by."""
        box = QComboBox()
        box.setToolTip(tip)
        box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        box.setAccessibleName(tip)
        box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        for title, value in items.items():
            box.addItem(title, value)
        if choice:
            box.activated.connect(lambda: self._choose(choice, box.currentData()))
        box.activated.connect(self.outdate)
        return box

    def _choose(self, choice: str, value: Any) -> None:
        """`value` may be a function that asks for one."""
        if value := value() if callable(value) else value:
            with self.host.reporting():
                self.host.settings = replace(self.host.settings, **{choice: value})
        self._show_settings()

    def _open_reference(self) -> str:
        return QFileDialog.getOpenFileName(self, "Choose your site's reference", "", "References (*.json)")[0]

    def _build_reference(self) -> None:
        if not (folder := QFileDialog.getExistingDirectory(self, "Choose a folder of 20 or more healthy eyes' exams")):
            return

        study = Study([Row(Path(folder).name, Path(folder))], settings=replace(self.host.settings, label_set=""))

        def use(target: Path, built: site.BuiltReference) -> str:
            self._choose("reference", str(target))
            unused = {path.name: reason for path, reason in study.skipped.items()} | built.left_out
            left_out = [f"{name} was left out: {reason}" for name, reason in unused.items()]
            show_text(self, "Your reference", "\n".join([f"Now in use: {built.summary}.", str(target), *left_out]))
            return ""

        def start(target: Path) -> None:
            job = partial(site.build, study, target, "")
            self.host.jobs.run_apart(_JOB, "Building the reference", job, partial(use, target))

        self.host.ask_where("Save the reference", "Our reference", {"json": "Reference"}, start)

    def refresh(self) -> None:
        self.workup = self.host.workup
        self._show_settings()
        self.cancel_button.setVisible(self.host.jobs.is_running(_JOB))
        self.segment.setVisible(self.host.needs_segmenting)
        self.segment.setEnabled(self.host.jobs.can_start("segment"))
        self.move_button.setEnabled(self.workup is not None)
        if self.workup is None:
            self.figure.show_notice(self.host.why_no_workup)
            return
        looks = self.order.currentData(), self.view.currentData(), self.points.isChecked()
        self._finders = {}
        self.figure.show_drawing(partial(screen.draw, self.workup, *looks, self._finders))

    def _show_settings(self) -> None:
        """Each box says what is in use for this exam."""
        settings = self.host.settings
        choices, in_use = circle_choices(self.workup, settings.circle_mm)
        self.circle.clear()
        for title, diameter_mm in choices.items():
            self.circle.addItem(title, diameter_mm)
        self.circle.setCurrentText(in_use)
        self.circle.setEnabled(len(choices) > 1)
        self.axis.setCurrentIndex(self.axis.findData(settings.axis))
        self.reference.setItemText(0, automatic_limits(self.workup))
        if self.reference.findData(settings.reference) < 0:
            self.reference.insertItem(len(_REFERENCES), Path(settings.reference).stem, settings.reference)
        self.reference.setCurrentIndex(self.reference.findData(settings.reference))

    def _segment(self) -> None:
        self.host.jobs.segment_missing()
        self.outdate()

    def _progressed(self, name: str, fraction: float, message: str) -> None:
        if name == "segment" and self.workup is None:
            self.figure.show_notice(f"{message} {fraction:.0%}")
        elif name == _JOB:
            self.host.hint(f"Building the reference: {message}")

    def _ended(self, name: str, message: str) -> None:
        self.outdate()
        if name == _JOB:
            self.host.hint(message)

    def _pointed(self, label: str, x: float, y: float, pressed: Qt.MouseButton) -> None:
        spot = self._finders[label](x, y) if label in self._finders and self.figure.is_current else None
        if pressed == Qt.MouseButton.NoButton:
            can_place = self._placing and spot and spot.on_map
            shape = Qt.CursorShape.PointingHandCursor if spot and spot.measured.scan else Qt.CursorShape.ArrowCursor
            self.figure.setCursor(Qt.CursorShape.CrossCursor if can_place else shape)
            if not self._placing:
                self.host.hint(spot.words if spot else "")
        elif self._placing:
            name, self._placing = self._placing, None
            self.host.hint("")
            if spot and spot.on_map:
                self._place(name, spot)
        elif spot and pressed == Qt.MouseButton.LeftButton:
            self._show_bscan(spot)
        elif spot and spot.on_map:
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            for name, title in _LANDMARKS.items():
                menu.addAction(f"Put the {title.lower()} here", partial(self._place, name, spot))
            menu.popup(self.cursor().pos())

    def _show_bscan(self, spot: Spot) -> None:
        scans = self.workup.exam.scans if self.workup else []
        if (scan := spot.measured.scan) and scan in scans:
            self.host.show_bscan(Cursor(scans.index(scan), *nearest_ascan(scan.geometry, spot.point, spot.bscan or 0)))

    def _begin_placing(self, name: str) -> None:
        self._placing = name
        self.host.hint(f"Click a map where the {_LANDMARKS[name].lower()} is. A click elsewhere cancels.")

    def _place(self, name: str, spot: Spot) -> None:
        exam, snapshot = self.host.exam, self.workup and self.workup.exam
        if exam and snapshot:
            # The spot is on the work-up's snapshot of the exam, whose scans are copies.
            scan = exam.scans[snapshot.scans.index(spot.measured.scan)] if spot.measured.scan else None
            place = {name: spot.point}
            self.host.revise(_LANDMARKS[name], with_landmarks(exam, replace(spot.measured, scan=scan), **place))

    def _reset_landmarks(self) -> None:
        if self.host.exam:
            self.host.revise(
                "Disc centre and fovea", with_landmarks(self.host.exam, None, disc_centre=None, fovea=None)
            )
