"""Edits since the last save, one SQLite transaction each, in the user's local data folder.

A journal holds only what was changed, so that the rest is read from the file itself. An enhanced picture is too large
for a quick transaction. It is a file beside the database, which only names it.
"""

import hashlib
import json
import os
import shutil
import sqlite3
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from oct_studio.core import header as headers
from oct_studio.core.edits import Edit, Where
from oct_studio.core.enhanced import Enhanced
from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import ENHANCED
from oct_studio.core.finding import Finding
from oct_studio.formats.store import home

VERSION = 4
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    BEGIN;
    CREATE TABLE IF NOT EXISTS about (key TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS bscans (
        scan INTEGER, part TEXT, bscan INTEGER, packed BLOB, PRIMARY KEY (scan, part, bscan)
    );
    CREATE TABLE IF NOT EXISTS arrays (key TEXT PRIMARY KEY, packed BLOB);
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
#: With a scan's number, the key in `about` of its picture's key.
_PICTURE = "picture "


def stem_for(source: Path) -> Path:
    """What a file's journals and its lock are named after. It does not reveal the file's name."""
    digest = hashlib.sha256(os.fsencode(os.path.normcase(source.resolve()))).hexdigest()
    return home.data_folder() / "journals" / digest[:32]


def any_journals() -> bool:
    return any((home.data_folder() / "journals").glob("*.sqlite"))


def journals_of(source: Path) -> list["Journal"]:
    stem = stem_for(source)
    return [Journal(path) for path in sorted(stem.parent.glob(f"{stem.name}-*.sqlite"))]


def drop_spare_pictures(source: Path) -> None:
    """Delete those that no journal of this file names. Only the holder of the file's lock may."""
    stem = stem_for(source)
    with suppress(OSError, UserError):
        if files := set(stem.parent.glob(f"{stem.name}-*.npy")):
            for file in files.difference(*(journal.pictures().values() for journal in journals_of(source))):
                file.unlink()


def _refusal(error: Exception) -> UserError:
    return UserError(
        f"That edit was not made, because it cannot be stored ({plain(error)}). Earlier edits are safe. {home.advice()}"
    )


def _is_edited(geometry: dict) -> bool:
    return "typed" in geometry.get("origins", {}).values() or bool(geometry.get("disc_centre") or geometry.get("fovea"))


@dataclass(frozen=True)
class Unsaved:
    """What a journal holds. `serial` changes with every edit."""

    serial: str
    about: dict[str, str]
    bscans: dict[Where, bytes]
    arrays: dict[str, bytes] = field(default_factory=dict)

    def edit(self, base: headers.Header) -> Edit:
        """All of the edits as one, for an exam that has the header `base` as it is on disk."""
        if "header" in self.about:  # Formats 1 to 3 hold the whole header.
            header = headers.with_findings(json.loads(self.about["header"]), self.arrays.__getitem__)
            typed = {name for name, origin in header["details"].get("origins", {}).items() if origin == "typed"}
            read = {name: origin for name, origin in base["details"]["origins"].items() if name not in typed}
            header["details"] = base["details"] | header["details"]
            header["details"] |= {name: base["details"][name] for name in read.keys() & base["details"].keys()}
            for scan, on_disk in zip(header["scans"], base["scans"], strict=False):
                if not (_is_edited(scan["geometry"]) or _is_edited(on_disk["geometry"])):
                    scan["geometry"] = on_disk["geometry"]  # The release that wrote it may have misread the file.
            return Edit("Unsaved edits", header, self.bscans)
        changes = json.loads(self.about.get("changes", "[]"))
        for change in changes:
            if change[0][0] == "findings" and change[1:]:
                change[1] = Finding.from_record(change[1], lambda key: zlib.decompress(self.arrays[key]))
        header = headers.with_changes(base, changes)
        if "changes" in self.about:  # Then no removed set has rows, and a source may have lost an edited one.
            for at in self.bscans:
                if at.part != ENHANCED:
                    header["scans"][at.scan]["parts"].setdefault(at.part, {})
        return Edit("Unsaved edits", header, self.bscans)


class Journal:
    """The newest state of whatever changed in one revision of one file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._database: sqlite3.Connection | None = None
        self._owner: dict[str, str] = {}

    @classmethod
    def of(cls, source: Path, revision: str) -> "Journal":
        stem = stem_for(source)
        return cls(stem.with_name(f"{stem.name}-{hashlib.sha256(revision.encode()).hexdigest()[:16]}.sqlite"))

    def same_revision(self) -> list["Journal"]:
        """The journals of this content under other paths, newest first."""
        files = set(self.path.parent.glob(f"*-{self.path.name.partition('-')[2]}")) - {self.path}
        return [Journal(file) for file in sorted(files, key=_time_of, reverse=True)]

    def under_a_spare_name(self) -> "Journal":
        return Journal(self.path.with_name(f"{uuid.uuid4().hex}-{self.path.name.partition('-')[2]}"))

    def belong_to(self, source: Path, number: str) -> None:
        """Record the path and number of the journal's file, now if there are edits, and else with the first."""
        self._owner = {"path": json.dumps(str(source)), "number": number}
        if self.path.exists() and not {"path": str(source), "number": number}.items() <= self.about().items():
            with suppress(UserError):  # The edits are still found by their path.
                self.note()

    def record(self, edit: Edit, base: headers.Header) -> None:
        """Store an edit to an exam that has the header `base` as it is on disk."""
        about, bscans = {"serial": uuid.uuid4().hex, "time": repr(time.time())}, dict(edit.bscans)
        for (scan, name), part in edit.parts.items():
            if isinstance(part, Enhanced):
                self.store_picture(part)
                about[f"{_PICTURE}{scan}"] = part.key
            else:
                bscans |= {Where(scan, name, bscan): part.pack(bscan) for bscan in range(len(part.volume))}
        with self._writing(about) as database:
            database.execute("DELETE FROM about WHERE key IN ('saved_as', 'copied')")
            database.executemany("REPLACE INTO bscans VALUES (?, ?, ?, ?)", [(*w, p) for w, p in bscans.items()])
            if edit.header:
                _record_header(database, edit.header, base)

    def _picture_file(self, key: str) -> Path:
        return self.path.with_name(f"{self.path.name.partition('-')[0]}-{key}.npy")

    def store_picture(self, picture: Enhanced) -> None:
        """The slow part of recording a picture, which any thread may do beforehand."""
        file, pixels = self._picture_file(picture.key), np.ascontiguousarray(picture.pixels)
        try:
            if not file.exists():
                file.parent.mkdir(0o700, parents=True, exist_ok=True)
                with open(file, "wb", opener=home.private) as output:  # `np.save` would not say why it failed.
                    np.lib.format.write_array_header_1_0(output, np.lib.format.header_data_from_array_1_0(pixels))
                    output.write(pixels.data)
                    output.flush()
                    os.fsync(output.fileno())
        except OSError as error:
            with suppress(OSError):
                file.unlink()
            raise _refusal(error) from error

    def expect(self, revision: str) -> None:
        """Note that a save is about to put all of these edits into a file of this revision."""
        if self.path.exists():
            with suppress(UserError):  # This only spares a needless offer after a crash.
                self.note(saved_as=revision)

    def note(self, **about: str) -> None:
        with self._writing(about):
            pass

    @contextmanager
    def _writing(self, about: dict[str, str]) -> Iterator[sqlite3.Connection]:
        try:
            if self._database is None:
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                if not self.path.exists():  # Closing a file drops SQLite's locks on it, so only a new one is opened.
                    self.path.touch(0o600)
                self._database = sqlite3.connect(self.path, check_same_thread=False)  # A save has a thread.
                self._database.executescript(_SCHEMA)
            with self._database as database:
                database.executemany("REPLACE INTO about VALUES (?, ?)", (self._owner | about).items())
                yield database
        except (OSError, sqlite3.Error) as error:
            self.close()
            raise _refusal(error) from error

    def _read(self, *tables: str) -> list[list[tuple]]:
        """The rows of these tables, as they were at one moment."""
        if not self.path.exists():
            return [[] for _ in tables]
        try:
            with closing(sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=rw", uri=True)) as database:
                database.execute("BEGIN")
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > VERSION:
                    raise UserError("Its unsaved edits were made with a newer OCT Studio. Open it with that.")
                held = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
                return [database.execute(f"SELECT * FROM {name}").fetchall() if name in held else [] for name in tables]
        except sqlite3.Error as error:
            raise self._unreadable(error) from error

    def about(self) -> dict[str, str]:
        about = dict(self._read("about")[0])
        return about | {"path": json.loads(about["path"])} if "path" in about else about

    def copy_to(self, other: "Journal") -> None:
        """Make a journal that does not exist yet a copy of this one, whole or not at all."""
        part = other.path.with_suffix(".part")
        try:
            for file in self.pictures().values():
                copy = other._picture_file(file.stem.partition("-")[2])
                with file.open("rb") as source, open(copy, "wb", opener=home.private) as target:
                    shutil.copyfileobj(source, target)
            part.unlink(missing_ok=True)
            part.touch(0o600)
            with closing(sqlite3.connect(self.path)) as old, closing(sqlite3.connect(part)) as new:
                old.backup(new)
                with new:
                    new.execute("DELETE FROM about WHERE key = 'copied'")
            part.replace(other.path)
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"Its unsaved edits cannot be moved with it ({plain(error)}). {home.advice()}") from error

    def _unreadable(self, error: Exception) -> UserError:
        return UserError(
            f"Its unsaved edits cannot be read ({plain(error)}). If the disk is full, free some space. "
            f"To open it without them, move {self.path} away."
        )

    def pictures(self, about: dict[str, str] | None = None) -> dict[int, Path]:
        """The file of each scan's enhanced picture."""
        return {
            int(name.removeprefix(_PICTURE)): self._picture_file(key)
            for name, key in (about or self.about()).items()
            if name.startswith(_PICTURE)
        }

    def pending(self, revision: str | None = None) -> Unsaved | None:
        """The edits, unless there are none or a file of this revision already holds them."""
        about_rows, bscan_rows, array_rows = self._read("about", "bscans", "arrays")
        about, bscans = dict(about_rows), {Where(*row[:3]): row[3] for row in bscan_rows}
        has_edits = (
            bscans or "header" in about or about.get("changes", "[]") != "[]" or (about and self.pictures(about))
        )
        if not has_edits or (revision is not None and about.get("saved_as") == revision):
            return None
        try:
            for scan, file in self.pictures(about).items():
                bscans |= {Where(scan, ENHANCED, bscan): pixels.tobytes() for bscan, pixels in enumerate(np.load(file))}
        except (OSError, ValueError, EOFError) as error:
            raise self._unreadable(error) from error
        return Unsaved(about.get("serial", "of an earlier format"), about, bscans, dict(array_rows))

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def delete(self) -> None:
        self.close()
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                self.path.with_name(self.path.name + suffix).unlink()


def _time_of(file: Path) -> float:
    with suppress(OSError):
        return file.stat().st_mtime
    return 0


def _record_header(database: sqlite3.Connection, header: headers.Header, base: headers.Header) -> None:
    """Store how a header differs from the file's own, and drop the rows that it no longer needs."""
    changes = list(headers.changes(base, header))
    database.execute("DELETE FROM about WHERE key = 'header'")
    database.execute("REPLACE INTO about VALUES ('changes', ?)", [headers.to_json(changes)])
    for scan, part in database.execute("SELECT DISTINCT scan, part FROM bscans").fetchall():
        if part not in header["scans"][scan]["parts"]:
            database.execute("DELETE FROM bscans WHERE scan = ? AND part = ?", (scan, part))
    for scan, record in enumerate(header["scans"]):
        if ENHANCED not in record["parts"]:
            database.execute("DELETE FROM about WHERE key = ?", [f"{_PICTURE}{scan}"])
    findings = [change[-1] for change in changes if isinstance(change[-1], Finding)]
    arrays = {key: array for finding in findings for key, array in finding.arrays_by_key.items()}
    stored = {key for (key,) in database.execute("SELECT key FROM arrays")}
    database.executemany("DELETE FROM arrays WHERE key = ?", [(key,) for key in stored - arrays.keys()])
    new = [(key, zlib.compress(arrays[key].tobytes(), 1)) for key in arrays.keys() - stored]
    database.executemany("INSERT INTO arrays VALUES (?, ?)", new)
