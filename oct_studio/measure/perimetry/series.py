"""One eye's fields over time: which tests count, their trends, events and projection. See docs/methods/fields.md."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oct_studio.core.field import VisualField
from oct_studio.measure.perimetry import Analysis, analyse, is_reliable
from oct_studio.measure.perimetry.events import EventLevel, FieldEvents, events_of
from oct_studio.measure.perimetry.permutation import permutation_p
from oct_studio.measure.statistics.trends import MIN_VISITS, Trend

#: A projection needs this many tests over this many years. It reaches as far ahead as they span, up to the last.
PROJECTION_TESTS, PROJECTION_YEARS, MOST_YEARS_AHEAD = 5, 2.0, 5.0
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
    def events(self) -> list[FieldEvents]:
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


def follow(fields: Sequence[VisualField]) -> FieldSeries:
    """The series of one eye's reliable 24-2 tests. It may be empty.

    `progression.function.assess_function` first applies the patient record's baseline and exclusions.

    Args:
        fields: In any order, each with an age or its perimeter's deviations. If any has a date, their dates are
            their times; otherwise their days are.
    """
    days = {field: float(np.datetime64(field.date, "D").astype(int)) for field in fields if field.date}
    days = days or {field: field.day for field in fields if field.day is not None}
    left_out: dict[VisualField, str] = {}
    analyses: dict[VisualField, Analysis] = {}
    seen: set[bytes] = set()
    for field in sorted(dict.fromkeys(fields), key=lambda field: days.get(field, np.inf)):
        values = field.threshold_db.tobytes() + field.deviation_db.tobytes()
        if (field.threshold_db <= 0).all():  # Only a blind eye gives the same values on two days.
            values += repr(days.get(field)).encode()
        if field.pattern != "24-2":
            left_out[field] = f"It is a {field.pattern}."
        elif field not in days:
            left_out[field] = "It has no date."
        elif is_reliable(field) is False:
            left_out[field] = "It is unreliable."
        elif values in seen:
            left_out[field] = "It is a copy of another test."
        elif analysis := analyse(field):
            analyses[field] = analysis
            seen.add(values)
        else:
            left_out[field] = "It needs the patient's age, and nine tenths of its points."
    years = np.array([days[field] for field in analyses]) / 365.25
    return FieldSeries(list(analyses), _on_one_scale(list(analyses.values())), years - years[:1], left_out)


def _on_one_scale(tests: list[Analysis]) -> list[Analysis]:
    """If only some have the perimeter's deviations, use thresholds for all: two sets of normal values make a step."""
    if len({bool(np.isfinite(test.field.deviation_db).any()) for test in tests}) < 2:
        return tests
    anew = [analyse(replace(test.field, deviation_db=test.field.deviation_db * np.nan)) for test in tests]
    return [test for test in anew if test] if all(anew) else tests
