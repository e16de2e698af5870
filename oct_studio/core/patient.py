"""What belongs to a patient and to no one scan, and the one rule for who is the same person.

These dataclasses are the patient record's format, version 1: add fields with defaults, and rename none.
"""

import datetime
from dataclasses import dataclass, field, replace

from oct_studio.core.errors import UserError
from oct_studio.core.limits import check_range


def patient_key(code: str | None) -> str:
    """What identifies a patient: their code, whatever its letter case and surrounding spaces. Empty if unknown."""
    return (code or "").strip().casefold()


def _check_date(date: str) -> None:
    """Dates are compared as text, so they must be written in full."""
    try:
        is_valid = datetime.date.fromisoformat(date).isoformat() == date
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UserError(f"A date must be written as YYYY-MM-DD, not {date!r}.")


@dataclass(frozen=True)
class ClinicNote:
    """What the clinic recorded of one eye on one day.

    Attributes:
        date: YYYY-MM-DD.
        md_db: A mean deviation that was typed, for a field test whose points are not at hand.
        iop_mmhg: The intraocular pressure.
        treatment: Drops or laser that began, changed or stopped.
        surgery: An operation. Change is followed anew after it.
    """

    date: str
    md_db: float | None = None
    iop_mmhg: float | None = None
    treatment: str = ""
    surgery: str = ""

    def __post_init__(self) -> None:
        _check_date(self.date)
        check_range("MD in dB", self.md_db, -40, 10)
        check_range("pressure in mmHg", self.iop_mmhg, 0, 90)


@dataclass(frozen=True)
class Alignment:
    """How a user laid a scan on the one whose key is `onto`: the fields of a `Rigid`."""

    onto: str
    x_mm: float = 0.0
    y_mm: float = 0.0
    turn_deg: float = 0.0


@dataclass(frozen=True)
class Comment:
    """A clinician's words. `time` is ISO 8601, with its offset. With `signs_off`, they sign the findings as of then."""

    text: str
    author: str
    time: str
    signs_off: bool = False

    @classmethod
    def now(cls, text: str, author: str, signs_off: bool = False) -> "Comment":
        return cls(text, author, datetime.datetime.now().astimezone().isoformat(timespec="seconds"), signs_off)


@dataclass(frozen=True)
class EyeRecord:
    """What has been recorded and decided about one eye.

    A scan or a field test is named by its key, which is its date and a checksum of its values, and so outlasts a new
    file name. Among those that are left out, a date alone stands for all of that day's.

    Attributes:
        notes: Pressures, treatments, surgery and typed MDs.
        baseline: The date from which change is followed. If it is empty, see `start`.
        field_baseline: A date from which fields alone are followed, as after a patient has learned the test.
        scans_left_out: The scans that take no part in a trend, each with the user's reason, which may be empty.
        fields_left_out: Likewise, the field tests.
        same_eye: Scans and tests that look like another person's, and that the user has confirmed to be this eye's.
        pool_devices: Whether scans from different devices may share a trend.
        alignments: By the key of each scan that was aligned by hand.
        sources: Files, folders and manifests that were added in the window. They are absolute here, and relative
            in the file.
    """

    notes: tuple[ClinicNote, ...] = ()
    baseline: str = ""
    field_baseline: str = ""
    scans_left_out: dict[str, str] = field(default_factory=dict)
    fields_left_out: dict[str, str] = field(default_factory=dict)
    same_eye: tuple[str, ...] = ()
    pool_devices: bool = False
    alignments: dict[str, Alignment] = field(default_factory=dict)
    sources: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for date in filter(None, (self.baseline, self.field_baseline)):
            _check_date(date)

    @property
    def start(self) -> str:
        """The first date that is followed: the chosen baseline, else the day after the last surgery, else empty."""
        operated = max((note.date for note in self.notes if note.surgery), default="")
        if self.baseline or not operated:
            return self.baseline
        return (datetime.date.fromisoformat(operated) + datetime.timedelta(days=1)).isoformat()


@dataclass(frozen=True)
class Patient:
    """A patient's record. `eyes` is keyed by OD and OS, and by the empty text for an eye that is not known."""

    code: str
    eyes: dict[str, EyeRecord] = field(default_factory=dict)
    comments: tuple[Comment, ...] = ()

    def eye(self, side: str | None) -> EyeRecord:
        return self.eyes.get(side or "", EyeRecord())

    def with_eye(self, side: str | None, record: EyeRecord) -> "Patient":
        return replace(self, eyes=self.eyes | {side or "": record})
