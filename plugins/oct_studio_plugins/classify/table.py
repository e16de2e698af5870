"""Classify the rows of a table of sectors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.parsing import UNKNOWN, parse_fact
from oct_studio.core.records import to_plain
from oct_studio.formats.tables import sector_table
from oct_studio.measure import reference
from oct_studio_plugins.classify import model as models
from oct_studio_plugins.classify.criteria import criteria_of_row
from oct_studio_plugins.classify.estimate import Estimate, NotAssessable
from oct_studio_plugins.classify.job import classification_of
from oct_studio_plugins.classify.sectors import NAMES, Sectors, classify_sectors

_NORMS = {"rnfl": "rnfl/3.5", "mrw": "mrw"}


@dataclass(frozen=True)
class TableRow:
    """`name` is the file and the row's number under the header."""

    name: str
    cells: dict[str, str]

    @property
    def patient(self) -> str | None:
        code = self.cells.get("patient", "")
        return None if code.lower() in UNKNOWN else code

    def sectors(self) -> Sectors:
        row, norms = self.cells, reference.load("spectralis").norms
        keys = {measure: key for measure, key in _NORMS.items() if {f"{measure}_g", f"{measure}_ts"} & row.keys()}
        return Sectors(
            {measure: np.array(sector_table.thickness_um(row, measure, NAMES)) for measure in keys},
            {measure: (norms[f"{key}/global"], norms[f"{key}/sectors/fovea"]) for measure, key in keys.items()},
            sector_table.number(row, "age", 0, 125),
            sector_table.number(row, "bmo_area", 0.2, 12),
        )


def read_table(path: Path) -> list[TableRow]:
    rows = sector_table.read_rows(path, with_dates=False)
    if not any(f"{measure}_g" in rows[0] for measure in _NORMS):
        raise UserError(f"{path.name} needs the mean too, in a column such as rnfl_g or mrw_g.")
    return [TableRow(f"{path}#{number}", cells) for number, cells in enumerate(rows, 1)]


def classify_table(path: str | Path, model: str | Path = "") -> list[dict[str, Any]]:
    """Classify each row of a table of RNFL and rim sectors.

    Args:
        path: The table, with thicknesses in µm. docs/reference/tables.md lists its columns.
        model: A model's name or folder; by default the shipped one.

    Returns:
        For each row, its `input`, `patient` and `eye`, and the fields of a `Classification`. A bad row has an `error`,
        and the others still run.
    """
    chosen, records = models.load(model), list[dict[str, Any]]()
    regressions = chosen.regressions
    for row in read_table(Path(path)):
        try:
            sectors, eye = row.sectors(), parse_fact("eye", row.cells.get("eye", ""))
        except UserError as error:
            records.append({"input": row.name, "error": str(error)})
            continue
        estimate: Estimate | NotAssessable
        try:
            estimate = classify_sectors(regressions, sectors)
        except NotAssessable as reason:
            estimate = reason
        values = to_plain(classification_of(chosen, "sectors", estimate, criteria_of_row(sectors), sectors.age))
        about = {"input": row.name, "error": None, "patient": row.patient, "eye": eye}
        records.append(about | values | about)
    return records
