"""The main window: it puts the parts together and closes them in order."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, QSize, Qt, QTimer
from PySide6.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDropEvent, QIcon, QKeySequence, QStatusTipEvent
from PySide6.QtWidgets import QMainWindow, QScrollArea, QSizePolicy, QSplitter, QStackedWidget, QWidget

from oct_studio.core.errors import plain
from oct_studio.gui import commands, demo, reviewing, theme
from oct_studio.gui.background import Background
from oct_studio.gui.commands import Command
from oct_studio.gui.exporting import export_picture
from oct_studio.gui.files import Files
from oct_studio.gui.host import WindowHost
from oct_studio.gui.jobs import Jobs
from oct_studio.gui.pages import Pages
from oct_studio.gui.panels.cohort import CohortPanel
from oct_studio.gui.panels.exam import ExamPanel
from oct_studio.gui.panels.graders import GradersPanel
from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.panels.recent import RecentList
from oct_studio.gui.panels.review import ReviewPanel
from oct_studio.gui.panels.tissues import LabelSetChoice, TissuePanel
from oct_studio.gui.session import Session
from oct_studio.gui.widgets import Banner, Tabs, button, column, holding, label, row
from oct_studio.gui.workspace import Workspace
from oct_studio.pipeline.prepare import SEGMENTER
from oct_studio.plugin.host import Host
from oct_studio.plugin.registry import SCAN_PAGE, plugins
from oct_studio_resources import ICONS

#: The worker starts this long after an exam opens, once the window has had the processor to itself.
_WARM_UP_MS = 600
#: The exam's details have this much room, so that the recent files below hold still from one exam to the next.
_ABOUT_PX = 275
_LEFT_PX = 226
_REVIEW = "Review"
_WELCOME = ("Drop a scan here", "Choose an exam in the worklist, or press N")


class Window(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.session = Session()
        self.banner = Banner()
        self.files = Files(self.session, self.banner, self)
        self.jobs = Jobs(self.session, self)
        self.workspace = Workspace(self.session, lambda view: export_picture(self.files, view, "3D view"))
        self.exam_panel = ExamPanel(self.session, self.files.edit_details)
        self.recent = RecentList(self.session, self.files)
        self.cohort = CohortPanel(self.session, self.files, self.jobs, self.workspace.analysis, self._options_of)
        self.cohort.model.updated.connect(self._show_left)
        self.sets, self.tissues = LabelSetChoice(self.session), TissuePanel(self.session)
        self.review, self.graders = ReviewPanel(self.session), GradersPanel(self.session, self.files.settings)
        self.plugin_panels: dict[str, PluginPanel] = {}
        parts = self.session, self.workspace.analysis, self.files, self.jobs, self.cohort.model
        host = WindowHost(*parts, self.plugin_panels.__getitem__)
        self.host: Host = host
        for plugin in plugins().values():
            try:
                panel = plugin.load(plugin.panel) if plugin.panel else PluginPanel
                self.plugin_panels[plugin.id] = panel(plugin, host, self.jobs)
            except Exception as error:
                self.banner.tell(f"The plugin {plugin.id} cannot be loaded: {plain(error)}")
        self.pages = Pages(host, self.workspace)
        host.page_wanted.connect(self.pages.turn_to)
        if SEGMENTER in self.plugin_panels:
            self.plugin_panels[SEGMENTER].options_changed.connect(self._segmenter_chosen)
        self.hint = label(style="muted")
        self._lay_out()
        self.commands: dict[str, tuple[Command, QAction]] = {}
        self._add_commands()
        self._warm_up = QTimer(self, singleShot=True, interval=_WARM_UP_MS)
        self._warm_up.timeout.connect(self._warm_worker)

        self.pages.changed.connect(self._show_panels)
        self.session.display.events.masked.connect(self._show_masked)
        self._show_masked()
        self._show_panels(SCAN_PAGE)
        self.session.failed.connect(self.banner.tell)
        self.session.hinted.connect(self._show_hint)
        for signal in (self.session.replaced, self.session.edited, self.session.display.events):
            signal.connect(self._refresh)
        self.files.changed.connect(self._refresh)
        self.files.changed.connect(self.exam_panel.refresh)
        self.files.changed.connect(self._warm_up.start)
        self.files.opened.connect(self._focus_bscan)
        self.files.closing.connect(self.jobs.cancel)
        self.setAcceptDrops(True)
        self.setWindowIcon(QIcon(str(ICONS / "oct-studio.svg")))
        self.resize(QSize(1500, 920).boundedTo(self.screen().availableSize()))
        self._refresh()
        self.workspace.bscan.setFocus()

    def _lay_out(self) -> None:
        self._centre = QStackedWidget()
        self._centre.addWidget(self._welcome())
        self._centre.addWidget(self.pages)
        centre = column(self.banner, self._centre, spacing=0)
        centre.setStretch(1, 1)
        right = self._right = QScrollArea(widgetResizable=True)
        panels = self.plugin_panels.values()
        self.side = Tabs({"Labels": self.tissues, _REVIEW: self.review, "Graders": self.graders})
        self._beside = column(self.sets, self.side, None, margin=10, spacing=12)
        right.setWidget(holding(self._beside))
        for panel in panels:
            if panel.plugin.beside == _REVIEW:
                self.review.body.addWidget(panel)
        right.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        right.setMinimumWidth(264)
        splitter = self._splitter = QSplitter(handleWidth=1)
        self._about = holding(column(self.exam_panel, None))
        self._about.setMinimumHeight(_ABOUT_PX)
        left = column(self.cohort, self._about, self.recent, margin=10, spacing=12)
        for place in (0, 2):
            left.setStretch(place, 1)
        self.left = holding(left)
        for part in (self.left, holding(centre), right):
            splitter.addWidget(part)
        splitter.setStretchFactor(1, 1)
        splitter.setSizes([_LEFT_PX, 800, 264])
        self.setCentralWidget(splitter)
        self.hint.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.hint.setIndent(8)
        self.statusBar().addWidget(self.hint, 1)
        self.masked_badge = label("Masked", "badge")
        self.masked_badge.setToolTip("Other graders' work and the other pages are hidden. Unmask in the Graders tab")
        self.statusBar().addPermanentWidget(self.masked_badge)
        self.statusBar().addPermanentWidget(label("For research use only", "muted"))

    def _welcome(self) -> QWidget:
        buttons = row(
            None,
            button("Open a file…", self.files.choose_files),
            button("Open a folder…", self.files.choose_folder),
            button("Try the simulated eye", lambda: self.files.open(demo.paths()[:1])),
            None,
        )
        words = label(_WELCOME[False], "title")
        self.cohort.model.updated.connect(lambda: words.setText(_WELCOME[bool(self.cohort.model.entries)]))
        title = row(None, words, None)
        kinds = row(None, label("A device's export, DICOM, images, an array, or a folder of exams", "muted"), None)
        return holding(column(None, title, kinds, buttons, None, spacing=14))

    def _add_commands(self) -> None:
        toolbar = self.addToolBar("Tools")
        toolbar.setMovable(False)
        toolbar.setIconSize(QSize(20, 20))
        toolbar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        toolbar.toggleViewAction().setVisible(False)
        for title, groups in commands.menus(self).items():
            menu = self.menuBar().addMenu(title)
            for group in groups:
                menu.addSeparator()
                if toolbar.actions() and any(command.button for command in group):
                    toolbar.addSeparator()
                for command in group:
                    action = self._action(command)
                    menu.addAction(action)
                    if command.button:
                        toolbar.addAction(action)
                    elif command.icon and title == commands.VIEW:
                        self.workspace.add_switch(action)

    def _action(self, command: Command) -> QAction:
        action = QAction(command.title, self, checkable=command.checked is not None)
        action.setShortcuts(QKeySequence.listFromString(command.shortcut))
        if command.within:
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
            command.within.addAction(action)
        action.setIconText(command.button)
        action.setToolTip(f"{command.title}  ({command.shortcut.split(';')[0]})")
        if command.icon:
            action.setIcon(theme.icon(command.icon))
        action.triggered.connect(partial(self._run, command))
        self.commands[command.title] = command, action
        return action

    def _run(self, command: Command, checked: bool = False) -> None:
        command.run()
        if command.checked:  # Choosing what is already chosen changes nothing, yet Qt unticks it.
            self._refresh()

    def _refresh(self) -> None:
        document = self.session.document
        self._centre.setCurrentIndex(document is not None)
        self.left.setHidden(self.session.display.left_hidden and document is not None)
        for command, action in self.commands.values():
            action.setEnabled(bool(command.enabled()))
            action.setChecked(bool(command.checked and command.checked()))
        name = (
            f"{document.path.name}{' •' * document.modified}{' (read-only)' * bool(document.read_only)} – "
            if document
            else ""
        )
        self.setWindowTitle(f"{name}OCT Studio")

    def _show_panels(self, page: str) -> None:
        self.session.finish_stroke()
        for panel in self.plugin_panels.values():
            if panel.plugin.beside == page and self._beside.indexOf(panel) < 0:  # Sooner would slow the start.
                self._beside.insertWidget(self._beside.indexOf(self.sets), panel)
            panel.setVisible(panel.plugin.beside in (page, _REVIEW))
        for part in (self.sets, self.side):
            part.setVisible(page == SCAN_PAGE)
        self._right.setVisible(page == SCAN_PAGE or any(p.plugin.beside == page for p in self.plugin_panels.values()))
        self._focus_bscan()
        self._refresh()

    def _show_left(self) -> None:
        """The worklist takes the place of the recent files."""
        listing = bool(self.cohort.model.entries)
        if listing != self.recent.isHidden():
            self.session.display.left_hidden = False
            self.recent.setHidden(listing)
            self._about.setMinimumHeight(0 if listing else _ABOUT_PX)
            left, centre, right = self._splitter.sizes()
            self._splitter.setSizes([_LEFT_PX, centre + left - _LEFT_PX, right])

    def _focus_bscan(self) -> None:
        """The pointer's keys work only there."""
        if self.pages.title == SCAN_PAGE:
            self.workspace.bscan.setFocus()

    def _show_masked(self) -> None:
        """What the other pages and the worklist's results show may be another grader's work."""
        masked = self.session.display.masked
        self.pages.turn_to(SCAN_PAGE)
        self.pages.tabs.setEnabled(not masked)
        self.cohort.set_masked(masked)
        self.masked_badge.setVisible(masked)

    def run_plugin(self, panel: PluginPanel) -> None:
        if panel.plugin.beside in self.pages.titles:
            self.pages.turn_to(panel.plugin.beside)
        elif panel.plugin.beside == _REVIEW:
            self.pages.turn_to(SCAN_PAGE)
            self.side.turn_to(_REVIEW)
        panel.run()

    def go_on(self, accept: bool) -> None:
        """To the next B-scan in the queue, which is then shown unless a tissue is being edited."""
        reviewing.go_on(self.session, accept)
        if self.session.display.tool == "move":
            self.side.turn_to(_REVIEW)

    def _segmenter_chosen(self) -> None:
        """The Segment panel's model is also the one that labels a scan for any other job."""
        options = self.plugin_panels[SEGMENTER].values
        chosen = {"segment_model": options["model"] or "", "device": options["device"]}
        self.session.choose_settings(replace(self.session.settings, **chosen))

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QStatusTipEvent):
            self._show_hint(event.tip())
            return True
        return super().event(event)

    def _show_hint(self, words: str) -> None:
        self.hint.setText(words)

    def _warm_worker(self) -> None:
        if self.session.scan and self.plugin_panels:
            self.jobs.worker.warm(next(iter(self.plugin_panels.values())).plugin)

    def _options_of(self, command: str) -> dict:
        panel = self.plugin_panels.get(command)
        return panel.values if panel else {}

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        self.files.open([Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()])
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.files.close():
            event.ignore()
            return
        self._warm_up.stop()
        self.files.shut_down()
        self.jobs.close()
        self.cohort.model.close()
        for background in self.findChildren(Background):
            background.join()
        self.workspace.three_d.close_process()
