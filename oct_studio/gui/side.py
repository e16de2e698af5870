"""The column on the right: the plugins' panels for the page that is shown and, beside the scan, the tabs by job."""

from collections.abc import Callable, Iterator, Mapping

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QGridLayout, QScrollArea, QSizePolicy, QToolButton, QWidget

from oct_studio.core.errors import plain
from oct_studio.gui.grading.panel import StudyPanel
from oct_studio.gui.panels.exam import ExamPanel
from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.panels.review import ReviewPanel
from oct_studio.gui.widgets import Tabs, column, holding
from oct_studio.pipeline.prepare import SEGMENTER
from oct_studio.plugin.host import Host
from oct_studio.plugin.registry import SCAN_PAGE, plugins

EXAM, CORRECT, REVIEW, GRADERS, STUDY = "Exam", "Correct", "Review", "Graders", "Study"
WIDTH_PX = 276
_TOOLS_IN_A_ROW = 4


class PluginPanels(Mapping[str, PluginPanel]):
    """By plugin id. Each is imported when it is first needed. One that fails is reported once, and is then absent."""

    def __init__(self, host: Host, place: Callable[[PluginPanel], None]) -> None:
        self._host, self._place = host, place
        self._built: dict[str, PluginPanel | None] = {}

    def build(self, *pages: str) -> None:
        """Those that stand beside these pages."""
        for plugin in plugins().values():
            if plugin.beside in pages:
                self.get(plugin.id)

    def __getitem__(self, plugin_id: str) -> PluginPanel:
        if plugin_id not in self._built:
            plugin, self._built[plugin_id] = plugins()[plugin_id], None
            try:
                kind = plugin.load(plugin.panel) if plugin.panel else PluginPanel
                self._built[plugin_id] = made = kind(plugin, self._host, self._host.jobs)
                self._place(made)
            except Exception as error:
                self._host.warn(f"The plugin {plugin_id} cannot be loaded: {plain(error)}")
        if (panel := self._built[plugin_id]) is None:
            raise KeyError(plugin_id)
        return panel

    def __iter__(self) -> Iterator[str]:
        return (plugin_id for plugin_id in plugins() if plugin_id in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class SideColumn(QScrollArea):
    """Segment and the label sets stand above the tabs. Any other panel beside the scan is at the foot of a tab."""

    def __init__(
        self,
        host: Host,
        sets: QWidget,
        exam: ExamPanel,
        tissues: QWidget,
        review: ReviewPanel,
        graders: QWidget,
        study: StudyPanel,
    ) -> None:
        super().__init__(widgetResizable=True)
        self._palette = QGridLayout()
        self._palette.setSpacing(1)
        self._on_top, self._beside_page = column(sets), column()
        self._under = {SCAN_PAGE: column(exam, spacing=10), REVIEW: review.body, STUDY: study.body}
        correct = holding(column(self._palette, tissues))
        self._tabs = Tabs(
            {
                EXAM: holding(column(self._under[SCAN_PAGE], exam.remarks)),
                CORRECT: correct,
                REVIEW: review,
                GRADERS: graders,
                STUDY: study,
            }
        )
        self._beside_scan = holding(column(self._on_top, self._tabs))
        self.panels = PluginPanels(host, self._place)
        self._beside_pages: list[PluginPanel] = []
        self.turn_to = self._tabs.turn_to
        self.setWidget(holding(column(self._beside_scan, self._beside_page, None, margin=10, spacing=0)))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(WIDTH_PX)
        self.panels.build(SCAN_PAGE, REVIEW)

    def show_study(self, is_wanted: bool) -> None:
        """The Study tab, which is the last, is there only while an exam has a protocol or its marks."""
        bar = self._tabs.bar
        if is_wanted != bar.isTabVisible(bar.count() - 1):
            bar.setStyleSheet("QTabBar#side::tab { padding: 6px 1px; font-size: 11px; }" if is_wanted else "")
            self.panels.build(*[STUDY] if is_wanted else [])
            if is_wanted or bar.currentIndex() == bar.count() - 1:
                bar.setTabVisible(bar.count() - 1, True)
                self.turn_to(STUDY if is_wanted else EXAM)
            bar.setTabVisible(bar.count() - 1, is_wanted)

    def add_tool(self, action: QAction) -> None:
        tool = QToolButton(toolButtonStyle=Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        tool.setIconSize(QSize(20, 20))
        tool.setObjectName("tool")
        tool.setDefaultAction(action)
        tool.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self._palette.addWidget(tool, *divmod(self._palette.count(), _TOOLS_IN_A_ROW))

    def _place(self, panel: PluginPanel) -> None:
        if panel.plugin.id == SEGMENTER:
            self._on_top.insertWidget(0, panel)
        elif panel.plugin.beside in self._under:
            self._under[panel.plugin.beside].addWidget(panel)
        else:
            self._beside_pages.append(panel)
            self._beside_page.addWidget(panel)
            panel.hide()

    def show_page(self, title: str) -> None:
        """Show what stands beside this page. With nothing there, the column gives the page its room."""
        self.panels.build(title)
        for panel in self._beside_pages:
            panel.setVisible(panel.plugin.beside == title)
        self._beside_scan.setVisible(title == SCAN_PAGE)
        self.setVisible(title == SCAN_PAGE or any(panel.plugin.beside == title for panel in self._beside_pages))
