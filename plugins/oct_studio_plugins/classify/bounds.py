"""Hold the probability of a classifier that learned from simulated eyes to what real eyes bear out."""

import math
from dataclasses import dataclass

from scipy.special import expit, logit

from oct_studio_plugins.classify.estimate import interval_of


@dataclass(frozen=True)
class Bounds:
    """Each probability is what a real likelihood ratio gives at the map classifier's prevalence.

    Attributes:
        lowest: From the real maps that it did not flag.
        highest_alone: From the real maps that it flagged.
        highest: From the real scans that the regression on RNFL sectors scores highest.
        log_odds_sd: The standard error of the real maps' log likelihood ratios.
    """

    lowest: float
    highest_alone: float
    highest: float
    log_odds_sd: float

    def apply(self, probability: float, sectors_log_odds: float | None = None) -> tuple[float, tuple[float, float]]:
        """Squeeze the log odds smoothly between the bounds. No eye crosses one half, so no flag changes.

        Args:
            probability: The forest's.
            sectors_log_odds: What the regression that learned from real eyes makes of this eye's circle. The
                result passes `highest_alone` only as far as this does.

        Returns:
            The probability and its 95% interval.
        """
        log_odds = logit(probability)
        supported = min(-math.inf if sectors_log_odds is None else sectors_log_odds, logit(self.highest))
        limit = max(logit(self.highest_alone), supported) if log_odds > 0 else -logit(self.lowest)
        bounded = limit * math.tanh(log_odds / limit)
        return float(expit(bounded)), interval_of(bounded, self.log_odds_sd)

    def __post_init__(self) -> None:
        if not 0 < self.lowest < 0.5 < self.highest_alone < 1:
            raise ValueError("the bounds must lie on each side of one half")
