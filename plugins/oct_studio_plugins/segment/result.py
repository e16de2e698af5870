"""What Segment reports, beside the labels."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Segmentation:
    """How an exam was segmented.

    Attributes:
        model: The name on the model's card.
        device: Where it ran: `cpu`, `cuda` or `mps`.
        gradable_share: Of all A-scans, from 0 to 1.
        retrained_for_scan: Whether a retrained model had learned from this kind of scan. None for other models.
    """

    model: str
    device: str
    gradable_share: float
    retrained_for_scan: bool | None = None

    @property
    def summary(self) -> str:
        text = f"{self.gradable_share:.0%} of A-scans are gradable. Run on {self.device.upper()}."
        return f"{text} It was not retrained on this kind of scan." if self.retrained_for_scan is False else text
