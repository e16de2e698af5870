"""Material Design icons, from QtAwesome's font.

QtAwesome itself takes a quarter of the window's start-up to load Qt wrappers and eleven other fonts, so it is only
imported for a plugin's icon from one of those.
"""

import json
from functools import cache

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QPainter, QPixmap

from oct_studio.gui.colormaps import folder_of

_DISABLED = "#4a5562"
#: Drawn at this many pixels, and scaled down smoothly by Qt.
_SIDE = 60


@cache
def _font() -> tuple[QFont, dict[str, str]]:
    folder = folder_of("qtawesome") / "fonts"
    file, names = (next(folder.glob(f"materialdesignicons6*.{suffix}")) for suffix in ("ttf", "json"))
    font = QFont(QFontDatabase.applicationFontFamilies(QFontDatabase.addApplicationFont(str(file)))[0])
    font.setPixelSize(round(0.9 * _SIDE))
    font.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
    return font, json.loads(names.read_bytes())


@cache
def icon(name: str, colour: str = "#dde3ea") -> QIcon:
    """By its QtAwesome name, such as `mdi6.brush`."""
    font, codes = _font()
    if (code := codes.get(name.removeprefix("mdi6."))) is None:
        import qtawesome

        return qtawesome.icon(name, color=colour, color_disabled=_DISABLED)
    made = QIcon()
    for mode, tint in ((QIcon.Mode.Normal, colour), (QIcon.Mode.Disabled, _DISABLED)):
        picture = QPixmap(_SIDE, _SIDE)
        picture.fill(Qt.GlobalColor.transparent)
        with QPainter(picture) as painter:
            painter.setFont(font)
            painter.setPen(QColor(tint))
            painter.drawText(picture.rect(), Qt.AlignmentFlag.AlignCenter, chr(int(code, 16)))
        made.addPixmap(picture, mode)
    return made
