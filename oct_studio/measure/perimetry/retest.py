"""How much the points of a stable 24-2 vary between tests. `benchmarks/field_progression.py` fits the values."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from oct_studio.core.field import POINTS_DEG

#: The total deviations at which a point's SD is tabled, and the baseline deviations at which its limit is.
SD_KNOTS_DB = np.array([-32.0, -26, -20, -14, -10, -7, -4, -1, 2])
LIMIT_KNOTS_DB = np.array([-16.0, -12, -9, -6, -3, -1, 2])
_ECCENTRICITY_DEG = np.hypot(*POINTS_DEG["24-2"].T)


@dataclass(frozen=True, eq=False)
class Retest:
    """Test-retest variability.

    Attributes:
        sd_db: The SD of a point between tests, at each of `SD_KNOTS_DB`.
        limit_weights: The weights of `limit_terms` in a quantile regression for the 5th percentile of change.
    """

    sd_db: np.ndarray
    limit_weights: np.ndarray

    def point_sd_db(self, total_db: np.ndarray) -> np.ndarray:
        """The SD between tests of points with these mean total deviations."""
        return np.interp(total_db, SD_KNOTS_DB, self.sd_db)

    def limits_db(self, baseline_db: np.ndarray, md_db: float) -> np.ndarray:
        """For each of 54 points, the change from the mean of two baselines that 5% of stable points fall below."""
        return limit_terms(baseline_db, md_db) @ self.limit_weights


def limit_terms(baseline_db: np.ndarray, md_db: float) -> np.ndarray:
    """`(54, term)`: a broken line in a point's baseline deviation, its eccentricity, and the field's MD."""
    line = [np.interp(baseline_db, LIMIT_KNOTS_DB, knot) for knot in np.eye(len(LIMIT_KNOTS_DB))]
    return np.column_stack([*line, _ECCENTRICITY_DEG - 16, np.full(54, np.clip(md_db, -12, 0))])


@cache
def retest() -> Retest:
    """The shipped values, from 30 glaucoma eyes that were tested weekly 12 times (Artes et al. 2014)."""
    record = json.loads((files("oct_studio_resources") / "reference" / "field_retest.json").read_text("utf-8"))
    return Retest(**{name: np.array(values) for name, values in record.items()})
