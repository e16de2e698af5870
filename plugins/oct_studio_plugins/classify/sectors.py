"""The sector classifier: logistic regressions on how far the RNFL and the rim width lie from healthy eyes'.

There is one regression for each set of measures that an exam may have. None is given the age, which only sets
what a healthy eye would measure. No weight is positive, so a thinner eye never gets a lower probability.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit

from oct_studio.measure.reference import USUAL_AGE, Norm
from oct_studio.measure.structure.profile import SCHEMES, SECTOR_NAMES
from oct_studio.measure.structure.sectors import Ring
from oct_studio.measure.workup import Workup
from oct_studio_plugins.classify.estimate import (
    NO_MACULA,
    Estimate,
    NotAssessable,
    in_probability,
    interval_of,
)

MEASURES = {"rnfl": "RNFL", "mrw": "rim width"}
#: A measure's values are its mean, then the six sectors.
NAMES = ("G", *SCHEMES["sectors"])
#: How much of the RNFL and of the rim a regression takes, the most informative first.
VARIANTS = sorted(
    (pair for pair in product(("sectors", "mean", "none"), repeat=2) if pair != ("none", "none")),
    key=lambda pair: pair.count("none"),
)
Variant = tuple[str, ...]
RNFL_SECTORS: Variant = ("sectors", "none")

_WIDTHS = np.array([width for _, width in SCHEMES["sectors"].values()]) / 360
#: A segmentation error can give any thickness, so scores count only within these bounds.
_Z_RANGE = (-7, 3)
#: The circle that the regressions learned from.
_CIRCLE_MM = 3.5


@dataclass(frozen=True)
class Sectors:
    """By measure, the values of `NAMES` in µm, NaN where unknown; and their norms, for a thickness over `scale`."""

    um: dict[str, np.ndarray]
    norms: dict[str, tuple[Norm, Norm]]
    age: float | None = None
    bmo_area_mm2: float | None = None
    scale: float = 1.0

    def z(self, measure: str, with_area: bool = True) -> np.ndarray:
        """Standard scores. An unknown age counts as the reference's usual one, and an extreme one as its nearest."""
        if measure not in self.um:
            return np.full(len(NAMES), np.nan)
        scores = []
        for norm, um in zip(self.norms[measure], np.split(self.um[measure], [1]), strict=True):
            age = float(np.clip(USUAL_AGE if self.age is None else self.age, *norm.source.ages))
            limits = norm.limits(age, self.bmo_area_mm2 if with_area else None, self.scale if measure == "rnfl" else 1)
            scores.append(limits.z(um) if limits else um * np.nan)
        return np.concatenate(scores)

    def features(self, variant: Variant) -> np.ndarray:
        """For each measure taken: the mean, or the mean, the six sectors and the worst of them."""
        parts = []
        for measure, taken in zip(MEASURES, variant, strict=True):
            # A scan that shows no rim shows no opening either.
            z = self.z(measure, with_area=variant[1] != "none").clip(*_Z_RANGE)
            parts.append({"sectors": np.append(z, z[1:].min()), "mean": z[:1], "none": z[:0]}[taken])
        return np.concatenate(parts)


@dataclass(frozen=True)
class Regression:
    """`weights` end in the constant term. Models of the first release lack their `covariance`."""

    weights: np.ndarray
    mean_eye: np.ndarray
    covariance: np.ndarray | None = None

    def log_odds(self, features: np.ndarray) -> float:
        return float(np.append(features, 1) @ self.weights)

    def interval(self, features: np.ndarray) -> tuple[float, float] | None:
        if self.covariance is None:
            return None
        terms = np.append(features, 1)
        return interval_of(self.log_odds(features), float(np.sqrt(abs(terms @ self.covariance @ terms))))


def sectors_of(workup: Workup) -> Sectors:
    """From the work-up's own circle, unless that is far from the one that the regressions learned from."""
    if workup.problem:
        raise NotAssessable(workup.problem)
    rnfl = workup.rnfl if workup.rnfl and workup.rnfl.standard_mm == _CIRCLE_MM else workup.circle(_CIRCLE_MM)
    rings: dict[str, Ring] = {name: ring for name, ring in (("rnfl", rnfl), ("mrw", workup.mrw)) if ring}
    um, norms = {}, {}
    for measure, ring in rings.items():
        mean, six = (workup.reference.norms.get(table.key) for table in (ring.mean, ring.sectors))
        if mean and six:
            um[measure] = np.array([*ring.mean.um.values(), *ring.sectors.um.values()], float)
            norms[measure] = mean, six
    if not any(np.isfinite(values[0]) for values in um.values()):
        if rnfl and rnfl.standard_mm is None:
            raise NotAssessable("The circle's diameter is unknown, or is none of the usual ones.")
        if rings and not um:
            raise NotAssessable(f"The reference {workup.reference.name} has no limits for these sectors.")
        raise NotAssessable(workup.note or "Neither the RNFL nor the rim could be measured round the disc.")
    return Sectors(um, norms, workup.details.age, workup.bmo_area_mm2, rnfl.mean.scale if rnfl else 1.0)


def title_of(variant: Variant) -> str:
    words = {"sectors": "{} by sector", "mean": "mean {}"}
    return " and ".join(
        words[taken].format(name) for name, taken in zip(MEASURES.values(), variant, strict=True) if taken in words
    )


def classify_sectors(regressions: dict[Variant, Regression], sectors: Sectors) -> Estimate:
    """By the most informative regression whose measures the eye has."""
    usable = (v for v in VARIANTS if v in regressions and np.isfinite(sectors.features(v)).all())
    if (variant := next(usable, None)) is None:
        raise NotAssessable("It lacks the measures that this model learned from.")
    features, regression = sectors.features(variant), regressions[variant]
    start, probability = (float(expit(regression.log_odds(eye))) for eye in (regression.mean_eye, features))
    moves = in_probability(regression.weights[:-1] * (features - regression.mean_eye), start, probability)

    arrays: dict[str, np.ndarray] = {}
    regions, first = np.zeros(len(SECTOR_NAMES)), 0
    for measure, taken in zip(MEASURES, variant, strict=True):
        if taken == "none":
            continue
        own = moves[first] * _WIDTHS
        if taken == "sectors":
            own += moves[first + 1 : first + 7]
            worst = moves[first + 7]
            own += worst * (np.eye(len(own))[features[first + 1 : first + 7].argmin()] if worst > 0 else _WIDTHS)
        first += 8 if taken == "sectors" else 1
        regions += own
        arrays |= {f"{measure}_sectors_um": sectors.um[measure], f"{measure}_sector_moves": own}
    notes = [NO_MACULA]
    if variant[1] == "none":
        notes.append("Without the rim width, which radials give, it is less sure.")
    named = dict(zip(SECTOR_NAMES.values(), regions.tolist(), strict=True)) if "sectors" in variant else {}
    return Estimate(probability, regression.interval(features), start, named, title_of(variant), False, notes, arrays)
