"""An exam that is open for editing: its file, its lock, its journal and its history."""

import copy
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from oct_studio.core import edits, hand_work, header
from oct_studio.core.edits import Edit, History
from oct_studio.core.enhanced import Enhanced
from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.facts import Facts
from oct_studio.formats import reading
from oct_studio.formats.store import unsaved
from oct_studio.formats.store.journal import Journal, Unsaved, any_journals, drop_spare_pictures, journals_of, stem_for
from oct_studio.formats.store.unsaved import lock
from oct_studio.formats.store.unsaved import stamp as stamp

if TYPE_CHECKING:
    from filelock import FileLock

_FEW_BSCANS = 32


def load(path: Path, facts: Facts) -> Exam:
    """A file with its unsaved edits, to read only."""
    exam, revision = reading.read(path, facts)
    exam.path = path.absolute()
    journal = unsaved.find(path, revision or reading.fingerprint(exam), facts) if any_journals() else None
    _replay(exam, revision, journal.pending() if journal else None)
    return exam


def _replay(exam: Exam, revision: str | None, pending: Unsaved | None) -> None:
    if revision:
        exam.revisions = frozenset({f"{revision} {pending.serial}" if pending else revision})
    if pending:
        before = hand_work.facts_and_landmarks(exam)
        edits.apply(exam, pending.edit(header.describe(exam)))
        exam.edited_facts |= _edited_since(before, exam)


def _edited_since(before: dict[str, object], exam: Exam) -> set[str]:
    return {name for name, value in hand_work.facts_and_landmarks(exam).items() if value != before[name]}


def _claim(path: Path) -> "FileLock":
    if held := lock(path):
        return held
    raise UserError(f"{path.name} is open in another window. Close it there, or choose another name.")


def holds_own_work(path: Path) -> bool:
    """Whether a file, with its unsaved edits, holds work that no command could make again. True if unreadable."""
    try:
        return reading.is_hdf5(path) and bool(hand_work.kinds_in(load(path, Facts())))
    except (UserError, OSError):
        return True


def with_hand_work(exam: Exam, path: Path, override: bool = False) -> Exam:
    """The exam as `write_exam` would write it to `path` now. It takes the same arguments, and refuses alike."""
    try:
        if not reading.is_hdf5(path):
            return exam
        earlier = load(path, Facts())
    except (UserError, OSError) as error:
        raise UserError(
            f"{path.name} may hold hand work, so it is not replaced. {plain(error)} Delete it, or choose another name."
        ) from error
    if earlier.revisions <= exam.revisions:
        hand_work.check_signed_off_kept(exam, earlier)
        return exam
    if exam.path and exam.path.resolve() == path.resolve():
        raise UserError(
            f"{path.name} was changed after it was read, so it is not replaced. Do this again, or choose another name."
        )
    if not hand_work.same_scans(exam, earlier):
        if kinds := " and ".join(hand_work.kinds_in(earlier)):
            raise UserError(f"{path.name} holds other scans, with {kinds}, so it is not replaced. Choose another name.")
        return exam
    try:
        return replace(hand_work.merged(exam, earlier, override), revisions=exam.revisions | earlier.revisions)
    except UserError as error:
        raise UserError(f"{path.name} cannot be merged with this exam: {error} Choose another name.") from error


def _journal_of_exam_file(path: Path) -> Journal | None:
    from oct_studio.formats.store import exam_file

    return unsaved.claim(path, exam_file.read_revision(path), Facts()) if reading.is_hdf5(path) else None


def write_exam(exam: Exam, path: Path, override: bool = False) -> Exam:
    """Write an exam file, and lose none of the hand work in the file that is there.

    If that file is unchanged since the exam was read from it or written to it, it is simply replaced. From another
    file of the same scans, the hand work is merged in, unsaved edits included.

    Args:
        exam: What to write.
        path: Where. The caller decides whether an existing file may be replaced at all.
        override: Whether facts that were given for `exam` win over those typed by hand in the file.

    Returns:
        What was written: the exam itself, or a copy that has the file's hand work too.

    Raises:
        UserError: If the file is open in a window, has changed since the exam was read from it, holds hand work on
            other scans, or cannot be merged or read. Nothing has changed then.
    """
    from oct_studio.formats.store import exam_file

    held = _claim(path)
    try:
        written, revision = with_hand_work(exam, path, override), exam_file.new_revision()
        spent = _journal_of_exam_file(path)
        with closing(spent) if spent else nullcontext():
            if spent:
                spent.expect(revision)
            exam_file.write(written, path, revision)
        written.revisions |= {revision}
        if spent:
            spent.delete()
            drop_spare_pictures(path)
    finally:
        held.release()
    return written


