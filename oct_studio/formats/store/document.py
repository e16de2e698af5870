"""An exam that is open for editing: its file, its lock, its journal and its history."""

import copy
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from oct_studio.core import edits
from oct_studio.core.edits import Edit, History
from oct_studio.core.enhanced import Enhanced
from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Exam
from oct_studio.core.facts import Facts
from oct_studio.formats import reading
from oct_studio.formats.store import home
from oct_studio.formats.store.journal import Journal, drop_spare_pictures, journals_of, stem_for

if TYPE_CHECKING:
    from filelock import FileLock


def load(path: Path, facts: Facts) -> Exam:
    """A file with its unsaved edits, to read only."""
    exam, revision = reading.read(path, facts)
    exam.path = path.absolute()
    if journals_of(path) and (edit := Journal.of(path, revision or reading.fingerprint(exam)).pending(None)):
        edits.apply(exam, edit)
    return exam


def stamp(path: Path) -> str:
    """Text that changes whenever a file, what is in a folder, or the unsaved edits to it do."""
    source = reading.split_item(path)[0]
    journals = [file for journal in journals_of(path) for file in journal.path.parent.glob(f"{journal.path.name}*")]
    try:
        files = [*(source.iterdir() if source.is_dir() else [source]), *journals]
        return repr([sum(getattr(file.stat(), name) for file in files) for name in ("st_size", "st_mtime_ns")])
    except OSError:
        return ""


def lock(path: Path) -> "FileLock | None":
    """The right to write a file and its journal, or None while another window or command has it."""
    from filelock import FileLock, Timeout

    file = stem_for(path).with_suffix(".lock")
    try:
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        held = FileLock(file, timeout=0, thread_local=False)
        held.acquire()
    except Timeout:
        return None
    except OSError as error:
        raise UserError(f"Its lock and journal cannot be written ({plain(error)}). {home.advice()}") from error
    return held


def _claim(path: Path) -> "FileLock":
    if held := lock(path):
        return held
    raise UserError(f"{path.name} is open in another window. Close it there, or choose another name.")


def replace_exam(exam: Exam, path: Path, updates: bool = False) -> None:
    """Write an exam file that is not open elsewhere. If it `updates` what `load` gave, its journal is spent."""
    from oct_studio.formats.store import exam_file

    held = _claim(path)
    try:
        spent = Journal.of(path, exam_file.read_revision(path)) if updates else None
        exam_file.write(exam, path)
        if spent:
            spent.delete()
            drop_spare_pictures(path)
    finally:
        held.release()


def _refuse(edit: Edit) -> None:
    raise UserError("This exam is closed.")


class Document:
    """Opening replays the journal. `orphans` are journals of versions of the file that no longer exist."""

    def __init__(self, path: Path, facts: Facts | None = None) -> None:
        self.path = path.absolute()
        self._lock: FileLock | None = None
        self.read_only: str | None = None
        try:
            self._lock = lock(self.path)
            self.read_only = None if self._lock else "It is open in another window."
        except UserError as error:
            self.read_only = str(error)
        try:
            self.exam, self._revision = reading.read(self.path, facts or Facts())
            self.exam.path = self.path
            self._journal = Journal.of(self.path, self._revision or reading.fingerprint(self.exam))
            unsaved = self._journal.pending(None)
            if unsaved:
                edits.apply(self.exam, unsaved)
            self.orphans = self._find_orphans()
        except BaseException:
            self._release()
            raise
        self.modified = self.restored = unsaved is not None
        self.history = History(self.exam, self._store)

    @property
    def is_exam_file(self) -> bool:
        return self._revision is not None

    def _find_orphans(self) -> list[Journal]:
        orphans = []
        for journal in journals_of(self.path) if self._lock else []:
            if journal.path != self._journal.path:
                with suppress(UserError):
                    if journal.pending(self._revision):
                        orphans.append(journal)
                    else:
                        journal.delete()
        return orphans

    def check_writable(self) -> None:
        if self.read_only:
            raise UserError(f"This exam is read-only. {self.read_only}")

    def _store(self, edit: Edit) -> None:
        self.check_writable()
        self._journal.record(edit)
        self.modified = True

    def expect_pictures(self, pictures: dict[int, Enhanced]) -> None:
        """Store these scans' coming pictures, and those that undo would bring back. Any thread may call this."""
        for index, picture in pictures.items():
            for one in filter(None, (picture, self.exam.scans[index].enhanced)):
                self._journal.store_picture(one)

    def save(self, path: Path | None = None) -> None:
        """Write the exam file, or go on in a new one at `path`. On failure nothing has changed."""
        from oct_studio.formats.store import exam_file

        target = (path or self.path).absolute()
        revision = exam_file.new_revision()
        if target.resolve() != self.path.resolve():
            held = _claim(target)
            try:
                exam_file.write(self.exam, target, revision)
            except BaseException:
                held.release()
                raise
        else:
            if not self.is_exam_file:
                raise UserError("A source file is never written. Save the exam under another name.")
            if self.read_only:
                raise UserError(f"{self.read_only} Save a copy under another name.")
            if target.exists() and exam_file.read_revision(target) != self._revision:
                raise UserError(f"{target.name} was changed by someone else. Save your work under another name.")
            with suppress(UserError):  # This note only spares a needless offer after a crash.
                self._journal.expect(revision)
            exam_file.write(self.exam, target, revision)
            held = None
        if not self.read_only:
            self._journal.delete()
        if held is not None:
            self._release()
            self._lock = held
        self.path, self._revision, self._journal = target, revision, Journal.of(target, revision)
        self.modified, self.read_only, self.exam.path = False, None, target

    def recover(self, orphan: Journal, path: Path) -> None:
        """Write a copy of the exam with an orphan's edits, and then drop the orphan."""
        recovered = copy.deepcopy(self.exam)
        try:
            edits.apply(recovered, orphan.pending(None) or Edit(""))
            recovered.scans = [replace(scan) for scan in recovered.scans]  # This checks them.
        except (ValueError, IndexError, UserError) as error:
            raise UserError(
                f"Those edits do not fit the scan that is in the file now. They stay in {orphan.path}."
            ) from error
        replace_exam(recovered, path)
        orphan.delete()
        self.orphans.remove(orphan)

    def close(self) -> None:
        """Let go of the file. Unsaved edits stay in the journal. Safe to call twice."""
        self._journal.close()
        self._release()
        self.read_only = "It is closed."
        self.history = History(self.exam, _refuse)  # Without the cycle, the exam is freed at once.

    def _release(self) -> None:
        if self._lock is not None:
            drop_spare_pictures(self.path)
            self._lock.release()
            self._lock = None
