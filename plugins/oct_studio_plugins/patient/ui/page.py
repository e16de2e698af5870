"""The Patient page: both eyes, every visit, one answer for each."""

from functools import partial

from PySide6.QtCore import QEvent, Qt, QTimer
from PySide6.QtGui import QHideEvent, QKeyEvent, QKeySequence, QShowEvent
from PySide6.QtWidgets import QDialog, QProgressBar, QSizePolicy, QSplitter, QStackedWidget, QTabBar, QWidget

from oct_studio.gui import demo, theme
from oct_studio.gui.widgets import button, column, holding, icon_button, keeping_room, label, plain_tip, row
from oct_studio.plugin.host import Host
from oct_studio_plugins.patient.figure import charts, tiles, words
from oct_studio_plugins.patient.result import EyeOverview
from oct_studio_plugins.patient.ui.comments import Comments
from oct_studio_plugins.patient.ui.eye import EyeView
from oct_studio_plugins.patient.ui.printing import PrintDialog
from oct_studio_plugins.patient.ui.record import RecordEditor

_GAP_PX = 6
_KEYS = tiles.KEY, "Click a dark cell to type in it, a number to open its scan or field, or ⋯ for more.", ""


def _side_by_side(*parts: QWidget) -> QWidget:
    layout = row(*parts, spacing=_GAP_PX)
    for number, part in enumerate(parts):
        part.setSizePolicy(QSizePolicy.Policy.Ignored, part.sizePolicy().verticalPolicy())
        layout.setStretch(number, 1)
    return holding(layout)


