"""What `report --json` prints."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ReportSummary:
    """The main values of a report. It never holds the patient's name, the comment or the sign-off.

    Attributes:
        agreement: By field pattern, how many points are low in `both`, `field_only`, `retina_only` and `neither`.
        symmetry: The right eye less the left, in a report of both eyes.
    """

    patient: str | None
    eye: str | None
    date: str | None
    gradable: bool
    rnfl_global_um: float | None
    reference: str
    reference_note: str | None
    note: str | None
    assumptions: list[str]
    agreement: dict[str, dict[str, int]]
    symmetry: dict[str, Any] | None
