"""CSV files as spreadsheets save them: any separator, a title above the header, empty rows, decimal commas."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError, plain
from oct_studio.core.limits import check_size
from oct_studio.core.parsing import UNKNOWN
from oct_studio.formats.store.atomic import replacing

_MAX_BYTES = 128 * 2**20
_SEPARATORS = "\t;|,"
SUFFIXES = (".csv", ".tsv", ".txt")


class NoColumn(UserError):
    """The file is not the kind of table that was looked for."""


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise UserError(f"{path.name} is too large for a table: the limit is {_MAX_BYTES // 2**20} MB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path.name} is not UTF-8 text. Save it as CSV UTF-8.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path.name}: {plain(error)}.") from error


def _rows(text: str, separator: str) -> list[list[str]]:
    try:
        rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        return [cells for row in rows if any(cells := [cell.strip() for cell in row])]
    except csv.Error:
        return []


def column_name(cell: str) -> str:
    name = re.sub(r"[\W_]+", "_", cell.lower().translate(str.maketrans("µμ²", "uu2"))).strip("_")
    return "age" if name == "age_years" else name.replace("_scan", "scan")


def read_records(path: Path, *keys: str) -> list[dict[str, str]]:
    """The rows under the header that has a column of `keys`. Cells past the header's end are under the name ""."""
    text = _text(path)
    for separator in _SEPARATORS:
        rows = _rows(text, separator)
        for number, row in enumerate(rows[:100]):
            columns = [column_name(cell) or f"_{i}" for i, cell in enumerate(row)]
            if any(key in columns for key in keys):
                if repeated := next((name for name in columns if columns.count(name) > 1), None):
                    raise UserError(f"{path.name} has two columns named {repeated}.")
                body = (cells for cells in rows[number + 1 :] if cells != row)
                return [
                    {**dict(zip(columns, cells, strict=False)), "": "".join(cells[len(columns) :])} for cells in body
                ]
    raise NoColumn(f"{path.name} has no column named {keys[0]}.")


def check_fits(record: dict[str, str]) -> None:
    if record.get(""):
        raise UserError("This row has more cells than the header. Put quotes around a value with a comma.")


def number(cell: str) -> float:
    return np.nan if cell.lower() in UNKNOWN else float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def read_grid(path: Path) -> np.ndarray:
    """A table of numbers. Titles are skipped, and so are a header row and a first column that only count."""
    text = _text(path)
    middle = text[len(text) // 2 :][:4096]
    rows = _rows(text, next((separator for separator in _SEPARATORS if separator in middle), " "))
    if not rows:
        raise UserError("This table is empty.")
    if re.search(r"\d[,;|\t]*\r?\n([,;|\t]{8,}\r?\n)+[,;|\t]*-?\d", text):
        raise UserError("This table has empty rows between its numbers. Write NaN where values are missing.")
    while rows and sum(map(bool, rows[0])) < len(rows[-1]) / 2 and re.search(r"[^\W\dnNaAeE]", rows[0][0]):
        del rows[0]
    if rows and _counts([re.sub(r"^\D+", "", cell) for cell in rows[0] if cell]):
        del rows[0]
    if _counts([row[0] for row in rows]):
        rows = [row[1:] for row in rows]
    if len({len(row) for row in rows}) != 1:
        raise UserError("This table's rows differ in length, so it is not a thickness map.")
    check_size((len(rows), len(rows[0])))
    try:
        grid = np.array([[number(cell) for cell in row] for row in rows], np.float32)
    except ValueError as error:
        hint = "Tables of sectors go to classify-table or fields predict, and lists of exams to --manifest."
        raise UserError(
            f"This table is not a thickness map: it holds the word {plain(error).partition(': ')[2]}. {hint}"
        ) from error
    return grid[:, :-1] if not any(row[-1] for row in rows) else grid


def _counts(cells: list[str]) -> bool:
    return len(cells) > 2 and any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))


def write_records(records: Iterable[dict[str, Any]], path: Path) -> None:
    """A row per record and a column per value, however deep: `rnfl_quadrants_um_T`, and `circles_1_diameter_mm`."""
    parents = set()

    def flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict | list):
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
