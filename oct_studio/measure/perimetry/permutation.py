"""A permutation test for loss anywhere in a series of fields, after O'Leary, Chauhan and Artes 2012 (PoPLR).

If nothing changes, every order of the tests is as likely as the true one. So the test needs no model of the noise,
or of how the points vary together.
"""

import itertools
import math
from functools import lru_cache

import numpy as np

from oct_studio.measure.perimetry.retest import retest

ORDERS = 2000
#: A point's own variance is pooled with the retest variance, which counts as this many tests.
_PRIOR_TESTS = 4
#: The loss that is looked for: this share of the points, each falling by this many standard errors.
_FALLING_SHARE, _EFFECT = 0.3, 1.5
#: The weight of a sudden loss against a steady one, and the most times at which one is looked for.
_STEP_WEIGHT, _MOST_STEPS = 0.2, 6


@lru_cache(32)
def visit_orders(count: int) -> np.ndarray:
    """`(order, visit)`: every order of so many visits, or a fixed sample of `ORDERS`. The first is the true order."""
    if math.factorial(count) <= ORDERS:
        return np.array(list(itertools.permutations(range(count))))
    shuffled = np.random.default_rng(0).permuted(np.tile(np.arange(count), (ORDERS - 1, 1)), axis=1)
    return np.vstack([np.arange(count), shuffled])


def _courses(years: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`(course, test)`, centred and of unit length, and their weights: a line, and steps that two tests show."""
    starts = np.arange(2, len(years) - 1)
    starts = starts[np.linspace(0, len(starts) - 1, min(len(starts), _MOST_STEPS)).round().astype(int)]
    courses = np.vstack([years, np.arange(len(years)) >= starts[:, None]]).astype(float)
    courses -= courses.mean(axis=1, keepdims=True)
    weights = np.append(1 - _STEP_WEIGHT, np.full(len(starts), _STEP_WEIGHT / max(len(starts), 1)))
    return courses / np.linalg.norm(courses, axis=1, keepdims=True), weights


def loss_scores(years: np.ndarray, total_db: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """The evidence of loss, as a log likelihood ratio, had the tests come in each of these orders.

    Args:
        years: `(test,)`, rising, and not all the same.
        total_db: `(test, point)` total deviations. NaN is a point that was not tested.
        orders: `(order, test)`: each row gives the place in time that each test is moved to. Give another modality's
            test the same rows to join the two.

    Returns:
        `(order,)`. Larger is more evidence.
    """
    known = np.isfinite(total_db)
    mean = np.nansum(total_db, axis=0) / known.sum(axis=0).clip(1)
    losses = np.where(known, mean - total_db, 0)
    variance = (losses**2).sum(axis=0) + _PRIOR_TESTS * retest().point_sd_db(mean) ** 2
    losses /= np.sqrt(variance / (known.sum(axis=0) - 1 + _PRIOR_TESTS))
    scores = []
    for course, weight in zip(*_courses(years), strict=True):
        ratios = np.exp(_EFFECT * (course[orders] @ losses) - _EFFECT**2 / 2)
        scores.append(np.log(1 - _FALLING_SHARE + _FALLING_SHARE * ratios).sum(axis=1) + np.log(weight))
    return np.logaddexp.reduce(scores, axis=0)


def permutation_p(years: np.ndarray, total_db: np.ndarray) -> float:
    """The share of orders with as much evidence of loss as the true one: at least 1/24 for four tests."""
    scores = loss_scores(years, total_db, visit_orders(len(years)))
    return float(np.mean(scores >= scores[0] - 1e-9))
