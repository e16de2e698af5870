"""The column on the right: the plugins' panels for the page that is shown and, beside the scan, the tabs by job."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QGridLayout, QScrollArea, QSizePolicy, QToolButton, QWidget

from oct_studio.gui.panels.exam import ExamPanel
from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.panels.review import ReviewPanel
from oct_studio.gui.widgets import Tabs, column, holding
from oct_studio.pipeline.prepare import SEGMENTER
from oct_studio.plugin.registry import SCAN_PAGE

EXAM, CORRECT, REVIEW, GRADERS = "Exam", "Correct", "Review", "Graders"
WIDTH_PX = 276
_TOOLS_IN_A_ROW = 4


class SideColumn(QScrollArea):
    """Segment and the label sets stand above the tabs. Any other panel beside the scan is at the foot of a tab."""

    def __init__(self, sets: QWidget, exam: ExamPanel, tissues: QWidget, review: ReviewPanel, graders: QWidget) -> None:
        super().__init__(widgetResizable=True)
        self._palette = QGridLayout()
        self._palette.setSpacing(1)
        self._on_top, self._beside_page = column(sets), column()
        self._under = {SCAN_PAGE: column(exam, spacing=10), REVIEW: review.body}
        correct = holding(column(self._palette, tissues))
        self._tabs = Tabs(
            {
                EXAM: holding(column(self._under[SCAN_PAGE], exam.remarks)),
                CORRECT: correct,
                REVIEW: review,
                GRADERS: graders,
            }
        )
        self._beside_scan = holding(column(self._on_top, self._tabs))
        self._panels: list[PluginPanel] = []
        self.turn_to = self._tabs.turn_to
        self.setWidget(holding(column(self._beside_scan, self._beside_page, None, margin=10, spacing=0)))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(WIDTH_PX)

    def add_tool(self, action: QAction) -> None:
        tool = QToolButton(toolButtonStyle=Qt.ToolButtonStyle.ToolButtonTextUnderIcon, iconSize=QSize(20, 20))
        tool.setObjectName("tool")
        tool.setDefaultAction(action)
        tool.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self._palette.addWidget(tool, *divmod(self._palette.count(), _TOOLS_IN_A_ROW))

    def add_panel(self, panel: PluginPanel) -> None:
        if panel.plugin.id == SEGMENTER:
            self._on_top.insertWidget(0, panel)
        elif panel.plugin.beside in self._under:
            self._under[panel.plugin.beside].addWidget(panel)
        else:
            self._panels.append(panel)
            self._beside_page.addWidget(panel)
            panel.hide()

    def show_page(self, title: str) -> None:
        """Show what stands beside this page. With nothing there, the column gives the page its room."""
        for panel in self._panels:
            panel.setVisible(panel.plugin.beside == title)
        self._beside_scan.setVisible(title == SCAN_PAGE)
        self.setVisible(title == SCAN_PAGE or any(panel.plugin.beside == title for panel in self._panels))
