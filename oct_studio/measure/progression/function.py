"""Is this eye's visual field getting worse? A permutation test over its points, and a test for a confirmed step."""

import dataclasses
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oct_studio.core.field import VisualField
from oct_studio.core.patient import EyeRecord
from oct_studio.measure import perimetry
from oct_studio.measure.perimetry import Analysis
from oct_studio.measure.perimetry.events import Events, events_of
from oct_studio.measure.progression.series import (
    BEFORE_BASELINE,
    BY_USER,
    OTHER_KIND,
    REPEATED,
    SAME_DAY,
    years_between,
)
from oct_studio.measure.statistics.trends import MIN_VISITS, Trend, along, mean_known, rotation_p, some_of, with_share

UNRELIABLE, UNSCORED, UNDATED = "Unreliable", "No age or too few points", "No date"
MAX_TESTS = 300
#: Each test's share of the false alarms. They overlap, so the sum may pass 1.
_SHARES = {"steady": 1.0, "drift": 0.05, "step": 0.04}
#: Single points drift in real retests. So a fall may be drift, and takes more evidence, unless the MD falls too at
#: this one-sided p-value, and the tests span so many years.
_MD_FALLS, _DRIFT_YEARS = 0.2, 0.5
#: The evidence is tuned to this share of healthy points falling by so many SDs. Damaged points fall oftener and faster.
_FALLING_SHARE, _EFFECT = 0.1, 1.3
#: A last test with this many points worse than the retest limit is an event, before any other has confirmed it.
_MANY_POINTS = 12
#: A point's noise is judged by its own scatter, and by that of the eye's other points with the weight of so many tests.
_BORROWED = 16
#: Scatter rises by this share for each dB of loss, up to a limit, as in real retests.
_SCATTER_PER_DB, _MOST_SCATTER = 0.09, 3.5
_FEWEST_TO_SHUFFLE = 6


@dataclass(frozen=True, eq=False)
class FieldTest:
    """A visual field, and where it came from: `name`, `path` and `number` are as in `ScanSummary`."""

    field: VisualField
    name: str = ""
    path: str = ""
    number: int | None = None

    @cached_property
    def checksum(self) -> str:
        """Of its thresholds or, without any, its deviations: to a dB, so that no format changes it."""
        field = self.field
        values = field.threshold_db if np.isfinite(field.threshold_db).any() else field.deviation_db
        return f"{zlib.crc32(np.rint(np.nan_to_num(values, nan=99)).astype('<i2').data):08x}"

    @property
    def key(self) -> str:
        """Its date, or else its day, and its checksum. The patient record names it by this."""
        return f"{self.field.date or self.field.day} {self.checksum}"

    @property
    def day(self) -> float | None:
        return float(np.datetime64(self.field.date, "D").astype(float)) if self.field.date else self.field.day


@dataclass(frozen=True, eq=False)
class Function:
    """All that an eye's fields say.

    Attributes:
        tests: All that were given, in order of time.
        left_out: Why each of those that are not `used` is not, in a few words.
        analyses: Of each test that can be scored, used or not.
        p_values: Of `steady` loss and of a `step`, each corrected for its share. Empty with too few tests.
        falls: By point, how clearly it follows the likelier of those courses, in SDs.
        events: Of each used 24-2 after the two baselines.
        typed_trend: Of the MDs that were typed, if they stand in for the tests. `typed_dates` are theirs.
    """

    tests: list[FieldTest]
    left_out: dict[FieldTest, str]
    analyses: dict[FieldTest, Analysis]
    p_values: dict[str, float]
    falls: np.ndarray | None = None
    events: list[Events] = dataclasses.field(default_factory=list)
    typed_trend: Trend | None = None
    typed_dates: list[str] = dataclasses.field(default_factory=list)

    @property
    def used(self) -> list[FieldTest]:
        return [test for test in self.tests if test not in self.left_out]

    @property
    def years(self) -> np.ndarray:
        """Of each used test, from the first."""
        return years_of(self.used)

    @property
    def p_value(self) -> float | None:
        return min(self.p_values.values(), default=None)

    @property
    def has_event(self) -> bool:
        """Whether the last test is flagged against the baselines."""
        return any(last.level != "none" or (last.flags > 0).sum() >= _MANY_POINTS for last in self.events[-1:])

    @property
    def md_trend(self) -> Trend | None:
        return self.typed_trend or Trend.through(self.years, np.array([self.analyses[t].md_db for t in self.used]))


def years_of(tests: Sequence[FieldTest]) -> np.ndarray:
    days = np.array([test.day for test in tests], float)
    return np.asarray((days - days[:1]) / 365.25)


