"""Visual fields in a table: a row per test with numbered columns, or a row per point with `x` and `y`."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Eye
from oct_studio.core.field import BLIND_SPOT, VisualField
from oct_studio.core.limits import check_range
from oct_studio.core.parsing import UNKNOWN, DateOrder, parse_fact
from oct_studio.formats import tables
from oct_studio.formats.fields import table_points
from oct_studio.formats.fields.points import STANDARD_STIMULUS, PointOrder
from oct_studio.formats.fields.table_points import number

MAX_ROWS = 200_000
_RATES = ("fixation_losses", "false_positives", "false_negatives")
_DAYS_IN = {"day": 1, "months": 365.25 / 12, "years": 365.25}
_INDICES = ("md_db", "psd_db", "vfi")
_ABOUT_TEST = ("patient", "eye", "age", "date", "visit", *_DAYS_IN, *_RATES, "reliable", *_INDICES)
_STIMULUS = ("stimulus", "colour", "strategy")
#: Words for another size or colour of stimulus, or for frequency doubling.
_OTHER_STIMULUS = r"(?i)\b(I|II|IV|V|VI|[12456]|blue|yellow|red|green|swap|fdt|matrix)\b"
_RELIABLE = {
    **dict.fromkeys(("yes", "y", "true", "1", "reliable", "good"), "good"),
    **dict.fromkeys(("no", "n", "false", "0", "unreliable", "low", "poor"), "low"),
}
Record = dict[str, str]


def read(path: Path, eye: Eye | None, order: PointOrder | None, date_order: DateOrder | None) -> list[VisualField]:
    """`eye` stands for rows that name none."""
    names = (*_ABOUT_TEST, *_STIMULUS, "filename", "x", "y", "threshold", "deviation")
    try:
        table = tables.read_table(path, table_points.KEY, names, table_points.NUMBERED, date_order)
    except tables.NoColumn:
        raise tables.NoColumn(
            "It has no columns of field points, such as l1 to l54, td1 to td52, or x, y and threshold."
        ) from None
    if not 0 < len(table.rows) <= MAX_ROWS:
        raise UserError(f"It has {len(table.rows):,} rows of data; a table of fields may have 1 to {MAX_ROWS:,}.")
    records = _with_standard_stimulus(path, table.rows)
    for record in records:  # Some data sets know an eye only by the file of its scan.
        record.setdefault("patient", record.get("filename", ""))
    _read_days(table)
    in_percent = {name: _is_percent(name, table) for name in _RATES}
    numbered = table_points.numbered_columns(list(table.headers))
    tests: dict[object, list[Record]] = {}
    for place, record in enumerate(records):
        tests.setdefault(
            place if any(numbered) else tuple(record.get(name, "").casefold() for name in _ABOUT_TEST), []
        ).append(record)
    fields = []
    for place, rows in enumerate(tests.values(), 1):
        try:
            for row in rows:
                tables.check_fits(row)
            facts = _facts(rows[0], in_percent, eye)
            if any(numbered):
                pattern, values = table_points.by_column(rows[0], numbered, facts["eye"], order)
            else:
                pattern, values = table_points.by_point(rows, facts["eye"], order)
            fields.append(_checked(VisualField(pattern, values[0], values[1], **facts)))
        except UserError as error:
            raise type(error)(f"Test {place}: {error}" if len(tests) > 1 else str(error)) from None
    _check_identities(fields)
    return fields


def _with_standard_stimulus(path: Path, records: list[Record]) -> list[Record]:
    unusual = {
        place: record[name]
        for place, record in enumerate(records)
        for name in _STIMULUS
        if re.search(_OTHER_STIMULUS, re.sub(r"\d+-2", "", record.get(name, "")))
    }
    kinds = " or ".join(sorted(set(unusual.values())))
    if len(unusual) == len(records):
        raise UserError(f"Its stimulus is {kinds}. {STANDARD_STIMULUS}")
    if unusual:
        message = "%s: %d rows are not used, since their stimulus is %s. %s"
        logging.getLogger(__name__).warning(message, path.name, len(unusual), kinds, STANDARD_STIMULUS)
    return [record for place, record in enumerate(records) if place not in unusual]


def _read_days(table: tables.NamedRows) -> None:
    """Among whole days, 1,266 or 1.266 is in the thousands. A day of the month is not a count of days."""
    if "day" not in table.headers:
        return
    if {"month", "year"} & table.headers.keys():
        raise UserError("Its dates are split into day, month and year. Join them in one column named date.")
    whole = [re.sub(r"^([1-9]\d?)[,.\s](\d{3})$", r"\1\2", row["day"]) for row in table.rows]
    if not any(re.search(r"\d[,.]\d", cell) for cell in whole):
        for row, cell in zip(table.rows, whole, strict=True):
            row["day"] = cell


def _check_identities(fields: list[VisualField]) -> None:
    """Tests without a code, among tests with one, could be anybody's, and would be taken for one person's."""
    unnamed = [place for place, field in enumerate(fields, 1) if field.patient is None]
    if 0 < len(unnamed) < len(fields):
        raise UserError(f"Test {unnamed[0]} names no patient, though others do. Give every row its patient.")


def _is_percent(rate: str, table: tables.NamedRows) -> bool:
    """Whether a column's bare numbers are percentages. Unless its header says so, they are shares if none is over 1."""
    cells = {record.get(rate, "") for record in table.rows}
    values = np.array([number(cell) for cell in cells if not re.search("[%/]", cell) and cell.lower() not in UNKNOWN])
    is_fraction = (values > 0) & (values < 1)
    # A perimeter gives whole percentages, so a column of fractions alone holds shares, whatever its header says.
    if re.search("%|pct|percent", table.headers.get(rate, "").lower()) and not is_fraction.any():
        return True
    if set(values.tolist()) - {0} == {1}:
        raise UserError(f"A 1 among the {rate.replace('_', ' ')} could be 1% or 100%. Write it as 1% or 100%.")
    return bool((values > 1).any())


