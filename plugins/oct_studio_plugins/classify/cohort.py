"""Labelled eyes, from a manifest of exams or from tables of sectors, with all that training and evaluation need."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from oct_studio import api
from oct_studio.commands.sources import Sources
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.parsing import UNKNOWN
from oct_studio.core.progress import Progress
from oct_studio.formats import tables
from oct_studio.formats.tables import manifest
from oct_studio.measure.workup import Workup
from oct_studio.plugin.contract import lacks_labels
from oct_studio_plugins.classify.criteria import Criterion, criteria_of, criteria_of_row
from oct_studio_plugins.classify.forest import Samples
from oct_studio_plugins.classify.job import method_for
from oct_studio_plugins.classify.layout import lay_out
from oct_studio_plugins.classify.model import Model
from oct_studio_plugins.classify.parameters import Inputs
from oct_studio_plugins.classify.readers import reader_of
from oct_studio_plugins.classify.sectors import Sectors, Variant, sectors_of
from oct_studio_plugins.classify.table import read_table
from oct_studio_plugins.classify.verdict import NotAssessable

#: Of each diagnosis, for a classifier to be trained or evaluated.
FEWEST_PATIENTS = 5
MOST_EYES = 20_000
_DIAGNOSES = {
    **dict.fromkeys(("glaucoma", "glaucomatous", "poag", "g", "yes", "y", "true", "1"), True),
    **dict.fromkeys(("healthy", "normal", "control", "h", "no", "n", "false", "0"), False),
}


@dataclass(frozen=True)
class Case:
    """One exam or row. `method` is the classifier that it would get, and `features` are by what was read."""

    name: str
    patient: str | None
    glaucoma: bool
    age: float | None
    criteria: dict[str, Criterion]
    sectors: Sectors | None
    method: str = "sectors"
    features: dict[Inputs, np.ndarray] = field(default_factory=dict)
    simulated: bool = False


@dataclass(frozen=True)
class Cohort:
    """`left_out` counts why eyes are missing, wholly or from one classifier."""

    cases: list[Case]
    left_out: Counter[str] = field(default_factory=Counter)

    @property
    def glaucoma(self) -> np.ndarray:
        return np.array([case.glaucoma for case in self.cases], bool)

    @property
    def ages(self) -> np.ndarray:
        return np.array([case.age for case in self.cases], float)

    @property
    def patients(self) -> np.ndarray:
        """Numbered from 0. A case without a code is a patient of its own."""
        numbers: dict[str, int] = {}
        codes = (case.patient.casefold() if case.patient else f" {case.name}" for case in self.cases)
        return np.array([numbers.setdefault(code, len(numbers)) for code in codes], int)

    @property
    def is_enough(self) -> bool:
        return all(len(set(self.patients[self.glaucoma == state])) >= FEWEST_PATIENTS for state in (True, False))

    @property
    def notes(self) -> list[str]:
        notes = [f"{count} left out. {why}" for why, count in self.left_out.items()]
        if unnamed := sum(case.patient is None for case in self.cases):
            notes.append(f"{unnamed} have no patient code, so a fellow eye among them would flatter the figures.")
        return notes + ["Some or all of these eyes are simulated."] * any(case.simulated for case in self.cases)

    def where(self, keep: Callable[[Case], bool]) -> "Cohort":
        return Cohort(list(filter(keep, self.cases)), self.left_out)

    def for_maps(self, inputs: Inputs) -> tuple["Cohort", Samples]:
        """The cases that have these features, and the features."""
        part = self.where(lambda case: inputs in case.features)
        return part, Samples(np.array([case.features[inputs] for case in part.cases]), part.glaucoma, part.patients)

    def for_sectors(self, variant: Variant) -> tuple["Cohort", np.ndarray]:
        features = {id(case): case.sectors.features(variant) for case in self.cases if case.sectors}
        part = self.where(lambda case: bool(np.isfinite(features.get(id(case), np.nan)).all()))
        return part, np.array([features[id(case)] for case in part.cases])

    def too_few(self) -> UserError:
        need = f"This needs usable eyes of at least {FEWEST_PATIENTS} patients with glaucoma and as many without."
        counts = f"There are {self.glaucoma.sum()} and {(~self.glaucoma).sum()} labelled eyes."
        return UserError(" ".join([need, counts, *self.notes]))


def _diagnoses(rows: Sequence[tuple[str, dict[str, str]]], left_out: Counter[str]) -> dict[int, bool]:
    """By the number of each row that has one. All are checked before any exam is read."""
    column = next((name for name in ("diagnosis", "glaucoma") if any(name in cells for _, cells in rows)), None)
    if column is None:
        raise UserError("Labelled eyes need a column named diagnosis, holding glaucoma or healthy.")
    if len(rows) > MOST_EYES:
        raise UserError(f"There are {len(rows):,} eyes, and the limit is {MOST_EYES:,}.")
    found = {}
    for number, (name, cells) in enumerate(rows):
        word = cells.get(column, "")
        if word.lower() in UNKNOWN:
            left_out["The diagnosis is empty."] += 1
        elif word.lower() in _DIAGNOSES:
            found[number] = _DIAGNOSES[word.lower()]
        else:
            raise UserError(f"{name}: the diagnosis must be glaucoma, healthy or empty, not {word!r}.")
    return found


def of_tables(paths: Sequence[Path]) -> Cohort:
    rows, cohort = [row for path in paths for row in read_table(path)], Cohort([])
    for number, glaucoma in _diagnoses([(row.name, row.cells) for row in rows], cohort.left_out).items():
        row = rows[number]
        try:
            sectors = row.sectors()
        except UserError as error:
            raise UserError(f"{row.name}: {error}") from error
        cohort.cases.append(Case(row.name, row.patient, glaucoma, sectors.age, criteria_of_row(sectors), sectors))
    return cohort


class Gatherer:
    """Reads exams for a model's network, or for VGG-16 from `backbone`."""

    def __init__(self, model: Model, inputs: Sequence[Inputs] = (), backbone: str = "", device: str = "auto") -> None:
        self._readers = {each: reader_of(model, each, backbone, device) for each in inputs or [Inputs()]}
        self._device = device

    def of_rows(self, rows: list[manifest.Row], exams: Sequence[Exam], progress: Progress) -> Cohort:
        """Of a manifest's rows. Inputs that were named without a manifest can only be tables of sectors."""
        if not any(row.cells for row in rows):
            if any(row.path.suffix.lower() not in tables.SUFFIXES for row in rows):
                raise UserError("Exams carry no diagnosis. List them in a --manifest with a column named diagnosis.")
            return of_tables([row.path for row in rows])
        cohort = Cohort([])
        diagnoses = _diagnoses([(row.name, row.cells) for row in rows], cohort.left_out)
        for number, glaucoma in diagnoses.items():
            progress(number / len(rows), f"Reading exam {number + 1} of {len(rows)}")
            cohort.cases.append(self.case(rows[number].name, exams[number], glaucoma, cohort.left_out))
        return cohort

    def of_file(self, path: Path, progress: Progress) -> Cohort:
        """Of a manifest, which has a `path` column, or else a table of sectors."""
        try:
            rows = manifest.read(path)
        except tables.NoColumn:
            return of_tables([path])
        sources = Sources(rows)
        return self.of_rows(sources.rows, sources, progress)

    def case(self, name: str, exam: Exam, glaucoma: bool, left_out: Counter[str]) -> Case:
        if any(map(lacks_labels, exam.scans)):
            api.segment(exam, device=self._device)
        work, details, sectors, features = Workup(exam), exam.details, None, {}
        method = method_for(work)
        try:
            sectors = sectors_of(work)
        except NotAssessable as lack:
            left_out.update([str(lack)] * (method == "sectors"))
        for inputs, read in self._readers.items() if method == "maps" else ():
            try:
                features[inputs] = read(lay_out(work), details.age).features
            except NotAssessable as lack:
                left_out[f"{inputs.title}: {lack}"] += 1
        criteria = criteria_of(exam, work)
        return Case(
            name, details.patient, glaucoma, details.age, criteria, sectors, method, features, details.simulated
        )
