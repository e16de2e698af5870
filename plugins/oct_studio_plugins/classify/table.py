"""Classify the rows of a table of sectors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.parsing import UNKNOWN
from oct_studio.formats.tables import sector_table
from oct_studio.measure import reference
from oct_studio_plugins.classify import model as models
from oct_studio_plugins.classify.criteria import criteria_of_row
from oct_studio_plugins.classify.job import values_of
from oct_studio_plugins.classify.sectors import NAMES, Sectors, judge
from oct_studio_plugins.classify.verdict import NotAssessable, Verdict

_NORMS = {"rnfl": "rnfl/3.5", "mrw": "mrw"}


@dataclass(frozen=True)
class TableRow:
    """`name` is the file and the row's number under the header."""

    name: str
    cells: dict[str, str]

    @property
    def patient(self) -> str | None:
        code = self.cells.get("patient") or self.cells.get("person", "")
        return None if code.lower() in UNKNOWN else code

    def sectors(self) -> Sectors:
        row, norms = self.cells, reference.load("spectralis").norms
        keys = {measure: key for measure, key in _NORMS.items() if sector_table.spelling_of(row, measure)}
        return Sectors(
            {measure: np.array(sector_table.thickness_um(row, measure, NAMES)) for measure in keys},
            {measure: (norms[f"{key}/global"], norms[f"{key}/sectors/fovea"]) for measure, key in keys.items()},
            sector_table.number(row, "age", 0, 125),
            sector_table.number(row, "bmo_area" if "bmo_area" in row else "bmo_area_mm2", 0.2, 12),
        )


def read_table(path: Path) -> list[TableRow]:
    rows = sector_table.read_rows(path)
    spellings = filter(None, (sector_table.spelling_of(rows[0], measure) for measure in _NORMS))
    if not any(spelling.format("g") in rows[0] for spelling in spellings):
        raise UserError(f"{path.name} needs the mean too, in a column such as rnfl_g or mrw_g.")
    return [TableRow(f"{path}#{number}", cells) for number, cells in enumerate(rows, 1)]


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
