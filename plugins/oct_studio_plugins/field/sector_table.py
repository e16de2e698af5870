"""What a field is predicted from, in a table of sectors."""

from oct_studio.formats.tables.sector_table import thickness_um
from oct_studio.measure.structure.profile import SCHEMES


def sectors_um(row: dict[str, str]) -> list[float]:
    """The six RNFL sectors; NaN where one is missing."""
    return thickness_um(row, "rnfl", tuple(SCHEMES["sectors"]))
