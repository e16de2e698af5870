"""Opening, saving and closing. Whatever fails, the exam that is open stays open."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QSettings, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QMessageBox, QWidget

from oct_studio.core.errors import UserError, plain
from oct_studio.core.facts import Facts, complete
from oct_studio.formats import discovery, reading
from oct_studio.formats.protocol_file import NAME as PROTOCOL
from oct_studio.formats.store.document import Document
from oct_studio.formats.store.home import data_folder
from oct_studio.gui import demo
from oct_studio.gui.background import Background, wait_for
from oct_studio.gui.facts_dialog import FactsDialog, KindDialog, lacking
from oct_studio.gui.session import Session
from oct_studio.gui.widgets import Banner
from oct_studio.pipeline import worklist

_RECENT = 30
_EXAM = {"h5": "Exam"}


class Files(QObject):
    #: The open file, or the list of recent ones, changed.
    changed = Signal()
    #: Another exam has been put on screen.
    opened = Signal()
    #: The open exam may be closed, so whatever is half entered must be stored.
    about_to_close = Signal()
    #: The folder of a grading study was opened.
    study_opened = Signal(object)
    #: The open exam is about to be closed.
    closing = Signal()
    #: The open exam's path before and after a save.
    saved_as = Signal(object, object)
    #: A `Worklist` that should be shown.
    listed = Signal(object)

    def __init__(self, session: Session, banner: Banner, window: QWidget) -> None:
        super().__init__(window)
        self._session, self._banner, self._window = session, banner, window
        self._background = Background(self)
        self.settings = QSettings(str(data_folder() / "settings.ini"), QSettings.Format.IniFormat)
        self._given: dict[Path, Facts] = {}
        self._wanted: Path | None = None
        self._loading: Path | None = None
        #: The folder that was last listed. It stands for its exams among the recent files.
        self._folder: Path | None = None
        self._searching = 0
        self._offers_to_save = True
        self._saving: Future | None = None
        self._last_array: Facts | None = None
        session.await_save = self._await_save

    @property
    def busy(self) -> bool:
        return self._loading is not None or self._searching > 0 or self._saving is not None

    @property
    def recent(self) -> list[Path]:
        return [Path(name) for name in self.settings.value("recent", [], list)]  # type: ignore[attr-defined]

    def _remember(self, paths: list[Path]) -> None:
        """New files go on top. Those already listed stay put, so that the list holds still under the mouse."""
        new = [path for path in dict.fromkeys(paths) if path not in self.recent and path.parent != demo.folder()]
        self.settings.setValue("recent", [str(path) for path in [*new, *self.recent][:_RECENT]])
        self.changed.emit()

    def _start_folder(self) -> Path:
        """Beside the open exam, unless that is simulated, or else the newest recent file."""
        paths = [self._session.document.path] if self._session.document else []
        return next((path.parent for path in [*paths, *self.recent] if path.parent != demo.folder()), Path.home())

    def choose_files(self) -> None:
        kinds = f"Scans, maps and exams ({' '.join('*' + suffix for suffix in reading.SUFFIXES)});;All files (*)"
        names, _ = QFileDialog.getOpenFileNames(self._window, "Open", str(self._start_folder()), kinds)
        self.open([Path(name) for name in names])

    def choose_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(
            self._window, "Open a folder of B-scans or of exams", str(self._start_folder())
        ):
            self.open([Path(name)])

    def open(self, paths: list[Path], facts: Facts | None = None, listed: bool = False) -> None:
        """Open a path, or list the exams under it. Of several paths, list all and open the first.

        `facts` hold for all of them. A table of fields, sectors or paths is listed, and nothing is opened.
        A `listed` path is known to be one exam.
        """
        paths = [Path(os.path.normpath(path.absolute())) for path in paths]
        if not paths:
            return
        if facts and facts.known:
            self._given |= dict.fromkeys(paths, facts)
        path = paths[0]
        is_table = not (listed or (facts and facts.size_mm)) and discovery.is_table_of_rows(path)
        if is_table and not self.close():  # The open exam may be another patient's.
            return
        if len(paths) > 1 or is_table:
            self.listed.emit(worklist.of_files(paths, facts or Facts()))
            if is_table:
                return
        elif path.name == PROTOCOL or (path / PROTOCOL).is_file():
            self._folder = path if path.is_dir() else path.parent
            self._remember([self._folder])
            self.study_opened.emit(self._folder)
            return
        elif (path.is_dir() or path == demo.folder()) and not listed:
            self.list_folder(path)
            return
        if self._session.document and self._session.document.path == path:
            self._wanted = None
        elif reading.could_be_map(path) and not self._given.get(path, Facts()).size_mm:
            dialog = KindDialog(path, self._given.get(path, Facts()), self._last_array, self._window)
            dialog.accepted.connect(lambda: self._load_array(path, dialog.facts))
            dialog.open()
        else:
            self._load(path, Facts())

    def list_folder(self, folder: Path) -> None:
        self._searching += 1
        self._session.hinted.emit("Simulating a patient…" if folder == demo.folder() else f"Listing {folder.name}…")
        facts, settings = self._given.get(folder, Facts()), self._session.settings

        def search() -> worklist.Worklist:
            demo.make_if_missing(folder)
            return worklist.of_folder(folder, facts, settings)

        self._background.run(search, partial(self._searched, folder))

    def _load_array(self, path: Path, facts: Facts) -> None:
        self._last_array = facts
        self._load(path, facts)

    def _searched(self, folder: Path, listed: worklist.Worklist | Exception) -> None:
        self._searching -= 1
        self._session.hinted.emit("")
        if isinstance(listed, Exception) or not listed.sources or listed.exams == [str(folder)]:
            self.open([folder], listed=True)
            return
        document = self._session.document
        if document and str(document.path) not in listed.sources and not self.close():  # It may be another patient's.
            return
        self._folder = folder
        self._remember([folder])
        self._banner.hide()
        self.listed.emit(listed)

    def _load(self, path: Path, facts: Facts) -> None:
        """One file loads at a time, and of those asked for meanwhile, only the last."""
        self._wanted, self._given[path] = path, replace(self._given.get(path, Facts()), **facts.known)
        if self._loading is None:
            self._loading, given = path, self._given[path]
            self._session.hinted.emit(f"Opening {path.name}…")

            def work() -> Document:
                demo.make_if_missing(path)
                return Document(path, given)

            self._background.run(work, partial(self._loaded, path))

    def _loaded(self, path: Path, outcome: Document | Exception) -> None:
        self._loading = None
        self._session.hinted.emit("")
        if path == self._wanted and isinstance(outcome, reading.SeveralExams):
            self.open(outcome.paths, self._given[path])
            return
        if path == self._wanted and isinstance(outcome, Exception):
            del self._given[path]
            self._banner.tell(f"Cannot open {path.name}. {plain(outcome)}")
        elif isinstance(outcome, Document):
            if path == self._wanted and self.close():
                self._show(outcome, self._given.pop(path))
            else:
                outcome.close()
        if self._wanted and self._wanted != path:
            self._load(self._wanted, Facts())
        self.changed.emit()

    def _show(self, document: Document, facts: Facts) -> None:
        self._banner.hide()
        self._session.show(document)
        self._remember([] if self._folder in document.path.parents else [document.path])
        self.opened.emit()
        if document.read_only:
            self._banner.tell(f"This exam is read-only. {document.read_only}")
            return
        if document.orphans:
            message = "Your unsaved edits to an earlier version or another copy of this file were kept."
            self._banner.tell(message, "Save them as a copy…", partial(self._recover, document))
        elif document.restored:
            self._session.hinted.emit("Your unsaved edits were restored.")
        with self._session.reporting():
            self._session.revise("Details", complete(document.exam, facts))
        was_asked = facts.layer and self._last_array and not document.exam.scans
        if lacking(document.exam) and not (document.is_exam_file or document.restored or was_asked):
            self.edit_details()

    def edit_details(self) -> None:
        if exam := self._session.exam:
            self._session.finish_stroke()
            dialog = FactsDialog(exam, self._window)

            def revise() -> None:
                if self._session.exam is exam:
                    self._session.revise("Details", dialog.revised())

            dialog.accepted.connect(revise)
            dialog.open()

    def ask_where(self, title: str, stem: str, kinds: dict[str, str], write: Callable[[Path], object]) -> bool:
        """Ask for a file to write, of one of `kinds`, which are named by suffix. Returns whether it was written."""
        filters = {f"{kind} (*.{suffix})": suffix for suffix, kind in kinds.items()}
        dialog = QFileDialog(self._window, title, str(self._start_folder() / stem), ";;".join(filters))
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(next(iter(kinds)))
        dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(filters[chosen]))
        chosen = dialog.selectedFiles() if dialog.exec() else []
        dialog.deleteLater()
        for path in map(Path, chosen):
            with self._session.reporting():
                if not path.name.lower().endswith(tuple(f".{suffix}" for suffix in kinds)):
                    path = path.with_name(f"{path.name}.{dialog.defaultSuffix()}")
                    if path.exists():
                        raise UserError(f"{path.name} exists. Choose it by its full name to replace it.")
                document = self._session.document
                if (
                    document
                    and not document.is_exam_file
                    and document.path.resolve() in (path.resolve(), path.resolve().parent)
                    and path.exists()
                ):
                    raise UserError("A source file is never written. Choose another name.")
                write(path)
                self._session.hinted.emit(f"Saved {path}")
                return True
        return False

    def save(self, wait: bool = True) -> bool:
        """Returns whether it was saved. Unless it is to `wait`, an exam file is written while the user goes on."""
        document = self._session.document
        if document is None or not document.is_exam_file or document.read_only:
            return self.save_as()
        self._session.finish_stroke()
        self._await_save()
        self._session.hinted.emit(f"Saving {document.path.name}…")
        scans = None if wait else wait_for(document.copy_scans)
        writer = ThreadPoolExecutor(1)
        saving = self._saving = writer.submit(document.save, None, scans)
        writer.shutdown(wait=False)
        self._background.run(saving.exception, lambda _: saving is self._saving and self._await_save())
        return wait and self._await_save()

    def _await_save(self) -> bool:
        """Wait for the save that is under way, if any, and say how it went. Returns whether all is well."""
        saving, self._saving, document = self._saving, None, self._session.document
        if saving is None or document is None:
            return True
        try:
            saving.result() if saving.done() else wait_for(saving.result)
        except UserError as error:
            self._session.hinted.emit("")
            self._banner.tell(f"{error} Your edits are kept.", "Save as…", self.save_as)
            return False
        self._banner.hide()
        self._remember([document.path])
        self._session.hinted.emit(f"Saved {document.path}")
        return True

    def save_as(self) -> bool:
        document = self._session.document
        return document is not None and self.ask_where(
            "Save the exam", document.path.stem, _EXAM, partial(self._write, document)
        )

    def _write(self, document: Document, path: Path) -> None:
        self._session.finish_stroke()
        self._await_save()
        self._session.hinted.emit(f"Saving {path.name}…")
        before = document.path
        try:
            wait_for(partial(document.save, path))
        finally:
            self._session.hinted.emit("")
        self._banner.hide()
        self.saved_as.emit(before, document.path)
        self._remember([document.path])

    def _recover(self, document: Document) -> None:
        name = f"{document.path.stem} (recovered)"
        orphan = document.orphans[0]
        self._await_save()
        self.ask_where(
            "Save the recovered edits", name, _EXAM, lambda path: wait_for(partial(document.recover, orphan, path))
        )

    def close(self) -> bool:
        """Save and close the open exam, unless the user would rather not. Unsaved edits stay in the journal."""
        document = self._session.document
        if document is None:
            return True
        self.about_to_close.emit()
        self._session.finish_stroke()
        self._await_save()
        if document.modified and not document.read_only and not self._save_before_closing(document):
            return False
        self.closing.emit()
        self._session.show(None)
        document.close()
        self.changed.emit()
        return True

    def _save_before_closing(self, document: Document) -> bool:
        """A source file is never written, so new hand work on one needs a place to go."""
        if document.is_exam_file:
            return self.save() or self._ask(document, "could not be saved")
        by_hand = any(labels.has_own_work for scan in document.exam.scans for labels in scan.label_sets.values())
        is_new_work = by_hand and document.history.undoable
        return not (is_new_work and self._offers_to_save) or self._ask(document, "is not in an exam file yet")

    def _ask(self, document: Document, state: str) -> bool:
        """Offer to save under a new name. Returns whether closing may go ahead."""
        box = QMessageBox(self._window)
        box.setWindowTitle("Save your work")
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText(
            f"Your work on {document.path.name} {state}.\n\n"
            "If you save it later, it stays on this computer and comes back when you open the same file."
        )
        save = box.addButton("Save as…", QMessageBox.ButtonRole.AcceptRole)
        later = box.addButton("Later", QMessageBox.ButtonRole.DestructiveRole)
        box.addButton(QMessageBox.StandardButton.Cancel)
        box.setDefaultButton(save)
        always = QCheckBox("Later for all exams, until I quit")
        if not document.is_exam_file:
            box.setCheckBox(always)
        box.exec()
        clicked = box.clickedButton()
        self._offers_to_save &= not (clicked is later and always.isChecked())
        box.deleteLater()
        return clicked is later or (clicked is save and self.save_as())

    def shut_down(self) -> None:
        self._wanted = None
        self._background.join()
        self.settings.sync()
