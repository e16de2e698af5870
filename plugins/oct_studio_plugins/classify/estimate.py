"""What either classifier works out for one eye, and how that is shared among the regions of the disc."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from oct_studio.measure.structure.profile import SCHEMES, SECTOR_NAMES

NO_MACULA = "The macula was not assessed."


class NotAssessable(Exception):
    """Says what the exam lacks. It is a result, not an error."""


@dataclass(frozen=True)
class Estimate:
    """A probability with its 95% interval, where the model has one.

    `regions` are what each added to `start`, the probability of an eye of which nothing is known. `reads` names what
    was looked at, and `arrays` are for the figure.
    """

    probability: float
    interval: tuple[float, float] | None
    start: float
    regions: dict[str, float]
    reads: str
    macula_assessed: bool = False
    notes: list[str] = field(default_factory=list)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)


def interval_of(log_odds: float, sd: float) -> tuple[float, float]:
    """The 95% interval of a probability, from its log odds and their standard error."""
    return float(expit(log_odds - 1.96 * sd)), float(expit(log_odds + 1.96 * sd))


def in_probability(moves: np.ndarray, start: float, probability: float) -> np.ndarray:
    """Moves of a vote or of log odds, scaled so that they lead from `start` to `probability`."""
    total = float(moves.sum())
    return moves * ((probability - start) / total if abs(total) > 1e-6 else 0)


def by_region(
    moves: np.ndarray, bundles_deg: np.ndarray, knows_superior: bool, knows_temporal: bool
) -> dict[str, float]:
    """Sums by the sector at which bundles enter the disc, as far as the directions are known."""
    if not knows_superior:
        return {}
    if not knows_temporal:
        return {"superior": float(moves[bundles_deg < 180].sum()), "inferior": float(moves[bundles_deg >= 180].sum())}
    return {
        SECTOR_NAMES[name]: float(moves[(bundles_deg - middle + width / 2) % 360 < width].sum())
        for name, (middle, width) in SCHEMES["sectors"].items()
    }
