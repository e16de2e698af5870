"""What the B-scan and the cross-section share: grey pixels under a tissue overlay or boundary lines."""

from functools import lru_cache

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QMouseEvent, QPainter

from oct_studio.core.exam import Scan
from oct_studio.core.labels import LabelSet
from oct_studio.core.tissues import COLOURS, LAYERS, SURFACES, Tissue
from oct_studio.gui import theme
from oct_studio.gui.session import Display, Session
from oct_studio.gui.views import marks
from oct_studio.gui.views.canvas import Canvas, as_argb

_REPAINT_ON = ("hidden", "opacity", "overlay", "overlay_hidden", "overlay_strength", "levels", "tool", "wipe")
#: The lamina's own purple is too dark for a line.
_LINE_COLOURS = {**{tissue: COLOURS[tissue] for tissue in LAYERS}, Tissue.LAMINA: "#d18bff"}


@lru_cache(maxsize=4)
def _palette(levels: tuple[float, float], alphas: tuple[float, ...]) -> np.ndarray:
    """ARGB by `256 * tissue + grey`. The tissues come twice: the second time faint, for ungradable A-scans."""
    grey = ((np.arange(256) - levels[0]) * 255 / (levels[1] - levels[0])).clip(0, 255)[:, None]
    colours = np.array([theme.rgb(COLOURS.get(tissue, "#000000")) for tissue in Tissue] * 2)[:, None]
    alpha = np.concatenate([alphas, np.multiply(alphas, 0.25)])[:, None, None]
    return as_argb(grey * (1 - alpha) + colours * alpha + 0.5).ravel()


def colour(display: Display, grey: np.ndarray, labels: np.ndarray | None, gradable: np.ndarray | None) -> np.ndarray:
    """A slice as ARGB, as the display settings have it."""
    alphas = tuple(
        0.0
        if not t or t in display.hidden
        else display.overlay_strength * display.opacity[t] * (1 if t in LAYERS else 0.3)
        for t in Tissue
    )
    palette = _palette(display.levels, alphas)
    if labels is None or gradable is None or display.overlay_hidden or display.overlay != "tissue":
        return palette[grey]
    index = (labels + np.where(gradable, np.uint16(0), np.uint16(len(Tissue)))) << 8
    index |= grey
    return palette[index]  # Not `take`, which first copies the whole index to 64 bits.


class SliceView(Canvas):
    """Depth runs down. Subclasses say which slice is shown and what runs across."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._argb: np.ndarray | None = None
        self._shown: int | None = None
        session.replaced.connect(self.reframe)
        session.edited.connect(self.recolour)
        session.moved.connect(self._moved)
        session.display.events.true_aspect.connect(self.reframe)
        for name in _REPAINT_ON:
            session.display.events[name].connect(self.recolour)

    def slice_number(self) -> int:
        raise NotImplementedError

    def cut(self, scan: Scan) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """The slice's grey pixels, its labels and which of its columns are gradable."""
        raise NotImplementedError

    def surfaces(self, labels: LabelSet) -> np.ndarray:
        raise NotImplementedError

    def columns(self, scan: Scan) -> tuple[int, float | None, int]:
        """How many columns there are, the µm between them, and the one that holds the cursor."""
        raise NotImplementedError

    def direction_marks(self, scan: Scan) -> dict[float, str]:
        """Names of directions, by their place from 0 (left) to 1 (right)."""
        raise NotImplementedError

    def shows_lines(self) -> bool:
        return self.session.display.overlay == "lines"

    def reframe(self) -> None:
        if scan := self.session.scan:
            count, column_um, _ = self.columns(scan)
            row_um = scan.geometry.axial_um
            aspect = row_um / column_um if self.session.display.true_aspect and row_um and column_um else None
            self.set_frame(QRectF(0, 0, count, scan.shape[1]), aspect)
        self.recolour()

    def recolour(self) -> None:
        self._argb, self._shown = None, self.slice_number()
        self.redraw()

    def _moved(self) -> None:
        if self.slice_number() != self._shown:
            self.reframe()
        self.update()

    def draw_picture(self, painter: QPainter) -> None:
        scan, labels, display = self.session.scan, self.session.labels, self.session.display
        if scan is None:
            return
        if self._argb is None:
            self._argb = colour(display, *self.cut(scan))
        self.draw_image(painter, self._argb, self.bounds)
        if labels and not display.overlay_hidden and self.shows_lines():
            self._draw_lines(painter, self.surfaces(labels))
        shown = self.to_screen.mapRect(self.bounds).intersected(QRectF(self.rect()))
        for place, name in self.direction_marks(scan).items():
            x = self.to_screen.map(QPointF(place * self.bounds.width(), 0)).x()
            if place in (0, 1):
                x = shown.right() - 6 if place else shown.left() + 6
            marks.text(painter, x, shown.top() + 15, name, place if place in (0, 1) else 0.5)
        column_um, row_um = self.columns(scan)[1], scan.geometry.axial_um
        across, down = (column_um and column_um / self.to_screen.m11(), row_um and row_um / self.to_screen.m22())
        marks.scale_bars(painter, QPointF(shown.left() + 14, shown.bottom() - 22), across, down)

    def _draw_lines(self, painter: QPainter, surfaces: np.ndarray) -> None:
        """Each line has the colour of the tissue under it, and the last that of the tissue above."""
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        x = np.arange(surfaces.shape[1]) + 0.5
        for index, tissue in enumerate(SURFACES):
            if tissue not in self.session.display.hidden:
                absent = surfaces[index] == surfaces[index + 1] if tissue in LAYERS else False
                line = self.to_screen.map(marks.polyline(x, np.where(absent, np.nan, surfaces[index])))
                marks.stroke(painter, line, _LINE_COLOURS.get(tissue, theme.TEXT))
        painter.restore()

    def draw_marks(self, painter: QPainter) -> None:
        if scan := self.session.scan:
            x = self.columns(scan)[2] + 0.5
            painter.setPen(marks.pen(theme.CURSOR, alpha=130))
            painter.drawLine(self.to_screen.map(QLineF(x, 0, x, self.bounds.height())))


class CrossSection(SliceView):
    """The slice across the B-scans of a raster, at the cursor's A-scan."""

    def slice_number(self) -> int:
        return self.session.ascan

    def cut(self, scan: Scan) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        ascan, labels = self.session.ascan, self.session.labels
        grey = np.ascontiguousarray(scan.grey(np.s_[:, :, ascan]).T)
        if labels is None:
            return grey, None, None
        return grey, np.ascontiguousarray(labels.volume[:, :, ascan].T), labels.gradable[:, ascan]

    def surfaces(self, labels: LabelSet) -> np.ndarray:
        return labels.surfaces()[:, :, self.session.ascan].T

    def columns(self, scan: Scan) -> tuple[int, float | None, int]:
        return scan.shape[0], scan.geometry.bscan_um, self.session.bscan

    def direction_marks(self, scan: Scan) -> dict[float, str]:
        onward = scan.geometry.points[-1, 0] - scan.geometry.points[0, 0]
        return {end: marks.scan_compass(onward * (end - 0.5), scan.geometry, self.session.eye) for end in (0, 1)}

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        if event.buttons() & Qt.MouseButton.LeftButton:
            self.session.go_to(bscan=int(self.at(event.position())[0]))
