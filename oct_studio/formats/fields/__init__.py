"""Read visual fields from a table or a DICOM file, and attach them to an exam."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Exam, Eye
from oct_studio.core.field import VisualField
from oct_studio.core.parsing import DateOrder
from oct_studio.core.patient import patient_key
from oct_studio.formats.fields import field_table
from oct_studio.formats.fields.points import PointOrder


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
    """The tests that can only be this exam's: of its eye, and of its patient where both have a code."""
    eye, patient = exam.details.eye, exam.details.patient
    own = [field for field in fields if not _is_another_patients(exam, field)]
    if not own:
        others = sorted({str(field.patient) for field in fields})
        listed = ", ".join(others[:3]) + (" and others" if len(others) > 3 else "")
        raise UserError(f"None of these tests is of patient {patient}: they are of {listed}.")
    if len({patient_key(field.patient) for field in own} - {""}) > 1:
        raise UserError("These tests are of several patients, and the exam names none.")
    own = [field for field in own if not (eye and field.eye) or field.eye == eye]
    if not own:
        raise UserError(f"None of these tests is of the exam's eye, {eye}.")
    return own


def _is_another_patients(exam: Exam, field: VisualField) -> bool:
    codes = {patient_key(exam.details.patient), patient_key(field.patient)}
    return len(codes - {""}) > 1


def with_fields(exam: Exam, fields: Sequence[VisualField]) -> Exam:
    """A copy of the exam, sharing its arrays, with these tests added. One that it has already is not repeated."""
    if exam.details.eye is None:
        raise UserError("Say which eye the exam is of before attaching a field to it.")
    if other := next((field.eye for field in fields if field.eye not in (None, exam.details.eye)), None):
        raise UserError(f"This field is of {other}, and the exam is of {exam.details.eye}.")
    added = (replace(field, eye=exam.details.eye) for field in fields)
    return replace(exam, fields=list({repr(field.record): field for field in (*exam.fields, *added)}.values()))
