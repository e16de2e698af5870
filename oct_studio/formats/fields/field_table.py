"""Visual fields in a CSV: a row per test with numbered columns, or a row per point with `x` and `y`."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Eye
from oct_studio.core.field import BLIND_SPOT, NOT_SEEN_DB, VisualField
from oct_studio.core.limits import check_range
from oct_studio.core.parsing import UNKNOWN, parse_fact
from oct_studio.formats import tables
from oct_studio.formats.fields.points import Arranged, PointOrder, arrange, is_mirrored, listed_points

MAX_ROWS = 200_000
_THRESHOLD, _DEVIATION = "l|s|vf|thv|sens|sensitivity|threshold", "td|tdv|total_deviation"
_FIRST_COLUMN = re.compile(rf"({_THRESHOLD}|{_DEVIATION})_?0*1|x(_deg)?")
#: What the columns of each fact may be called.
_NAMES = {
    "patient": ("patient", "patient_id", "person", "id", "filename"),
    "eye": ("eye", "laterality"),
    "age": ("age",),
    "date": ("date", "test_date", "exam_date"),
    "day": ("day", "days"),
    "years": ("years", "interval_years"),
    "visit": ("visit", "test"),
    "fixation_losses": ("fl", "fixation_losses", "fixation_loss"),
    "false_positives": ("fp", "fpr", "false_positives", "false_positive"),
    "false_negatives": ("fn", "fnr", "false_negatives", "false_negative"),
    "md_db": ("md", "md_db"),
    "psd_db": ("psd", "psd_db"),
    "vfi": ("vfi",),
}
_RATES = ("fixation_losses", "false_positives", "false_negatives")
Record = dict[str, str]


def read(path: Path, head: str, eye: Eye | None, order: PointOrder | None) -> list[VisualField]:
    """`head` is the start of the file. `eye` stands for rows that name none."""
    names = (tables.column_name(cell) for cell in re.split(r"[\t;|,\r\n]", head))
    key = next(filter(_FIRST_COLUMN.fullmatch, names), None)
    if key is None:
        raise UserError("It has no columns of field points, such as l1 to l54, td1 to td52, or x, y and threshold.")
    records = tables.read_records(path, key)
    if not 0 < len(records) <= MAX_ROWS:
        raise UserError(f"It has {len(records):,} rows of data; a table of fields may have 1 to {MAX_ROWS:,}.")
    columns = list(dict.fromkeys(name for record in records for name in record))
    in_percent = {name: _is_percent(name, records) for name in _RATES}
    by_point = key.startswith("x")
    tests: dict[object, list[Record]] = {}
    for number, record in enumerate(records):
        tests.setdefault(tuple(_cell(record, name) for name in _NAMES) if by_point else number, []).append(record)
    numbered = [_numbered(columns, kind) for kind in (_THRESHOLD, _DEVIATION)]
    fields = []
    for number, rows in enumerate(tests.values(), 1):
        try:
            if any(row[""] for row in rows):
                raise UserError("Its row has more cells than the header.")
            facts = _facts(rows[0], in_percent, eye)
            side = facts["eye"]
            pattern, values = _by_point(rows, side, order) if by_point else _by_column(rows[0], numbered, side, order)
            fields.append(_checked(VisualField(pattern, values[0], values[1], **facts)))
        except UserError as error:
            raise type(error)(f"Test {number}: {error}" if len(tests) > 1 else str(error)) from None
    return fields


def _cell(record: Record, fact: str) -> str:
    return next((record[name] for name in _NAMES[fact] if name in record), "")


def _number(cell: str) -> float:
    try:
        return NOT_SEEN_DB if cell.replace(" ", "") == "<0" else tables.number(re.sub(r"(?i)\s*(%|db)$", "", cell))
    except ValueError:
        raise UserError(f"{cell!r} is not a number.") from None


def _is_percent(rate: str, records: list[Record]) -> bool:
    """Whether a column's bare numbers are percentages. They are shares if none is over 1."""
    cells = {_cell(record, rate) for record in records}
    values = np.array([_number(cell) for cell in cells if not re.search("[%/]", cell) and cell.lower() not in UNKNOWN])
    if set(values.tolist()) - {0} == {1}:
        raise UserError(f"A 1 among the {rate.replace('_', ' ')} could be 1% or 100%. Write it as 1% or 100%.")
    return bool((values > 1).any())


