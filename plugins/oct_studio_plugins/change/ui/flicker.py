"""Flicker between the baseline and a visit, and move the visit by hand until nothing jumps."""

from PySide6.QtCore import QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QMouseEvent, QPainter
from PySide6.QtWidgets import QCheckBox, QDialog, QDoubleSpinBox, QWidget

from oct_studio.gui import theme
from oct_studio.gui.views import marks
from oct_studio.gui.views.canvas import Canvas
from oct_studio.gui.widgets import button, column, label, row
from oct_studio.measure.anatomy.rigid import Rigid
from oct_studio.measure.progression.scan_summary import ScanSummary
from oct_studio_plugins.change.ui.images import draw_profile, fundus_image, thickness_image

_FLICKER_MS = 450


def _area(visit: ScanSummary) -> QRectF:
    width, height = (1, 1) if not visit.is_map else visit.size_mm
    return QRectF(-width / 2, -height / 2, width, height)


class Flicker(Canvas):
    """In mm from the middle of the baseline. `move` takes the visit's picture onto it."""

    #: By so many mm.
    dragged = Signal(float, float)

    def __init__(self, baseline: ScanSummary, visit: ScanSummary) -> None:
        super().__init__()
        self._visits, self._held = (baseline, visit), QPointF()
        self._images = {False: [thickness_image(v) for v in self._visits]}
        if baseline.fundus is not None and visit.fundus is not None:
            self._images[True] = [fundus_image(baseline.fundus), fundus_image(visit.fundus)]
        self.has_fundus = self.shows_fundus = True in self._images
        self.moved, self.shows_visit = Rigid(), True
        self.set_frame(_area(baseline), None if not visit.is_map else 1)

    def flip(self) -> None:
        self.shows_visit = not self.shows_visit
        self.redraw()

    def draw_picture(self, painter: QPainter) -> None:
        visit, moved = self._visits[self.shows_visit], self.moved if self.shows_visit else Rigid()
        painter.setRenderHints(QPainter.RenderHint.SmoothPixmapTransform | QPainter.RenderHint.Antialiasing)
        painter.setTransform(self.to_screen)
        if not visit.is_map:
            draw_profile(painter, self.bounds, visit, theme.TEXT, moved.turn_deg)
        else:
            painter.translate(moved.x_mm, moved.y_mm)
            painter.rotate(-moved.turn_deg)
            painter.drawImage(_area(visit), self._images[self.shows_fundus][self.shows_visit])
        painter.resetTransform()
        marks.text(painter, 8, 16, f"{'Visit' if self.shows_visit else 'Baseline'}, {visit.date}")

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        self._held = QPointF(*self.at(event.position()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        if event.buttons() & Qt.MouseButton.LeftButton:
            before, self._held = self._held, QPointF(*self.at(event.position()))
            self.dragged.emit(self._held.x() - before.x(), self._held.y() - before.y())


class AlignDialog(QDialog):
    #: How the visit lies on the baseline, or None to find that automatically.
    decided = Signal(object)

    def __init__(self, parent: QWidget, baseline: ScanSummary, visit: ScanSummary, rigid: Rigid) -> None:
        super().__init__(parent)
        self.setWindowTitle("Align the visit")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.view, start, is_map = Flicker(baseline, visit), rigid.inverse, visit.is_map
        self.right = self._number("Right", start.x_mm, " mm", 10, 0.01, is_map)
        self.down = self._number("Down", start.y_mm, " mm", 10, 0.01, is_map)
        self.turn = self._number("Turn", start.turn_deg, "°", 180, 0.2, True)
        self._moved()
        self._start = self.view.moved
        self.view.dragged.connect(self._dragged)
        self._timer = QTimer(self, interval=_FLICKER_MS)
        self._timer.timeout.connect(self.view.flip)
        self._timer.start()
        flicker, fundus = QCheckBox("Flicker"), QCheckBox("Fundus")
        flicker.setChecked(True)
        flicker.toggled.connect(self._flicker)
        fundus.setChecked(self.view.has_fundus)
        fundus.setEnabled(self.view.has_fundus)
        fundus.toggled.connect(self._show_fundus)
        self.keep_button = button("Keep", self._keep)
        self.keep_button.setDefault(True)
        self.automatic_button = button("Align automatically", lambda: self._decide(None))
        hint = label("Drag the visit, or set the numbers, until nothing jumps.", "muted")
        numbers = row(self.right, self.down, self.turn, None, fundus, flicker)
        ends = row(self.automatic_button, None, button("Cancel", self.reject), self.keep_button)
        layout = column(hint, self.view, numbers, ends, margin=12, spacing=10)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.resize(600, 680)

    def _number(self, name: str, value: float, unit: str, reach: float, step: float, enabled: bool) -> QDoubleSpinBox:
        box = QDoubleSpinBox(prefix=f"{name} ", suffix=unit, decimals=3, minimum=-reach, maximum=reach, singleStep=step)
        box.setValue(value)
        box.setEnabled(enabled)
        box.setAccessibleName(name)
        box.valueChanged.connect(self._moved)
        return box

    def _moved(self) -> None:
        self.view.moved = Rigid(self.right.value(), self.down.value(), self.turn.value())
        self.view.redraw()

    def _dragged(self, x: float, y: float) -> None:
        steps = ((self.right, x), (self.down, y)) if self.right.isEnabled() else ((self.turn, 360 * x),)
        for box, step in steps:
            box.setValue(box.value() + step)

    def _flicker(self, on: bool) -> None:
        """It stops on the visit, which is the one that moves."""
        self._timer.start() if on else self._timer.stop()
        if not self.view.shows_visit:
            self.view.flip()

    def _show_fundus(self, on: bool) -> None:
        self.view.shows_fundus = on
        self.view.redraw()

    def _keep(self) -> None:
        if self.view.moved != self._start:
            self.decided.emit(self.view.moved.inverse)
        self.accept()

    def _decide(self, rigid: Rigid | None) -> None:
        self.decided.emit(rigid)
        self.accept()
