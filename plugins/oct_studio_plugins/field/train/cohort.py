"""A user's exams, each with the field of its day and with what the eye's later fields did."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.field import SCORED, VisualField
from oct_studio.core.patient import patient_key
from oct_studio.core.progress import Progress
from oct_studio.learn.cards import own_data
from oct_studio.measure.perimetry import analyse, days_apart, field_for, is_reliable
from oct_studio.measure.structure.profile import NoProfile
from oct_studio.measure.workup import Workup
from oct_studio.pipeline.study import Study
from oct_studio_plugins.field import inputs
from oct_studio_plugins.field.inputs import Thickness
from oct_studio_plugins.field.progression import MIN_FIELDS, MIN_YEARS, dated_fields, progression_of
from oct_studio_plugins.field.train.examples import SIMULATED, outputs

#: How far a field may be from the scan that it goes with.
WITHIN_DAYS = 30


@dataclass(frozen=True, eq=False)
class CohortExam:
    """`field_db` is as in a `FieldExample`. `labels` are the criteria, on the fields from this exam on."""

    person: str
    thickness: Thickness
    simulated: bool = False
    field_db: np.ndarray | None = None
    labels: dict[str, bool] | None = None
    filled: Thickness | None = None
    artifact_ratio: float = np.nan


def _same_day(exam: Exam) -> np.ndarray | None:
    """Of several tests, one without a date cannot be matched to the scan."""
    field = field_for(exam)
    if field is None or is_reliable(field) is False:
        return None
    days, analysis = days_apart(field, exam), analyse(field)
    is_near = days <= WITHIN_DAYS if days is not None else sum(f.pattern == "24-2" for f in exam.fields) == 1
    return outputs(analysis.total_db[SCORED["24-2"]], analysis.md_db) if analysis and is_near else None


def read_cohort(
    study: Study,
    progress: Progress,
    table: Sequence[VisualField] = (),
    shortest: tuple[int, float] = (MIN_FIELDS, MIN_YEARS),
    complete: Callable[[CohortExam, Workup], CohortExam] = lambda one, workup: one,
) -> list[CohortExam]:
    """The exams that can be graded; the others are named in the log.

    Args:
        study: Exams with patients' codes.
        progress: Told of each exam.
        table: More tests, which join those of the same patient and eye.
        shortest: The fewest fields, and years, of a series that is labelled.
        complete: Adds to each from its work-up. It may raise `NoProfile`.
    """
    series: dict[tuple, list[VisualField]] = {}
    listed: dict[tuple, list[VisualField]] = {}
    for field in table:
        listed.setdefault((patient_key(field.patient), field.eye), []).append(field)
    cohort = []
    for source, workup in study.workups(progress):
        if isinstance(workup, UserError):
            raise UserError(f"{source.name}: {workup}")
        about = workup.details
        if about.patient is None:
            raise UserError("Every exam needs a patient code, since eyes are split by person.")
        key = patient_key(about.patient), about.eye
        exam = replace(workup.exam, fields=[*workup.exam.fields, *listed.get(key, [])])
        series.setdefault(key, []).extend(dated_fields(exam))
        try:
            one = CohortExam(key[0], inputs.of_workup(workup), about.simulated, _same_day(exam))
            cohort.append((key, about.date, complete(one, workup)))
        except NoProfile as lack:
            logging.getLogger(__name__).warning("%s is not used. %s", source.name, lack)
    return [replace(one, labels=_labels(series[key], date, shortest)) for key, date, one in cohort]


def _labels(fields: list[VisualField], date: str | None, shortest: tuple[int, float]) -> dict[str, bool] | None:
    if date is None:
        return None
    start = str(np.datetime64(date) - np.timedelta64(WITHIN_DAYS, "D"))
    try:
        return progression_of([field for field in fields if field.date and field.date >= start], *shortest).labels
    except UserError:
        return None


def card_entry(cohort: Sequence[CohortExam]) -> dict[str, str]:
    """A card's line for a user's exams."""
    name = SIMULATED if cohort and all(one.simulated for one in cohort) else "your exams"
    return own_data(name, f"{len(cohort)} exams of {len({one.person for one in cohort})} people")
