"""Which journal holds a file's unsaved edits, and who may write them.

Edits follow a file's content when it is renamed or moved, but a copy of the file does not share them. A journal is
named after its file's path and revision, and records that path and the file's number on its disk.
"""

import hashlib
import math
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from oct_studio.core.errors import UserError, plain
from oct_studio.core.facts import Facts
from oct_studio.formats import reading
from oct_studio.formats.store import home
from oct_studio.formats.store.journal import Journal, drop_spare_pictures, journals_of, stem_for

if TYPE_CHECKING:
    from filelock import FileLock

#: Files whose pixels are in other files beside them.
_WITH_COMPANIONS = (".xml", ".mhd", ".nhdr")
_RESULTS = (".h5", ".csv", ".pdf", ".json")
#: A file's times may lag the clock by this much.
_CLOCK_TICK_SECONDS = 0.01


def lock(path: Path) -> "FileLock | None":
    """The right to write a file and its journal, or None while another window or command has it."""
    from filelock import FileLock, Timeout

    file = stem_for(path).with_suffix(".lock")
    try:
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        held = FileLock(file, timeout=0, mode=0o600, thread_local=False)
        held.acquire()
    except Timeout:
        return None
    except OSError as error:
        raise UserError(f"Its lock and journal cannot be written ({plain(error)}). {home.advice()}") from error
    return held


def stamp(path: Path) -> str:
    """Text that changes whenever a file, anything in a folder, or the unsaved edits to it do. Empty if it is gone."""
    source = reading.split_item(path)[0]
    try:
        files = [file for file in source.rglob("*") if file.is_file()] if source.is_dir() else [source]
        if source.suffix.lower() in _WITH_COMPANIONS:
            files += [file for file in source.parent.iterdir() if file.is_file() and file.suffix not in _RESULTS]
        stats = [(file.name, file.stat()) for file in sorted(files)]
        edits = [journal.about().get("serial") for journal in journals_of(path)]
    except (OSError, UserError):
        return ""
    facts = [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]
    return hashlib.sha256(repr((facts, edits)).encode()).hexdigest()[:32]


def _file_number(path: Path) -> str:
    """What a file keeps when it is renamed, and its copy lacks. Empty where the disk has no such thing."""
    with suppress(OSError):
        stat = reading.split_item(path)[0].stat()
        return f"{stat.st_ino}:{stat.st_mtime_ns}" if stat.st_ino else ""
    return ""


def _edited_at(about: dict[str, str]) -> float:
    return float(about.get("time", 0))


def _is_still_there(about: dict[str, str], revision: str, facts: Facts) -> bool:
    """Whether the file that a journal was made for is still in its folder, or its content at its path."""
    path = Path(about["path"])
    with suppress(OSError):
        if about["number"] and any(_file_number(file) == about["number"] for file in path.parent.iterdir()):
            return True
    try:
        exam, own_revision = reading.read(path, facts)
    except UserError:
        return False
    return (own_revision or reading.fingerprint(exam)) == revision


def _others(own: Journal) -> dict[Journal, dict[str, str]]:
    """Journals of formats 1 to 3 record no path, and are found by their name alone."""
    others = {}
    for journal in own.same_revision():
        with suppress(UserError):
            if "path" in (about := journal.about()):
                others[journal] = about
    return others


def _renamed_from(own: Journal, path: Path) -> dict[Journal, dict[str, str]]:
    """The journals that this very file had under earlier names. A hard link, which is still there, keeps its own."""
    number = _file_number(path)
    return {
        journal: about
        for journal, about in _others(own).items()
        if number and about["number"] == number
        if Path(about["path"]) == path.resolve() or _file_number(Path(about["path"])) != number
    }


def strays(path: Path, revision: str, facts: Facts) -> dict[Journal, dict[str, str]]:
    """The journals of this content whose files are gone, newest first, each with its `about`."""
    others = _others(Journal.of(path, revision)).items()
    return {
        one: about for one, about in others if "copied" not in about and not _is_still_there(about, revision, facts)
    }


def find(path: Path, revision: str, facts: Facts) -> Journal:
    """The journal of the file at `path`, which may not exist yet, or may still be named after an earlier path."""
    own, number = Journal.of(path, revision), _file_number(path)
    own_about = own.about()
    same_file = ({own: own_about} if number and own_about.get("number") == number else {}) | _renamed_from(own, path)
    # There are two after a kill in the middle of `claim`.
    journal = max(same_file, key=lambda one: _edited_at(same_file[one]), default=own)
    if journal.path.exists() and "copied" not in same_file.get(journal, own_about):
        return journal
    # Its edits went on in a copy. That may have come back, with the number that the disk had freed.
    left = _edited_at(same_file[journal]) if same_file else -math.inf
    # A move to another disk makes a new file. One that was here before the last edit is a copy.
    arrived = reading.split_item(path)[0].stat().st_ctime + _CLOCK_TICK_SECONDS
    moved = {one: about for one, about in strays(path, revision, facts).items() if left < _edited_at(about) < arrived}
    return max(moved, key=lambda one: Path(moved[one]["path"]).name == path.name, default=journal)


def claim(path: Path, revision: str, facts: Facts) -> Journal:
    """As `find`, for the holder of the file's lock. The journal then has this path's name, and is ready to write.

    Raises:
        UserError: If another window has the file open under its earlier name.
    """
    journal, own, number = find(path, revision, facts), Journal.of(path, revision), _file_number(path)
    if journal.path != own.path:
        about = journal.about()
        earlier = Path(about["path"])
        is_named_so = journal.path == Journal.of(earlier, revision).path
        if number and own.about().get("number") == number:
            own.delete()
        held = lock(earlier) if is_named_so else None
        if is_named_so and not held:
            raise UserError("It is open in another window, under its earlier name.")
        try:
            _take_over(journal, own, is_same_file=bool(number) and about["number"] == number)
        finally:
            if held:
                drop_spare_pictures(earlier)
                held.release()
    for outdated in _renamed_from(own, path):
        outdated.delete()
    own.belong_to(path.resolve(), number)
    return own


def _take_over(journal: Journal, own: Journal, is_same_file: bool) -> None:
    """A file that only may have been moved here gets a copy of the edits, since their own file may yet turn up."""
    if own.path.exists():  # The file that was here before will look for it.
        own.copy_to(own.under_a_spare_name())
        own.delete()
    journal.copy_to(own)
    if is_same_file:
        journal.delete()
    else:
        journal.note(copied="yes")
        journal.close()
