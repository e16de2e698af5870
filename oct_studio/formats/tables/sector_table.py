"""A table of sectors: a row for each scan, with the RNFL on the 3.5 mm circle or the rim width, by sector."""

import math
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.core.limits import check_range
from oct_studio.core.parsing import DateOrder
from oct_studio.formats import tables
from oct_studio.formats.tables.columns import SECTORS

_MEASURES = tuple(f"{measure}_{sector}" for measure in ("rnfl", "mrw") for sector in SECTORS)
_ABOUT = ("patient", "eye", "age", "date", "visit", "device", "bmo_area", "diagnosis", "glaucoma")
#: A value outside these is in other units, of the other measure, or a code for a missing one.
_MEANS_UM, _SECTORS_UM = {"rnfl": (10, 300), "mrw": (10, 900)}, {"rnfl": (1, 500), "mrw": (1, 990)}
_WIDTHS_DEG = {"t": 90, "ts": 40, "ns": 40, "n": 110, "ni": 40, "ti": 40}
#: How far the mean may be from that of its sectors, as a share. In 1,671 real scans it is within 2%.
_MEAN_TOLERANCE = 0.25


def read_rows(path: Path, with_dates: bool = True, date_order: DateOrder | None = None) -> list[dict[str, str]]:
    """Each row's cells by column: `patient`, `eye`, `age`, `date`, `bmo_area`, `rnfl_g`, `mrw_ts` and so on."""
    about = [name for name in _ABOUT if with_dates or name != "date"]
    try:
        table = tables.read_table(path, "(rnfl|mrw)_(g|ts)", (*about, *_MEASURES), date_order=date_order)
    except tables.NoColumn:
        raise tables.NoColumn(
            f"{path.name} is not a table of sectors: it has no column such as rnfl_g or rnfl_ts."
        ) from None
    for measure in ("rnfl", "mrw"):
        absent = [f"{measure}_{sector}" for sector in _WIDTHS_DEG if f"{measure}_{sector}" not in table.headers]
        if 0 < len(absent) < len(_WIDTHS_DEG) and table.unused:
            raise UserError(
                f"{path.name} has no {', '.join(absent)}, and these columns are not known: "
                f"{', '.join(table.unused[:8])}. Rename them if they are those sectors, or else remove them."
            )
    if not table.rows:
        raise UserError(f"{path.name} has no rows under its header.")
    return table.rows


def thickness_um(row: dict[str, str], measure: str, names: tuple[str, ...]) -> list[float]:
    """Of `rnfl` or `mrw`, in the sectors of those names, where G is the mean. NaN is not known."""
    values = {}
    for sector in SECTORS:
        value = number(row, f"{measure}_{sector}", *(_MEANS_UM if sector == "g" else _SECTORS_UM)[measure])
        values[sector] = math.nan if value is None else value
    mean = sum(values[sector] * width / 360 for sector, width in _WIDTHS_DEG.items())
    if abs(mean / values["g"] - 1) > _MEAN_TOLERANCE:
        raise UserError(
            f"Its {measure}_g is {values['g']:g}, but its sectors average {mean:.0f}. One of them is wrong."
        )
    return [values[name.lower()] for name in names]


def number(row: dict[str, str], column: str, least: float, most: float) -> float | None:
    """A cell's number, which must be in that range. None if it is unknown or the table has no such column."""
    tables.check_fits(row)
    try:
        value = tables.number(row.get(column, "").removesuffix("m").rstrip(" µμu"))
    except ValueError:
        raise UserError(f"Its {column} must be a number, not {row[column]!r}.") from None
    known = None if math.isnan(value) else value
    try:
        check_range(column, known, least, most)
    except UserError as error:
        raise UserError(f"{error} If that is a code for a missing value, leave the cell empty.") from None
    return known
