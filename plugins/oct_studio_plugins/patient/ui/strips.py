"""An eye's serial maps and fields, a row for each kind."""

import math

from PySide6.QtCore import QBuffer, QEvent, QPoint, QRect, Qt, Signal
from PySide6.QtGui import QColor, QContextMenuEvent, QHelpEvent, QImage, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QToolTip, QWidget

from oct_studio.gui import theme
from oct_studio.gui.widgets import plain_tip
from oct_studio_plugins.patient.figure import words
from oct_studio_plugins.patient.figure.tiles import SIDE, Tile, some_of

_TITLE_PX, _DATE_PX, _GAP_PX, _NARROWEST_PX = 18, 11, 2, 44


def _image(tile: Tile) -> QImage:
    return QImage(tile.picture.data, SIDE, SIDE, QImage.Format.Format_RGBA8888)


def _enlarged(tile: Tile) -> str:
    """A tooltip."""
    _image(tile).save(file := QBuffer(), "PNG")  # type: ignore[call-overload]
    picture = f'<img width="{2 * SIDE}" src="data:image/png;base64,{file.data().toBase64().toStdString()}">'
    return picture + plain_tip(". ".join(filter(None, (words.when(tile.visit), tile.note))))


class Strips(QWidget):
    """A row that is too long shows its baselines and its latest. The wheel goes back through the rest."""

    #: A `Tile` was clicked.
    chosen = Signal(object)
    #: A `Tile`, and where on the screen its menu is wanted.
    menu_wanted = Signal(object, QPoint)

    def __init__(self) -> None:
        super().__init__(mouseTracking=True)
        self.strips: dict[str, list[Tile]] = {}
        self._back: dict[str, int] = {}

    def show_strips(self, strips: dict[str, list[Tile]]) -> None:
        self.strips, self._back = strips, dict.fromkeys(strips, 0)
        self.setMinimumHeight(len(strips) * (_DATE_PX + 26))
        self.update()

    @property
    def _row_px(self) -> int:
        return self.height() // max(len(self.strips), 1)

    @property
    def _room(self) -> int:
        return self.width() - _TITLE_PX - _GAP_PX

    @property
    def _across(self) -> int:
        return max(self._room // _NARROWEST_PX, 3)

    @property
    def _most(self) -> int:
        """A row with the height to spare runs on over several lines."""
        return self._across * max(self._row_px // _NARROWEST_PX, 1)

    def places(self) -> dict[Tile, QRect]:
        """Of the tiles that are shown, with their dates."""
        places = {}
        for number, (title, tiles) in enumerate(self.strips.items()):
            shown = some_of(tiles[: len(tiles) - self._back[title]], self._most)
            lines = math.ceil(len(shown) / self._across)
            across, height = math.ceil(len(shown) / lines), min(self._row_px // lines, SIDE)
            width = min(self._room // across, max(height - _DATE_PX + 2 * _GAP_PX, _NARROWEST_PX + 4))
            for place, tile in enumerate(shown):
                line, step = divmod(place, across)
                places[tile] = QRect(_TITLE_PX + step * width, number * self._row_px + line * height, width, height)
        return places

    def _tile_at(self, position: QPoint) -> Tile | None:
        return next((tile for tile, place in self.places().items() if place.contains(position)), None)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.CANVAS))
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            font, places = self.font(), self.places()
            font.setPixelSize(9)
            painter.setFont(font)
            for tile, place in places.items():
                self._paint_tile(painter, tile, place)
            for number, (title, tiles) in enumerate(self.strips.items()):
                for tile, following in zip(tiles, [*tiles[1:], None], strict=True):
                    if tile in places and following and following not in places:  # Some are passed over here.
                        painter.setPen(QColor(theme.TEXT))
                        painter.drawText(places[tile].right() - 1, places[tile].center().y(), "⋮")
                painter.save()
                painter.rotate(-90)
                painter.setPen(QColor(theme.MUTED))
                box = QRect(-(number + 1) * self._row_px, 0, self._row_px, _TITLE_PX)
                painter.drawText(box, Qt.AlignmentFlag.AlignCenter, title)
                painter.restore()

    def _paint_tile(self, painter: QPainter, tile: Tile, place: QRect) -> None:
        side = min(place.width() - _GAP_PX, place.height() - _DATE_PX - _GAP_PX)
        box = QRect(place.x() + (place.width() - side) // 2, place.y() + _GAP_PX, side, side)
        pixels = round(side * self.devicePixelRatioF())
        painter.drawImage(box, _image(tile).scaledToWidth(pixels, Qt.TransformationMode.SmoothTransformation))
        font = painter.font()
        font.setUnderline(tile.is_baseline)
        font.setStrikeOut(not tile.is_used)
        painter.save()
        painter.setFont(font)
        painter.setPen(QColor(theme.TEXT if tile.is_baseline else theme.MUTED))
        under = QRect(place.x(), box.bottom() + 1, place.width(), _DATE_PX)
        painter.drawText(under, Qt.AlignmentFlag.AlignCenter, words.month(tile.visit))
        painter.restore()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            tile = self._tile_at(event.pos())
            QToolTip.showText(event.globalPos(), _enlarged(tile) if tile else "", self)
            return True
        return super().event(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        is_on_tile = self._tile_at(event.position().toPoint())
        self.setCursor(Qt.CursorShape.PointingHandCursor if is_on_tile else Qt.CursorShape.ArrowCursor)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (tile := self._tile_at(event.position().toPoint())):
            self.chosen.emit(tile)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if tile := self._tile_at(event.pos()):
            self.menu_wanted.emit(tile, event.globalPos())

    def wheelEvent(self, event: QWheelEvent) -> None:
        for title, tiles in list(self.strips.items())[int(event.position().y()) // self._row_px :][:1]:
            step, hidden = 1 if event.angleDelta().y() > 0 else -1, len(tiles) - self._most
            self._back[title] = max(min(self._back[title] + step, hidden), 0)
            self.update()
