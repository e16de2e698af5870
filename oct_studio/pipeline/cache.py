"""What has been worked out before, kept in the user's private data folder. It can always be deleted."""

import hashlib
import sqlite3
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

import oct_studio
from oct_studio.formats.store.home import data_folder


def digest(*parts: object) -> str:
    """A short hash of plain values, which does not give away a name or a path among them."""
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:32]


@cache
def _program() -> str:
    """Changes with any update, also one that keeps the version's number."""
    sources = sorted(Path(oct_studio.__file__).parent.rglob("*.py"))
    return digest(oct_studio.__version__, [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, sources)])


class Cache:
    """Bytes by key, each valid for one `stamp` and one state of the program's code.

    Where the folder cannot be written, it only never has anything.

    Args:
        name: Of its file, which holds one kind of thing.
    """

    def __init__(self, name: str) -> None:
        self._database: sqlite3.Connection | None = None
        with suppress(OSError, sqlite3.Error):
            folder = data_folder() / "cache"
            folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            folder.mkdir(0o700, exist_ok=True)
            self._database = sqlite3.connect(folder / f"{name}.sqlite", isolation_level=None)
            self._database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS items (key TEXT PRIMARY KEY, stamp TEXT, value BLOB)"
            )

    def get(self, key: str, stamp: str) -> bytes | None:
        rows = self._execute("SELECT value FROM items WHERE key = ? AND stamp = ?", key, stamp + _program())
        return rows[0][0] if rows else None

    def put(self, key: str, stamp: str, value: bytes) -> None:
        """It replaces what the key held under any other stamp."""
        self._execute("REPLACE INTO items VALUES (?, ?, ?)", key, stamp + _program(), value)

    def _execute(self, statement: str, *values: str | bytes) -> list[tuple[bytes]]:
        with suppress(sqlite3.Error):
            return self._database.execute(statement, values).fetchall() if self._database else []
        return []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *problem: object) -> None:
        if self._database:
            self._database.close()
