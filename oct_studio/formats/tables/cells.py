"""From a text file or a workbook to rows of cells."""

import csv
import datetime
import io
import math
import unicodedata
import warnings
import zipfile
from pathlib import Path
from typing import Any

from oct_studio.core.errors import UserError, plain
from oct_studio.core.parsing import UNKNOWN

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
SEPARATORS = "\t;|,"
MAX_BYTES = 128 * 2**20
MAX_WORKBOOK_CELLS = 5_000_000
Rows = list[list[str]]


def number(cell: str) -> float:
    """A cell's number, with a decimal point or comma. NaN if it is unknown; `ValueError` if it is a word."""
    cell = unicodedata.normalize("NFKC", cell)  # East Asian keyboards type full-width digits and points.
    value = math.nan if cell.lower() in UNKNOWN else float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    return math.nan if math.isinf(value) else value


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def _check_bytes(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{path.name} is too large for a table: the limit is {MAX_BYTES // 2**20} MB.")


def read_text(path: Path) -> str:
    """The text of a file in UTF-8, Windows-1252, or UTF-16 with its byte order mark."""
    from bs4 import UnicodeDammit

    try:
        _check_bytes(path, path.stat().st_size)
        text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    except OSError as error:
        raise UserError(f"Cannot read {path.name}: {plain(error)}.") from error
    if text is None or "\0" in text:
        raise UserError(f"{path.name} is not a table. Save it as CSV UTF-8 or as .xlsx.")
    return text


def split(text: str, separator: str) -> Rows:
    """Text as rows of stripped cells. There are none if it cannot be split at that separator."""
    try:
        rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows]
    except csv.Error:
        return []


def worksheets(path: Path) -> dict[str, Rows]:
    """The rows of each sheet of an .xlsx workbook, by the sheet's title."""
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            _check_bytes(path, sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return {sheet.title: _sheet_rows(sheet, path) for sheet in book.worksheets}
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"Cannot read {path.name}: {plain(error)}.") from error
    except Exception as error:
        raise UserError(f"{path.name} is not an .xlsx workbook, or it is damaged or has a password.") from error


def _sheet_rows(sheet: Any, path: Path) -> Rows:
    sheet.reset_dimensions()  # Some programs write a wrong size.
    rows, count = [], 0
    for row in sheet.iter_rows():
        if (count := count + len(row) + 1) > MAX_WORKBOOK_CELLS:
            raise UserError(f"{path.name} is too large for a table: the limit is {MAX_WORKBOOK_CELLS:,} cells a sheet.")
        rows.append([_as_text(cell) for cell in row])
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]


def _as_text(cell: Any) -> str:
    """A cell as its spreadsheet would save it in a CSV, with dates as YYYY-MM-DD."""
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        if "%" in cell.number_format:
            return f"{100 * value:.10g}%"
        # A format of zeros alone pads a code such as 007.
        return f"{value:.15g}".zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return "" if value is None else str(value).strip()
