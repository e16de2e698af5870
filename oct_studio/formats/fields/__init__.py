"""Read visual fields from a table or a DICOM file, and attach them to an exam."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Details, Exam, Eye
from oct_studio.core.field import VisualField
from oct_studio.core.parsing import DateOrder
from oct_studio.core.patient import patient_key
from oct_studio.formats.fields import field_table
from oct_studio.formats.fields.points import PointOrder

#: The years by which an age and a date may disagree within one person. A stated age may be an old one.
_AGE_SLACK = 8


def read_fields(
    path: str | Path, eye: Eye | None = None, point_order: PointOrder | None = None, date_order: DateOrder | None = None
) -> list[VisualField]:
    """Every test in the file, in right-eye order. `eye` stands for tests that name none.

    A table with a left eye needs a `point_order`: "right-eye" if its points are mirrored into a right eye's
    order, or "printed" if they run as on that eye's printout.
    """
    try:
        with Path(path).open("rb") as file:
            head = file.read(132)
    except OSError as error:
        raise UserError(f"Cannot read {Path(path).name}: {plain(error)}.") from error
    if point_order not in (None, "right-eye", "printed"):
        raise UserError(f"The point order must be right-eye or printed, not {point_order!r}.")
    if head[128:132] == b"DICM":
        from oct_studio.formats.fields import field_dicom

        return [field_dicom.read(Path(path))]
    return field_table.read(Path(path), eye, point_order, date_order)


def fields_of(exam: Exam, fields: Sequence[VisualField]) -> list[VisualField]:
    """The tests that can only be this exam's: of its eye, and of its patient where both have a code.

    Raises:
        UserError: If there are none, or the exam has no code and the tests have several.
    """
    eye, own = exam.details.eye, not_anothers(exam, fields)
    if len({patient_key(field.patient) for field in own} - {""}) > 1:
        raise UserError("These tests are of several patients, and the exam names none.")
    own = [field for field in own if not (eye and field.eye) or field.eye == eye]
    if not own:
        raise UserError(f"None of these tests is of the exam's eye, {eye}.")
    return own


def not_anothers(exam: Exam, fields: Sequence[VisualField]) -> list[VisualField]:
    """Without the tests whose code, or whose age at their date, is another person's. Refuses if none is left."""
    own = [field for field in fields if not _is_anothers(exam.details, field)]
    if fields and not own:
        raise UserError(
            f"The exam is of {_identity(exam.details)}, but the test is of {_identity(fields[0])}, so it is not "
            "attached. If they are one person, correct the exam's details or the file."
        )
    return own


def _is_anothers(about: Details, field: VisualField) -> bool:
    if about.patient and field.patient and patient_key(about.patient) != patient_key(field.patient):
        return True
    if about.age is None or field.age is None or not (about.date and field.date):
        return False
    years = (date.fromisoformat(field.date) - date.fromisoformat(about.date)).days / 365.25
    # A table may give the age at the first test, or at the last, on every row.
    return not min(years, 0) - _AGE_SLACK <= field.age - about.age <= max(years, 0) + _AGE_SLACK


def _identity(about: Details | VisualField) -> str:
    who = f"patient {about.patient}" if about.patient else "a patient without a code"
    details = ", ".join(filter(None, (about.eye, None if about.age is None else f"age {about.age:.0f}", about.date)))
    return f"{who} ({details})" if details else who


def with_fields(exam: Exam, fields: Sequence[VisualField]) -> Exam:
    """A copy of the exam, sharing its arrays, with these tests added. One that it has already is not repeated.

    Raises:
        UserError: If the exam's eye is unknown, or a test is of the other eye or of another person.
    """
    for field in fields:
        not_anothers(exam, [field])
    if len({patient_key(field.patient) for field in (*exam.fields, *fields)} - {""}) > 1 and not exam.details.patient:
        raise UserError("These tests, with any that the exam has, are of several patients. Attach one patient's.")
    if exam.details.eye is None:
        raise UserError("Say which eye the exam is of before attaching a field to it.")
    if other := next((field.eye for field in fields if field.eye not in (None, exam.details.eye)), None):
        raise UserError(f"This field is of {other}, and the exam is of {exam.details.eye}.")
    added = (replace(field, eye=exam.details.eye) for field in fields)
    return replace(exam, fields=list({repr(field.record): field for field in (*exam.fields, *added)}.values()))