def _rate(cell: str, in_percent: bool) -> float | None:
    if counts := re.fullmatch(r"(\d+)\s*/\s*(\d+)", cell):
        return int(counts[1]) / int(counts[2]) if int(counts[2]) else None
    value = _number(cell) / (100 if in_percent or "%" in cell else 1)
    return None if np.isnan(value) else value


def _facts(record: Record, in_percent: dict[str, bool], eye: Eye | None) -> dict[str, Any]:
    facts = {name: parse_fact(name, _cell(record, name)) for name in ("patient", "eye", "age", "date")}
    Details(**facts)  # Refuses an impossible eye or age.
    numbers = {name: _number(_cell(record, name)) for name in ("day", "years", "md_db", "psd_db", "vfi")}
    known = {name: value for name, value in numbers.items() if np.isfinite(value)}
    years = known.pop("years", None)
    day = known.pop("day", None if years is None else 365.25 * years)
    rates = {name: _rate(_cell(record, name), in_percent[name]) for name in _RATES}
    for name, rate in rates.items():
        check_range(f"share of {name.replace('_', ' ')}", rate, 0, 1)
    return {**facts, **rates, "eye": facts["eye"] or eye, "day": day, "printed": known}


def _numbered(columns: list[str], kind: str) -> list[str]:
    """The columns of one kind, by number. Where the numbers skip the blind spot, its names are empty."""
    matches = [match for name in columns if (match := re.fullmatch(rf"({kind})_?(\d+)", name))]
    matches.sort(key=lambda match: int(match[2]))
    numbers = [int(match[2]) for match in matches]
    if len({match[1] for match in matches}) > 1:
        raise UserError(f"It has two sets of columns for the same values: {matches[0][0]} and {matches[1][0]}.")
    gaps = sorted(set(range(min(numbers, default=0), min(max(numbers, default=0), 100))) - set(numbers))
    if gaps not in ([], [26, 35], [20, 29]):
        raise UserError(f"It has no column for point {gaps[0]}.")
    names = [match[0] for match in matches]
    for number in gaps:
        names.insert(number - 1, "")
    return names


def _by_column(record: Record, numbered: list[list[str]], eye: Eye | None, order: PointOrder | None) -> Arranged:
    found = {}
    for kind, names in enumerate(numbered):
        if names:
            points = listed_points(len(names), is_mirrored(eye, order))
            pattern, (found[kind],) = arrange(points, np.array([_number(record.get(name, "")) for name in names]))
    sizes = {len(values) for values in found.values()}
    if len(sizes) > 1:
        raise UserError("Its thresholds and its deviations are of different patterns.")
    unknown = np.full(sizes.pop(), np.nan, np.float32)
    return pattern, [found.get(kind, unknown) for kind in range(2)]


def _by_point(rows: list[Record], eye: Eye | None, order: PointOrder | None) -> Arranged:
    def column(names: str) -> np.ndarray:
        name = next((name for name in rows[0] if re.fullmatch(rf"({names})(_db|_deg)?", name)), "")
        return np.array([_number(row.get(name, "")) for row in rows])

    points = np.column_stack([column("x"), column("y")])
    left, right = (points[:, 0] == -27).any(), (points[:, 0] == 27).any()
    if left != right:  # A 24-2 reaches 27 degrees on the nasal side only.
        if right and eye == "OD":
            raise UserError("Its points are those of a left eye, but its eye is OD.")
        mirrored = bool(right)
    else:
        mirrored = is_mirrored(eye, order)
    return arrange(points * (-1 if mirrored else 1, 1), column(_THRESHOLD), column(_DEVIATION))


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
