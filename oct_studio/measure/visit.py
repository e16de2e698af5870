"""Join the exams of one visit, such as a disc scan and a macular scan."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.field import VisualField
from oct_studio.core.patient import patient_key


def joined(exams: Sequence[Exam], fields: Sequence[VisualField] = ()) -> Exam:
    """One exam with the scans, maps and fields of all. It has the first's localizer, and its details where it has them.

    Raises:
        UserError: If they are of different eyes or patients.
    """
    details = [exam.details for exam in exams]
    eyes, patients = {d.eye for d in details if d.eye}, {patient_key(d.patient) for d in details if d.patient}
    if len(eyes) > 1 or len(patients) > 1:
        raise UserError("The exams must be of one patient and one eye.")
    known: dict[str, Any] = {"simulated": any(d.simulated for d in details)}
    for name in ("eye", "patient", "age", "date"):
        known[name] = next((getattr(d, name) for d in details if getattr(d, name) is not None), None)
    return replace(
        exams[0],
        details=replace(details[0], **known),
        scans=[scan for exam in exams for scan in exam.scans],
        maps=[one for exam in exams for one in exam.maps],
        fields=[*(test for exam in exams for test in exam.fields), *fields],
    )