def _refuse(edit: Edit) -> None:
    raise UserError("This exam is closed.")


class Document:
    """Opening replays the journal. `orphans` are journals of versions or copies of the file that no longer exist."""

    def __init__(self, path: Path, facts: Facts | None = None) -> None:
        self.path = path.absolute()
        #: Runs the journalling of a large edit, and returns when that is done. A window goes on painting meanwhile.
        self.run_slow: Callable[[Callable[[], None]], None] = lambda work: work()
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
            content = self._revision or reading.fingerprint(self.exam)
            self._journal = self._open_journal(content, facts or Facts())
            self._note_saved()
            pending = self._journal.pending()
            _replay(self.exam, self._revision, pending)
            self.orphans = self._find_orphans(content, facts or Facts())
        except BaseException:
            self._release()
            raise
        self.modified = self.restored = pending is not None
        self.history = History(self.exam, self._store)

    def _open_journal(self, revision: str, facts: Facts) -> Journal:
        if self._lock:
            try:
                return unsaved.claim(self.path, revision, facts)
            except UserError as error:
                self._release()
                self.read_only = str(error)
        return unsaved.find(self.path, revision, facts)

    def _note_saved(self) -> None:
        """Remember the exam as it is on disk, from which the journal stores only the changes."""
        self._saved_header, self._saved_facts = header.describe(self.exam), hand_work.facts_and_landmarks(self.exam)

    @property
    def is_exam_file(self) -> bool:
        return self._revision is not None

    def _find_orphans(self, revision: str, facts: Facts) -> list[Journal]:
        orphans = []
        for journal in [*journals_of(self.path), *unsaved.strays(self.path, revision, facts)] if self._lock else []:
            if journal.path != self._journal.path:
                with suppress(UserError):
                    if journal.pending(self._revision):
                        orphans.append(journal)
                    elif journal.path.name.startswith(stem_for(self.path).name):
                        journal.delete()
        return orphans

    def check_writable(self) -> None:
        if self.read_only:
            raise UserError(f"This exam is read-only. {self.read_only}")

    def _store(self, edit: Edit) -> None:
        self.check_writable()
        record = partial(self._journal.record, edit, self._saved_header)
        self.run_slow(record) if edit.parts or len(edit.bscans) > _FEW_BSCANS else record()
        self.modified = True

    def expect_pictures(self, pictures: dict[int, Enhanced]) -> None:
        """Store these scans' coming pictures, and those that undo would bring back. Any thread may call this."""
        for index, picture in pictures.items():
            for one in filter(None, (picture, self.exam.scans[index].enhanced)):
                self._journal.store_picture(one)

    def copy_scans(self) -> list[Scan]:
        """The scans with copies of their labels, which a stroke cannot change while another thread saves them."""
        return [
            replace(s, label_sets={name: one.part() for name, one in s.label_sets.items()}) for s in self.exam.scans
        ]

    def save(self, path: Path | None = None, scans: list[Scan] | None = None) -> None:
        """Write the exam file, or go on in a new one at `path`. On failure nothing has changed.

        With `scans` from `copy_scans`, a stroke may be under way meanwhile. No edit may be finished until this returns.
        """
        from oct_studio.formats.store import exam_file

        target = (path or self.path).absolute()
        revision = exam_file.new_revision()
        self.exam.edited_facts |= _edited_since(self._saved_facts, self.exam)
        written = self.exam if scans is None else replace(self.exam, scans=scans)
        if target.resolve() != self.path.resolve():
            held = _claim(target)
            try:
                if holds_own_work(target) and not load(target, Facts()).revisions <= self.exam.revisions:
                    raise UserError(f"{target.name} holds hand work, so it is not replaced. Choose another name.")
                exam_file.write(written, target, revision)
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
            self._journal.expect(revision)
            exam_file.write(written, target, revision)
            held = None
        if not self.read_only:
            self._journal.delete()
        if held is not None:
            self._release()
            self._lock = held
        self.path, self._revision, self._journal = target, revision, unsaved.claim(target, revision, Facts())
        self._note_saved()
        self.exam.revisions |= {revision}
        self.modified, self.read_only, self.exam.path = False, None, target

    def recover(self, orphan: Journal, path: Path) -> None:
        """Write a copy of the exam with an orphan's edits, and then drop the orphan."""
        recovered = copy.deepcopy(self.exam)
        try:
            _replay(recovered, None, orphan.pending())
            recovered.scans = [replace(scan) for scan in recovered.scans]  # This checks them.
        except (ValueError, LookupError, TypeError, UserError) as error:
            raise UserError(
                f"Those edits do not fit the scan that is in the file now. They stay in {orphan.path}."
            ) from error
        write_exam(recovered, path)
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
