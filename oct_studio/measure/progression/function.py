"""Is this eye's visual field getting worse? Its tests, as the patient record chooses among them."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oct_studio.core.field import VisualField
from oct_studio.core.patient import EyeRecord
from oct_studio.measure.perimetry import Analysis, analyse, is_reliable
from oct_studio.measure.perimetry.series import FieldSeries, follow
from oct_studio.measure.progression.series import BEFORE_BASELINE, REPEATED, reason_by_hand, years_between
from oct_studio.measure.statistics.trends import MIN_VISITS, Trend

UNRELIABLE, UNDATED, OTHER_TIME = "Unreliable", "No date", "Timed in another way"
#: A last test with this many points worse than the retest limit is an event, before any other has confirmed it.
_MANY_POINTS = 9


@dataclass(frozen=True, eq=False)
class FieldTest:
    """A visual field, and where it came from: `name`, `path` and `number` are as in `ScanSummary`."""

    field: VisualField
    name: str = ""
    path: str = ""
    number: int | None = None

    @cached_property
    def key(self) -> str:
        """Its date or day, and a checksum of its values to a dB. The patient record names it by this."""
        field = self.field
        values = field.threshold_db if np.isfinite(field.threshold_db).any() else field.deviation_db
        checksum = zlib.crc32(np.rint(np.nan_to_num(values, nan=99)).astype("<i2").data)
        return f"{field.date or field.day} {checksum:08x}"

    @property
    def day(self) -> float | None:
        """From 1970, or as its table counts."""
        return float(np.datetime64(self.field.date, "D").astype(float)) if self.field.date else self.field.day


@dataclass(frozen=True, eq=False)
class Function:
    """All that an eye's fields say.

    Attributes:
        tests: All that were given, in order of time.
        left_out: Why each of those that are not `used` is not.
        series: Those that are, with their trends, events and projection.
        typed: By date, the MDs that were typed or listed. They are followed if the tests are too few, and they are not.
    """

    tests: list[FieldTest]
    left_out: dict[FieldTest, str]
    series: FieldSeries
    typed: dict[str, float]

    @cached_property
    def used(self) -> list[FieldTest]:
        return [test for test in self.tests if test not in self.left_out]

    @cached_property
    def analyses(self) -> dict[FieldTest, Analysis]:
        """Of each test that can be scored, used or not."""
        others = {test: analysis for test in self.left_out if (analysis := analyse(test.field))}
        return others | dict(zip(self.used, self.series.tests, strict=True))

    @cached_property
    def typed_trend(self) -> Trend | None:
        """None unless the typed MDs are what is followed."""
        years = np.array([years_between(min(self.typed), date) for date in self.typed])
        return None if self.series.is_long_enough else Trend.through(years, np.array(list(self.typed.values())))

    @property
    def p_value(self) -> float | None:
        return self.typed_trend.p_below(0) if self.typed_trend else self.series.p_value

    @property
    def has_event(self) -> bool:
        """Whether the last test is flagged against the baselines."""
        return any(last.level != "none" or (last.flags > 0).sum() >= _MANY_POINTS for last in self.series.events[-1:])


def assess_function(tests: Sequence[FieldTest], record: EyeRecord) -> Function:
    """Follow one eye's fields, in any order. Those with dates are followed, unless only those with days are enough."""
    tests = sorted(tests, key=lambda test: (not test.field.date, test.day or 0))
    left_out: dict[FieldTest, str] = {}
    start, keys = max(record.start, record.field_baseline), set()
    for test in tests:
        if reason := reason_by_hand(record.fields_left_out, test.key, test.field.date):
            left_out[test] = reason
        elif test.key in keys:
            left_out[test] = REPEATED
        elif is_reliable(test.field) is False:
            left_out[test] = UNRELIABLE
        elif test.day is None or (test.field.date or "") < start:
            left_out[test] = BEFORE_BASELINE if test.field.date else UNDATED
        keys.add(test.key)
    timed = [[t for t in tests if t not in left_out and bool(t.field.date) == dated] for dated in (True, False)]
    timed.sort(key=lambda group: -min(sum(test.field.pattern == "24-2" for test in group), MIN_VISITS))
    series = follow([test.field for test in timed[0]])
    left_out |= dict.fromkeys(timed[1], OTHER_TIME)
    left_out |= {test: series.left_out[test.field] for test in timed[0] if test.field in series.left_out}
    notes = (note for note in record.notes if note.date >= start and note.date not in record.fields_left_out)
    typed = dict(sorted((note.date, note.md_db) for note in notes if note.md_db is not None))
    return Function(tests, left_out, series, typed)
