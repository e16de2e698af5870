"""A table with an eye's six RNFL sectors in each row."""

from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.formats import tables
from oct_studio.measure.profile import SCHEMES

_SECTORS = SCHEMES["sectors"]
#: What a sector's column may be called.
_COLUMNS = ("{}", "{}_um", "oct_{}", "rnfl_{}", "rnfl_{}_um")


def read_rows(path: Path) -> list[dict[str, str]]:
    for column in _COLUMNS:
        try:
            rows = tables.read_records(path, column.format("ts"))
        except UserError as error:
            if "no column named" not in str(error):
                raise
        else:
            if not rows:
                raise UserError(f"{path.name} has no rows under its header.")
            return rows
    raise UserError(f"{path.name} needs the columns {', '.join(_SECTORS)}.")


def sectors_um(row: dict[str, str]) -> list[float]:
    """NaN where a sector is missing."""
    if row[""]:
        raise UserError("This row has more cells than the header.")
    names = ([column.format(sector.lower()) for column in _COLUMNS] for sector in _SECTORS)
    cells = [next((row[name] for name in choices if name in row), "") for choices in names]
    try:
        return [tables.number(cell) for cell in cells]
    except ValueError:
        raise UserError(f"Its sectors are not all numbers: {', '.join(cells)}.") from None