def _rate(cell: str, in_percent: bool) -> float | None:
    cell = re.sub(r"(?i)\s*xx$", "", cell)  # A printout's mark on a high rate.
    if counts := re.fullmatch(r"(\d+)\s*/\s*(\d+)", cell):
        return int(counts[1]) / int(counts[2]) if int(counts[2]) else None
    value = number(cell) / (100 if in_percent or "%" in cell else 1)
    return None if np.isnan(value) else value


def _facts(record: Record, in_percent: dict[str, bool], eye: Eye | None) -> dict[str, Any]:
    facts = {name: parse_fact(name, record.get(name, "")) for name in ("patient", "eye", "age", "date")}
    Details(**facts)  # Refuses an impossible eye or age.
    numbers = {name: number(record.get(name, "")) for name in (*_DAYS_IN, *_INDICES)}
    known = {name: value for name, value in numbers.items() if np.isfinite(value)}
    day = next((known[name] * days for name, days in _DAYS_IN.items() if name in known), None)
    rates = {name: _rate(record.get(name, ""), in_percent[name]) for name in _RATES}
    for name, rate in rates.items():
        check_range(f"share of {name.replace('_', ' ')}", rate, 0, 1)
    printed: dict[str, float | str] = {name: known[name] for name in _INDICES if name in known}
    if (word := record.get("reliable", "").lower()) not in UNKNOWN:
        if word not in _RELIABLE:
            raise UserError(f"Whether it is reliable must be yes or no, not {word!r}.")
        printed["reliability"] = _RELIABLE[word]
    return {**facts, **rates, "eye": facts["eye"] or eye, "day": day, "printed": printed}


def _checked(field: VisualField) -> VisualField:
    values = np.stack([field.threshold_db, field.deviation_db])
    if np.isnan(values).all():
        raise UserError("It has no thresholds and no deviations.")
    for name, row, low in (("threshold", values[0], -10), ("deviation", values[1], -50)):
        for value in row[(row < low) | (row > 55)][:1]:
            check_range(f"{name} in dB", float(value), low, 55)
    opposite = [19, 28]
    if field.pattern == "24-2" and any(
        np.isnan(row[opposite]).all() and np.isfinite(row[BLIND_SPOT]).all() for row in values
    ):
        raise UserError("Its blind spot falls on the nasal side. Check the eye and the point order.")
    return field
