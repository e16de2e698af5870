"""The sector classifier: logistic regressions on how far the RNFL and the rim width lie from healthy eyes'.

There is one regression for each set of measures that an exam may have. None is given the age, which only sets
what a healthy eye would measure.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit

from oct_studio.measure.reference import USUAL_AGE, Norm
from oct_studio.measure.structure.profile import SCHEMES
from oct_studio.measure.structure.sectors import Ring
from oct_studio.measure.workup import Workup
from oct_studio_plugins.classify.verdict import NO_MACULA, REGIONS, NotAssessable, Verdict, in_probability

MEASURES = {"rnfl": "RNFL", "mrw": "rim width"}
#: A measure's values are its mean, then the six sectors.
NAMES = ("G", *SCHEMES["sectors"])
#: How much of the RNFL and of the rim a regression takes, the most informative first.
VARIANTS = sorted(
    (pair for pair in product(("sectors", "mean", "none"), repeat=2) if pair != ("none", "none")),
    key=lambda pair: pair.count("none"),
)
Variant = tuple[str, ...]

_WIDTHS = np.array([width for _, width in SCHEMES["sectors"].values()]) / 360
#: A segmentation error can give any thickness, so scores count only within these bounds.
_Z_RANGE = (-7, 3)
_REGULARISATION = 20.0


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


def sectors_of(work: Workup) -> Sectors:
    rnfl = work.circle(3.5)
    rings: dict[str, Ring] = {name: ring for name, ring in (("rnfl", rnfl), ("mrw", work.mrw)) if ring}
    um, norms = {}, {}
    for measure, ring in rings.items():
        mean, six = (work.reference.norms.get(table.key) for table in (ring.mean, ring.sectors))
        if mean and six:
            um[measure] = np.array([*ring.mean.um.values(), *ring.sectors.um.values()], float)
            norms[measure] = mean, six
    if not any(np.isfinite(values[0]) for values in um.values()):
        if rnfl and rnfl.standard_mm is None:
            raise NotAssessable("The circle's diameter is unknown, or is none of the usual ones.")
        raise NotAssessable(work.note or "Neither the RNFL nor the rim could be measured round the disc.")
    return Sectors(um, norms, work.details.age, work.bmo_area_mm2, rnfl.mean.scale if rnfl else 1.0)


def title_of(variant: Variant) -> str:
    words = {"sectors": "{} by sector", "mean": "mean {}"}
    return " and ".join(
        words[taken].format(name) for name, taken in zip(MEASURES.values(), variant, strict=True) if taken in words
    )


def fit(features: np.ndarray, glaucoma: np.ndarray) -> np.ndarray:
    """Two rows, the weights and the mean eye, each ending in the constant term."""
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(C=1 / _REGULARISATION, solver="newton-cholesky").fit(features, glaucoma)
    return np.stack([np.append(fitted.coef_, fitted.intercept_), np.append(features.mean(axis=0), 1)])


def probability_of(regression: np.ndarray, features: np.ndarray) -> np.ndarray:
    return np.asarray(expit(features @ regression[0, :-1] + regression[0, -1]))


def leave_one_out(features: np.ndarray, glaucoma: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Each eye's probability by a regression that saw no eye of its patient."""
    scores = np.empty(len(patients))
    for patient in np.unique(patients):
        own = patients == patient
        scores[own] = probability_of(fit(features[~own], glaucoma[~own]), features[own])
    return scores


def judge(regressions: dict[Variant, np.ndarray], sectors: Sectors) -> Verdict:
    usable = (v for v in VARIANTS if v in regressions and np.isfinite(sectors.features(v)).all())
    if (variant := next(usable, None)) is None:
        raise NotAssessable("It lacks the measures that this model learned from.")
    features, regression = sectors.features(variant), regressions[variant]
    start, probability = (float(probability_of(regression, eye)) for eye in (regression[1, :-1], features))
    moves = in_probability(regression[0, :-1] * (features - regression[1, :-1]), start, probability)

    arrays: dict[str, np.ndarray] = {}
    regions, first = np.zeros(len(REGIONS)), 0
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
    notes = [NO_MACULA] + ["Without the rim width, which radials give, it is less sure."] * (variant[1] == "none")
    named = dict(zip(REGIONS.values(), regions.tolist(), strict=True)) if "sectors" in variant else {}
    return Verdict(probability, start, named, title_of(variant), False, notes, arrays)
