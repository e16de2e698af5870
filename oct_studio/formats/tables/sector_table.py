"""A table of sectors: a row for each scan, with the RNFL on the 3.5 mm circle or the rim width, by sector."""

import math
import re
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.core.limits import check_range
from oct_studio.formats import tables

#: What a measure's columns may be called, around `g` for the mean, and `t`, `ts` and so on for the sectors.
_SPELLINGS = {
    "rnfl": ("rnfl_{}", "rnfl_{}_um", "rim3_5_{}", "oct_{}", "{}", "{}_um"),
    "mrw": ("mrw_{}", "mrw_{}_um", "bmo_mrw_{}", "bmo_{}"),
}
#: The columns by which each spelling is known. A bare `g` could be anything.
_KEYS = {
    spelling: [spelling.format(name) for name in (("ts",) if spelling.startswith("{") else ("g", "ts"))]
    for spellings in _SPELLINGS.values()
    for spelling in spellings
}
#: A mean outside these is in other units, of the other measure, or a code for a missing one.
_MEANS_UM, _SECTORS_UM = {"rnfl": (10, 300), "mrw": (10, 1500)}, (0, 1500)
_SUMMARIES = ("total", "sum", "mean", "average", "median", "sd")


def read_rows(path: Path) -> list[dict[str, str]]:
    """Each row's cells, by column. A remark, the units and a summary are not rows."""
    try:
        records = tables.read_records(path, *(key for keys in _KEYS.values() for key in keys))
    except tables.NoColumn:
        raise UserError(f"{path.name} is not a table of sectors: it has no column such as rnfl_g or rnfl_ts.") from None
    if not (rows := [record for record in records if not _is_remark(record)]):
        raise UserError(f"{path.name} has no rows under its header.")
    columns = dict.fromkeys((name for row in rows for name in row), "")
    return [columns | row for row in rows]


def _is_remark(record: dict[str, str]) -> bool:
    """A patient's code alone is no remark, but a scan that was not measured."""
    first, *others = record.values()
    if not re.search(r"\w", "".join(record.values())) or (" " in first and not any(others)):
        return True
    return tables.column_name(first) in _SUMMARIES or "um" in map(tables.column_name, others)


def spelling_of(row: dict[str, str], measure: str) -> str | None:
    """How the table names that measure's columns, if it has them."""
    return next((spelling for spelling in _SPELLINGS[measure] if not row.keys().isdisjoint(_KEYS[spelling])), None)


def thickness_um(row: dict[str, str], measure: str, names: tuple[str, ...]) -> list[float]:
    """Of `rnfl` or `mrw`, in the sectors of those names, where G is the mean. NaN is not known."""
    if (spelling := spelling_of(row, measure)) is None:
        return [math.nan] * len(names)
    ranges = (_MEANS_UM[measure] if name == "G" else _SECTORS_UM for name in names)
    values = (number(row, spelling.format(name.lower()), *within) for name, within in zip(names, ranges, strict=True))
    return [math.nan if value is None else value for value in values]


def number(row: dict[str, str], column: str, least: float, most: float) -> float | None:
    tables.check_fits(row)
    try:
        value = tables.number(row.get(column, ""))
    except ValueError:
        raise UserError(f"Its {column} must be a number, not {row[column]!r}.") from None
    known = None if math.isnan(value) else value
    check_range(column, known, least, most)
    return known
