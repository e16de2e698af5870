"""Turn a table of commands into menus, buttons and shortcuts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QWidget

from oct_studio.gui import theme

Place = Literal["", "toolbar", "palette", "bscan"]


@dataclass(frozen=True)
class Command:
    """One thing that the user can ask for.

    Attributes:
        shortcut: Keys, with `;` between alternatives.
        place: Where it has a button besides its menu: the toolbar, the Correct tab's palette, or above the B-scan.
        button: The text on that button, if the title is too long.
        tip: What it does, for its tooltip.
        checked: Makes it a switch, and says whether that is on.
        within: Its keys work only while this widget has the focus.
    """

    title: str
    run: Callable[[], object]
    shortcut: str = ""
    icon: str = ""
    place: Place = ""
    button: str = ""
    tip: str = ""
    enabled: Callable[[], object] = lambda: True
    checked: Callable[[], bool] | None = None
    within: QWidget | None = None

    @property
    def key(self) -> str:
        """Its first shortcut, as this system writes it."""
        return QKeySequence(self.shortcut.split(";")[0]).toString(QKeySequence.SequenceFormat.NativeText)


@dataclass(frozen=True)
class Menu:
    """Groups of commands and submenus, with a separator between groups."""

    title: str
    groups: list[list["Command | Menu"]]

    def commands(self) -> list[Command]:
        entries = [entry for group in self.groups for entry in group]
        return [one for entry in entries for one in (entry.commands() if isinstance(entry, Menu) else [entry])]


class Actions(dict[str, tuple[Command, QAction]]):
    """Each command and its action, by title. `places` take the actions that have a button outside the toolbar."""

    def __init__(self, window: QMainWindow, menus: list[Menu], places: dict[str, Callable[[QAction], None]]) -> None:
        super().__init__()
        self._window, self.toolbar = window, window.addToolBar("Toolbar")
        self.toolbar.setMovable(False)
        self.toolbar.setIconSize(QSize(18, 18))
        self.toolbar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.toolbar.toggleViewAction().setVisible(False)
        self._places = {"toolbar": self.toolbar.addAction, **places}
        for menu in menus:
            if any(command.place == "toolbar" for command in menu.commands()):
                self.toolbar.addSeparator()
            self._fill(window.menuBar().addMenu(menu.title), menu)

    def _fill(self, widget: QMenu, menu: Menu) -> None:
        for group in menu.groups:
            widget.addSeparator()
            for entry in group:
                if isinstance(entry, Menu):
                    self._fill(widget.addMenu(entry.title), entry)
                else:
                    widget.addAction(self._action(entry))

    def _action(self, command: Command) -> QAction:
        action = QAction(command.title.replace("&", "&&"), self._window, checkable=command.checked is not None)
        action.setShortcuts(QKeySequence.listFromString(command.shortcut))
        if command.within:
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
            command.within.addAction(action)
        if command.icon:
            action.setIcon(theme.icon(command.icon))
        if command.place:
            action.setIconText(command.button)
            name = f"{command.title}  ({command.key})" if command.key else command.title
            action.setToolTip(f"{name}\n{command.tip}".strip())
            self._places[command.place](action)
        action.triggered.connect(partial(self._run, command))
        self[command.title] = command, action
        return action

    def _run(self, command: Command, checked: bool = False) -> None:
        command.run()
        if command.checked:  # Choosing what is already chosen changes nothing, yet Qt unticks it.
            self.refresh()

    def refresh(self) -> None:
        for command, action in self.values():
            action.setEnabled(bool(command.enabled()))
            action.setChecked(bool(command.checked and command.checked()))
