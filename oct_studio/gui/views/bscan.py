"""The large B-scan and what is marked on it. `tools.editor` adds the mouse, the keys and the tools."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QWheelEvent

from oct_studio.core.exam import Scan
from oct_studio.core.geometry import directions
from oct_studio.core.labels import LOW_CONFIDENCE, LabelSet
from oct_studio.core.log import REVIEWED
from oct_studio.core.strokes import Box
from oct_studio.core.tissues import Tissue, top_of
from oct_studio.gui import theme
from oct_studio.gui.session import Session
from oct_studio.gui.views import extras, marks
from oct_studio.gui.views.slices import SliceView, colour
from oct_studio.measure.structure import comparison
from oct_studio.measure.structure.rim_arrow import rim_arrow_tips

if TYPE_CHECKING:
    from oct_studio.measure.structure.measured_scan import MeasuredScan

_STRIP_PX = 5


class BScanView(SliceView):
    """`pointer` is where the mouse or the keys point, in the widget's pixels."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._scrolled = 0
        self._measured: MeasuredScan | None = None
        #: By name, the colour and the A-scans of each lane along the bottom edge.
        self.shown_flags: dict[str, tuple[str, np.ndarray]] = {}
        self.pointer: QPointF | None = None
        session.proposed.connect(self.redraw)
        for name in ("compared", "extra", "hidden_extras"):
            session.display.events[name].connect(self._compared)

    def _compared(self) -> None:
        self.redraw()

    def slice_number(self) -> int:
        return self.session.bscan

    def cut(self, scan: Scan, box: Box = np.s_[:, :]) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        bscan, labels = self.session.bscan, self.session.labels
        grey = scan.grey((bscan, *box))
        if scan.enhanced:
            raw = np.arange(scan.shape[2])[box[1]] < round(self.session.display.wipe * scan.shape[2])
            grey = np.where(raw, grey, scan.enhanced.pixels[bscan][box])
        if labels is None:
            return grey, None, None
        return grey, labels.volume[bscan][box], labels.gradable[bscan, box[1]]

    def surfaces(self, labels: LabelSet) -> np.ndarray:
        return labels.traced(self.session.bscan)[0]

    def columns(self, scan: Scan) -> tuple[int, float | None, int]:
        return scan.shape[2], scan.geometry.lateral_um(self.session.bscan), self.session.ascan

    def direction_marks(self, scan: Scan) -> dict[float, str]:
        geometry, bscan = scan.geometry, self.session.bscan
        if circle := geometry.circles.get(bscan):
            toward = dict(zip((0, 0.25, 0.5, 0.75, 1), directions(circle.angles_deg(4))[[0, 1, 2, 3, 0]], strict=True))
        else:
            toward = {0: -geometry.step(bscan), 1: geometry.step(bscan)}
        return {place: marks.scan_compass(vector, geometry, self.session.eye) for place, vector in toward.items()}

    def show_stroke(self, box: Box) -> None:
        """Repaint the part that a stroke in progress has changed."""
        if self._argb is not None and self.session.scan:
            self._argb[box] = colour(self.session.display, *self.cut(self.session.scan, box))
        rows, columns = box
        part = QRectF(QPointF(columns.start - 2, rows.start - 1), QPointF(columns.stop + 2, rows.stop + 1))
        if self.shows_lines():  # A line may appear or vanish anywhere in these A-scans.
            part.setTop(0)
            part.setBottom(self.bounds.height())
        if self._measured:
            self.update()  # The arrows follow the ILM.
        self.redraw(self.to_screen.mapRect(part).toAlignedRect().adjusted(-2, -2, 2, 2))

    def draw_picture(self, painter: QPainter) -> None:
        super().draw_picture(painter)
        self.shown_flags = {}
        scan, labels, exam = self.session.scan, self.session.labels, self.session.exam
        if scan is None or exam is None:
            return
        right, y = self.width() - 8, self.height() - 12
        if labels and not self.session.display.overlay_hidden:
            self._draw_extras(painter, labels)
            self._draw_others(painter, labels)
            if labels.reviewed[self.session.bscan]:
                log = labels.log.get(self.session.bscan, ())
                who = next((change.who for change in reversed(log) if change.what == REVIEWED), "")
                marks.text(painter, right, 36, f"✓ Reviewed by {who}" if who else "✓ Reviewed", 1, theme.CURSOR)
            flags = self.shown_flags = {words: flag for words, flag in self._flags(labels).items() if flag[1].any()}
            y -= _STRIP_PX * len(flags)
            for lane, (words, (tint, columns)) in enumerate(flags.items(), 1):
                for start, stop in (
                    np.flatnonzero(np.diff(columns, prepend=False, append=False)).reshape(-1, 2).tolist()
                ):
                    span, top = (
                        self.to_screen.mapRect(QRectF(start, 0, stop - start, 1)),
                        self.height() - lane * _STRIP_PX,
                    )
                    painter.fillRect(QRectF(span.x(), top, max(span.width(), 1), _STRIP_PX - 1), QColor(tint))
                marks.text(painter, right, y, f"▬ {words}", 1, tint)
                y -= 19
        if None in (scan.geometry.axial_um, scan.geometry.lateral_um(self.session.bscan)):
            marks.text(painter, right, y, "No scale", 1, theme.WARNING)
        if extra := self.session.display.extra:
            marks.text(painter, self.width() / 2, 15, f"Marking: {extra.name}", 0.5, extra.colour)
        if exam.details.simulated:
            marks.text(painter, 6, 36, "SIMULATED", colour=theme.WARNING)
        if scan.enhanced and self.session.display.wipe < 1:
            x = self.to_screen.map(QPointF(round(self.session.display.wipe * scan.shape[2]), 0)).x()
            painter.fillRect(QRectF(x - 1, 0, 2, self.height()), QColor(theme.TEXT))
            marks.text(painter, x - 4, 57, "Raw", 1)
            marks.text(painter, max(x, 0) + 4, 57, "Enhanced")

    def _draw_extras(self, painter: QPainter, labels: LabelSet) -> None:
        session, bscan = self.session, self.session.bscan
        if shown := [one for one in session.extra_labels if one.id not in session.display.hidden_extras]:
            others = [other.extras for other in session.compared.values()]
            everyone = labels.extras, *([session.proposal.marks] if session.proposal else others)
            for held, tint in zip(everyone, ("", "#ffffff", theme.WARNING), strict=False):
                extras.draw(painter, self.to_screen, held.get(bscan, {}), shown, tint)

    def _draw_others(self, painter: QPainter, labels: LabelSet) -> None:
        """Dashed lines: a proposal, and the label sets that are compared. Each only where it differs."""
        session, bscan = self.session, self.session.bscan
        others = {name: self.surfaces(other) for name, other in session.compared.items()}
        if session.proposal:
            others = {"Preview": session.proposal.lines[bscan]} if bscan in session.proposal.lines else {}
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for number, ((name, lines), tint) in enumerate(zip(others.items(), ("#ffffff", theme.WARNING), strict=False)):
            for line, own in zip(lines, self.surfaces(labels), strict=True):
                same = np.convolve(line != own, np.ones(5), "same") == 0
                path = marks.polyline(np.arange(len(line)) + 0.5, np.where(same, np.nan, line))
                marks.stroke(painter, self.to_screen.map(path), tint, dashed=True)
            marks.text(painter, self.width() - 8, 57 + 19 * number, f"┅ {name}", 1, tint)

    def _flags(self, labels: LabelSet) -> dict[str, tuple[str, np.ndarray]]:
        """The A-scans to mark along the bottom edge. Each kind has a lane, in the order of their names."""
        bscan = self.session.bscan
        by_hand = labels.by_hand[bscan]
        in_order = labels.traced(bscan)[1] if by_hand.any() and not self.session.stroke else np.ones_like(by_hand)
        reasons, scan = labels.reasons(bscan), self.session.scan
        assert scan
        apart = comparison.disputes(scan, [labels, *self.session.compared.values()], np.s_[bscan : bscan + 1])[0]
        return {
            "low confidence": (theme.DOUBT, labels.confidence[bscan] < LOW_CONFIDENCE),
            "corrected by hand": (theme.HAND, by_hand),
            "out of order, not measured": (theme.WARNING, ~in_order),
            "the sets disagree": (theme.DISPUTE, apart > 1),
            "ungradable": (theme.DANGER, ~labels.gradable[bscan] & (reasons == "")),
            "only drawn lines are measured": (
                theme.WARNING,
                ~labels.gradable[bscan] & labels.vouched(bscan).any(axis=0),
            ),
            **{f"ungradable: {why[:60]}": (theme.DANGER, reasons == why) for why in sorted(set(reasons) - {""})},
        }

    def draw_marks(self, painter: QPainter) -> None:
        super().draw_marks(painter)
        labels = self.session.labels
        if labels is None or self.session.display.overlay_hidden:
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for end, tip, um in self.rim_arrows():
            start, stop = self.to_screen.map(end), self.to_screen.map(tip)
            marks.arrow(painter, start, stop, theme.CURSOR)
            is_left = end.x() < self.bounds.center().x()
            marks.text(
                painter, start.x() + (-8 if is_left else 8), start.y() + 16, f"Rim {um:.0f} µm", is_left, theme.CURSOR
            )
        painter.setPen(marks.pen(theme.CANVAS))
        painter.setBrush(QColor(theme.CURSOR))
        for x, y in labels.bmo[self.session.bscan].tolist():
            if not math.isnan(x):
                painter.drawEllipse(self.to_screen.map(QPointF(x, y)), 3.5, 3.5)

    def show_measured(self, measured: MeasuredScan | None) -> None:
        """The shown scan as the work-up has it, which gives the rim's arrows their scale."""
        self._measured = measured if measured and measured.geometry.pattern == "radial" else None
        self.update()

    def rim_arrows(self) -> list[tuple[QPointF, QPointF, float]]:
        """On a radial: each end of Bruch's membrane, the nearest point of the ILM, and the µm between them.

        They follow a stroke as it is made. A scan that gives no numbers has none.
        """
        labels, bscan, measured = self.session.labels, self.session.bscan, self._measured
        if not (labels and measured and self.session.is_shown(measured.scan)) or measured.problem:
            return []
        lateral_um, axial_um = measured.geometry.lateral_um(bscan), measured.geometry.axial_um
        if bscan in measured.geometry.circles or not (lateral_um and axial_um):
            return []
        ends = labels.bmo[bscan]
        tips, widths_um = rim_arrow_tips(labels.lines(bscan)[top_of(Tissue.RNFL)], ends, lateral_um, axial_um)
        arrows = zip(ends.tolist(), tips.tolist(), widths_um.tolist(), strict=True)
        return [(QPointF(*end), QPointF(*tip), um) for end, tip, um in arrows if not math.isnan(um)]

    def wheelEvent(self, event: QWheelEvent) -> None:
        scan = self.session.scan
        if scan is None or scan.shape[0] == 1 or event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            super().wheelEvent(event)
            return
        self._scrolled += event.angleDelta().y()
        steps = int(self._scrolled / 120)
        self._scrolled -= 120 * steps
        self.session.go_to(self.session.bscan - steps)
