"""Edits since the last save, one SQLite transaction each, in the user's local data folder."""

import hashlib
import json
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from oct_studio.core.edits import Edit, Where
from oct_studio.core.errors import UserError, plain
from oct_studio.formats.home import data_folder

VERSION = 2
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


def stem_for(source: Path) -> Path:
    """What a file's journals and its lock are named after. It does not reveal the file's name."""
    digest = hashlib.sha256(os.fsencode(os.path.normcase(source.resolve()))).hexdigest()
    return data_folder() / "journals" / digest[:32]


def journals_of(source: Path) -> list["Journal"]:
    stem = stem_for(source)
    return [Journal(path) for path in sorted(stem.parent.glob(f"{stem.name}-*.sqlite"))]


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
        self._write({"header": json.dumps(edit.header)} if edit.header else {}, edit.bscans)

    def expect(self, revision: str) -> None:
        """Note that a save is about to put all of these edits into a file of this revision."""
        if self.path.exists():
            self._write({"saved_as": revision}, {})

    def _write(self, about: dict[str, str], bscans: dict[Where, bytes]) -> None:
        try:
            if self._database is None:
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                self._database = sqlite3.connect(self.path)
                self._database.executescript(_SCHEMA)
            with self._database as database:
                database.execute("DELETE FROM about WHERE key = 'saved_as'")
                database.executemany("REPLACE INTO about VALUES (?, ?)", about.items())
                database.executemany("REPLACE INTO bscans VALUES (?, ?, ?, ?)", [(*w, p) for w, p in bscans.items()])
        except (OSError, sqlite3.Error) as error:
            self.close()
            raise UserError(
                f"That edit was not made, because it cannot be stored in {self.path.parent}: {plain(error)}. "
                "Earlier edits are safe."
            ) from error

    def pending(self, revision: str | None) -> Edit | None:
        """All of the edits as one, unless there are none or a file of this revision already holds them."""
        if not self.path.exists():
            return None
        try:
            with closing(sqlite3.connect(self.path)) as database:
                database.execute("BEGIN")
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version == 0:  # Killed before its first transaction.
                    return None
                if version > VERSION:
                    raise UserError("Its unsaved edits were made with a newer OCT Studio. Open it with that.")
                about = dict(database.execute("SELECT key, value FROM about"))
                rows = database.execute("SELECT scan, part, bscan, packed FROM bscans").fetchall()
        except sqlite3.Error as error:
            raise UserError(f"Its unsaved edits in {self.path} cannot be read: {plain(error)}.") from error
        if (revision is not None and about.get("saved_as") == revision) or not (rows or "header" in about):
            return None
        header = json.loads(about["header"]) if "header" in about else None
        return Edit("Unsaved edits", header, {Where(*row[:3]): row[3] for row in rows})

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def delete(self) -> None:
        self.close()
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                self.path.with_name(self.path.name + suffix).unlink()
