"""Labelled eyes, from a manifest of exams or from tables of sectors, with all that training and evaluation need."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.parsing import UNKNOWN
from oct_studio.core.patient import patient_key
from oct_studio.core.progress import Progress, share_of
from oct_studio.formats import tables
from oct_studio.formats.tables import manifest
from oct_studio.measure.settings import Settings
from oct_studio.measure.workup import Workup
from oct_studio.pipeline.prepare import prepare
from oct_studio.pipeline.study import Study
from oct_studio_plugins.classify.aligned_maps import align
from oct_studio_plugins.classify.criteria import Criterion, criteria_of, criteria_of_row
from oct_studio_plugins.classify.estimate import NotAssessable
from oct_studio_plugins.classify.features import extractor_of
from oct_studio_plugins.classify.job import method_for
from oct_studio_plugins.classify.model import Model
from oct_studio_plugins.classify.parameters import Inputs
from oct_studio_plugins.classify.sectors import Sectors, Variant, sectors_of
from oct_studio_plugins.classify.table import read_table
from oct_studio_plugins.classify.train.fitting import Samples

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
        codes = (patient_key(case.patient) or f" {case.name}" for case in self.cases)
        return np.array([numbers.setdefault(code, len(numbers)) for code in codes], int)

    @property
    def is_enough(self) -> bool:
        return all(len(set(self.patients[self.glaucoma == state])) >= FEWEST_PATIENTS for state in (True, False))

    @property
    def notes(self) -> list[str]:
        notes = [f"{count} left out. {why}" for why, count in self.left_out.items()]
        if unnamed := sum(case.patient is None for case in self.cases):
            notes.append(f"{unnamed} have no patient code, so a fellow eye among them would flatter the figures.")
        if any(case.simulated for case in self.cases):
            notes.append("Some or all of these eyes are simulated.")
        return notes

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
    diagnoses = {}
    for number, (name, cells) in enumerate(rows):
        word = cells.get(column, "")
        if word.lower() in UNKNOWN:
            left_out["The diagnosis is empty."] += 1
        elif word.lower() in _DIAGNOSES:
            diagnoses[number] = _DIAGNOSES[word.lower()]
        else:
            raise UserError(f"{name}: the diagnosis must be glaucoma, healthy or empty, not {word!r}.")
    return diagnoses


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


class CaseMaker:
    """Turns work-ups into cases, with the features of a model's network, or of VGG-16 from `backbone`."""

    def __init__(self, model: Model, inputs: Sequence[Inputs] = (), backbone: str = "", device: str = "auto") -> None:
        self._extractors = {each: extractor_of(model, each, backbone, device) for each in inputs or [Inputs()]}
        self._sampling = model.sampling

    def of_study(self, study: Study, progress: Progress) -> Cohort:
        """Of a manifest's exams. Inputs that were named without a manifest can only be tables of sectors."""
        rows = study.rows
        if not any(row.cells for row in rows):
            if any(row.path.suffix.lower() not in tables.SUFFIXES for row in rows):
                raise UserError("Exams carry no diagnosis. List them in a --manifest with a column named diagnosis.")
            return of_tables([row.path for row in rows])
        cohort = Cohort([])
        for number, glaucoma in _diagnoses([(row.name, row.cells) for row in rows], cohort.left_out).items():
            share = share_of(progress, number, len(rows))
            share(0, f"Reading exam {number + 1} of {len(rows)}")
            workup = prepare(study[number], study.settings, share)
            cohort.cases.append(self.case(rows[number].name, workup, glaucoma, cohort.left_out))
        return cohort

    def of_file(self, path: Path, settings: Settings, progress: Progress) -> Cohort:
        """Of a manifest, which has a `path` column, or else a table of sectors."""
        try:
            rows = manifest.read(path)
        except tables.NoColumn:
            return of_tables([path])
        return self.of_study(Study(rows, settings=settings), progress)

    def case(self, name: str, workup: Workup, glaucoma: bool, left_out: Counter[str]) -> Case:
        """Why a classifier cannot read the eye is counted in `left_out`."""
        details, method, sectors, features = workup.details, method_for(workup), None, {}
        try:
            sectors = sectors_of(workup)
        except NotAssessable as reason:
            if method == "sectors":
                left_out[str(reason)] += 1
        for inputs, extract in self._extractors.items() if method == "maps" else ():
            try:
                features[inputs] = extract(align(workup, self._sampling)).values
            except NotAssessable as reason:
                left_out[f"{inputs.title}: {reason}"] += 1
        criteria = criteria_of(workup)
        return Case(
            name, details.patient, glaucoma, details.age, criteria, sectors, method, features, details.simulated
        )
