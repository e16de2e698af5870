"""A manifest: a table with a row per input, holding its path and any facts about it."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.core.facts import Facts
from oct_studio.core.parsing import DateOrder, parse_fact
from oct_studio.formats import tables

_FACTS = tuple(fact.name for fact in fields(Facts))
#: The columns that say what an exam is, and those that some commands read.
_ABOUT_EXAM = ("path", *_FACTS, "device")
_OPTIONAL = ("group", "diagnosis", "glaucoma", "md_db", "iop_mmhg", "treatment")


@dataclass(frozen=True)
class Row:
    """One input. `name` is its path as it was typed, and `cells` are all of its manifest's columns, not yet parsed."""

    name: str
    path: Path
    cells: dict[str, str] = field(default_factory=dict)

    def facts(self, fallback: Facts) -> Facts:
        if not self.name:
            raise UserError("This row of the manifest has no path.")
        tables.check_fits(self.cells)
        parsed = {name: parse_fact(name, self.cells.get(name, "")) for name in _FACTS}
        return replace(fallback, **Facts(**parsed).known)

    @property
    def further(self) -> dict[str, str]:
        """The manifest's own further columns, such as `group`: all that have a name and are not about the exam."""
        return {name: cell for name, cell in self.cells.items() if name not in _ABOUT_EXAM and name[:1] not in "_"}


def read(path: Path, date_order: DateOrder | None = None) -> list[Row]:
    """Paths are relative to the manifest, with either kind of slash. Raises `tables.NoColumn` for any other table."""
    table = tables.read_table(path, "path", (*_ABOUT_EXAM, *_OPTIONAL), date_order=date_order)
    return [Row(row["path"], path.parent / row["path"].replace("\\", "/"), row) for row in table.rows]
