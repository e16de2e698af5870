"""Colours and the style sheet."""

from pathlib import Path
from string import Template

import numpy as np
import qtawesome
from PySide6.QtGui import QColor, QIcon, QPalette
from PySide6.QtWidgets import QApplication

from oct_studio.figures.limits import VERDICT_MARKS

CANVAS = "#07090c"
WINDOW = "#12161c"
RAISED = "#1e252e"
BORDER = "#2c3541"
TEXT = "#dde3ea"
MUTED = "#8d99a8"
DISABLED = "#566170"
ACCENT = "#2f81f7"
CHOSEN = "#1b3558"
CURSOR = "#5df2a6"
WARNING = "#f2b340"
DANGER = "#f0594f"
DOUBT = "#c9a7ff"
DISPUTE = "#ff8a3d"
HAND = "#58b7ff"
_LEVELS = {"progressing": "#ff7b70", "possible": WARNING, "none-found": "#63d2a0", "cannot-tell": "#aab4c1"}
#: The mark and the colour of each verdict.
VERDICTS = {level: (mark, _LEVELS[level]) for level, mark in VERDICT_MARKS.items()}


def icon(name: str, colour: str = TEXT) -> QIcon:
    """By its QtAwesome name, such as `mdi6.brush`."""
    return qtawesome.icon(name, color=colour, color_disabled=DISABLED)


def rgb(colour: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(colour[1:]), np.uint8)


def apply(app: QApplication) -> None:
    app.setStyle("Fusion")
    palette = QPalette(QColor(RAISED), QColor(WINDOW))
    role = QPalette.ColorRole
    colours = {role.Base: CANVAS, role.Highlight: ACCENT, role.PlaceholderText: MUTED, role.ToolTipBase: RAISED}
    colours |= dict.fromkeys((role.WindowText, role.Text, role.ButtonText, role.ToolTipText), TEXT)
    colours |= dict.fromkeys((role.Link, role.LinkVisited), HAND)
    for part, colour in colours.items():
        palette.setColor(part, QColor(colour))
    for part in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, part, QColor(DISABLED))
    app.setPalette(palette)
    font = app.font()
    font.setPixelSize(12)
    app.setFont(font)


def style(app: QApplication) -> None:
    """Once the window is built: each widget is otherwise styled anew whenever it is put into another."""
    app.setStyleSheet(Template(Path(__file__).with_name("theme.qss").read_text("utf-8")).substitute(globals()))
