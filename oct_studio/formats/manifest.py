"""A manifest: a CSV with a row per input, holding its path and any facts about it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path

from oct_studio.core.errors import UserError, plain
from oct_studio.core.facts import Facts, parse_fact
from oct_studio.core.limits import MAX_TEXT_BYTES

_FACTS = {field.name for field in fields(Facts)}


@dataclass(frozen=True)
class Row:
    """One input. `name` is its path as it was typed, and `cells` are its facts, not yet parsed."""

    name: str
    path: Path
    cells: dict[str, str]

    def facts(self, fallback: Facts) -> Facts:
        if not self.name:
            raise UserError("This row of the manifest has no path.")
        if "" in self.cells:
            raise UserError("This row has more cells than the header. Put quotes around a value with a comma.")
        parsed = {name: value for name, text in self.cells.items() if (value := parse_fact(name, text)) is not None}
        return Facts(**{**fallback.known, **parsed})


def read(path: Path) -> list[Row]:
    """Paths are relative to the manifest. Other columns, empty rows and a title above the header are skipped."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise UserError(f"{path.name} is too large to be a manifest.")
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t|":
            rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            for row in rows:
                if "path" in (columns := [_column(cell) for cell in row]):
                    return list(_rows(rows, columns, path.parent))
    except UnicodeDecodeError as error:
        raise UserError(f"{path.name} is not UTF-8 text. Save it as CSV UTF-8.") from error
    except (OSError, csv.Error) as error:
        raise UserError(f"Cannot read {path.name}: {plain(error)}.") from error
    raise UserError(f"{path.name} has no column named path.")


def _column(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub("[µμ]", "u", cell.lower())).strip("_").replace("b_scan", "bscan")


def _rows(rows: Iterator[list[str]], columns: list[str], folder: Path) -> Iterator[Row]:
    for name in {"path", *_FACTS}:
        if columns.count(name) > 1:
            raise UserError(f"The manifest has two columns named {name}.")
    for row in rows:
        if any(cell.strip() for cell in row) and [_column(cell) for cell in row] != columns:
            cells = dict(zip(columns, (cell.strip() for cell in row), strict=False))
            facts = {name: cell for name, cell in cells.items() if name in _FACTS}
            if surplus := "".join(row[len(columns) :]).strip():
                facts[""] = surplus
            yield Row(cells.get("path", ""), folder / cells.get("path", ""), facts)
