"""The main window: it puts the parts together and closes them in order."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QEvent, QSize, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon, QStatusTipEvent
from PySide6.QtWidgets import QMainWindow, QSplitter, QStackedWidget

from oct_studio.gui import side
from oct_studio.gui.actions import Actions
from oct_studio.gui.background import Background
from oct_studio.gui.commands import CommandTable
from oct_studio.gui.exporting import export_picture
from oct_studio.gui.files import Files
from oct_studio.gui.grading.menu import StudyParts
from oct_studio.gui.host import WindowHost
from oct_studio.gui.jobs import Jobs
from oct_studio.gui.pages import Pages
from oct_studio.gui.panels.cohort import CohortPanel
from oct_studio.gui.panels.exam import ExamPanel
from oct_studio.gui.panels.graders import GradersPanel
from oct_studio.gui.panels.identity import IdentityBar
from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.panels.recent import RecentList
from oct_studio.gui.panels.review import ReviewPanel
from oct_studio.gui.panels.tissues import LabelSetChoice, TissuePanel
from oct_studio.gui.panels.welcome import Welcome
from oct_studio.gui.session import Session
from oct_studio.gui.tools import LOOKING
from oct_studio.gui.widgets import Banner, ElidedLabel, column, holding, label
from oct_studio.gui.workspace import Workspace
from oct_studio.pipeline.patient_files import ASSESSOR
from oct_studio.pipeline.prepare import SEGMENTER
from oct_studio.plugin.host import Host
from oct_studio.plugin.registry import SCAN_PAGE, plugins
from oct_studio_resources import ICONS

#: The worker starts this long after an exam opens, once the window has had the processor to itself.
_WARM_UP_MS = 600
_LEFT_PX = 216
_SIZE = QSize(1500, 920)
#: Room for the title bar and the borders, which are not known until the window is shown.
_FRAME = QSize(16, 48)


class Window(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        session = self.session = Session()
        self.banner, self.hint = Banner(), ElidedLabel("muted")
        session.failed.connect(self.banner.tell)
        session.hinted.connect(self._show_hint)
        self.files, self.jobs = Files(session, self.banner, self), Jobs(session, self)
        self.workspace = Workspace(session, lambda view: export_picture(self.files, view, "3D view"))
        self.identity, self.exam_panel = (
            IdentityBar(session),
            ExamPanel(session, self.workspace.analysis, self.files.edit_details),
        )
        self.recent, self._welcome = RecentList(session, self.files), Welcome(self.files)
        self.cohort = CohortPanel(session, self.files, self.jobs, self.workspace.analysis, self._options_of)
        self.sets, self.tissues = LabelSetChoice(session), TissuePanel(session)
        self.review, self.graders = ReviewPanel(session), GradersPanel(session, self.files.settings)
        self._patient_page = next(iter(plugins()[ASSESSOR].pages))
        for signal in (self.files.opened, self.cohort.exam_chosen):  # Before the host turns to any other page.
            signal.connect(self._leave_patient_page)
        host = WindowHost(session, self.workspace.analysis, self.files, self.jobs, self.cohort, self._panel)
        self.host: Host = host
        self.study = StudyParts(session, self.files, self.jobs, self)
        tabs = self.exam_panel, self.tissues, self.review, self.graders, self.study.panel
        self.side = side.SideColumn(host, self.sets, *tabs)
        self.plugin_panels = self.side.panels
        self.pages = Pages(host, self.workspace)
        host.page_wanted.connect(self.pages.turn_to)
        self._lay_out()
        parts = self.files, self.jobs, self.workspace, self.pages, self.side, self.cohort, self.graders
        menus = CommandTable(self, session, *parts, self.study).menus()
        self.commands = Actions(self, menus, {"palette": self.side.add_tool, "bscan": self.workspace.add_switch})
        self.commands.toolbar.insertWidget(self.commands.toolbar.actions()[0], self.identity)
        self._warm_up = QTimer(self, singleShot=True, interval=_WARM_UP_MS)
        self._connect()
        self.setAcceptDrops(True)
        self.setWindowIcon(QIcon(str(ICONS / "oct-studio.svg")))
        room = self.screen().availableSize() - _FRAME
        self.resize(_SIZE.boundedTo(room))
        if self.size() != _SIZE:
            self.setWindowState(Qt.WindowState.WindowMaximized)
        self._show_masked()
        self._show_page(SCAN_PAGE)

    def _panel(self, plugin_id: str) -> PluginPanel:
        return self.plugin_panels[plugin_id]

    def _lay_out(self) -> None:
        self._centre = QStackedWidget()
        self._centre.addWidget(self._welcome)
        self._centre.addWidget(self.pages)
        centre = column(self.banner, self._centre, spacing=0)
        centre.setStretch(1, 1)
        self.left = holding(column(self.study.queue, self.cohort, self.recent, margin=8))
        self._splitter = QSplitter(handleWidth=1, childrenCollapsible=False)
        for part in (self.left, holding(centre), self.side):
            self._splitter.addWidget(part)
        self._splitter.setStretchFactor(1, 1)
        self._splitter.setSizes([_LEFT_PX, 800, side.WIDTH_PX])
        self.setCentralWidget(self._splitter)
        self.hint.setContentsMargins(8, 0, 8, 0)
        self.masked_badge = label("Masked", "badge")
        self.masked_badge.setToolTip("Other graders' work and the other pages are hidden. This is not access control")
        self.statusBar().addWidget(self.hint, 1)
        self.statusBar().addPermanentWidget(self.masked_badge)
        self.statusBar().addPermanentWidget(label("For research use only  ", "muted"))

    def _connect(self) -> None:
        session, files = self.session, self.files
        for signal in (session.replaced, session.edited, session.display.events, files.changed):
            signal.connect(self._refresh)
        for slot in (self.identity.refresh, self.exam_panel.refresh, self._warm_up.start):
            files.changed.connect(slot)
        files.opened.connect(self._focus_bscan)
        self.cohort.patient_chosen.connect(lambda: self.pages.turn_to(self._patient_page))
        self.cohort.patient.changed.connect(self._refresh)
        files.closing.connect(self.jobs.cancel)
        session.display.events.masked.connect(self._show_masked)
        session.display.events.tool.connect(self._show_tool)
        self._warm_up.timeout.connect(self._warm_worker)
        self.pages.changed.connect(self._show_page)
        self.cohort.model.updated.connect(self._show_left)
        self.study.desk.changed.connect(self._show_left)
        self.study.desk.changed.connect(self._refresh)
        if SEGMENTER in self.plugin_panels:
            self.plugin_panels[SEGMENTER].options_changed.connect(self._segmenter_chosen)

    def _refresh(self) -> None:
        document, patient = self.session.document, self.cohort.patient.files
        has_page = bool(document or (patient and self.pages.title == self._patient_page))
        self._centre.setCurrentIndex(has_page)
        self.identity.show_patient(patient.title if patient else "")
        self.left.setHidden(self.session.display.left_hidden and document is not None)
        self.side.show_page(self.pages.title if has_page else SCAN_PAGE)
        self.side.show_study(bool(self.session.protocol or self.session.extra_labels or self.study.desk.folder))
        self.commands.refresh()
        title = "OCT Studio"
        if document:
            state = " (read-only)" if document.read_only else " •" if document.modified else ""
            title = f"{document.path.name}{state} – {title}"
        self.setWindowTitle(title)

    def _show_page(self, title: str) -> None:
        self.session.finish_stroke()
        if title != self._patient_page and not self.session.document and (patient := self.cohort.patient.files):
            self.pages.turn_to(self._patient_page)  # The other pages are of an exam, so they wait for the latest.
            if exams := [entry for entry in patient.entries if entry.is_exam]:
                self.host.open(Path(max(exams, key=lambda entry: entry.date or "").path), title)
            else:
                self._show_hint("This patient has no scans. Click a point or a field to see it.")
        self._refresh()
        self._focus_bscan()

    def _leave_patient_page(self) -> None:
        if self.session.document and self.pages.title == self._patient_page:
            self.pages.turn_to(SCAN_PAGE)

    def _show_tool(self, tool: str) -> None:
        if tool not in LOOKING and not any(tab.isVisible() for tab in (self.review, self.graders, self.study.panel)):
            self.side.turn_to(side.CORRECT)

    def _show_left(self) -> None:
        """The worklist takes the place of the recent files."""
        has_worklist = bool(self.cohort.indexer.listed.sources or self.study.desk.folder)
        if has_worklist != self.recent.isHidden():
            self.session.display.left_hidden = False
            self.recent.setHidden(has_worklist)
            self._welcome.show_invitation(has_worklist)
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
        self.pages.bar.setEnabled(not masked)
        self.cohort.set_masked(masked)
        self.masked_badge.setVisible(masked)

    def _segmenter_chosen(self) -> None:
        """The Segment panel's model is also the one that labels a scan for any other job."""
        options = self.plugin_panels[SEGMENTER].values
        chosen = {"segment_model": options["model"] or "", "device": options["device"]}
        self.session.choose_settings(replace(self.session.settings, **chosen))

    def _show_hint(self, words: str) -> None:
        self.hint.setText(words)

    def _warm_worker(self) -> None:
        if self.session.scan:
            self.jobs.worker.warm(plugins().get(SEGMENTER))

    def _options_of(self, command: str) -> dict:
        panel = self.plugin_panels.get(command)
        return panel.values if panel else {}

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QStatusTipEvent):
            self._show_hint(event.tip())
            return True
        return super().event(event)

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
        self.cohort.indexer.close()
        for background in self.findChildren(Background):
            background.join()
        self.workspace.three_d.close_process()
