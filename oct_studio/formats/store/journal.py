"""Edits since the last save, one SQLite transaction each, in the user's local data folder.

An enhanced picture is too large for a quick transaction. It is a file beside the database, which only names it.
"""

import hashlib
import json
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from oct_studio.core.edits import Edit, Where
from oct_studio.core.enhanced import Enhanced
from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import ENHANCED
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
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
#: With a scan's number, the key in `about` of its picture's key.
_PICTURE = "picture "


def stem_for(source: Path) -> Path:
    """What a file's journals and its lock are named after. It does not reveal the file's name."""
    digest = hashlib.sha256(os.fsencode(os.path.normcase(source.resolve()))).hexdigest()
    return home.data_folder() / "journals" / digest[:32]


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


class Journal:
    """The newest state of whatever changed in one revision of one file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._database: sqlite3.Connection | None = None

    @classmethod
    def of(cls, source: Path, revision: str) -> "Journal":
        stem = stem_for(source)
        return cls(stem.with_name(f"{stem.name}-{hashlib.sha256(revision.encode()).hexdigest()[:16]}.sqlite"))

    def record(self, edit: Edit) -> None:
        about, bscans = {"header": json.dumps(edit.header)} if edit.header else {}, dict(edit.bscans)
        for (scan, name), part in edit.parts.items():
            if isinstance(part, Enhanced):
                self.store_picture(part)
                about[f"{_PICTURE}{scan}"] = part.key
            else:
                bscans |= {Where(scan, name, bscan): part.pack(bscan) for bscan in range(len(part.volume))}
        self._write(about, bscans)

    def _picture_file(self, key: str) -> Path:
        return self.path.with_name(f"{self.path.name.partition('-')[0]}-{key}.npy")

    def store_picture(self, picture: Enhanced) -> None:
        """The slow part of recording a picture, which any thread may do beforehand."""
        file, pixels = self._picture_file(picture.key), np.ascontiguousarray(picture.pixels)
        try:
            if not file.exists():
                file.parent.mkdir(0o700, parents=True, exist_ok=True)
                with file.open("wb") as output:  # `np.save` would not say why it failed.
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
            self._write({"saved_as": revision}, {})

    def _write(self, about: dict[str, str], bscans: dict[Where, bytes]) -> None:
        try:
            if self._database is None:
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                self._database = sqlite3.connect(self.path, check_same_thread=False)  # A save has a thread.
                self._database.executescript(_SCHEMA)
            with self._database as database:
                database.execute("DELETE FROM about WHERE key = 'saved_as'")
                database.executemany("REPLACE INTO about VALUES (?, ?)", about.items())
                database.executemany("REPLACE INTO bscans VALUES (?, ?, ?, ?)", [(*w, p) for w, p in bscans.items()])
        except (OSError, sqlite3.Error) as error:
            self.close()
            raise _refusal(error) from error

    def _read(self) -> tuple[dict[str, str], dict[Where, bytes]]:
        if not self.path.exists():
            return {}, {}
        try:
            with closing(sqlite3.connect(self.path)) as database:
                database.execute("BEGIN")
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version == 0:  # Killed before its first transaction.
                    return {}, {}
                if version > VERSION:
                    raise UserError("Its unsaved edits were made with a newer OCT Studio. Open it with that.")
                rows = database.execute("SELECT scan, part, bscan, packed FROM bscans")
                return dict(database.execute("SELECT key, value FROM about")), {Where(*r[:3]): r[3] for r in rows}
        except sqlite3.Error as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: Exception) -> UserError:
        return UserError(
            f"Its unsaved edits cannot be read ({plain(error)}). If the disk is full, free some space. "
            f"To open it without them, move {self.path} away."
        )

    def pictures(self, about: dict[str, str] | None = None) -> dict[int, Path]:
        """The file of each scan's enhanced picture."""
        return {
            int(name.removeprefix(_PICTURE)): self._picture_file(key)
            for name, key in (about or self._read()[0]).items()
            if name.startswith(_PICTURE)
        }

    def pending(self, revision: str | None) -> Edit | None:
        """All of the edits as one, unless there are none or a file of this revision already holds them."""
        about, bscans = self._read()
        if (revision is not None and about.get("saved_as") == revision) or not (bscans or "header" in about):
            return None
        try:
            for scan, file in self.pictures(about).items():
                bscans |= {Where(scan, ENHANCED, bscan): pixels.tobytes() for bscan, pixels in enumerate(np.load(file))}
        except (OSError, ValueError, EOFError) as error:
            raise self._unreadable(error) from error
        return Edit("Unsaved edits", json.loads(about["header"]) if "header" in about else None, bscans)

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def delete(self) -> None:
        self.close()
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                self.path.with_name(self.path.name + suffix).unlink()
