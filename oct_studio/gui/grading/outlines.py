"""Outline a protocol's labels on the localizer, or on a photograph of the disc."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPolygonF
from PySide6.QtWidgets import QComboBox, QDialog, QFileDialog

from oct_studio.core import forms
from oct_studio.core.forms import Outline, Picture
from oct_studio.core.geometry import Point
from oct_studio.core.protocol import Label
from oct_studio.formats import photograph
from oct_studio.gui import theme
from oct_studio.gui.grading.desk import Desk
from oct_studio.gui.views import marks
from oct_studio.gui.views.canvas import Canvas, as_argb
from oct_studio.gui.widgets import button, column, label, row

_HINT = (
    "Click the corners, or drag along the edge. Enter closes the outline, and Delete removes the one under the pointer."
)
_FREEHAND_PX = 6


def _polygon(corners: tuple[Point, ...] | list[Point]) -> QPolygonF:
    return QPolygonF([QPointF(*corner) for corner in corners])


class OutlineView(Canvas):
    """`corners` are those of the outline that is being drawn."""

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._desk, self._session = desk, desk.session
        self.label: Label | None = None
        self.picture: Picture = "localizer"
        self.corners: list[Point] = []
        self._pixels: np.ndarray | None = None
        self._pointer = QPointF()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.CrossCursor)

    def show_picture(self, picture: Picture) -> None:
        pixels = forms.picture_of(self._session.exam, picture) if self._session.exam else None
        self.picture, self.corners = picture, []
        self._pixels = None if pixels is None else np.ascontiguousarray(as_argb(pixels) if pixels.ndim == 3 else pixels)
        self.set_frame(QRectF(0, 0, *(pixels.shape[1::-1] if pixels is not None else (1, 1))), 1.0)

    def draw_picture(self, painter: QPainter) -> None:
        if self._pixels is None:
            marks.notice(painter, QRectF(self.rect()), f"This exam has no {self.picture}.")
        else:
            self.draw_image(painter, self._pixels, self.bounds)

    def draw_marks(self, painter: QPainter) -> None:
        session = self._session
        if session.exam is None or self._pixels is None:
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        shown = {one.id: one for one in session.extra_labels if one.id not in session.display.hidden_extras}
        for number, (name, tint) in enumerate(
            zip((self._desk.shown_set, *session.compared), ("", "#ffffff", theme.WARNING), strict=False)
        ):
            for outline in forms.form_of(session.exam, name).outlines:
                if outline.picture == self.picture and (one := shown.get(outline.label)):
                    polygon = self.to_screen.map(_polygon(outline.corners))
                    painter.setPen(marks.pen(tint or one.colour, 1.5, dashed=bool(tint)))
                    painter.drawPolygon(polygon)
                    marks.text(
                        painter,
                        polygon.boundingRect().center().x(),
                        polygon.boundingRect().top() - 10,
                        "" if tint else one.name,
                        0.5,
                        one.colour,
                    )
            marks.text(painter, self.width() - 8, 19 * number, f"┅ {name}" if tint else "", 1, tint or theme.TEXT)
        if self.corners and self.label:
            painter.setPen(marks.pen(self.label.colour, 1.5))
            painter.drawPolyline(self.to_screen.map(_polygon([*self.corners, self.at(self._pointer)])))
            painter.setBrush(QColor(self.label.colour))
            painter.drawEllipse(self.to_screen.map(QPointF(*self.corners[0])), 3, 3)

    def _add_corner(self, position: QPointF) -> None:
        if self._pixels is not None:
            x, y = np.clip(self.at(position), 0, (self.bounds.width(), self.bounds.height())).round(2).tolist()
            self.corners.append((x, y))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        if event.button() == Qt.MouseButton.LeftButton:
            self._add_corner(event.position())
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        self._pointer = event.position()
        if event.buttons() & Qt.MouseButton.LeftButton and self.corners:
            moved = self._pointer - self.to_screen.map(QPointF(*self.corners[-1]))
            if moved.manhattanLength() > _FREEHAND_PX:
                self._add_corner(self._pointer)
        self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.finish()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.finish()
        elif event.key() in (Qt.Key.Key_Backspace, Qt.Key.Key_Delete):
            self.corners.pop() if self.corners else self._remove()
        elif event.key() == Qt.Key.Key_Escape and self.corners:
            self.corners = []
        else:
            super().keyPressEvent(event)
        self.update()

    def finish(self) -> None:
        corners, self.corners = tuple(self.corners), []
        if self.label and len(corners) > 2:
            drawn = Outline(self.label.id, self.picture, corners)
            self._store(lambda own: [*own, drawn])

    def _remove(self) -> None:
        point = QPointF(*self.at(self._pointer))
        own = [one for one in self._desk.form.outlines if one.picture == self.picture]
        if under := [one for one in own if _polygon(one.corners).containsPoint(point, Qt.FillRule.OddEvenFill)]:
            self._store(lambda own: [one for one in own if one != under[-1]])

    def take(self, which: int) -> None:
        """Replace the chosen label's outlines with those of one of the compared label sets."""
        if self._session.exam and self.label:
            taken = forms.form_of(self._session.exam, list(self._session.compared)[which]).outlines
            chosen = self.label.id
            self._store(
                lambda own: [one for one in own if one.label != chosen] + [one for one in taken if one.label == chosen]
            )

    def _store(self, change: Callable[[tuple[Outline, ...]], list[Outline]]) -> None:
        session = self._session
        if session.exam and self.label and (name := session.set_to_edit()):
            outlines = change(forms.form_of(session.exam, name).outlines)
            session.do(forms.with_outlines(session.exam, name, outlines, session.display.grader, self.label.name))


