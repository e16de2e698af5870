"""Many exams to learn from, each read only when it is wanted."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from oct_studio import api
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.facts import Facts
from oct_studio.formats import discovery, reading
from oct_studio.formats.tables.manifest import Row


def _beyond(path: Path, start: Path) -> str:
    return str(path.absolute()).removeprefix(str(start.absolute()))


def expanded(rows: list[Row], is_scan: Callable[[Path], bool] = lambda folder: False) -> list[Row]:
    """A row for each exam in a file that has several, and in a folder unless that `is_scan`."""

    def rows_of(row: Row) -> list[Row]:
        found = list(discovery.list_folder(row.path).exams) if row.path.is_dir() and not is_scan(row.path) else []
        return [
            row if path == row.path else replace(row, name=row.name.rstrip("/\\") + _beyond(path, row.path), path=path)
            for source in found or [row.path]
            for path in reading.expand(source)
        ]

    return [each for row in rows for each in (rows_of(row) if row.name else [row])]


class Sources(Sequence[Exam]):
    """A folder of exams stands for each of them. `rows` has one row per exam, with its manifest's cells."""

    def __init__(self, rows: list[Row], facts: Facts | None = None) -> None:
        self._facts = facts or Facts()
        self.rows = expanded(rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        row = self.rows[index]
        try:
            return api.load(row.path, row.facts(self._facts))
        except UserError as error:
            raise UserError(f"{row.name}: {error}") from error
