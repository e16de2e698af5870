"""What the window does in a study: who is grading, what is masked, and going from exam to exam."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QInputDialog, QWidget

from oct_studio.core import forms, grading
from oct_studio.core.edits import Edit
from oct_studio.core.errors import plain
from oct_studio.core.protocol import Protocol
from oct_studio.formats import protocol_file
from oct_studio.gui.background import Latest, wait_for
from oct_studio.gui.files import Files
from oct_studio.gui.session import Session
from oct_studio.measure.grading import disputes
from oct_studio.measure.grading.disputes import Dispute
from oct_studio.pipeline.grading.study import GRADINGS, Assignment, GradingStudy
from oct_studio.pipeline.worklist import Worklist

#: The tools that mark each kind of label. The first is taken up when such a label is chosen.
TOOLS_FOR = {
    "boundary": ("boundary", "spline", "nudge", "live-wire", "eraser"),
    "region": ("brush", "eraser", "fill", "polygon"),
    "point": ("brush", "eraser"),
}
_HINTS = {
    "boundary": "Draw the line with any boundary tool. Ctrl+D spreads it between the B-scans that have it",
    "region": "Paint the region. It may overlap the tissues and other regions",
    "point": "Click with the brush to place a point, and with the eraser to remove one",
}
_MARKING_NOTHING = ("move", "contrast", "ruler", "ungradable")
_ONLOOKER = "Nobody: I only follow the study"


@dataclass(frozen=True)
class Queue:
    study: GradingStudy
    tasks: list[Assignment]


def _read_queue(folder: Path, who: str) -> Queue:
    study = GradingStudy(folder)
    return Queue(study, study.queue(who))


class Desk(QObject):
    """`folder` is the study that is open, if any, and `who` the person of its team who is at this window."""

    #: The queue, the protocol or the open grading changed.
    changed = Signal()

    def __init__(self, session: Session, files: Files, window: QWidget) -> None:
        super().__init__(window)
        self.session, self.files, self.window = session, files, window
        self.folder: Path | None = None
        self.who = ""
        self.queue: Queue | None = None
        self._reading, self._was_masked = Latest(self), session.display.masked
        #: What the open adjudication has to settle.
        self.disputes: list[Dispute] = []
        files.study_opened.connect(self.join)
        files.opened.connect(self._opened)
        files.listed.connect(self.leave)
        events = session.display.events
        events.extra.connect(self._label_chosen)
        events.tool.connect(self._tool_chosen)
        events.tissue.connect(self._tissue_chosen)

    def _label_chosen(self) -> None:
        display = self.session.display
        self.session.finish_stroke()
        if display.extra and display.tool not in TOOLS_FOR[display.extra.kind]:
            display.tool = TOOLS_FOR[display.extra.kind][0]
        if display.extra:
            self.session.hinted.emit(_HINTS[display.extra.kind])

    def _tool_chosen(self) -> None:
        display = self.session.display
        if display.extra and display.tool not in (*TOOLS_FOR[display.extra.kind], *_MARKING_NOTHING):
            display.extra = None

    def _tissue_chosen(self) -> None:
        self.session.display.extra = None

    @property
    def busy(self) -> bool:
        return self._reading.busy

    def join(self, folder: Path) -> None:
        """Ask who is at the window, and show their queue. A study without a team is only a folder with labels."""
        with self.session.reporting():
            team = protocol_file.read(folder).team
            if not (people := [*team.graders, *team.adjudicators]):
                self.files.list_folder(folder)
                return
            who, accepted = self.who, True
            if not (who in people and folder == self.folder):
                usual = people.index(name) if (name := self.session.display.grader) in people else 0
                choices = [*people, _ONLOOKER]
                who, accepted = QInputDialog.getItem(
                    self.window, "Open the study", "Who is grading?", choices, usual, False
                )
            if accepted and self.files.close():
                self.files.listed.emit(Worklist())
                self._sit_down(folder, who if who in people else "")

    def _sit_down(self, folder: Path, who: str) -> None:
        self.folder, self.who, self.queue = folder, who, None
        self.session.display.grader = who or self.session.display.grader
        self.refresh()

    def leave(self) -> None:
        self.folder, self.who, self.queue = None, "", None
        self._reading.drop()
        self.changed.emit()

    def refresh(self) -> None:
        """Look at the shared folder again."""
        if self.folder:
            self._reading.ask(partial(_read_queue, self.folder, self.who), self._show_queue)
        self.changed.emit()

    def _show_queue(self, queue: Queue | Exception) -> None:
        if isinstance(queue, Exception):
            self.session.failed.emit(plain(queue))
        else:
            self.queue = queue
        self.changed.emit()

    def open(self, exam: str) -> None:
        if self.folder and self.files.close():
            folder = self.folder
            with self.session.reporting(f"Cannot open {exam}. "):
                self.files.open([wait_for(lambda: GradingStudy(folder).start(exam, self.who))])

    def open_next(self) -> None:
        tasks = self.queue.tasks if self.queue else []
        place = next((number + 1 for number, task in enumerate(tasks) if self.is_open(task)), 0)
        waiting = [task for task in [*tasks[place:], *tasks[:place]] if task.status in ("To do", "Started")]
        if waiting := [task for task in waiting if not self.is_open(task)]:
            self.open(waiting[0].exam)
        else:
            self.session.hinted.emit("No other exam is waiting in your queue.")

    def is_open(self, task: Assignment) -> bool:
        document = self.session.document
        return bool(document and self.queue and document.path == self.queue.study.file_of(task.exam, task.who))

    @property
    def open_study(self) -> Path | None:
        """The study of the open exam, or else the one whose queue is shown."""
        document = self.session.document
        return (protocol_file.study_of(document.path) if document else None) or self.folder

    def _opened(self) -> None:
        """An exam takes the protocol of the folder that it lies in. Only its owner may write a grading."""
        session, display, document = self.session, self.session.display, self.session.document
        assert document
        folder, protocol = protocol_file.study_of(document.path), None
        with session.reporting():
            protocol = protocol_file.read(folder) if folder else None
        parts = document.path.relative_to(folder).parts if folder else ()
        owner = parts[1] if len(parts) > 2 and parts[0] == GRADINGS else None
        session.protocol, session.study_set, display.extra, display.compared = (
            protocol,
            None,
            None,
            () if folder else display.compared,
        )
        if folder and protocol and owner == display.grader and not (self.folder == folder and self.who != owner):
            session.study_set = grading.ADJUDICATED if owner in protocol.team.adjudicators else grading.set_of(owner)
            self._sit_down(folder, owner)
        elif owner:
            document.read_only = f"It is {owner}'s grading. Open the study to get your own."
        self._mask(protocol)
        session.show_label_set(None)
        if session.study_set and not (self.is_signed_off or document.read_only):
            session.do(forms.note_opening(document.exam, session.study_set, display.grader))
            document.history.undoable.clear()
        self.disputes = []
        if protocol and session.study_set == grading.ADJUDICATED:
            names = tuple(self.form.settles)
            self.disputes, display.compared = (
                wait_for(partial(disputes.among, document.exam, names, protocol)),
                names[:2],
            )
            self.next_dispute()
        self.changed.emit()

    def _mask(self, protocol: Protocol | None) -> None:
        display = self.session.display
        is_grader = protocol is not None and protocol.team.masked and display.grader in protocol.team.graders
        locked = is_grader and not (self.session.study_set and self.is_signed_off)
        if locked and not display.mask_locked:
            self._was_masked = display.masked
        was_locked, display.mask_locked = display.mask_locked, locked
        if locked or was_locked or self.session.study_set == grading.ADJUDICATED:
            display.masked = locked or (self._was_masked and self.session.study_set != grading.ADJUDICATED)

    @property
    def shown_set(self) -> str:
        return self.session.label_set or self.session.own_set

    @property
    def form(self) -> forms.Form:
        """That of the label set on screen."""
        return forms.form_of(self.session.exam, self.shown_set) if self.session.exam else forms.Form()

    @property
    def is_signed_off(self) -> bool:
        session = self.session
        return bool(session.exam and forms.form_of(session.exam, session.study_set or self.shown_set).signed_off)

    def _commit(self, edit: Edit) -> None:
        """Others see a sign-off, or its withdrawal, only once it is saved."""
        if self.session.do(edit) and self.session.document and self.session.document.is_exam_file:
            self.files.save()
        self._mask(self.session.protocol)
        self.refresh()

    def sign_off(self) -> None:
        session = self.session
        session.finish_stroke()
        if session.exam and session.protocol and not self.is_signed_off and (name := session.set_to_edit()):
            for _, at in forms.unanswered(session.exam, name, session.protocol)[:1]:
                if at:
                    self.go_to(Dispute("", at.scan, at.bscan))
            with session.reporting():
                self._commit(forms.sign_off(session.exam, name, session.protocol, session.display.grader))

    def reopen(self) -> None:
        session = self.session
        reason, accepted = QInputDialog.getText(self.window, "Reopen this grading", "Why? The reason is logged.")
        if accepted and session.exam:
            with session.reporting():
                name = session.study_set or self.shown_set
                self._commit(forms.reopen(session.exam, name, session.display.grader, reason))

    def go_to(self, dispute: Dispute) -> None:
        if dispute.bscan is not None:
            if dispute.scan != self.session.scan_index:
                self.session.show_scan(dispute.scan)
            self.session.go_to(dispute.bscan, dispute.ascan)
        self.session.hinted.emit(dispute.words)

    def next_dispute(self) -> None:
        """Go to the next disputed B-scan, or to the first."""
        places = [one for one in self.disputes if one.bscan is not None]
        here = self.session.scan_index, self.session.bscan
        is_walking = any((one.scan, one.bscan) == here for one in places) and self.session.queue_at is not None
        if places := [one for one in places if is_walking and (one.scan, one.bscan or 0) > here] or places:
            self.go_to(places[0])
            self.session.queue_at = places[0].bscan

    def use_protocol(self, protocol: Protocol, folder: Path) -> None:
        """Go on under a new or changed protocol."""
        document = self.session.document
        if document and protocol_file.study_of(document.path) == folder:
            self.session.protocol, self.session.display.extra = protocol, None
            self.session.show_label_set(self.session.label_set)
            self.refresh()
        else:
            self.join(folder)
