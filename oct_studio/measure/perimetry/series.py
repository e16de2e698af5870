"""One eye's fields over time: which tests count, their trends, events and projection. See docs/fields.md."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.field import VisualField
from oct_studio.measure.perimetry import Analysis, analyse, is_reliable
from oct_studio.measure.perimetry.events import EventLevel, Events, events_of
from oct_studio.measure.perimetry.permutation import permutation_p
from oct_studio.measure.statistics.trends import MIN_VISITS, Trend

#: A projection needs this many tests over this many years. It reaches as far ahead as they span, up to the last.
PROJECTION_TESTS, PROJECTION_YEARS, MOST_YEARS_AHEAD = 5, 2.0, 5.0
#: Ages are often whole years, and rounded in different ways.
_AGE_SLACK = 2
MD_RANGE_DB, VFI_RANGE = (-35.0, 5.0), (0.0, 100.0)


@dataclass(frozen=True)
class Projection:
    """Where the trends lead if nothing changes. The intervals are the lines' own, at 95%.

    Attributes:
        years_ahead: From the last test.
        age: The patient's age by then, if it is known.
    """

    years_ahead: float
    age: float | None
    md_db: float
    md_interval_db: tuple[float, float]
    vfi: float
    vfi_interval: tuple[float, float]


@dataclass(frozen=True, eq=False)
class FieldSeries:
    """The tests of one eye that are followed, as `follow` gives them. The first two are the baselines.

    Attributes:
        fields: The tests as they were given, in order of time.
        tests: Their analyses.
        years: Their times, from the first.
        left_out: Every other test, with the reason in a clinic's words.
    """

    fields: list[VisualField]
    tests: list[Analysis]
    years: np.ndarray
    left_out: dict[VisualField, str]

    @property
    def total_db(self) -> np.ndarray:
        """`(test, 54)` total deviations."""
        return np.array([test.total_db for test in self.tests]).reshape(-1, 54)

    @property
    def is_long_enough(self) -> bool:
        """Whether there are trends and a p-value: they need tests of four different days."""
        return len(np.unique(self.years)) >= MIN_VISITS

    @cached_property
    def md_trend(self) -> Trend | None:
        """In dB a year."""
        return self._trend([test.md_db for test in self.tests])

    @cached_property
    def vfi_trend(self) -> Trend | None:
        """In percent a year."""
        return self._trend([test.vfi for test in self.tests])

    def _trend(self, values: Sequence[float | None]) -> Trend | None:
        return Trend.through(self.years, np.array(values, float)) if self.is_long_enough else None

    @cached_property
    def p_value(self) -> float | None:
        """Of the permutation test for a steady loss, or a confirmed step, at any of the points."""
        return permutation_p(self.years, self.total_db) if self.is_long_enough else None

    @cached_property
    def events(self) -> list[Events]:
        """One for each test after the two baselines."""
        return events_of(self.tests)

    @property
    def event_level(self) -> EventLevel | None:
        """That of the last test. None if there are only baselines."""
        return self.events[-1].level if self.events else None

    @property
    def first_age(self) -> float | None:
        """The age at the first test, from all the ages that are known."""
        ages = [f.age - years for f, years in zip(self.fields, self.years, strict=True) if f.age is not None]
        return float(np.median(ages)) if ages else None

    def check_one_person(self) -> None:
        """Refuse ages that fall, or that rise faster than time: those of several people. A constant age passes."""
        aged = [(f.age, years) for f, years in zip(self.fields, self.years, strict=True) if f.age is not None]
        for (age, years), (next_age, next_years) in itertools.pairwise(aged):
            if not -_AGE_SLACK <= next_age - age <= next_years - years + _AGE_SLACK:
                raise UserError(
                    f"The age goes from {age:g} to {next_age:g} in {next_years - years:.1f} years, so these tests are "
                    "not one person's. Give each person a code in a column named patient."
                )

    @cached_property
    def projection(self) -> Projection | None:
        """None without five tests over two years."""
        md, vfi = self.md_trend, self.vfi_trend
        if not (md and vfi and len(self.tests) >= PROJECTION_TESTS and self.years[-1] >= PROJECTION_YEARS - 0.01):
            return None
        ahead = min(float(self.years[-1]), MOST_YEARS_AHEAD)
        then = float(self.years[-1]) + ahead
        age = None if self.first_age is None else self.first_age + then
        return Projection(ahead, age, *_projected(md, then, MD_RANGE_DB), *_projected(vfi, then, VFI_RANGE))


def _projected(trend: Trend, years: float, limits: tuple[float, float]) -> tuple[float, tuple[float, float]]:
    (value,), (reach,) = trend.at(np.array([years]))
    low, middle, high = np.clip([value - reach, value, value + reach], *limits).tolist()
    return middle, (low, high)


def follow(
    fields: Sequence[VisualField], leave_out: Collection[VisualField] = (), baseline: str | float | None = None
) -> FieldSeries:
    """The series of one eye's reliable 24-2 tests. It may be empty.

    Args:
        fields: In any order. Each needs an age or its perimeter's deviations, and a date or a day.
        leave_out: Those of them that the user does not want counted.
        baseline: A new start, as after surgery: a date as YYYY-MM-DD, or a day if the tests have no dates.

    Raises:
        UserError: No test has a time, some have dates and others only days, or the baseline is of the other kind.
    """
    days, start = _days(fields, baseline)
    left_out: dict[VisualField, str] = {}
    analyses: dict[VisualField, Analysis] = {}
    seen: set[bytes] = set()
    for field in sorted(dict.fromkeys(fields), key=lambda field: days.get(field, np.inf)):
        values = field.threshold_db.tobytes() + field.deviation_db.tobytes()
        if (field.threshold_db <= 0).all():  # Only a blind eye gives the same values on two days.
            values += repr(days.get(field)).encode()
        if reason := _why_not(field, leave_out, days.get(field), start):
            left_out[field] = reason
        elif values in seen:
            left_out[field] = "It is a copy of another test."
        elif analysis := analyse(field):
            analyses[field] = analysis
        else:
            left_out[field] = "It needs the patient's age, and nine tenths of its points."
        if field in analyses or field in leave_out:
            seen.add(values)
    years = np.array([days[field] for field in analyses]) / 365.25
    return FieldSeries(list(analyses), _on_one_scale(list(analyses.values())), years - years[:1], left_out)


def _why_not(field: VisualField, leave_out: Collection[VisualField], day: float | None, start: float) -> str | None:
    if field in leave_out:
        return "It was left out by hand."
    if field.pattern != "24-2":
        return f"It is a {field.pattern}."
    if day is None:
        return "It has no date."
    if day < start:
        return "It is from before the baseline."
    return "It is unreliable." if is_reliable(field) is False else None


def _days(fields: Sequence[VisualField], baseline: str | float | None) -> tuple[dict[VisualField, float], float]:
    """The day of each test that has one, and that of the baseline."""
    dated = {field: _day_of(field.date) for field in fields if field.date}
    counted = {field: field.day for field in fields if field.day is not None}
    by_date = counted.keys() <= dated.keys()
    if (fields and not dated and not counted) or not (by_date or dated.keys() <= counted.keys()):
        raise UserError("Every test of a series needs a date, or every test a day.")
    days = dated if by_date else counted
    if baseline is None or baseline == "" or not fields:
        return days, -np.inf
    if isinstance(baseline, str) != by_date:
        raise UserError(f"The baseline must be a {'date' if by_date else 'day'}, as these tests' times are.")
    return days, _day_of(baseline) if isinstance(baseline, str) else baseline


def _day_of(date: str) -> float:
    return float(np.datetime64(date, "D").astype(int))


def _on_one_scale(tests: list[Analysis]) -> list[Analysis]:
    """A perimeter's normal values differ from ours, so a series in which only some tests have its deviations would
    show a step. Then all are taken from their thresholds, if they can be."""
    if len({bool(np.isfinite(test.field.deviation_db).any()) for test in tests}) < 2:
        return tests
    anew = [analyse(replace(test.field, deviation_db=test.field.deviation_db * np.nan)) for test in tests]
    return [test for test in anew if test] if all(anew) else tests
