"""Small pieces that the panels share."""

import html
from collections.abc import Callable

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QSlider,
    QTabBar,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from oct_studio.gui.theme import icon


def label(text: str = "", style: str = "", wrap: bool = False) -> QLabel:
    """A label that never reads its text as markup."""
    made = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    made.setObjectName(style)
    return made


class ElidedLabel(QLabel):
    """One line of plain text that takes whatever room is left, and ends in dots if that is too little."""

    def __init__(self, style: str = "") -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.setObjectName(style)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        words = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, area.width())
        with QPainter(self) as painter:
            painter.drawText(area, self.alignment(), words)


def plain_tip(text: str) -> str:
    """A tooltip that wraps, and never reads its text as markup."""
    return f"<p>{html.escape(text)}</p>" if text else ""


def button(text: str, clicked: Callable[[], object], style: str = "") -> QPushButton:
    made = QPushButton(text.replace("&", "&&"))
    made.setObjectName(style)
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.clicked.connect(lambda: clicked())
    return made


def icon_button(icon_name: str, tip: str, clicked: Callable[[], object]) -> QToolButton:
    made = QToolButton()
    made.setIcon(icon(icon_name))
    made.setToolTip(tip)
    made.setAccessibleName(tip)
    made.clicked.connect(lambda: clicked())
    return made


def slider(name: str, low: int, high: int, value: int, moved: Callable[[int], object]) -> QSlider:
    made = QSlider(Qt.Orientation.Horizontal)
    made.setRange(low, high)
    made.setValue(value)
    made.setAccessibleName(name)
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.valueChanged.connect(moved)
    return made


def _fill(layout: QBoxLayout, parts: tuple[QWidget | QLayout | None, ...], margin: int, spacing: int) -> QBoxLayout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for part in parts:
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part)
    return layout


def row(*parts: QWidget | QLayout | None, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    """Side by side. None is a gap that stretches."""
    return _fill(QHBoxLayout(), parts, margin, spacing)


def column(*parts: QWidget | QLayout | None, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    return _fill(QVBoxLayout(), parts, margin, spacing)


def keeping_room(widget: QWidget) -> None:
    """Have a widget keep its room while it is hidden, so that nothing moves under the mouse when it appears."""
    policy = widget.sizePolicy()
    policy.setRetainSizeWhenHidden(True)
    widget.setSizePolicy(policy)


def holding(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


class LazyPanel(QWidget):
    """It refreshes a moment after it is outdated, and only while it is in sight."""

    def __init__(self) -> None:
        super().__init__()
        self._timer = QTimer(self, singleShot=True, interval=30)
        self._timer.timeout.connect(self.refresh)

    def refresh(self) -> None:
        raise NotImplementedError

    def outdate(self) -> None:
        if self.isVisible():
            self._timer.start()

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()


class Tabs(QWidget):
    """Tabs that take only the room that the chosen one needs."""

    def __init__(self, parts: dict[str, QWidget]) -> None:
        super().__init__()
        self._parts, self.bar = parts, QTabBar(drawBase=False)
        self.bar.setObjectName("side")
        self.bar.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        for title in parts:
            self.bar.addTab(title)
        self.setLayout(column(self.bar, *parts.values(), spacing=8))
        self.bar.currentChanged.connect(self._show)
        self._show(0)

    def turn_to(self, title: str) -> None:
        self.bar.setCurrentIndex(list(self._parts).index(title))

    def _show(self, chosen: int) -> None:
        for index, part in enumerate(self._parts.values()):
            part.setVisible(index == chosen)


class Banner(QFrame):
    """One message above the views, perhaps with one thing to do about it. It never blocks the window."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("banner")
        self.message = label(wrap=True)
        self._action: Callable[[], object] = self.hide
        self.action_button = button("", self._act)
        layout = row(self.message, self.action_button, icon_button("mdi6.close", "Dismiss", self.hide), margin=6)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.hide()

    def tell(self, message: str, offer: str = "", action: Callable[[], object] | None = None) -> None:
        self.message.setText(message)
        self.action_button.setText(offer)
        self.action_button.setVisible(action is not None)
        self._action = action or self.hide
        self.show()

    def _act(self) -> None:
        self.hide()
        self._action()
