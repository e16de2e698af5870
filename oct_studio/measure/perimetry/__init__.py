"""A visual field's deviations, indices and criteria, as a perimeter's printout has them. See docs/methods/fields.md."""

import datetime
import itertools
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from oct_studio.core.exam import Details, Exam
from oct_studio.core.field import POINTS_DEG, SCORED, FieldPattern, VisualField
from oct_studio.measure.perimetry.field_normals import NORMAL, Normals, level_of, normals

#: The highest error rates of a reliable test (Shi et al. 2023).
RELIABLE_UP_TO = {"fixation_losses": 0.33, "false_positives": 0.2, "false_negatives": 0.2}
#: Below this mean deviation too few points are healthy for a pattern deviation to mean anything.
SEVERE_DB = -20.0
OUTSIDE = "outside normal limits"

_UPPER_ZONES = ((22, 23, 24), (13, 14, 15, 16), (11, 12, 19, 20, 21), (1, 2, 5, 6, 7, 8), (3, 4, 9, 10))
#: The weights of the visual field index, by the eccentricity in degrees that each ring reaches.
_RINGS = {5: 3.29, 13: 1.28, 18: 0.79, 23: 0.57, 28: 0.45}
_FEWEST_KNOWN = 0.9


@dataclass(frozen=True, eq=False)
class Analysis:
    """Arrays are by point, in right-eye order, and NaN at the blind spot.

    Each `_p` is a level in percent: 0.5, 1, 2 or 5, or 100 within normal limits. The clusters mark the points
    of any three that meet the criterion. A 10-2 has no `vfi` and no `hemifield`.
    """

    field: VisualField
    total_db: np.ndarray
    pattern_db: np.ndarray
    total_p: np.ndarray
    pattern_p: np.ndarray
    md_db: float
    md_p: float
    psd_db: float
    psd_p: float
    vfi: float | None
    hemifield: str | None
    total_cluster: np.ndarray
    pattern_cluster: np.ndarray

    @property
    def is_severe(self) -> bool:
        return self.md_db < SEVERE_DB

    @property
    def criteria(self) -> dict[str, bool]:
        """Whether the field is abnormal by each criterion of Muhammad et al. 2017."""
        met = {"md": self.md_p <= 5, "psd": self.psd_p <= 5}
        if self.hemifield:
            met |= {"ght": self.hemifield == OUTSIDE, "psd_or_ght": met["psd"] or self.hemifield == OUTSIDE}
        return {**met, "cluster": bool(self.total_cluster.any() or self.pattern_cluster.any())}

    @property
    def values(self) -> dict[str, Any]:
        """As plain data. Lists leave out the blind spot."""
        arrays = {"td_db": self.total_db, "pd_db": self.pattern_db, "td_p": self.total_p, "pd_p": self.pattern_p}
        return {
            **{"md_db": round(self.md_db, 2), "md_p": self.md_p, "psd_db": round(self.psd_db, 2), "psd_p": self.psd_p},
            "vfi": None if self.vfi is None else round(self.vfi, 1),
            "hemifield": self.hemifield,
            "criteria": self.criteria,
            **{
                name: [None if np.isnan(v) else round(v, 1) for v in array[SCORED[self.field.pattern]].tolist()]
                for name, array in arrays.items()
            },
        }


def analyse(field: VisualField, age: float | None = None, reference: Normals | None = None) -> Analysis | None:
    """None if the field has neither deviations nor an age, or lacks over a tenth of its points.

    The field's own age comes before `age`, and its own deviations before ours.
    """
    reference, scored = reference or normals(field.pattern), SCORED[field.pattern]
    total, age = np.full(len(field.threshold_db), np.nan), age if field.age is None else field.age
    if np.isfinite(field.deviation_db).any():
        total[scored] = field.deviation_db[scored]
    elif age is not None:
        total[scored] = (field.threshold_db - reference.threshold_db(age))[scored]
    if np.isfinite(total).sum() < _FEWEST_KNOWN * len(scored):
        return None
    height = general_height_db(total)
    pattern = total - height
    md, psd = md_and_psd_db(total, reference.spread_db)
    total_p, pattern_p = level_of(total, reference.total_limits_db), level_of(pattern, reference.pattern_limits_db)
    vfi = hemifield = None
    if field.pattern == "24-2":
        vfi = _vfi(field, total, total_p if md < SEVERE_DB else pattern_p, reference)
        hemifield = _hemifield(zone_scores(pattern, reference.pattern_limits_db), height, reference)
    md_p, psd_p = float(level_of(md, reference.md_limits_db)), float(level_of(-psd, -reference.psd_limits_db))
    clusters = clusters_of(field.pattern, total_p), clusters_of(field.pattern, pattern_p)
    return Analysis(field, total, pattern, total_p, pattern_p, md, md_p, psd, psd_p, vfi, hemifield, *clusters)


def is_reliable(field: VisualField) -> bool | None:
    """None where no rate is too high but the false positives, the one rate that every strategy gives, are unknown."""
    stated = field.printed.get("reliability")
    if stated == "low" or any((getattr(field, name) or 0) > limit + 0.005 for name, limit in RELIABLE_UP_TO.items()):
        return False
    return None if field.false_positives is None and stated is None else True


def index_of_field(exam: Exam, pattern: FieldPattern = "24-2") -> int | None:
    """Which test goes with the exam's scans: a reliable one, nearest in date or else the last attached."""

    def distance(index: int) -> tuple[bool, float, int]:
        days = days_apart(exam.fields[index], exam)
        return is_reliable(exam.fields[index]) is False, np.inf if days is None else days, -index

    return min((i for i, field in enumerate(exam.fields) if field.pattern == pattern), key=distance, default=None)


