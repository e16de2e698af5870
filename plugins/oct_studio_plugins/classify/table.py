"""A table of sectors: a row for each scan, with the RNFL on the 3.5 mm circle and the rim width."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.facts import UNKNOWN
from oct_studio.core.limits import check_range
from oct_studio.formats import tables
from oct_studio.measure import reference
from oct_studio_plugins.classify import model as models
from oct_studio_plugins.classify.criteria import criteria_of_row
from oct_studio_plugins.classify.job import values_of
from oct_studio_plugins.classify.sectors import NAMES, Sectors, judge
from oct_studio_plugins.classify.verdict import NotAssessable, Verdict

#: What each measure's columns may begin with, before `_g`, `_t`, `_ts` and so on; and the key of its norms.
_COLUMNS = {"rnfl": (("rnfl", "rim3_5"), "rnfl/3.5"), "mrw": (("mrw", "bmo_mrw", "bmo"), "mrw")}


@dataclass(frozen=True)
class TableRow:
    """`name` is the file and the row's number under the header."""

    name: str
    cells: dict[str, str]

    @property
    def patient(self) -> str | None:
        code = self.cells.get("patient") or self.cells.get("person", "")
        return None if code.lower() in UNKNOWN else code

    def sectors(self, reference_name: str = "spectralis") -> Sectors:
        if self.cells.get(""):
            raise UserError("This row has more cells than the header. Put quotes around a value with a comma.")
        norms, um, by_measure = reference.load(reference_name).norms, {}, {}
        for measure, (prefixes, key) in _COLUMNS.items():
            if prefix := next((prefix for prefix in prefixes if f"{prefix}_g" in self.cells), None):
                um[measure] = np.array([self._number(f"{prefix}_{name.lower()}", 0, 1500) for name in NAMES], float)
                by_measure[measure] = norms[f"{key}/global"], norms[f"{key}/sectors/fovea"]
        return Sectors(um, by_measure, self._number("age", 0, 125), self._number("bmo_area", 0.2, 12))

    def _number(self, column: str, least: float, most: float) -> float | None:
        try:
            value = tables.number(self.cells.get(column, ""))
        except ValueError:
            raise UserError(f"Its {column} must be a number, not {self.cells[column]!r}.") from None
        known = None if np.isnan(value) else value
        check_range(column, known, least, most)
        return known


def read_table(path: Path) -> list[TableRow]:
    keys, problems = [f"{prefix}_g" for prefixes, _ in _COLUMNS.values() for prefix in prefixes], []
    for key in keys:
        try:
            records = tables.read_records(path, key)
        except UserError as error:
            problems += [error] * (key not in str(error) or "two columns" in str(error))
        else:
            if not records:
                raise UserError(f"{path.name} has no rows.")
            return [TableRow(f"{path}#{number}", cells) for number, cells in enumerate(records, 1)]
    raise (
        problems[0]
        if problems
        else UserError(f"{path.name} is not a table of sectors: it has no rnfl_g or mrw_g column.")
    )


def classify_table(path: str | Path, model: str | Path = "") -> list[dict[str, Any]]:
    """A record for each row, as `classify` gives for an exam. A bad row has an `error`, and the others still run."""
    chosen, records = models.load(model), list[dict[str, Any]]()
    regressions = chosen.regressions
    for row in read_table(Path(path)):
        try:
            sectors = row.sectors()
        except UserError as error:
            records.append({"input": row.name, "error": str(error)})
            continue
        verdict: Verdict | NotAssessable
        try:
            verdict = judge(regressions, sectors)
        except NotAssessable as lack:
            verdict = lack
        criteria = {key: criterion.abnormal for key, criterion in criteria_of_row(sectors).items()}
        about = {"input": row.name, "error": None, "patient": row.patient, "eye": row.cells.get("eye") or None}
        records.append({**about, **values_of(chosen, "sectors", verdict, sectors.age), "criteria": criteria})
    return records
