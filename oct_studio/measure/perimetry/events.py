"""Event analysis: each point of a follow-up field against two baselines, as in the Humphrey's progression analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np

from oct_studio.measure.perimetry import SEVERE_DB, Analysis
from oct_studio.measure.perimetry.field_normals import normals
from oct_studio.measure.perimetry.retest import Retest, retest

BASELINES = 2
#: How many points must be worse, on tests running, for a test to be flagged.
_FEWEST_POINTS = 3
EventLevel = Literal["none", "possible", "likely"]


class Flag(IntEnum):
    """What a point shows. The positive ones count the tests running in which it was worse than the retest limit."""

    OUT_OF_RANGE = -1
    NONE = 0
    WORSE = 1
    WORSE_TWICE = 2
    WORSE_THRICE = 3


@dataclass(frozen=True, eq=False)
class FieldEvents:
    """One follow-up test against the baselines, by each of the 54 points in right-eye order.

    Attributes:
        change_db: From the baselines' mean. NaN at the blind spot.
        flags: Each point's `Flag`. One is out of range if even blindness would be within its retest limit.
    """

    change_db: np.ndarray
    flags: np.ndarray

    @property
    def level(self) -> EventLevel:
        """`possible` if the same three points are worse on two tests running, and `likely` on three."""
        if (self.flags >= Flag.WORSE_THRICE).sum() >= _FEWEST_POINTS:
            return "likely"
        return "possible" if (self.flags >= Flag.WORSE_TWICE).sum() >= _FEWEST_POINTS else "none"


@dataclass(frozen=True, eq=False)
class Baseline:
    """The mean of two tests. Unless loss is severe, pattern deviations are followed: cataract hardly moves them."""

    deviation_db: np.ndarray
    threshold_db: np.ndarray
    md_db: float

    @classmethod
    def of(cls, tests: Sequence[Analysis]) -> "Baseline":
        md = float(np.mean([test.md_db for test in tests]))
        usual = normals("24-2").at_reference_db
        thresholds = [np.where(np.isnan(t.field.threshold_db), usual + t.total_db, t.field.threshold_db) for t in tests]
        return cls(np.mean([_followed_db(test, md) for test in tests], axis=0), np.mean(thresholds, axis=0), md)

    def change_db(self, test: Analysis) -> np.ndarray:
        return _followed_db(test, self.md_db) - self.deviation_db


def _followed_db(test: Analysis, baseline_md_db: float) -> np.ndarray:
    return test.total_db if baseline_md_db < SEVERE_DB else test.pattern_db


def events_of(tests: Sequence[Analysis], variability: Retest | None = None) -> list[FieldEvents]:
    """For each test after the first two, which are the baselines. The tests are 24-2s of one eye, in order."""
    if len(tests) <= BASELINES:
        return []
    baseline = Baseline.of(tests[:BASELINES])
    limits = (variability or retest()).limits_db(baseline.deviation_db, baseline.md_db)
    is_out_of_range = baseline.threshold_db + limits <= 0
    running, events = np.zeros(54, int), []
    for test in tests[BASELINES:]:
        change = baseline.change_db(test)
        running = np.where(change < limits, running + 1, 0)
        events.append(
            FieldEvents(change, np.where(is_out_of_range, Flag.OUT_OF_RANGE, running.clip(max=Flag.WORSE_THRICE)))
        )
    return events
