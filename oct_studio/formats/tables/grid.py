"""A thickness map that is saved as a table of numbers."""

import re
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError, plain
from oct_studio.core.limits import check_size
from oct_studio.formats.tables import cells
from oct_studio.formats.tables.cells import number


def read_grid(path: Path) -> np.ndarray:
    """A table of numbers. Titles are skipped, and so are a header row and a first column that only count."""
    rows = _rows(path)
    if not rows:
        raise UserError("This table is empty.")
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


def _rows(path: Path) -> list[list[str]]:
    if cells.is_workbook(path):
        rows = next((rows for rows in cells.worksheets(path).values() if rows), [])
    else:
        text = cells.read_text(path)
        middle = text[len(text) // 2 :][:4096]
        rows = cells.split(text, next((separator for separator in cells.SEPARATORS if separator in middle), " "))
    # A spreadsheet saves a row of missing values as its separators alone.
    kinds = "".join(
        "n" if re.fullmatch(r"[-\d.,]+", "".join(row)) else "w" if any(row) else "e" for row in rows if len(row) > 8
    )
    if re.search("ne+n", kinds):
        raise UserError("This table has empty rows between its numbers. Write NaN where values are missing.")
    return [row for row in rows if any(row)]
