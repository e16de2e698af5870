"""The Fill page: the original, the mask and the result side by side, above the circle."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtWidgets import QCheckBox, QRadioButton

from oct_studio.core.finding import Finding
from oct_studio.core.geometry import Point
from oct_studio.core.header import is_stale
from oct_studio.core.strokes import footprint
from oct_studio.gui.background import Background
from oct_studio.gui.pages import Page
from oct_studio.gui.views.figure import FigureView
from oct_studio.gui.widgets import button, column, label, row, slider
from oct_studio.plugin.contract import Result, lacks_labels
from oct_studio_plugins.fill import kept
from oct_studio_plugins.fill.figure import draw_circle
from oct_studio_plugins.fill.ui.map_view import MapView
from oct_studio_plugins.fill.ui.pictures import Shown

if TYPE_CHECKING:
    from oct_studio.gui.window import Window

_STROKE = "Paint artifacts"
_BRUSHES = {"Artifact": (1, "Fill this too"), "Sound": (-1, "Keep this as measured"), "Erase": (0, "Remove painting")}


class FillPage(Page):
    def __init__(self, host: "Window") -> None:
        super().__init__(host)
        self.shown: Shown | None = None
        self._marks = np.zeros((0, 0), np.int8)
        self._asked, self._answered, self._painting = 0, 0, False
        self._background = Background(self)
        self.views = self.before, self.mask_view, self.after = [MapView(self.session) for _ in range(3)]
        for view in self.views:
            view.dragged.connect(self._paint)
            view.dropped.connect(self._keep_stroke)
            view.hovered.connect(self._hover)
        self.brushes = {name: QRadioButton(name) for name in _BRUSHES}
        for name, (_, tip) in _BRUSHES.items():
            self.brushes[name].setToolTip(tip)
        self.brushes["Artifact"].setChecked(True)
        self.brush_um = slider(
            "Brush size", 30, 1000, 250, lambda um: self.session.hinted.emit(f"Brush: {um / 500:.2f} mm")
        )
        self.brush_um.setFixedWidth(100)
        self.clear_button = button("Clear painting", lambda: self._keep(None))
        self.doubt = QCheckBox("Show uncertainty")
        self.doubt.toggled.connect(self._show_after)
        self.note, self.figure = label(wrap=True), FigureView()
        self.note.setContentsMargins(8, 0, 8, 4)
        brushes = [label("Paint", "muted"), *self.brushes.values(), self.brush_um, self.clear_button]
        layout = column(
            row(*brushes, None, self.doubt, margin=8, spacing=10),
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
        return self._asked == self._answered and not self._outdated and self.figure.is_current

    def refresh(self) -> None:
        if exam := self.session.exam:
            self._asked += 1
            self._background.run(partial(Shown.of, exam), partial(self._show, self._asked, exam))

    def _show(self, asked: int, exam: object, shown: Any) -> None:
        if asked != self._asked:
            return
        self._answered = asked
        if exam is not self.session.exam or self.session.exam is None:
            return
        if isinstance(shown, Exception):
            raise shown
        self.shown, painted = shown, kept.painted_on(self.session.exam)
        self.clear_button.setEnabled(painted is not None)
        self._show_note(shown)
        if shown is None:
            for view in self.views:
                view.show_picture(None)
            self.figure.show_notice("")
            return
        shape, (x_um, y_um) = shown.original.values.shape, shown.original.unit_um
        if not self._painting or self._marks.shape != shape:
            self._marks = painted.copy() if painted is not None and painted.shape == shape else np.zeros(shape, np.int8)
        for view in self.views:
            view.sides = shown.sides
            view.set_frame(QRectF(0, 0, *shape[::-1]), y_um / x_um)
        self.before.show_picture(shown.before())
        self.mask_view.show_picture(shown.mask(self._marks))
        self._show_after()
        if shown.finding and shown.finding.values["sectors"]:
            self.figure.show_drawing(partial(draw_circle, shown.finding))
        else:
            self.figure.show_notice("The circle needs an RNFL map that holds the disc." if shown.finding else "")

    def _show_note(self, shown: Shown | None) -> None:
        if shown is None:
            unlabelled = self.session.exam is not None and any(map(lacks_labels, self.session.exam.scans))
            words = kept.NO_MAP + " A scan without labels is segmented first." * unlabelled
        elif shown.finding is None:
            words = "Press Fill artifacts to begin. Drag on a map to mark some yourself."
        elif shown.outdated:
            words = "Out of date: the exam or the painting has changed since this was filled. Fill it again."
        else:
            words = "{note} {model}. {model_note}".format(**shown.finding.values)
        warns = bool(shown and shown.finding and (shown.outdated or shown.finding.values["declined"]))
        self.note.setObjectName("warning" if warns else "muted")
        self.note.style().polish(self.note)
        self.note.setText(words)

    def _show_after(self) -> None:
        if self.shown:
            self.after.show_picture(self.shown.after(self.doubt.isChecked()), "Not filled")

    def _radii(self, shown: Shown) -> Point:
        x_um, y_um = shown.original.unit_um
        return self.brush_um.value() / x_um, self.brush_um.value() / y_um

    def _hover(self, point: Point | None) -> None:
        for view in self.views:
            view.brush = (point, self._radii(self.shown)) if point and self.shown else None
            view.update()
        if point and self.shown:
            (x, y), (rows, columns) = point, self._marks.shape
            self.session.hinted.emit(self.shown.reading(int(y), int(x)) if 0 <= x < columns and 0 <= y < rows else "")

    def _paint(self, start: Point, end: Point) -> None:
        if self.shown:
            box, covered = footprint(start, end, self._radii(self.shown), self._marks.shape)
            self._marks[box][covered] = next(_BRUSHES[name][0] for name, one in self.brushes.items() if one.isChecked())
            self._painting = True
            self.mask_view.show_picture(self.shown.mask(self._marks))

    def _keep_stroke(self) -> None:
        if self._painting:
            self._painting = False
            self._keep(self._marks)

    def _keep(self, marks: np.ndarray | None) -> None:
        """The painting is stored at once. A result that is on show is then made anew."""
        if (exam := self.session.exam) is None:
            return
        painted, before = kept.as_painted(exam, marks), exam.findings.get(kept.PAINTED)
        self.outdate()  # A read-only exam refuses the edit.
        if painted[kept.PAINTED].record != (before or Finding()).record:
            self.session.keep(_STROKE, painted)
        if kept.RESULT in exam.findings and exam.findings.get(kept.PAINTED) is not before:
            panel = self.host.plugin_panels[kept.RESULT]
            job = partial(panel.plugin.run, exam, panel.values)
            self.host.jobs.run_warm(kept.RESULT, panel.plugin.title, job, self._refilled)

    def _refilled(self, result: Result) -> str:
        """It joins the stroke's undo step. It is dropped if that stroke was undone, or followed by another."""
        document = self.session.document
        if document is None or is_stale(result.findings[kept.RESULT], document.exam):
            return ""
        steps = document.history.undoable
        last = steps[-1] if steps else None
        self.session.keep(_STROKE, result.findings)
        if last and last.title == _STROKE and steps[-1] is not last:
            steps.pop()  # Undoing the stroke restores the whole header, with the earlier result.
        return result.message
