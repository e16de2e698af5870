"""Where the values in a table of fields lie: numbered columns, or rows with `x` and `y`."""

import re

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Eye
from oct_studio.core.field import NOT_SEEN_DB, POINTS_DEG
from oct_studio.formats import tables
from oct_studio.formats.fields.points import Arranged, PointOrder, arrange, is_mirrored, listed_points

_KINDS = ("l|s|vf|thv|sens|sensitivity|threshold", "td|tdv|total_deviation")
#: The name of any point's column, and of a column by which a table of fields is known.
NUMBERED = rf"({'|'.join(_KINDS)})_?\d+(_db)?"
KEY = rf"({'|'.join(_KINDS)})_?0*1(_db)?|x"
#: The numbers that lists of 54 and of 76 skip where they leave out the blind spot, in a right eye and in a left one.
_BLIND_SPOT_NUMBERS: tuple[list[int], ...] = ([], [26, 35], [20, 29], [36, 46], [31, 41])
#: What a grid holds where no point was tested.
_NOT_TESTED = (99, 100, 999, -99, -999)


def number(cell: str) -> float:
    """A cell's number, with or without its unit. A printout's "<0" is `NOT_SEEN_DB`."""
    try:
        return NOT_SEEN_DB if cell.replace(" ", "") == "<0" else tables.number(re.sub(r"(?i)\s*(%|db)$", "", cell))
    except ValueError:
        raise UserError(f"{cell!r} is not a number.") from None


def numbered_columns(columns: list[str]) -> list[list[str]]:
    """The columns of thresholds and those of deviations, by number. A blind spot that is skipped has empty names."""
    return [_numbered(columns, kind) for kind in _KINDS]


def _numbered(columns: list[str], kind: str) -> list[str]:
    matches = [match for name in columns if (match := re.fullmatch(rf"({kind})_?(\d+)(_db)?", name))]
    matches.sort(key=lambda match: int(match[2]))
    numbers = [int(match[2]) for match in matches]
    if len({match[1] for match in matches}) > 1:
        raise UserError(f"It has two sets of columns for the same values: {matches[0][0]} and {matches[1][0]}.")
    gaps = sorted(set(range(min(numbers, default=0), min(max(numbers, default=0), 100))) - set(numbers))
    if gaps not in _BLIND_SPOT_NUMBERS:
        raise UserError(f"It has no column for point {gaps[0]}.")
    names = [match[0] for match in matches]
    for gap in gaps:
        names.insert(gap - 1, "")
    return names


def by_column(record: dict[str, str], numbered: list[list[str]], eye: Eye | None, order: PointOrder | None) -> Arranged:
    """A row's pattern, and its thresholds and deviations in right-eye order."""
    mirrored = is_mirrored(eye, order)
    kinds = {
        kind: _listed(np.array([number(record[name] if name else "") for name in names]), mirrored)
        for kind, names in enumerate(numbered)
        if names
    }
    patterns = {pattern for pattern, (values,) in kinds.values() if np.isfinite(values).any()} or {"24-2"}
    if len(patterns) > 1:
        raise UserError("Its thresholds and its deviations are of different patterns.")
    pattern = patterns.pop()
    unknown = np.full(len(POINTS_DEG[pattern]), np.nan, np.float32)
    return pattern, [kinds[kind][1][0] if kind in kinds and kinds[kind][0] == pattern else unknown for kind in range(2)]


def _listed(values: np.ndarray, mirrored: bool) -> Arranged:
    if len(values) == 100:
        return _on_grid(np.where(np.isin(values, _NOT_TESTED), np.nan, values), mirrored)
    # A table that mixes patterns has the columns of the largest, and leaves the last ones of a 24-2 empty.
    if len(values) in (68, 76) and np.isnan(values[54:]).all():
        values = values[:54]
    elif len(values) == 76 and np.isnan(values[68:]).all():
        values = values[:68]
    return arrange(listed_points(len(values), mirrored), values)


def _on_grid(values: np.ndarray, mirrored: bool) -> Arranged:
    """A 10 x 10 grid shows its pattern by the places that it fills, which may be padded with any one value."""
    points = listed_points(100, mirrored)
    corners = values[np.hypot(*points.T) > 29]
    if len(np.unique(corners)) > 1:
        raise UserError("Its grid has values in the corners, where no pattern has a point.")
    rim = values[(np.abs(points) == 27).any(axis=1) & (np.abs(points) == 9).any(axis=1)]
    tips = values[(np.abs(points) == 27).any(axis=1) & (np.abs(points) == 3).any(axis=1)]
    if np.isnan(rim).all() and np.isfinite(tips).all():
        return arrange(points / 3, values)
    nasal, temporal = (values[(points[:, 0] == x) & (np.abs(points[:, 1]) == 3)] for x in (-27, 27))
    if np.isnan(nasal).all() and np.isfinite(temporal).all():
        raise UserError("Its grid is that of the other eye. Check the eye and the point order.")
    if np.isfinite(corners).all() and (rim == corners[0]).all() and (tips != corners[0]).sum() > 2:
        return arrange(points / 3, values)
    return arrange(points, values)


def by_point(rows: list[dict[str, str]], eye: Eye | None, order: PointOrder | None) -> Arranged:
    """The same, of a test that has a row for each point."""
    x, y, threshold, deviation = (
        np.array([number(row.get(name, "")) for row in rows]) for name in ("x", "y", "threshold", "deviation")
    )
    left, right = (x == -27).any(), (x == 27).any()
    if left != right:  # A 24-2 reaches 27 degrees on the nasal side only.
        if right and eye == "OD":
            raise UserError("Its points are those of a left eye, but its eye is OD.")
        mirrored = bool(right)
    else:
        mirrored = is_mirrored(eye, order)
    return arrange(np.column_stack([-x if mirrored else x, y]), threshold, deviation)
