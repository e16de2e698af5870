"""The Artifacts page: the original, the mask and the result side by side, above the circle."""

from functools import partial

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtWidgets import QCheckBox, QRadioButton

from oct_studio.core.finding import ARTIFACT_MARKS
from oct_studio.core.geometry import Point
from oct_studio.core.strokes import footprint
from oct_studio.gui.background import Latest
from oct_studio.gui.pages import Page
from oct_studio.gui.views.figure import FigureView
from oct_studio.gui.widgets import button, column, label, row, slider
from oct_studio.measure.artifacts.marks import as_findings, marks_on
from oct_studio.pipeline.jobs import run_plugin
from oct_studio.plugin.contract import Result
from oct_studio.plugin.host import Host
from oct_studio_plugins.fill.figure import draw_circle
from oct_studio_plugins.fill.result import FILL
from oct_studio_plugins.fill.ui.map_view import MapView
from oct_studio_plugins.fill.ui.pictures import Maps

_STROKE = "Paint artifacts"
_BRUSHES = {
    "Artifact": (1, "Leave this out of every number, and fill it"),
    "Keep as measured": (-1, "Use this in every number, although it looks like an artifact"),
    "Erase": (0, "Remove painting"),
}


class ArtifactsPage(Page):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.maps: Maps | None = None
        self._marks: np.ndarray = np.zeros((0, 0), np.int8)
        self._painting = False
        self._work = Latest(self)
        self.views = self.before, self.mask_view, self.after = [MapView() for _ in range(3)]
        for view in self.views:
            view.dragged.connect(self._paint)
            view.dropped.connect(self._keep_stroke)
            view.hovered.connect(self._hover)
        self.brushes = {name: QRadioButton(name) for name in _BRUSHES}
        for name, (_, tip) in _BRUSHES.items():
            self.brushes[name].setToolTip(tip)
        self.brushes["Artifact"].setChecked(True)
        self.brush_um = slider("Brush size", 30, 1000, 250, lambda um: self.host.hint(f"Brush: {um / 500:.2f} mm"))
        self.brush_um.setFixedWidth(70)
        self.clear_button = button("Clear", lambda: self._keep(None))
        self.uncertainty = QCheckBox("Uncertainty")
        self.clear_button.setToolTip("Remove all painting")
        self.uncertainty.setToolTip("Show the 90% interval in place of the filled map")
        self.uncertainty.toggled.connect(self._show_after)
        self.note, self.figure = label(wrap=True), FigureView()
        self.note.setContentsMargins(8, 0, 8, 4)
        brushes = [label("Paint", "muted"), *self.brushes.values(), self.brush_um, self.clear_button]
        layout = column(
            row(*brushes, None, self.uncertainty, margin=8, spacing=10),
            self.note,
            row(*self.views, spacing=0),
            self.figure,
            spacing=0,
        )
        layout.setStretch(2, 1)
        layout.setStretch(3, 1)
        self.setLayout(layout)

    @property
    def is_current(self) -> bool:
        return not (self._work.busy or self._outdated) and self.figure.is_current

    def refresh(self) -> None:
        if workup := self.host.workup:
            self._work.ask(partial(Maps.of, workup), self._show)
        else:
            self._work.drop()
            self._show(self.host.why_no_workup)

    def _show(self, maps: Maps | str | Exception) -> None:
        if isinstance(maps, Exception):
            raise maps
        self.maps = None if isinstance(maps, str) else maps
        painted = marks_on(self.host.exam, self.maps.scan if self.maps else None) if self.host.exam else None
        self.clear_button.setEnabled(painted is not None)
        if isinstance(maps, str):
            self._say(maps)
            for view in self.views:
                view.show_picture(None)
            self.figure.show_notice("")
            return
        shape, (x_um, y_um) = maps.original.values.shape, maps.original.unit_um
        if not self._painting or self._marks.shape != shape:
            self._marks = painted.copy() if painted is not None and painted.shape == shape else np.zeros(shape, np.int8)
        for view in self.views:
            view.sides = maps.sides
            view.set_frame(QRectF(0, 0, *shape[::-1]), y_um / x_um)
        self.before.show_picture(maps.before())
        self.mask_view.show_picture(maps.mask(self._marks))
        self._show_after()
        if maps.finding and maps.result and maps.result.sectors:
            self.figure.show_drawing(partial(draw_circle, maps.finding))
        else:
            self.figure.show_notice("The circle needs an RNFL map that holds the disc." if maps.finding else "")
        if maps.result is None:
            self._say("Every number leaves these artifacts out. Drag on a map to mark more, or to keep some.")
        elif maps.is_outdated:
            self._say("Out of date: the exam or the painting has changed since this was filled. Fill it again.", True)
        else:
            self._say(f"{maps.result.note} {maps.result.model}. {maps.result.model_note}", maps.result.declined)

    def _say(self, words: str, warns: bool = False) -> None:
        self.note.setObjectName("warning" if warns else "muted")
        self.note.style().polish(self.note)
        self.note.setText(words)

    def _show_after(self) -> None:
        if self.maps:
            self.after.show_picture(self.maps.after(self.uncertainty.isChecked()), "Not filled")

    def _radii(self, maps: Maps) -> Point:
        x_um, y_um = maps.original.unit_um
        return self.brush_um.value() / x_um, self.brush_um.value() / y_um

    def _hover(self, point: Point | None) -> None:
        for view in self.views:
            view.brush = (point, self._radii(self.maps)) if point and self.maps else None
            view.update()
        if point and self.maps:
            (x, y), (rows, columns) = point, self._marks.shape
            self.host.hint(self.maps.reading(int(y), int(x)) if 0 <= x < columns and 0 <= y < rows else "")

    def _paint(self, start: Point, end: Point) -> None:
        if self.maps:
            box, covered = footprint(start, end, self._radii(self.maps), self._marks.shape)
            self._marks[box][covered] = next(_BRUSHES[name][0] for name, one in self.brushes.items() if one.isChecked())
            self._painting = True
            self.mask_view.show_picture(self.maps.mask(self._marks))

    def _keep_stroke(self) -> None:
        if self._painting:
            self._painting = False
            self._keep(self._marks)

    def _keep(self, marks: np.ndarray | None) -> None:
        """The painting is stored at once. A result that is on show is then made anew."""
        if (exam := self.host.exam) is None:
            return
        scan, before = self.maps.scan if self.maps else None, exam.findings.get(ARTIFACT_MARKS)
        self.outdate()  # A read-only exam refuses the edit.
        old, new = (one if one is not None and one.any() else 0 for one in (marks_on(exam, scan), marks))
        if not np.array_equal(old, new):
            self.host.keep(_STROKE, as_findings(marks, scan))
        if FILL in exam.findings and exam.findings.get(ARTIFACT_MARKS) is not before:
            panel = self.host.panel(FILL)
            job = partial(run_plugin, panel.plugin, exam, self.host.settings, panel.values)
            self.host.jobs.run_warm(FILL, panel.plugin.title, job, partial(self._refilled, self.host.revision))

    def _refilled(self, revision: int, result: Result) -> str:
        """It joins the stroke's undo step. It is dropped if that stroke was undone, or followed by another."""
        if revision != self.host.revision:
            return ""
        self.host.keep(_STROKE, result.findings, amend=True)
        return result.message