class PatientPage(QWidget):
    """`eyes` are the right, the left, and one for scans that do not say. `shown` are those that the patient has."""

    def __init__(self, host: Host) -> None:
        super().__init__(focusPolicy=Qt.FocusPolicy.ClickFocus)
        self._host, self._whose = host, ""
        #: The answers that are shown, and the quantity whose charts are shown alone.
        self._answers: object = None
        self._alone = ""
        self.editor = RecordEditor(host, self)
        self.eyes = {side: EyeView(host, self.editor, self) for side in ("OD", "OS", None)}
        self.shown: list[EyeOverview] = []
        self.comments = Comments(host, self.editor)
        self._lay_out()
        self._later = QTimer(self, singleShot=True, interval=100)
        self._later.timeout.connect(self.refresh)
        self.editor.changed.connect(self._show_steps)
        host.patient.changed.connect(self.refresh)
        host.patient.progressed.connect(self._progressed)
        for eye in self.eyes.values():
            eye.trends.caption_clicked.connect(self._enlarge)
        self._show_steps()

    def _lay_out(self) -> None:
        eyes = self.eyes.values()
        self.tabs, self._lower = QTabBar(drawBase=False), QStackedWidget()
        lower = {
            "Maps and fields": _side_by_side(*(eye.strips for eye in eyes)),
            "Visits and treatment": _side_by_side(*(eye.table for eye in eyes)),
            "Comments": self.comments,
        }
        for title, part in lower.items():
            self.tabs.addTab(title)
            self._lower.addWidget(part)
        self.tabs.currentChanged.connect(self._turn)
        self.undo_button = icon_button("mdi6.undo", "Undo", self.editor.undo)
        self.redo_button = icon_button("mdi6.redo", "Redo", self.editor.redo)
        self.print_button = button("Print or save…", self._print)
        self.print_button.setIcon(theme.icon("mdi6.printer-outline"))
        self.about, self.key = label(style="fine"), label(style="fine", wrap=True)
        self.state, self.badge = label(style="caution"), label("SIMULATED", "caution")
        trend_key = label(charts.KEY, "fine")
        for shrinking in (self.key, trend_key):
            shrinking.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        bar = row(self.tabs, self.key, self.undo_button, self.redo_button, self.print_button)
        under = row(trend_key, self.state, self.about, self.badge)
        bar.setStretch(1, 1)
        under.setStretch(0, 1)
        self._trends = _side_by_side(*(eye.trends for eye in eyes))
        parts = QSplitter(Qt.Orientation.Vertical, handleWidth=2, childrenCollapsible=False)
        parts.setObjectName("unseen")
        for above, below, grows in ((self._trends, under, 0), (bar, self._lower, 1)):
            parts.addWidget(holding(half := column(above, below, spacing=1)))
            half.setStretch(grows, 1)
        parts.setSizes([6250, 3750])
        body = column(_side_by_side(*(eye.card for eye in eyes)), parts, spacing=0)
        body.setStretch(1, 1)
        self.notice, self.progress = label(style="title"), QProgressBar(textVisible=False, maximum=1000)
        keeping_room(self.progress)
        self._stack = QStackedWidget()
        self._stack.addWidget(holding(column(None, row(None, self.notice, None), None)))
        self._stack.addWidget(holding(body))
        layout = column(self.progress, self._stack, spacing=1)
        layout.setContentsMargins(_GAP_PX, 0, _GAP_PX, 2)
        self.setLayout(layout)
        self._turn(0)

    def _turn(self, number: int) -> None:
        self._lower.setCurrentIndex(number)
        self.key.setText(_KEYS[number])

    @property
    def is_current(self) -> bool:
        return self._host.patient.is_current and self._answers is self._host.patient.answers

    def refresh(self) -> None:
        patient = self._host.patient
        if (whose := patient.files.whose if patient.files else "") != self._whose:
            self._whose = whose
            self._forget()
        self.progress.setVisible(not patient.is_current)
        self.progress.setValue(0)
        self.print_button.setEnabled(patient.is_current and bool(self.shown))
        waiting = "" if patient.is_complete else "Still reading the folder: there may be more visits"
        self.state.setText(waiting if patient.is_current else "Updating…")
        self.about.setHidden(bool(self.state.text()))
        if not self.isVisible() or patient.answers is self._answers:
            return
        if any(eye.table.is_editing for eye in self.eyes.values()):
            self._later.start()
            return
        self._answers = patient.answers
        self._show({one.eye: one.result.record if one.result else one.problem for one in patient.answers})

    def _forget(self) -> None:
        """Nothing of the last patient stays, not even what was being typed."""
        for dialog in self.findChildren(QDialog):
            dialog.reject()
        self.comments.text.setText("")
        self._show({})
        self._answers, self._alone = None, ""
        self.editor.forget()

    def _show(self, answers: dict[str | None, EyeOverview | str]) -> None:
        self.shown = [answer for answer in answers.values() if isinstance(answer, EyeOverview)]
        self._show_charts()
        for side, view in self.eyes.items():
            answer = answers.get(side, "")
            overview, problem = (None, answer) if isinstance(answer, str) else (answer, "")
            view.show(side, overview, problem)
            for part in (view.card, view.trends, view.strips, view.table):
                part.setVisible(side in answers)
        comments = words.comments_of(self.shown)
        self.editor.start_from(self.shown)
        self.comments.show_comments(comments)
        self.comments.setEnabled(bool(self.shown))
        self.tabs.setTabText(2, f"Comments ({len(comments)})" if comments else "Comments")
        self.about.setText(words.about(self.shown))
        self.badge.setVisible(any(eye.simulated for eye in self.shown))
        self.print_button.setEnabled(self._host.patient.is_current and bool(self.shown))
        self.notice.setText("Nothing could be read" if self.is_current else "Gathering the visits…")
        self._stack.setCurrentIndex(bool(answers))

    def _show_charts(self) -> None:
        drawn = dict(zip((eye.eye for eye in self.shown), charts.charts_of(self.shown), strict=True))
        has_treatments = any(chart.treatments for own in drawn.values() for chart in own)
        for side, view in self.eyes.items():
            own = drawn.get(side, [])
            view.trends.show_charts([chart for chart in own if chart.quantity == self._alone] or own, has_treatments)

    def _enlarge(self, quantity: str) -> None:
        self._alone = "" if quantity == self._alone else quantity
        self._show_charts()

    def _progressed(self, fraction: float, message: str) -> None:
        self.progress.setValue(max(round(1000 * fraction), self.progress.value()))
        self.notice.setText(f"{message}…")

    def _show_steps(self) -> None:
        for name, made, steps in (
            ("Undo", self.undo_button, self.editor.done),
            ("Redo", self.redo_button, self.editor.undone),
        ):
            made.setEnabled(bool(steps))
            made.setToolTip(plain_tip(f"{name}: {steps[-1].title}" if steps else f"{name} an edit of the record"))

    def _print(self) -> None:
        PrintDialog(self._host, self.shown, self).open()

    def _step_for(self, event: QKeyEvent) -> partial[None] | None:
        keys = {QKeySequence.StandardKey.Undo: self.editor.undo, QKeySequence.StandardKey.Redo: self.editor.redo}
        return next((partial(step) for key, step in keys.items() if event.matches(key)), None)

    def event(self, event: QEvent) -> bool:
        """Here, the keys for Undo and Redo are the record's, and not the open exam's."""
        if isinstance(event, QKeyEvent) and event.type() != QEvent.Type.KeyRelease and (step := self._step_for(event)):
            if event.type() == QEvent.Type.KeyPress:
                step()
            event.accept()
            return True
        return super().event(event)

    def showEvent(self, event: QShowEvent) -> None:
        if self._host.path in demo.series() and not self._host.worklist():
            self._host.open(demo.folder())
        self._host.patient.watch(True)
        self.refresh()
        self.setFocus()

    def hideEvent(self, event: QHideEvent) -> None:
        self._host.patient.watch(False)
