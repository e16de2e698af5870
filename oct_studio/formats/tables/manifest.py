"""A manifest: a CSV with a row per input, holding its path and any facts about it."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.core.facts import Facts
from oct_studio.core.parsing import parse_fact
from oct_studio.formats import tables


@dataclass(frozen=True)
class Row:
    """One input. `name` is its path as it was typed, and `cells` are its facts, not yet parsed."""

    name: str
    path: Path
    cells: dict[str, str] = field(default_factory=dict)

    def facts(self, fallback: Facts) -> Facts:
        if not self.name:
            raise UserError("This row of the manifest has no path.")
        tables.check_fits(self.cells)
        parsed = {fact.name: parse_fact(fact.name, self.cells.get(fact.name, "")) for fact in fields(Facts)}
        return replace(fallback, **Facts(**parsed).known)


def read(path: Path) -> list[Row]:
    """Paths are relative to the manifest. Raises `tables.NoColumn` for any other table."""
    return [Row(r.get("path", ""), path.parent / r.get("path", ""), r) for r in tables.read_records(path, "path")]
