"""A permutation test for loss anywhere in a series of fields, after O'Leary, Chauhan and Artes 2012 (PoPLR).

If nothing changes, every order of the tests is as likely as the true one. So the test needs no model of the noise,
or of how the points vary together.
"""

import numpy as np

from oct_studio.measure.perimetry.retest import retest
from oct_studio.measure.statistics.trends import Trend, mean_known, rotation_p, some_of, with_share

#: Each test's share of the false alarms.
_SHARES = {"steady": 0.9, "drift": 0.05, "step": 0.04}
#: Single points drift in real retests. So a fall may be drift, and takes more evidence, unless the points' mean falls
#: too at this one-sided p-value, and the tests span so many years.
_MEAN_FALLS, _DRIFT_YEARS = 0.2, 0.5
#: The evidence is tuned to this share of healthy points falling by so many SDs. Damaged ones fall oftener and faster.
_FALLING_SHARE, _EFFECT = 0.1, 1.3
#: A point's noise is judged by its own scatter, and by that of the eye's other points with the weight of so many tests.
_BORROWED = 16
#: Fewer tests have too few orders, so random courses stand in for them.
_FEWEST_TO_SHUFFLE = 6


def permutation_p(years: np.ndarray, total_db: np.ndarray) -> float:
    """The p-value of steady loss, or of a step that the last two tests share, at any of the points.

    Args:
        years: `(test,)`, rising, with at least four different values.
        total_db: `(test, point)` total deviations. NaN is a point that was not tested.
    """
    known = np.isfinite(total_db)
    middle = np.ma.median(np.ma.masked_invalid(total_db), axis=0).filled(0)
    scatter = (retest().point_sd_db(middle) / retest().point_sd_db(np.zeros(1))).clip(1, 3.5)
    scores, coverage = _standardised((total_db - middle) / scatter), known.clip(0.05)
    pool = some_of(_FALLING_SHARE * scatter, _EFFECT * np.sqrt(scatter))
    steady = rotation_p(-years, scores, coverage, pool, shuffle=len(years) >= _FEWEST_TO_SHUFFLE)
    step = rotation_p(-1.0 * (years >= np.unique(years)[-2]), scores, coverage, pool)
    mean = Trend.through(years, mean_known(total_db - middle, 1))
    may_be_drift = mean is None or mean.p_below(0) > _MEAN_FALLS or np.ptp(years) < _DRIFT_YEARS
    return min(with_share(steady, _SHARES["drift" if may_be_drift else "steady"]), with_share(step, _SHARES["step"]))


def _standardised(apart: np.ndarray) -> np.ndarray:
    """Each point about its mean, in its own SDs, without a look at the tests' order.

    The test that stands furthest from the others is drawn in to where the next is, so that one bad day is no trend.
    """
    counts, distances = np.isfinite(apart).sum(axis=0), np.sqrt(np.nansum(apart**2, axis=1)) + 1e-9
    apart = apart * np.minimum(np.sort(distances)[-2] / distances, 1)[:, None]
    apart = np.nan_to_num(apart - mean_known(apart))
    squares, freedom = np.sum(apart**2, axis=0), np.maximum(counts - 1, 1)
    pooled = max(float(np.median((squares / freedom)[counts > 0])), 0.25)
    return np.asarray(apart / np.sqrt((squares + _BORROWED * pooled) / (freedom + _BORROWED)))
