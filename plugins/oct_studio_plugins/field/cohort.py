"""A user's exams, each with the field of its day and with what the eye's later fields did."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from oct_studio.core import edits
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.field import SCORED, VisualField
from oct_studio.core.progress import Progress, share_of
from oct_studio.learn.cards import own_data
from oct_studio.measure.perimetry import analyse, days_apart, field_for, is_reliable
from oct_studio.measure.structure.profile import NoProfile
from oct_studio.plugin import registry
from oct_studio.plugin.contract import lacks_labels
from oct_studio_plugins.field import structure
from oct_studio_plugins.field.examples import SIMULATED, outputs
from oct_studio_plugins.field.progression import MIN_FIELDS, MIN_YEARS, dated_fields, progression_of
from oct_studio_plugins.field.structure import Structure

#: How far a field may be from the scan that it goes with.
WITHIN_DAYS = 30


@dataclass(frozen=True, eq=False)
class Visit:
    """`field_db` is as in an `Example`. `labels` are the criteria, on the fields from this visit on."""

    person: str
    structure: Structure
    simulated: bool = False
    field_db: np.ndarray | None = None
    labels: dict[str, bool] | None = None
    filled: Structure | None = None
    artifact_ratio: float = np.nan


#: Adds to a visit from its exam.
Extra = Callable[[Visit, Exam], Visit]


def _segmented(exams: Sequence[Exam], device: str, progress: Progress) -> Iterator[Exam]:
    for index, exam in enumerate(exams):
        share = share_of(progress, index, len(exams))
        share(0, f"Reading exam {index + 1} of {len(exams)}")
        if any(map(lacks_labels, exam.scans)):
            labels = registry.find("segment").run(exam, {"device": device}, share)
            if edit := labels.edit("Segment", exam):
                edits.apply(exam, edit)
        yield exam


def _same_day(exam: Exam) -> np.ndarray | None:
    """Of several tests, one without a date cannot be matched to the scan."""
    field = field_for(exam)
    if field is None or is_reliable(field) is False:
        return None
    days, analysis = days_apart(field, exam), analyse(field)
    is_near = days <= WITHIN_DAYS if days is not None else sum(f.pattern == "24-2" for f in exam.fields) == 1
    return outputs(analysis.total_db[SCORED["24-2"]], analysis.md_db) if analysis and is_near else None


def read_visits(
    exams: Sequence[Exam],
    progress: Progress,
    table: Sequence[VisualField] = (),
    shortest: tuple[int, float] = (MIN_FIELDS, MIN_YEARS),
    device: str = "auto",
    extra: Extra = lambda visit, exam: visit,
) -> list[Visit]:
    """The exams that can be graded. The `table`'s tests join those of the same patient and eye."""
    series: dict[tuple, list[VisualField]] = {}
    listed: dict[tuple, list[VisualField]] = {}
    for field in table:
        listed.setdefault((field.patient, field.eye), []).append(field)
    found = []
    for exam in _segmented(exams, device, progress):
        about = exam.details
        if about.patient is None:
            raise UserError("Every exam needs a patient code, since eyes are split by person.")
        key = about.patient, about.eye
        exam = replace(exam, fields=[*exam.fields, *listed.get(key, [])])
        series.setdefault(key, []).extend(dated_fields(exam))
        with suppress(NoProfile):
            visit = Visit(about.patient, structure.of_exam(exam), about.simulated, _same_day(exam))
            found.append((key, about.date, extra(visit, exam)))
    return [replace(visit, labels=_labels(series[key], date, shortest)) for key, date, visit in found]


def _labels(fields: list[VisualField], date: str | None, shortest: tuple[int, float]) -> dict[str, bool] | None:
    if date is None:
        return None
    start = str(np.datetime64(date) - np.timedelta64(WITHIN_DAYS, "D"))
    try:
        return progression_of([field for field in fields if field.date and field.date >= start], *shortest).labels
    except UserError:
        return None


def card_entry(visits: Sequence[Visit]) -> dict[str, str]:
    """A card's line for a user's exams."""
    name = SIMULATED if visits and all(visit.simulated for visit in visits) else "your exams"
    use = f"{len(visits)} exams of {len({visit.person for visit in visits})} people"
    return own_data(name, use)
