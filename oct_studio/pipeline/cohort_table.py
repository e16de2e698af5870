"""The CSV that a batch ends with: a row per exam or eye, ready to analyse."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from oct_studio.formats import tables
from oct_studio.formats.store.document import stamp
from oct_studio.formats.tables.manifest import Row
from oct_studio.pipeline.cache import Cache, digest
from oct_studio.pipeline.output import check_table_free
from oct_studio.pipeline.study import EyeSeries, Input
from oct_studio.pipeline.tasks import Job, Record, Subject

Columns = Literal["short", "all", "long"]
#: The columns that say whose a row is. The long form repeats them on every row.
_IDENTITY = ("input", "error", "patient", "eye", "date", "age", "pattern", "device", "labelled_by", "simulated")


class CohortTable:
    """A table may be replaced without `--force` by the job that wrote it, on the same inputs or more of them.

    Args:
        path: Of the CSV.
        asked: A hash of the command and its flags.
        manifest: The file that the `rows` came from, if any.
        rows: The inputs as they were typed.
        cache: Where the user's earlier tables are remembered.
    """

    def __init__(self, path: Path, asked: str, manifest: Path | None, rows: list[Row], cache: Cache) -> None:
        self.path, self._cache, self._key = path, cache, digest(str(path.resolve()), asked)
        self._inputs = {
            digest(str(source.resolve())) for source in ([manifest] if manifest else [r.path for r in rows])
        }
        earlier = cache.get(self._key, stamp(path)) if path.is_file() else None
        self.is_own = earlier is not None and set(json.loads(earlier)) <= self._inputs

    def check(self, force: bool, read: Iterable[Path | None], output: str | None) -> None:
        """Refuse, before the work, a table that could not be written after it."""
        check_table_free(self.path, force or self.is_own, read, output)

    def write(self, records: list[Record], subjects: list[Subject], job: Job, columns: Columns) -> None:
        rows = [_with_own_cells(record, subject) for record, subject in zip(records, subjects, strict=True)]
        if columns == "short":
            rows = [{k: v for k, v in row.items() if k not in job.long_columns and not _is_nested(v)} for row in rows]
        elif columns == "long":
            pairs = zip(rows, records, strict=True)
            rows = [line for row, record in pairs for line in _long_form(row, record)]
        tables.write_records(rows, self.path)
        self._cache.put(self._key, stamp(self.path), json.dumps(sorted(self._inputs)).encode())


def _with_own_cells(record: Record, subject: Subject) -> Record:
    """The manifest's own columns, such as a group, come after whose row it is. An eye has those its rows agree on."""
    rows = [subject.row] if isinstance(subject, Input) else subject.rows if isinstance(subject, EyeSeries) else []
    names = dict.fromkeys(name for row in rows for name in row.further)
    values = {name: {row.cells.get(name, "") for row in rows} - {""} for name in names}
    own = {f"manifest_{n}" if n in record else n: min(v, default=None) for n, v in values.items() if len(v) < 2}
    return {name: record[name] for name in _IDENTITY if name in record} | own | record


def _is_nested(value: Any) -> bool:
    """Whether it is a list of records, such as an eye's visits, which makes no tidy columns."""
    return isinstance(value, list) and any(isinstance(part, dict) for part in value)


def _long_form(row: Record, record: Record) -> Iterator[Record]:
    """A row for each known value: its `measure` is the key, and its `part` the sector or layer within that."""
    identity = {name: value for name, value in row.items() if name in _IDENTITY or name not in record}

    def leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict | list):
            for key, part in value.items() if isinstance(value, dict) else enumerate(value, 1):
                yield from leaves(part, (*path, str(key)))
        elif value is not None:
            yield "_".join(path), value

    lines = [
        identity | {"measure": name, "part": part, "value": value}
        for name in record
        if name not in identity and name != "output"
        for part, value in leaves(record[name], ())
    ]
    yield from lines or [identity]
