"""Is one eye's field getting worse? The verdict, and the four criteria of Shi et al. 2023."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.field import VisualField
from oct_studio.core.patient import EyeRecord
from oct_studio.measure.perimetry import with_date_and_age
from oct_studio.measure.perimetry.events import EventLevel, Flag
from oct_studio.measure.perimetry.series import FieldSeries, Projection
from oct_studio.measure.progression.function import FieldTest, Function, assess_function
from oct_studio.measure.progression.verdict import Call, Level, judge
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


@dataclass(frozen=True)
class ProgressionRecord:
    """What `fields progression` prints. docs/reference/commands.md describes the keys."""

    verdict: Level
    p_value: float | None
    progressing: dict[str, bool]
    fields: int
    left_out: int
    left_out_because: list[str]
    years: float
    md_db_per_year: float
    md_interval_db_per_year: tuple[float, float]
    md_p_value: float
    vfi_per_year: float
    vfi_p_value: float
    falling_points: int
    event: EventLevel | None
    confirmed_points: int
    projection: Projection | None


@dataclass(frozen=True, eq=False)
class Progression:
    """What a series of any length shows."""

    function: Function

    @cached_property
    def series(self) -> FieldSeries:
        left_out = {test.field: f"{reason.rstrip('.')}." for test, reason in self.function.left_out.items()}
        return replace(self.function.series, left_out=left_out)

    @cached_property
    def call(self) -> Call:
        """By the rule that the Change and Patient pages apply to an eye without scans."""
        return judge(None, self.function).whole

    @cached_property
    def point_trends(self) -> list[Trend | None]:
        """Of each of the 54 total deviations, in dB a year."""
        years, is_long_enough = self.series.years, self.series.is_long_enough
        return [Trend.through(years, column) if is_long_enough else None for column in self.series.total_db.T]

    @property
    def falling_points(self) -> np.ndarray:
        return np.array([_falls(trend, _FAST_DB) for trend in self.point_trends])

    @property
    def labels(self) -> dict[str, bool]:
        """Whether each of `CRITERIA` is met."""
        md, vfi = self.series.md_trend, self.series.vfi_trend
        met = _falls(md), _falls(md, _FAST_DB), bool(self.falling_points.sum() >= 3), _falls(vfi)
        return dict(zip(CRITERIA, met, strict=True))

    @property
    def record(self) -> ProgressionRecord:
        """Of a series that is long enough for trends."""
        series, md, vfi = self.series, self.series.md_trend, self.series.vfi_trend
        assert md is not None
        assert vfi is not None
        return ProgressionRecord(
            verdict=self.call.level,
            p_value=self.call.p_value,
            progressing=self.labels,
            fields=len(series.tests),
            left_out=len(series.left_out),
            left_out_because=[f"{when(field)}: {reason}" for field, reason in series.left_out.items()],
            years=round(float(series.years[-1]), 2),
            md_db_per_year=round(md.slope, 3),
            md_interval_db_per_year=(round(md.interval[0], 3), round(md.interval[1], 3)),
            md_p_value=md.p_value,
            vfi_per_year=round(vfi.slope, 3),
            vfi_p_value=vfi.p_value,
            falling_points=int(self.falling_points.sum()),
            event=series.event_level,
            confirmed_points=int((series.events[-1].flags >= Flag.WORSE_THRICE).sum()),
            projection=series.projection,
        )


def _falls(trend: Trend | None, least: float = 0) -> bool:
    return trend is not None and trend.slope <= least and trend.p_value < _SIGNIFICANT


def when(field: VisualField) -> str:
    return field.date or ("undated" if field.day is None else f"day {field.day:g}")


def dated_fields(exam: Exam) -> list[VisualField]:
    """The exam's tests, each with its own date and age or else with those that the exam implies."""
    return [with_date_and_age(field, exam.details) for field in exam.fields]


def followed(fields: Sequence[VisualField], record: EyeRecord) -> Progression:
    """One eye's tests, without those that its record leaves out or that come before its baseline."""
    return Progression(assess_function([FieldTest(field) for field in fields], record))


def progression_of(
    fields: Sequence[VisualField],
    min_fields: int = MIN_FIELDS,
    min_years: float = MIN_YEARS,
    record: EyeRecord | None = None,
) -> Progression:
    """Follow one eye's tests. Unreliable tests, 10-2s and copies of a test are left out.

    Args:
        fields: In any order, each with a date or a day, and with an age or its perimeter's deviations.
        min_fields: The fewest that must remain; at least four.
        min_years: The shortest time that they must span.
        record: The eye's baseline and exclusions.

    Raises:
        UserError: If the series is too short.
    """
    progression = followed(fields, record or EyeRecord())
    years, fewest = progression.series.years, max(min_fields, MIN_VISITS)
    if len(np.unique(years)) < fewest or years[-1] < min_years - 0.01:
        reasons = " ".join(f"{when(field)}: {why}" for field, why in list(progression.series.left_out.items())[:5])
        raise UserError(
            f"The criteria need {fewest} reliable 24-2 fields over {min_years:g} years. This eye has "
            f"{len(np.unique(years))} over {years.max(initial=0):.1f} years. {reasons}".strip()
        )
    return progression
