"""Write CSV files."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.formats.store.atomic import replacing


def write_records(records: Iterable[dict[str, Any]], path: Path) -> None:
    """A row per record and a column per value, however deep: `rnfl_quadrants_um_T`, and `circles_1_diameter_mm`."""
    parents = set()

    def flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, list) and value and all(isinstance(part, str) and " " in part for part in value):
            yield name, "; ".join(value)  # Notes in words, whose number varies.
        elif isinstance(value, dict | list):
            parents.add(name)
            for key, part in value.items() if isinstance(value, dict) else enumerate(value, 1):
                yield from flat(f"{name}_{key}".lstrip("_"), part)
        else:
            yield name, value

    rows = [dict(flat("", record)) for record in records]
    # What has parts in one record and is unknown in another needs no column besides those of its parts.
    named = (name for row in rows for name, value in row.items() if value is not None or name not in parents)
    columns = list(dict.fromkeys(named))
    write_rows([columns, *([row.get(name) for name in columns] for row in rows)], path)


def write_rows(rows: Iterable[Sequence[object]], path: Path) -> None:
    """Unknown values are empty, and text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: object) -> object:
        if isinstance(value, float):
            return "" if np.isnan(value) else f"{value:.6g}"
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    text = io.StringIO()
    csv.writer(text).writerows([cell(value) for value in row] for row in rows)
    with replacing(path) as file:
        file.write(text.getvalue().encode(errors="backslashreplace"))
