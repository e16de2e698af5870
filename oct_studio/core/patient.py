"""What belongs to a patient and to no one scan, and the one rule for who is the same person."""

from dataclasses import dataclass, field, replace

from oct_studio.core.limits import check_range


def patient_key(code: str | None) -> str:
    """What identifies a patient: their code, whatever its letter case and surrounding spaces. Empty if unknown."""
    return (code or "").strip().casefold()


@dataclass(frozen=True)
class ClinicNote:
    """What the clinic recorded of one eye on one day. `md_db` is a mean deviation that was typed, not worked out."""

    date: str
    md_db: float | None = None
    iop_mmhg: float | None = None
    treatment: str = ""

    def __post_init__(self) -> None:
        check_range("MD in dB", self.md_db, -40, 10)
        check_range("pressure in mmHg", self.iop_mmhg, 0, 90)


@dataclass(frozen=True)
class Alignment:
    """How a user laid a scan on the one whose key is `onto`. `rigid` holds the fields of a `Rigid`."""

    onto: str
    rigid: dict[str, float]


@dataclass(frozen=True)
class EyeRecord:
    """What has been recorded and decided about one eye.

    Attributes:
        notes: Pressures, treatments and typed MDs.
        baseline: The date, as YYYY-MM-DD, from which change is followed. Empty for the first visit.
        left_out: The keys of the scans that take no part in a trend. A date stands for all of that day's.
        pool_devices: Whether scans from different devices may share a trend.
        alignments: By the key of each scan that was aligned by hand.
        sources: Files, folders and manifests elsewhere that hold more of the eye's visits.
    """

    notes: tuple[ClinicNote, ...] = ()
    baseline: str = ""
    left_out: tuple[str, ...] = ()
    pool_devices: bool = False
    alignments: dict[str, Alignment] = field(default_factory=dict)
    sources: tuple[str, ...] = ()


@dataclass(frozen=True)
class Patient:
    """A patient's record. `eyes` is keyed by OD and OS, and by the empty text for an eye that is not known."""

    code: str
    eyes: dict[str, EyeRecord] = field(default_factory=dict)

    def eye(self, side: str | None) -> EyeRecord:
        return self.eyes.get(side or "", EyeRecord())

    def with_eye(self, side: str | None, record: EyeRecord) -> "Patient":
        return replace(self, eyes=self.eyes | {side or "": record})
