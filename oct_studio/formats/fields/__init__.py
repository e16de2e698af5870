"""Read visual fields from a table or a DICOM file, and attach them to an exam."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Exam, Eye
from oct_studio.core.field import VisualField
from oct_studio.formats.fields import field_table
from oct_studio.formats.fields.points import PointOrder


def read_fields(path: str | Path, eye: Eye | None = None, point_order: PointOrder | None = None) -> list[VisualField]:
    """Every test in the file, in right-eye order. `eye` stands for tests that name none.

    A table with a left eye needs a `point_order`: "right-eye" if its points are mirrored into a right eye's
    order, or "printed" if they run as on that eye's printout.
    """
    try:
        with Path(path).open("rb") as file:
            head = file.read(2**16)
    except OSError as error:
        raise UserError(f"Cannot read {Path(path).name}: {plain(error)}.") from error
    if point_order not in (None, "right-eye", "printed"):
        raise UserError(f"The point order must be right-eye or printed, not {point_order!r}.")
    if head[128:132] == b"DICM":
        from oct_studio.formats.fields import field_dicom

        return [field_dicom.read(Path(path))]
    if b"\0" in head:
        raise UserError("It is neither DICOM nor UTF-8 text. Save a table as CSV UTF-8.")
    return field_table.read(Path(path), head.decode(errors="replace"), eye, point_order)


def fields_of(exam: Exam, fields: Sequence[VisualField]) -> list[VisualField]:
    """The tests that can only be this exam's: of its eye, and of its patient where both have a code."""
    eye, patient = exam.details.eye, exam.details.patient
    found = [field for field in fields if not (patient and field.patient) or field.patient == patient]
    if not found:
        raise UserError(f"None of these tests is of patient {patient}.")
    if len({field.patient for field in found} - {None}) > 1:
        raise UserError("These tests are of several patients, and the exam names none.")
    found = [field for field in found if not (eye and field.eye) or field.eye == eye]
    if not found:
        raise UserError(f"None of these tests is of the exam's eye, {eye}.")
    return found


def with_fields(exam: Exam, fields: Sequence[VisualField]) -> Exam:
    """A copy of the exam, sharing its arrays, with these tests added. One that it has already is not repeated."""
    if exam.details.eye is None:
        raise UserError("Say which eye the exam is of before attaching a field to it.")
    if other := next((field.eye for field in fields if field.eye not in (None, exam.details.eye)), None):
        raise UserError(f"This field is of {other}, and the exam is of {exam.details.eye}.")
    added = (replace(field, eye=exam.details.eye) for field in fields)
    return replace(exam, fields=list({repr(field.record): field for field in (*exam.fields, *added)}.values()))
