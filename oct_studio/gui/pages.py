"""The tabs across the centre of the window: the scan's views, and the pages that plugins add."""

from functools import partial

from PySide6.QtCore import QSize, Qt, QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QMenu, QStackedWidget, QTabBar, QWidget

from oct_studio.core.errors import plain
from oct_studio.gui.widgets import button, column, holding, label, row
from oct_studio.plugin.host import Host
from oct_studio.plugin.registry import SCAN_PAGE, plugins

#: The pages of a plugin whose `order` is lower come before the Scan page.
_SCAN_ORDER = 10
#: A page that wants more is squeezed, and does not push the window off a small screen.
_LEAST_SIZE = QSize(560, 400)


class Page(QWidget):
    """A plugin's page. Its module is imported when its tab is first chosen."""

    def __init__(self, host: Host) -> None:
        super().__init__()
        self.host = host
        self._outdated = True
        self._timer = QTimer(self, singleShot=True, interval=0)
        self._timer.timeout.connect(self._refresh_if_shown)
        for signal in (host.replaced, host.edited):
            signal.connect(self._await_workup)
        host.measured.connect(self.outdate)

    def refresh(self) -> None:
        """Show the open exam. Called once each change to it or to the settings is measured, while the page is shown."""

    def _await_workup(self) -> None:
        self._outdated = True

    def outdate(self) -> None:
        """Have `refresh` called soon, or when the page is next shown."""
        self._outdated = True
        self._timer.start()

    def showEvent(self, event: QShowEvent) -> None:
        self._timer.start()

    def _refresh_if_shown(self) -> None:
        if self._outdated and self.isVisible() and self.host.exam:
            self._outdated = False
            with self.host.reporting():
                self.refresh()


class Pages(QWidget):
    """Pages come in their plugins' `order`. Those for research have no tab until they are chosen from a menu."""

    changed = Signal(str)

    def __init__(self, host: Host, scan_page: QWidget) -> None:
        super().__init__()
        self._host, self._built = host, {SCAN_PAGE: scan_page}
        self._owners = {title: plugin for plugin in plugins().values() for title in plugin.pages}
        ranks = {title: (plugin.research_pages, plugin.order) for title, plugin in self._owners.items()}
        ranks = {SCAN_PAGE: (False, _SCAN_ORDER), **ranks}
        self.titles = sorted(ranks, key=ranks.__getitem__)
        self._research = [title for title in self.titles if ranks[title][0]]
        self.tabs, self._stack = QTabBar(expanding=False, drawBase=False), QStackedWidget()
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        menu = QMenu(self)
        for title in self.titles:
            self.tabs.setTabVisible(self.tabs.addTab(title.replace("&", "&&")), title not in self._research)
            if title in self._research:
                menu.addAction(title.replace("&", "&&"), partial(self.turn_to, title))
        self.tabs.setCurrentIndex(self.titles.index(SCAN_PAGE))
        self.research_button = button("Research tools", lambda: None, "menu")
        self.research_button.setMenu(menu)
        self.bar = holding(row(self.tabs, None, self.research_button))
        self.bar.setObjectName("pages")
        self.research_button.setHidden(menu.isEmpty())
        self._stack.addWidget(scan_page)
        self._stack.setMinimumSize(_LEAST_SIZE)
        self.tabs.currentChanged.connect(self._chosen)
        self.setLayout(column(self.bar, self._stack, spacing=0))

    @property
    def title(self) -> str:
        return self.titles[self.tabs.currentIndex()]

    def turn_to(self, title: str) -> QWidget:
        """Show a page, and return it. A research page keeps its tab from then on."""
        self.tabs.setTabVisible(self.titles.index(title), True)
        self.tabs.updateGeometry()
        self.tabs.setCurrentIndex(self.titles.index(title))
        return self._built[title]

    def _chosen(self) -> None:
        title = self.title
        if title not in self._built:
            plugin = self._owners[title]
            try:
                self._built[title] = plugin.load(plugin.pages[title])(self._host)
            except Exception as error:
                self._built[title] = label(f"The page {title} cannot be loaded: {plain(error)}", "warning", wrap=True)
            self._stack.addWidget(self._built[title])
        self._stack.setCurrentWidget(self._built[title])
        self.changed.emit(title)
