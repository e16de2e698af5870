"""The Work-up page: every measure of the open exam, each a click away from its B-scan."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QFileDialog, QMenu, QSizePolicy

from oct_studio.commands.sources import Sources
from oct_studio.figures.sheet import Finder, Spot
from oct_studio.formats.tables.manifest import Row
from oct_studio.gui.pages import Page
from oct_studio.gui.sheets import show_text
from oct_studio.gui.views.figure import FigureView
from oct_studio.gui.widgets import button, column, row
from oct_studio.measure.structure.sampling import nearest_ascan
from oct_studio.measure.structure.sectors import CIRCLES_MM
from oct_studio.measure.structure.survey import with_landmarks
from oct_studio.plugin.registry import SCAN_PAGE, find
from oct_studio_plugins.report import screen, site
from oct_studio_plugins.report.ui.panel import MASKED, masked, shown_labels, unlabelled
from oct_studio_plugins.report.words import Eye

if TYPE_CHECKING:
    from oct_studio.gui.window import Window

_AXES = {"Usual axes": "auto", "Horizontal": "horizontal", "Fovea axis": "fovea"}
_REFERENCES = {
    "Device's limits": "auto",
    "Cirrus": "cirrus",
    "Spectralis": "spectralis",
    "Spectralis clinic": "spectralis-clinic",
}
_JOB = "reference"
_LANDMARKS = {"disc_centre": "Disc centre", "fovea": "Fovea"}


class _HoveredFigure(FigureView):
    """Reports where the mouse is as a click of no button."""

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)


class WorkupPage(Page):
    def __init__(self, host: "Window") -> None:
        super().__init__(host)
        self._analysis, self._finders = host.workspace.analysis, dict[str, Finder]()
        self._placing: str | None = None
        self.eye: Eye | None = None
        self.figure = _HoveredFigure()
        self.figure.setMouseTracking(True)
        self.figure.clicked.connect(self._pointed)
        circles = {f"{mm:g} mm": mm for mm in CIRCLES_MM}
        self.circle = self._box("The circle's diameter", circles, "circle_mm")
        self.axis = self._box(
            "What angles are counted from. Usually only the six sectors follow the fovea.", _AXES, "axis"
        )
        self.reference = self._box("Reference limits", _REFERENCES, "reference")
        self.reference.addItem("From a file…", self._open_reference)
        self.reference.addItem("Build your own…", self._build_reference)
        self.order = self._box("The order of the circle", {"NSTIN": "nstin", "TSNIT": "tsnit"})
        self.view = self._box("Field view turns the maps over", {"Retina view": False, "Field view": True})
        self.points = QCheckBox("Field points")
        self.points.toggled.connect(self.outdate)
        self.move_button = button("Move…", lambda: None)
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
        box.setAccessibleName(tip)
        box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        for title, value in items.items():
            box.addItem(title, value)
        if choice:
            box.setCurrentIndex(box.findData(getattr(self._analysis.choices, choice)))
            box.activated.connect(lambda: self._choose(box, choice, box.currentData()))
        box.activated.connect(self.outdate)
        return box

    def _choose(self, box: QComboBox, choice: str, value: Any) -> None:
        """`value` may be a function that asks for one."""
        if value := value() if callable(value) else value:
            with self.session.reporting():
                self._analysis.choose(replace(self._analysis.choices, **{choice: value}))
                if box.findData(value) < 0:
                    box.insertItem(len(_REFERENCES), Path(value).stem, value)
        box.setCurrentIndex(box.findData(getattr(self._analysis.choices, choice)))

    def _open_reference(self) -> str:
        return QFileDialog.getOpenFileName(self, "Choose your site's reference", "", "References (*.json)")[0]

    def _build_reference(self) -> None:
        if not (folder := QFileDialog.getExistingDirectory(self, "Choose a folder of 20 or more healthy eyes' exams")):
            return

        def use(target: Path, built: dict[str, Any]) -> str:
            self._choose(self.reference, "reference", str(target))
            left_out = [f"{name} was left out: {reason}" for name, reason in built["left_out"].items()]
            show_text(
                self, "Your reference", "\n".join([f"Now in use: {site.summary(built)}.", str(target), *left_out])
            )
            return ""

        def start(target: Path) -> None:
            job = partial(site.build, Sources([Row(Path(folder).name, Path(folder))]), target, "")
            self.host.jobs.run_apart(_JOB, "Building the reference", job, partial(use, target))

        self.host.files.ask_where("Save the reference", "Our reference", {"json": "Reference"}, start)

    def refresh(self) -> None:
        assert self.session.exam is not None
        self.eye = None
        self.cancel_button.setVisible(self.host.jobs.is_running(_JOB))
        self.segment.setVisible(unlabelled(self.session))
        self.segment.setEnabled(self.host.jobs.can_start("segment"))
        self.move_button.setEnabled(not unlabelled(self.session))
        if masked(self.session) or unlabelled(self.session):
            self.figure.show_notice(MASKED if masked(self.session) else "Segment the scan to see its work-up.")
            return
        self.eye = Eye.of(self.session.exam, shown_labels(self.session), self._analysis.choices)
        looks = self.order.currentData(), self.view.currentData(), self.points.isChecked()
        self._finders = {}
        self.figure.show_drawing(partial(screen.draw, self.eye, *looks, self._finders))

    def _segment(self) -> None:
        self.host.jobs.start(find("segment"), self.host.plugin_panels["segment"].values)
        self.outdate()

    def _progressed(self, name: str, fraction: float, message: str) -> None:
        if name == "segment" and self.eye is None:
            self.figure.show_notice(f"{message} {fraction:.0%}")
        elif name == _JOB:
            self.session.hinted.emit(f"Building the reference: {message}")

    def _ended(self, name: str, message: str) -> None:
        self.outdate()
        if name == _JOB:
            self.session.hinted.emit(message)

    def _pointed(self, label: str, x: float, y: float, pressed: Qt.MouseButton) -> None:
        spot = self._finders[label](x, y) if label in self._finders and self.figure.is_current else None
        if pressed == Qt.MouseButton.NoButton:
            can_place = self._placing and spot and spot.on_map
            shape = Qt.CursorShape.PointingHandCursor if spot and spot.survey.scan else Qt.CursorShape.ArrowCursor
            self.figure.setCursor(Qt.CursorShape.CrossCursor if can_place else shape)
            if not self._placing:
                self.session.hinted.emit(spot.words if spot else "")
        elif self._placing:
            name, self._placing = self._placing, None
            self.session.hinted.emit("")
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
        session, scan = self.session, spot.survey.scan
        if session.exam and scan in session.exam.scans:
            assert scan is not None
            if scan is not session.scan:
                session.show_scan(session.exam.scans.index(scan))
            session.go_to(*nearest_ascan(scan.geometry, spot.point, spot.bscan or 0))
            self.host.pages.turn_to(SCAN_PAGE)

    def _begin_placing(self, name: str) -> None:
        self._placing = name
        self.session.hinted.emit(f"Click a map where the {_LANDMARKS[name].lower()} is. A click elsewhere cancels.")

    def _place(self, name: str, spot: Spot) -> None:
        if self.session.exam:
            self.session.revise(_LANDMARKS[name], with_landmarks(self.session.exam, spot.survey, **{name: spot.point}))

    def _reset_landmarks(self) -> None:
        if self.session.exam:
            self.session.revise(
                "Disc centre and fovea", with_landmarks(self.session.exam, None, disc_centre=None, fovea=None)
            )