def assess_function(tests: Sequence[FieldTest], record: EyeRecord) -> Function:
    """Follow one eye's fields, in any order."""
    tests = sorted(tests, key=lambda test: (not test.field.date, test.day or 0, test.field.false_positives or 0))
    analyses = {test: analysis for test in tests if (analysis := perimetry.analyse(test.field))}
    function = Function(tests, _select(tests, analyses, record), analyses, {})
    if len(function.used) < MIN_VISITS:
        return _with_typed_mds(function, record)
    years, used = function.years, [analyses[test] for test in function.used]
    scores, coverage, pool = _scores(np.array([analysis.total_db for analysis in used]))
    courses = {"steady": -years, "step": -1.0 * (years >= years[-2])}
    steady = rotation_p(courses["steady"], scores, coverage, pool, shuffle=len(years) >= _FEWEST_TO_SHUFFLE)
    md = function.md_trend
    may_be_drift = md is None or md.p_below(0) > _MD_FALLS or years[-1] < _DRIFT_YEARS
    p_values = {
        "steady": with_share(steady, _SHARES["drift" if may_be_drift else "steady"]),
        "step": with_share(rotation_p(courses["step"], scores, coverage, pool), _SHARES["step"]),
    }
    course = courses[min(p_values, key=lambda name: p_values[name])]
    falls = along((course - course.mean())[None], scores, coverage)[0]
    events = events_of(used) if used[0].field.pattern == "24-2" else []
    return replace(function, p_values=p_values, falls=falls, events=events)


def _with_typed_mds(function: Function, record: EyeRecord) -> Function:
    """Without enough tests, the MDs that were typed or listed are followed, if those are enough."""
    start = max(record.start, record.field_baseline)
    typed = {note.date: note.md_db for note in record.notes if note.md_db is not None and note.date >= start}
    dates = sorted(typed.keys() - record.fields_left_out.keys())
    years = np.array([years_between(dates[0], date) for date in dates])
    if trend := Trend.through(years, np.array([typed[date] for date in dates], float)):
        return replace(function, p_values={"steady": trend.p_below(0)}, typed_trend=trend, typed_dates=dates)
    return function


def _scores(total_db: np.ndarray) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Each point about its mean in its own SDs, where it is known, and their pool. None looks at the tests' order.

    The test that stands furthest from the others is drawn in to where the next is, so that one bad day is no trend.
    """
    known = np.isfinite(total_db)
    middle = np.ma.median(np.ma.masked_invalid(total_db), axis=0).filled(0)
    expected = np.exp(-_SCATTER_PER_DB * middle).clip(1, _MOST_SCATTER)
    apart = (total_db - middle) / expected
    distances = np.sqrt(np.nansum(apart**2, axis=1)) + 1e-9
    apart *= np.minimum(np.sort(distances)[-2] / distances, 1)[:, None]
    apart = np.nan_to_num(apart - mean_known(apart))
    squares, freedom = np.sum(apart**2, axis=0), np.maximum(known.sum(axis=0) - 1, 1)
    pooled = max(float(np.median((squares / freedom)[known.any(axis=0)])), 0.25)
    scores = apart / np.sqrt((squares + _BORROWED * pooled) / (freedom + _BORROWED))
    return scores, known.clip(0.05), some_of(_FALLING_SHARE * expected, _EFFECT * np.sqrt(expected))


def _select(tests: list[FieldTest], analyses: dict[FieldTest, Analysis], record: EyeRecord) -> dict[FieldTest, str]:
    """The 24-2s are followed, unless only the 10-2s are enough. Likewise those with dates, before those with days."""
    left_out: dict[FieldTest, str] = {}
    start, seen = max(record.start, record.field_baseline), set()
    for test in tests:
        field = test.field
        # Two tests of a blind eye can agree at every point.
        is_varied = test in analyses and np.nanmax(analyses[test].total_db) > -15
        copy = test.checksum if is_varied else test.key
        if test.key in record.fields_left_out or field.date in record.fields_left_out:
            left_out[test] = BY_USER
        elif test not in analyses or test.day is None:
            left_out[test] = UNDATED if test in analyses else UNSCORED
        elif copy in seen:
            left_out[test] = REPEATED
        else:
            seen.add(copy)
            if perimetry.is_reliable(field) is False:
                left_out[test] = UNRELIABLE
            elif start and (field.date or "") < start:
                left_out[test] = BEFORE_BASELINE if field.date else UNDATED

    def kind(test: FieldTest) -> tuple[bool, bool]:
        return test.field.pattern == "24-2", bool(test.field.date)

    counts = Counter(kind(test) for test in tests if test not in left_out)
    followed = max(counts, key=lambda each: (min(counts[each], MIN_VISITS), each), default=(True, True))
    days = set()
    for test in (test for test in tests if test not in left_out):
        if kind(test) != followed:
            left_out[test] = UNDATED if kind(test) == (followed[0], False) else OTHER_KIND
        elif test.day in days:
            left_out[test] = SAME_DAY
        days |= set() if test in left_out else {test.day}
    return left_out