class OutlineDialog(QDialog):
    """It stays open beside the B-scan, and follows the open exam."""

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk.window)
        self._desk, self._session, self.view = desk, desk.session, OutlineView(desk)
        self.labels, self.pictures = QComboBox(), QComboBox()
        self.pictures.addItems([picture.capitalize() for picture in get_args(Picture)])
        for box in (self.labels, self.pictures):
            box.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            box.activated.connect(self._chosen)
        self.attach_button = button("Attach a photograph…", self._attach)
        self._takes = [button("", partial(self.view.take, which)) for which in (0, 1)]
        buttons = *self._takes, button("Undo", desk.session.undo), self.attach_button
        for one in buttons:
            one.setAutoDefault(False)
        self.setLayout(
            body := column(
                row(self.labels, self.pictures, None, *buttons), self.view, label(_HINT, "muted", wrap=True), margin=10
            )
        )
        body.setStretch(1, 1)
        self.setWindowTitle("Outlines on the fundus")
        self.resize(660, 680)
        desk.session.replaced.connect(self._refresh)
        desk.files.about_to_close.connect(self.view.finish)
        self.finished.connect(self.view.finish)

    def show_label(self, chosen: Label) -> None:
        self.view.finish()
        self.view.label = chosen
        self._refresh()
        self.show()
        self.raise_()
        self.view.setFocus()

    def _refresh(self) -> None:
        session, self._outlined = self._session, [one for one in self._session.extra_labels if one.kind == "outline"]
        if not (session.exam and self._outlined):
            self.hide()
            return
        self.labels.clear()
        self.labels.addItems([one.name for one in self._outlined])
        self.labels.setCurrentIndex(self._outlined.index(self.view.label) if self.view.label in self._outlined else 0)
        held = [forms.picture_of(session.exam, picture) is not None for picture in get_args(Picture)]
        if any(held) and not held[self.pictures.currentIndex()]:
            self.pictures.setCurrentIndex(held.index(True))
        for take, name in zip(self._takes, [*session.compared, "", ""], strict=False):
            take.setText(f"Take {name.removeprefix('Grader ')}'s".replace("&", "&&"))
            take.setVisible(bool(name))
        self._chosen()

    def _chosen(self) -> None:
        self.view.label = self._outlined[self.labels.currentIndex()]
        self.view.show_picture(get_args(Picture)[self.pictures.currentIndex()])

    def _attach(self) -> None:
        name, _ = QFileDialog.getOpenFileName(
            self, "Attach a photograph", "", "Pictures (*.jpg *.jpeg *.png *.tif *.tiff *.bmp)"
        )
        with self._session.reporting():
            if name and self._session.exam:
                self.pictures.setCurrentIndex(get_args(Picture).index("photograph"))
                self._session.do(forms.attach_photograph(self._session.exam, photograph.read(Path(name))))
