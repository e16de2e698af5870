"""Is this eye's visual field getting worse? A permutation test over its points, and a test for a confirmed step."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oct_studio.core.field import VisualField
from oct_studio.core.patient import EyeRecord
from oct_studio.measure import perimetry
from oct_studio.measure.perimetry import Analysis
from oct_studio.measure.progression.series import BEFORE_BASELINE, BY_USER, OTHER_EYE, OTHER_KIND, REPEATED, SAME_DAY
from oct_studio.measure.statistics.trends import MIN_VISITS, Trend, along, mean_known, rotation_p, some_of, with_share

UNRELIABLE, UNSCORED, UNDATED = "Unreliable", "No age or too few points", "No date"
MAX_TESTS = 300
#: The share of the false alarms that the step's test gets. It overlaps the other, so the sum may pass 1.
_SHARES = {"steady": 0.98, "step": 0.04}
#: The evidence is tuned to a tenth of the points falling by two SDs.
_POOL = some_of(0.1, 2.0)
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
    """

    tests: list[FieldTest]
    left_out: dict[FieldTest, str]
    analyses: dict[FieldTest, Analysis]
    p_values: dict[str, float]
    falls: np.ndarray | None = None
    event: int = 0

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
    def md_trend(self) -> Trend | None:
        return Trend.through(self.years, np.array([self.analyses[test].md_db for test in self.used]))


def years_of(tests: Sequence[FieldTest]) -> np.ndarray:
    days = np.array([test.day for test in tests], float)
    return np.asarray((days - days[:1]) / 365.25)


def assess_function(tests: Sequence[FieldTest], record: EyeRecord) -> Function:
    """Follow one eye's fields, in any order."""
    tests = sorted(tests, key=lambda test: (not test.field.date, test.day or 0, test.field.false_positives or 0))
    analyses = {test: analysis for test in tests if (analysis := perimetry.analyse(test.field))}
    function = Function(tests, _select(tests, analyses, record), analyses, {})
    if len(function.used) < MIN_VISITS:
        return function
    years, total_db = function.years, np.array([analyses[test].total_db for test in function.used])
    scores, coverage = _scores(total_db)
    courses = {"steady": -years, "step": -1.0 * (years >= years[-2])}
    p_values = {
        "steady": with_share(steady_loss_p(years, total_db), _SHARES["steady"]),
        "step": with_share(rotation_p(courses["step"], scores, coverage, _POOL), _SHARES["step"]),
    }
    course = courses[min(p_values, key=lambda name: p_values[name])]
    falls = along((course - course.mean())[None], scores, coverage)[0]
    return Function(tests, function.left_out, analyses, p_values, falls)


def steady_loss_p(years: np.ndarray, total_db: np.ndarray) -> float:
    """The p-value of steady loss at any points of `(tests, points)` total deviations, in which NaN is unknown."""
    return rotation_p(-years, *_scores(total_db), _POOL, shuffle=len(years) >= _FEWEST_TO_SHUFFLE)


def _scores(total_db: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point about its mean, in its own SDs; and where it is known. Nothing here looks at the tests' order.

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
    return apart / np.sqrt((squares + _BORROWED * pooled) / (freedom + _BORROWED)), known.clip(0.05)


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
