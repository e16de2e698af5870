"""The four progression criteria of Shi et al. 2023, on one eye's series of 24-2 fields."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.field import VisualField
from oct_studio.measure.perimetry import analyse, is_reliable, with_age
from oct_studio.measure.statistics.trends import MIN_VISITS, Trend

CRITERIA = {
    "md": "MD falls",
    "md_fast": "MD falls 1 dB a year or more",
    "td_pointwise": "Three points fall 1 dB a year or more",
    "vfi": "VFI falls",
}
#: The shortest series that the paper labels.
MIN_FIELDS, MIN_YEARS = 5, 4.0
_SIGNIFICANT, _FAST_DB = 0.05, -1.0


@dataclass(frozen=True, eq=False)
class Progression:
    """`series`, `slopes` (a year) and two-sided `p_values` have a column for MD, for VFI, and for each of 54 points."""

    years: np.ndarray
    series: np.ndarray
    slopes: np.ndarray
    p_values: np.ndarray
    left_out: int

    @property
    def falling_points(self) -> np.ndarray:
        return ((self.slopes <= _FAST_DB) & (self.p_values < _SIGNIFICANT))[2:]

    @property
    def labels(self) -> dict[str, bool]:
        md, vfi = ((self.slopes < 0) & (self.p_values < _SIGNIFICANT))[:2]
        met = md, md and self.slopes[0] <= _FAST_DB, self.falling_points.sum() >= 3, vfi
        return dict(zip(CRITERIA, map(bool, met), strict=True))

    @property
    def values(self) -> dict[str, Any]:
        return {
            "progressing": self.labels,
            "fields": len(self.years),
            "left_out": self.left_out,
            "years": round(float(self.years[-1]), 2),
            "md_db_per_year": round(float(self.slopes[0]), 3),
            "md_p_value": float(self.p_values[0]),
            "vfi_per_year": round(float(self.slopes[1]), 3),
            "vfi_p_value": float(self.p_values[1]),
            "falling_points": int(self.falling_points.sum()),
        }


def dated_fields(exam: Exam) -> list[VisualField]:
    """The exam's tests, each with its own date and age or else with those that the exam implies."""
    about = exam.details
    return [
        replace(
            with_age(field, exam),
            date=field.date or (about.date if field.day is None else None),
            eye=field.eye or about.eye,
            patient=about.patient or field.patient,
        )
        for field in exam.fields
    ]


def _years(fields: Sequence[VisualField]) -> np.ndarray:
    if all(field.date for field in fields):
        days = np.array([field.date for field in fields], "datetime64[D]").astype(float)
    elif all(field.day is not None for field in fields):
        days = np.array([field.day for field in fields])
    else:
        raise UserError("Every test of a series needs a date, or every test a day.")
    return np.asarray(days / 365.25)


def progression_of(
    fields: Sequence[VisualField], min_fields: int = MIN_FIELDS, min_years: float = MIN_YEARS
) -> Progression:
    """Unreliable tests, 10-2s and repeated copies of a test are left out. Too short a series is refused."""
    distinct = {(f.date, f.day, f.threshold_db.tobytes(), f.deviation_db.tobytes()): f for f in fields}.values()
    tests = [field for field in distinct if field.pattern == "24-2"]
    analyses = [found for field in tests if is_reliable(field) is not False and (found := analyse(field))]
    years = _years([analysis.field for analysis in analyses])
    span, fewest = float(np.ptp(years)) if analyses else 0.0, max(min_fields, MIN_VISITS)
    if len(np.unique(years)) < fewest or span < min_years - 0.01:
        raise UserError(
            f"The criteria need {fewest} reliable 24-2 fields over {min_years:g} years, each with an age or "
            f"deviations. This eye has {len(np.unique(years))} over {span:.1f} years."
        )
    order = np.argsort(years)
    series = np.array([[analysis.md_db, analysis.vfi, *analysis.total_db] for analysis in analyses])[order]
    years = years[order] - years.min()
    trends = [Trend.through(years, column) for column in series.T]
    slopes, p_values = np.array([(trend.slope, trend.p_value) if trend else (np.nan, np.nan) for trend in trends]).T
    return Progression(years, series, slopes, p_values, len(tests) - len(analyses))
