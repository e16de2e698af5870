"""Many exams to learn from, each read only when it is wanted."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from oct_studio import api
from oct_studio.commands import cohort
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.facts import Facts
from oct_studio.formats import folder as folders
from oct_studio.formats import images, reading
from oct_studio.formats.manifest import Row


def _beyond(path: Path, start: Path) -> str:
    return str(path.absolute()).removeprefix(str(start.absolute()))


def is_one_scan(folder: Path) -> bool:
    """Whether its pictures and DICOM files outnumber the other exams under it, which are then made from them."""
    with suppress(OSError):
        bscans = sum(path.suffix.lower() in images.SUFFIXES or reading.is_dicom(path) for path in folders.files(folder))
        return bscans > 0 and bscans > sum(path != folder for path in cohort.find(folder))
    return True


def expanded(rows: list[Row], is_scan: Callable[[Path], bool] = lambda folder: False) -> list[Row]:
    """A row for each exam in a file that has several, and in a folder unless that `is_scan`."""

    def rows_of(row: Row) -> list[Row]:
        found = list(cohort.find(row.path)) if row.path.is_dir() and not is_scan(row.path) else []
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
