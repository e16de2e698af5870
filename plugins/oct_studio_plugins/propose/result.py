from dataclasses import dataclass


@dataclass(frozen=True)
class ProposalSummary:
    """How many B-scans the `label` was learned from, and in how many it is proposed."""

    label: str
    learned_from: int
    bscans: int

    @property
    def summary(self) -> str:
        return f"Learned from {self.learned_from} B-scans, and proposed in {self.bscans}."
