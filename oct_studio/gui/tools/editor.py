"""The B-scan with its tools: this passes the mouse and the pointer keys to the chosen one."""

import numpy as np
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QMouseEvent, QPainter

from oct_studio.core.exam import Scan
from oct_studio.core.labels import Source
from oct_studio.core.tissues import NAMES, Tissue
from oct_studio.gui import theme
from oct_studio.gui.session import Session
from oct_studio.gui.tools import TOOLS
from oct_studio.gui.tools.looking import Contrast
from oct_studio.gui.tools.tool import Tool
from oct_studio.gui.views import marks
from oct_studio.gui.views.bscan import BScanView


class BScanEditor(BScanView):
    """The left button uses the chosen tool, the right sets the contrast, and the middle pans."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.tools = {name: tool(self) for name, tool in TOOLS.items()}
        self._contrast = Contrast(self)
        self._dragging: tuple[Qt.MouseButton, Tool] | None = None
        #: Whether the keys, not the mouse, last moved the pointer.
        self._keyed = False
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        session.display.events.tool.connect(self._switch_tool)
        session.display.events.brush.connect(self._tool_chosen)
        session.display.events.tissue.connect(self._tool_chosen)
        session.proposed.connect(self._await_enter)

    def _await_enter(self) -> None:
        """Enter applies a preview only while this view has the focus, which the click that asked for it took."""
        if self.session.proposal:
            self.setFocus()

    @property
    def tool(self) -> Tool:
        return self.tools[self.session.display.tool]

    def _switch_tool(self) -> None:
        self._dragging = None
        self.session.finish_stroke()
        self.tool.prepare()
        self._tool_chosen()

    def shows_lines(self) -> bool:
        return super().shows_lines() or self.tool.needs_lines

    def _tool_chosen(self) -> None:
        self.setCursor(self.tool.pointer_shape)
        self.session.hinted.emit(self.tool.hint)
        self.update()

    def draw_marks(self, painter: QPainter) -> None:
        super().draw_marks(painter)
        if self.session.scan:
            self.tool.draw(painter)
            if self._keyed and self.pointer is not None:
                for stroke in (marks.pen(theme.CANVAS, 3), marks.pen(theme.WARNING if self._dragging else theme.TEXT)):
                    painter.setPen(stroke)
                    for arm in (QPointF(7, 0), QPointF(0, 7)):
                        painter.drawLine(self.pointer - arm, self.pointer + arm)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        tool = {Qt.MouseButton.LeftButton: self.tool, Qt.MouseButton.RightButton: self._contrast}.get(event.button())
        if (
            tool
            and self.session.scan
            and not (self._dragging and event.buttons() & self._dragging[0] & ~event.button())
        ):
            self._dragging = event.button(), tool
            self._point_at(event.position())
            tool.press(event.position())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        if self.session.scan is None:
            return
        if self._keyed:
            self._keyed = False
            self.update()
        self._move_pointer(self.session.scan, event.position())

    def _move_pointer(self, scan: Scan, position: QPointF) -> None:
        self._point_at(position)
        if self._dragging:
            self._dragging[1].drag(position)
        else:
            self.tool.hover(position)
            self.session.hinted.emit(self._readout(scan, position))

    def key_pointer(self, across: int = 0, down: int = 0) -> QPointF:
        """Move the pointer by some pixels of the screen. It starts on the chosen boundary, under the cursor."""
        session, position = self.session, self.pointer
        if position is None:
            row = self.surfaces(session.labels)[self.tool.chosen_surface, session.ascan] if session.labels else np.nan
            position = self.to_screen.map(
                QPointF(session.ascan + 0.5, np.nan_to_num(row, nan=self.bounds.center().y()))
            )
        x, y = position.x() + across, position.y() + down
        position, self._keyed = QPointF(min(max(x, 0), self.width()), min(max(y, 0), self.height())), True
        if session.scan:
            self._move_pointer(session.scan, position)
        self.update()
        return position

    def key_button(self, hold: bool = False) -> None:
        """Click at the pointer, or press and `hold` there. Either lets go of a button that is held."""
        position = self.key_pointer()
        if not self._dragging:
            self._dragging = Qt.MouseButton.LeftButton, self.tool
            self.tool.press(position)
            if hold:
                return
        self._let_go(position)

    def _let_go(self, position: QPointF) -> None:
        if self._dragging:
            (_, tool), self._dragging = self._dragging, None
            tool.release(position)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and self.session.stroke:
            self.session.finish_stroke()
        else:
            self.mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._dragging and self._dragging[0] == event.button():
            self._let_go(event.position())

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self._point_at(None)

    def _point_at(self, position: QPointF | None) -> None:
        self.update(self.tool.marked_area())
        self.pointer = position
        self.update(self.tool.marked_area())

    def _readout(self, scan: Scan, position: QPointF) -> str:
        x, y = self.at(position)
        if not (0 <= x < scan.shape[2] and 0 <= y < scan.shape[1]):
            return self.tool.hint
        bscan, labels, axial_um = self.session.bscan, self.session.labels, scan.geometry.axial_um
        parts = [f"A-scan {int(x) + 1}", f"depth {y * axial_um:.0f} µm" if axial_um else f"row {int(y) + 1}"]
        if labels:
            parts.append(NAMES[Tissue(labels.volume[bscan, int(y), int(x)])])
            if sources := [(source.name or "").lower() for source in Source(int(labels.source[bscan, int(x)]))]:
                parts.append("by " + " and ".join(sources))
            if np.isfinite(confidence := labels.confidence[bscan, int(x)]):
                parts.append(f"confidence {confidence:.0%}")
            parts += [words for words, (_, columns) in self.shown_flags.items() if columns[int(x) : int(x) + 1].any()]
        return "  ·  ".join([*parts, self.tool.hint])
