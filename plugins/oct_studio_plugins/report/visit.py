"""Join an exam to the rest of its visit: that day's other scans of the eye, and its fields."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam
from oct_studio.core.facts import Facts
from oct_studio.core.field import VisualField
from oct_studio.core.patient import patient_key
from oct_studio.core.progress import Progress, quiet, share_of
from oct_studio.formats import reading, tables
from oct_studio.formats.store import patient_record
from oct_studio.formats.tables import manifest
from oct_studio.formats.tables.manifest import Row
from oct_studio.measure.settings import Settings
from oct_studio.measure.workup import Workup
from oct_studio.pipeline.eye_tables import EyeTables
from oct_studio.pipeline.prepare import ensure_labels, prepare
from oct_studio.pipeline.study import Study
from oct_studio.pipeline.summaries import index_of


@dataclass(frozen=True)
class Others:
    """The rest of a visit. Its exams have labels."""

    exams: list[Exam]
    fields: list[VisualField]


def rows_of(paths: Sequence[str]) -> list[Row]:
    """A manifest stands for its rows."""
    rows = []
    for path in map(Path, paths):
        try:
            rows += manifest.read(path) if path.suffix.lower() in tables.SUFFIXES else [Row(path.name, path)]
        except tables.NoColumn:
            rows.append(Row(path.name, path))
    return rows


def load(own: Details, path: Path | None, rows: list[Row], settings: Settings, progress: Progress = quiet) -> Others:
    """What these exams and tables hold of an exam's eye and day, unless the patient record leaves it out."""
    if not (own.eye and own.date):
        raise UserError("Only an exam whose eye and date are known can be joined to its visit.")
    settings = replace(settings, label_set="")
    eyes = Study(rows, Facts(patient=own.patient), settings).eyes(share_of(progress, 0, 10), EyeTables())
    record = patient_record.read([patient_record.Anchor(path, own.patient, own.eye)]).patient.eye(own.eye)
    others = Others([], [])
    for series in (one for one in eyes if patient_key(one.patient) == patient_key(own.patient)):
        series.check_readable()
        if series.eye != own.eye:
            continue
        tests = (test for test in series.tests if test.field.date == own.date)
        others.fields.extend(test.field for test in tests if not {test.key, own.date} & record.fields_left_out.keys())
        for one in series.inputs:
            if index_of(one, settings).details.date == own.date and one.path != path:
                exam = one.load()
                if f"{own.date} {reading.fingerprint(exam)}" not in record.scans_left_out:
                    ensure_labels(exam, settings, progress)
                    others.exams.append(exam)
    return others


def joined(workup: Workup, others: Others | None) -> Workup:
    """A second scan of what the exam itself covers is passed over, so that the report is of the scan that was named."""
    if others is None:
        return workup
    workups, fields = [workup], list(others.fields)
    for other in (prepare(exam, replace(workup.settings, label_set="")) for exam in others.exams):
        if _covered(other) - _covered(workup):
            workups.append(other)
        else:
            fields += other.exam.fields
    return Workup.of_visit(workups, fields) if len(workups) > 1 or fields else workup


def _covered(workup: Workup) -> set[str]:
    has_map = (rnfl := workup.fundus_map("rnfl")) and rnfl.shows(rnfl.disc)
    parts = {"circle": workup.rnfl_global_um, "rim": workup.mrw_global_um, "macula": workup.macula, "map": has_map}
    return {name for name, part in parts.items() if part}
