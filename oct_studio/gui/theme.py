"""Colours and the style sheet."""

from functools import cache
from pathlib import Path
from string import Template

import numpy as np
from PySide6.QtGui import QColor, QIcon, QPalette
from PySide6.QtWidgets import QApplication

CANVAS = "#07090c"
WINDOW = "#12161c"
RAISED = "#1e252e"
BORDER = "#2c3541"
TEXT = "#dde3ea"
MUTED = "#8d99a8"
ACCENT = "#2f81f7"
CURSOR = "#5df2a6"
WARNING = "#f2b340"
DANGER = "#f0594f"
DOUBT = "#c9a7ff"
DISPUTE = "#ff8a3d"
HAND = "#58b7ff"


def rgb(colour: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(colour[1:]), np.uint8)


@cache
def icon(name: str, colour: str = TEXT) -> QIcon:
    import qtawesome

    return qtawesome.icon(name, color=colour, color_disabled="#4a5562")


def apply(app: QApplication) -> None:
    app.setStyle("Fusion")
    palette = QPalette(QColor(RAISED), QColor(WINDOW))
    role = QPalette.ColorRole
    colours = {role.Base: CANVAS, role.Highlight: ACCENT, role.PlaceholderText: MUTED, role.ToolTipBase: RAISED}
    colours |= dict.fromkeys((role.WindowText, role.Text, role.ButtonText, role.ToolTipText), TEXT)
    for part, colour in colours.items():
        palette.setColor(part, QColor(colour))
    for part in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, part, QColor("#566170"))
    app.setPalette(palette)
    font = app.font()
    font.setPixelSize(12)
    app.setFont(font)
    app.setStyleSheet(Template(Path(__file__).with_name("theme.qss").read_text("utf-8")).substitute(globals()))
