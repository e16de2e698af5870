"""Tables as people and spreadsheets save them. `read_table` is the one reader, and `columns` the one list of names."""

from oct_studio.formats.tables.cells import SUFFIXES, number
from oct_studio.formats.tables.columns import column_name
from oct_studio.formats.tables.grid import read_grid
from oct_studio.formats.tables.table import NamedRows, NoColumn, check_fits, read_records, read_table
from oct_studio.formats.tables.writing import write_records, write_rows

__all__ = [
    "SUFFIXES",
    "NamedRows",
    "NoColumn",
    "check_fits",
    "column_name",
    "number",
    "read_grid",
    "read_records",
    "read_table",
    "write_records",
    "write_rows",
]
