"""The study's parts of the window, and its menu."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from oct_studio.gui.actions import Command, Menu
from oct_studio.gui.files import Files
from oct_studio.gui.grading.desk import Desk
from oct_studio.gui.grading.panel import StudyPanel
from oct_studio.gui.grading.queue import QueuePanel
from oct_studio.gui.jobs import Jobs
from oct_studio.gui.session import Session


class StudyParts:
    """The two dialogs are imported when they are first wanted, since they would slow the window's start."""

    def __init__(self, session: Session, files: Files, jobs: Jobs, window: QWidget) -> None:
        self._session, self._jobs, self._window = session, jobs, window
        self.desk = Desk(session, files, window)
        self.panel, self.queue = StudyPanel(self.desk), QueuePanel(self.desk, self.show_results)

    def _choose_folder(self, title: str) -> Path | None:
        return Path(name) if (name := QFileDialog.getExistingDirectory(self._window, title)) else None

    def edit_protocol(self, folder: Path | None) -> None:
        from oct_studio.gui.grading.protocol_editor import ProtocolEditor

        with self._session.reporting():
            if folder:
                ProtocolEditor(self.desk, folder).open()

    def show_results(self) -> None:
        from oct_studio.gui.grading.results import ResultsDialog

        if folder := self.desk.open_study:
            ResultsDialog(self.desk, self._jobs, folder).show()

    def _open(self) -> None:
        if folder := self._choose_folder("Open a study's folder"):
            self.desk.files.open([folder])

    def menu(self) -> Menu:
        desk, session = self.desk, self._session

        def may_edit() -> bool:
            """A masked grader could otherwise unmask by changing the protocol."""
            queue = desk.queue
            is_masked = queue is not None and queue.study.team.masked and desk.who in queue.study.team.graders
            return desk.open_study is not None and not is_masked and not (session.exam and session.display.mask_locked)

        setting_up = (
            Command("New study…", lambda: self.edit_protocol(self._choose_folder("Choose a folder of scans to grade"))),
            Command("Open a study…", self._open),
            Command("Edit the protocol…", lambda: self.edit_protocol(desk.open_study), enabled=may_edit),
            Command("Progress and agreement", self.show_results, enabled=lambda: desk.open_study),
        )
        grading = (
            Command(
                "Sign off",
                self.panel.sign_off,
                "Ctrl+Return",
                enabled=lambda: session.exam and session.protocol and not desk.is_signed_off,
            ),
            Command("Reopen this grading…", desk.reopen, enabled=lambda: desk.is_signed_off),
            Command("Next dispute", desk.next_dispute, "Shift+Q", enabled=lambda: session.exam and session.study_set),
        )
        return Menu("&Study", [[*setting_up], [*grading]])