def field_for(exam: Exam, pattern: FieldPattern = "24-2") -> VisualField | None:
    """The test that goes with the exam's scans, with the age at which it was taken."""
    index = index_of_field(exam, pattern)
    return None if index is None else with_age(exam.fields[index], exam.details)


def with_age(field: VisualField, about: Details) -> VisualField:
    """A test without an age of its own gets that of its exam, moved by the time between them."""
    if field.age is not None or about.age is None:
        return field
    return replace(field, age=about.age + (_days_after(field, about) or 0) / 365.25)


def with_date_and_age(field: VisualField, about: Details) -> VisualField:
    """An attached test has its exam's date and age, unless it has its own or is one of a series that counts days."""
    date = field.date or (about.date if field.day is None else None)
    return replace(
        with_age(field, about), date=date, eye=field.eye or about.eye, patient=about.patient or field.patient
    )


def _days_after(field: VisualField, about: Details) -> int | None:
    if not field.date or not about.date:
        return None
    return (datetime.date.fromisoformat(field.date) - datetime.date.fromisoformat(about.date)).days


def days_apart(field: VisualField, exam: Exam) -> int | None:
    return None if (days := _days_after(field, exam.details)) is None else abs(days)


def general_height_db(total_db: np.ndarray) -> float:
    """The 85th percentile: the seventh best point of a 24-2."""
    known = np.sort(total_db[np.isfinite(total_db)])
    return float(known[-int(0.15 * len(known))])


def md_and_psd_db(total_db: np.ndarray, spread_db: np.ndarray) -> tuple[float, float]:
    """Each point is weighted by the inverse of its variance in healthy eyes (Heijl et al. 1987)."""
    known = np.isfinite(total_db)
    total, variance = total_db[known], spread_db[known] ** 2
    md = float(np.average(total, weights=1 / variance))
    return md, float(np.sqrt(variance.mean() * ((total - md) ** 2 / variance).sum() / (len(total) - 1)))


def _vfi(field: VisualField, total: np.ndarray, levels: np.ndarray, reference: Normals) -> float:
    """A point within normal limits counts in full, a blind one not at all, any other by its share of normal."""
    normal = np.where(np.isnan(field.threshold_db), reference.at_reference_db, field.threshold_db - total)
    shares = np.where(levels == NORMAL, 1, 1 - np.abs(total) / normal.clip(1)).clip(0, 1)
    shares[field.threshold_db < 0] = 0
    rings = np.searchsorted(list(_RINGS), np.hypot(*POINTS_DEG["24-2"].T))
    known = np.isfinite(total)
    return 100 * float(np.average(shares[known], weights=np.array(list(_RINGS.values()))[rings][known]))


@cache
def _zones() -> np.ndarray:
    """`(hemifield, zone, point)`: each zone's points, over the root of their number."""
    points = POINTS_DEG["24-2"]
    upper = np.array([np.isin(np.arange(1, 55), zone) / np.sqrt(len(zone)) for zone in _UPPER_ZONES])
    opposite = (points[:, None] == points * (1, -1)).all(axis=-1)
    return np.stack([upper, upper @ opposite])


def zone_scores(pattern_db: np.ndarray, limits_db: np.ndarray) -> np.ndarray:
    """The hemifield test's five upper and five lower scores (Åsman and Heijl 1992)."""
    levels = level_of(pattern_db, limits_db)
    return _zones() @ np.select([levels <= 1, levels <= 2, levels <= 5], [10 * pattern_db / limits_db[1], 5, 2], 0)


def _hemifield(scores: np.ndarray, height_db: float, reference: Normals) -> str:
    (low, high), (borderline, outside, symmetric) = reference.height_limits_db, reference.zone_limits
    difference = np.abs(scores[0] - scores[1]).max()
    if height_db > high:
        return "abnormally high sensitivity"
    if difference > outside or scores.min(axis=0).max() > symmetric:
        return OUTSIDE
    if difference > borderline:
        return "borderline and general reduction" if height_db < low else "borderline"
    return "general reduction" if height_db < low else "within normal limits"


@cache
def _triples(pattern: FieldPattern) -> np.ndarray:
    """Every three neighbours in one hemifield; in a 24-2, with at most one on the edge."""
    points, step = POINTS_DEG[pattern], 6 if pattern == "24-2" else 2
    apart = np.abs(points[:, None] - points)
    touch = (apart.max(axis=-1) == step) & (points[:, None, 1] * points[:, 1] > 0)
    on_edge = ((apart.sum(axis=-1) == step).sum(axis=1) < 4) & (pattern == "24-2")
    around = ((i, pair) for i, row in enumerate(touch) for pair in itertools.combinations(np.flatnonzero(row), 2))
    triples = np.array([(i, *pair) for i, pair in around])
    return triples[on_edge[triples].sum(axis=1) <= 1]


def clusters_of(pattern: FieldPattern, levels: np.ndarray) -> np.ndarray:
    """Which points are among three neighbours at 5, 5 and 1% or at 5, 2 and 2%, or worse."""
    triples = _triples(pattern)
    worst, middle, best = np.sort(levels[triples], axis=1).T
    return np.isin(np.arange(len(levels)), triples[(best <= 5) & ((worst <= 1) | (middle <= 2))])
