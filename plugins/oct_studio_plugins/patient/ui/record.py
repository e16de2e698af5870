"""Edits of the patient record. Each is written at once, and can be undone."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, Signal

from oct_studio.core.patient import ClinicNote, Comment, EyeRecord, Patient
from oct_studio.formats.store import patient_record
from oct_studio.formats.store.patient_record import StoredRecord
from oct_studio.pipeline.series import note_from
from oct_studio.plugin.host import Host
from oct_studio_plugins.patient.result import EyeOverview


class Step(NamedTuple):
    """To take it again, or back, is to merge one side over the other, which leaves other people's edits alone."""

    title: str
    before: StoredRecord
    after: Patient


class RecordEditor(QObject):
    """`done` and `undone` are the steps of the patient on screen."""

    changed = Signal()

    def __init__(self, host: Host, parent: QObject) -> None:
        super().__init__(parent)
        self._host = host
        self._stored: dict[str | None, StoredRecord] = {}
        self.done, self.undone = list[Step](), list[Step]()

    def start_from(self, eyes: list[EyeOverview]) -> None:
        """The record as it is shown. An edit of what someone else has changed since then is refused."""
        self._stored = {eye.eye: eye.history.stored for eye in eyes}

    def forget(self) -> None:
        self._stored, self.done, self.undone = {}, [], []
        self.changed.emit()

    def _write(self, stored: StoredRecord, edited: Patient) -> bool:
        is_written = False
        with self._host.reporting():
            written, is_written = patient_record.write(stored, edited), True
            self._stored = {side: written if one.path == stored.path else one for side, one in self._stored.items()}
        self._host.patient.outdate()
        return is_written

    def _edit(self, title: str, side: str | None, edit: Callable[[Patient], Patient]) -> bool:
        stored = self._stored[side]
        edited = edit(stored.patient)
        if is_written := edited != stored.patient and self._write(stored, edited):
            self.done.append(Step(title, stored, edited))
            self.undone.clear()
            self._host.hint(f"{title}: saved in {stored.path.name}")
            self.changed.emit()
        return is_written

    def undo(self) -> None:
        if self.done:
            step = self.done.pop()
            if self._write(replace(step.before, patient=step.after), step.before.patient):
                self.undone.append(step)
            self.changed.emit()

    def redo(self) -> None:
        if self.undone:
            step = self.undone.pop()
            if self._write(step.before, step.after):
                self.done.append(step)
            self.changed.emit()

    def record(self, side: str | None) -> EyeRecord:
        return self._stored[side].patient.eye(side)

    def decide(self, title: str, side: str | None, **values: Any) -> None:
        """Set fields of an eye's `EyeRecord`."""
        self._edit(title, side, lambda patient: patient.with_eye(side, replace(patient.eye(side), **values)))

    def note(self, side: str | None, date: str, name: str, text: str) -> None:
        """Set one field of a day's `ClinicNote`, or clear it. Raises `UserError` for a bad date or value."""
        blank, new = ClinicNote(date), note_from({name: text.replace("−", "-")}, date)
        cleared = {name: getattr(blank, name)}
        notes = [replace(note, **cleared) if note.date == date else note for note in self.record(side).notes]
        title = {"md_db": "MD", "iop_mmhg": "Pressure"}.get(name, name.capitalize())
        self.decide(f"{title} of {date}", side, notes=tuple(note for note in (*notes, new) if note and note != blank))

    def comment(self, comment: Comment) -> bool:
        def add(patient: Patient) -> Patient:
            return replace(patient, comments=(*patient.comments, comment))

        return self._edit("Sign-off" if comment.signs_off else "Comment", next(iter(self._stored)), add)
