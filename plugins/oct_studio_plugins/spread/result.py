"""What Spread reports, beside the corrected B-scans."""

from dataclasses import dataclass

from oct_studio.core.tissues import BOUNDARIES


@dataclass(frozen=True)
class SpreadSummary:
    """The `boundaries` that were moved, as keys of `BOUNDARIES` or a label's id, and in how many `bscans`."""

    boundaries: list[str]
    bscans: int

    @property
    def summary(self) -> str:
        return f"{', '.join(BOUNDARIES.get(name, name) for name in self.boundaries)} in {self.bscans} B-scans."
