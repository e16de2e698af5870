"""Many exams to learn from, each read only when it is wanted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from oct_studio import api
from oct_studio.commands import cohort
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.facts import Facts
from oct_studio.formats import reading
from oct_studio.formats.manifest import Row


class Sources(Sequence[Exam]):
    """A folder of exams stands for each of them. `rows` has one row per exam, with its manifest's cells."""

    def __init__(self, rows: list[Row], facts: Facts | None = None) -> None:
        self._facts = facts or Facts()
        self.rows = [
            replace(row, name=row.name if path == row.path else str(path), path=path)
            for row in rows
            for found in (row.name and row.path.is_dir() and list(cohort.find(row.path))) or [row.path]
            for path in (reading.expand(found) if row.name else [found])
        ]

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
