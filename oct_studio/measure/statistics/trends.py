"""Straight lines through follow-up, and a test of many at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

#: With fewer visits a line's scatter is all but unknown.
MIN_VISITS = 4
#: The share of stable eyes that a verdict may call progressing.
ALPHA = 0.05
_ROTATIONS = 6000


@dataclass(frozen=True, eq=False)
class Trend:
    """A least-squares line through the visits that have a value. Its rates are a year, in the values' unit."""

    years: np.ndarray
    values_um: np.ndarray
    slope: float
    error: float
    #: Student's factor for a 95% interval.
    reach: float
    #: The slope's standard error at the known repeatability. No interval is narrower than that allows.
    least_error: float = 0.0

    @classmethod
    def through(cls, years: np.ndarray, values_um: np.ndarray, retest_sd: float = 0) -> "Trend | None":
        """None if fewer than `MIN_VISITS` have a value."""
        from scipy.special import stdtrit

        known = np.isfinite(values_um)
        if known.sum() < MIN_VISITS:
            return None
        years, values_um = years[known], values_um[known].astype(float)
        x, y, freedom = years - years.mean(), values_um - values_um.mean(), len(years) - 2
        slope = x @ y / (x @ x)
        error = max(np.sqrt(np.sum((y - slope * x) ** 2) / freedom / (x @ x)), 1e-3)
        return cls(
            years,
            values_um,
            float(slope),
            float(error),
            float(stdtrit(freedom, 0.975)),
            retest_sd / float(np.sqrt(x @ x)),
        )

    @property
    def margin(self) -> float:
        """Half the width of the slope's 95% interval."""
        return max(self.reach * self.error, 1.96 * self.least_error)

    @property
    def interval(self) -> tuple[float, float]:
        return self.slope - self.margin, self.slope + self.margin

    @property
    def p_value(self) -> float:
        """Two-sided, against no change."""
        return 2 * min(self.p_below(0), 1 - self.p_below(0))

    def p_below(self, slope: float) -> float:
        """One-sided: the chance of falling this fast if the true slope were `slope`."""
        from scipy.special import stdtr

        return float(stdtr(len(self.years) - 2, (self.slope - slope) / self.error))

    def at(self, years: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The line, and half the width of its 95% band."""
        apart = years - self.years.mean()
        return self.values_um.mean() + self.slope * apart, self.margin * np.hypot(apart, self.years.std())


def mean_known(values: np.ndarray, axis: int | tuple[int, ...] = 0, least: float = 1) -> np.ndarray:
    """The mean of the finite values; NaN where there are fewer than `least`."""
    count = np.isfinite(values).sum(axis=axis, dtype=np.float32)
    return np.where(count >= max(least, 1), np.nansum(values, axis=axis) / np.maximum(count, 1), np.nan)


def slopes(years: np.ndarray, stack: np.ndarray, least: int) -> np.ndarray:
    """The slope at each place of `(visits, ...)`, through the visits that measured it, if there are `least`."""
    x = np.where(np.isfinite(stack), years.reshape(-1, *[1] * (stack.ndim - 1)), np.nan)
    x -= mean_known(x, 0, least)
    return (mean_known(x * stack) / mean_known(x * x)).astype(np.float32)


@lru_cache(8)
def _courses(visits: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((_ROTATIONS, visits), np.float32)


def along(courses: np.ndarray, scores: np.ndarray, coverage: np.ndarray) -> np.ndarray:
    """How far each candidate follows each of `(courses, visits)`, over the visits that measured it.

    `scores` are `(visits, candidates)`, with a mean of 0. `coverage` is the share of each that was measured.
    """
    spread = courses @ (coverage / np.sqrt(coverage.sum(axis=0)))
    spread *= -spread
    spread += courses**2 @ coverage
    return np.divide(courses @ scores, np.sqrt(spread, out=spread), out=spread)


def rotation_p(
    course: np.ndarray,
    scores: np.ndarray,
    coverage: np.ndarray,
    pool: Callable[[np.ndarray], np.ndarray],
    shuffle: bool = False,
) -> float:
    """How often a course that is drawn at random is followed as well as this one is, by any of many candidates.

    If visits are independent draws of any Gaussian noise, however large or correlated across the candidates, then a
    steady fall is just one more random course. So the p-value allows for the search and needs no model of the noise.

    Args:
        course: `(visits,)`: what is looked for, such as a steady fall.
        scores: As for `along`.
        coverage: As for `along`.
        pool: From `(courses, candidates)` of `along`, which it may overwrite, to each course's evidence.
        shuffle: Make it a permutation test, which holds for any noise, but is coarse: four visits have 24 orders.
    """
    scores, coverage = scores.astype(np.float32), coverage.astype(np.float32)

    def evidence(courses: np.ndarray) -> np.ndarray:
        return pool(along((courses - courses.mean(axis=1, keepdims=True)).astype(np.float32), scores, coverage))

    observed, reached, drawn = evidence(course[None]), 0, 0
    for draws in _courses(len(course)).reshape(-1, 50, len(course)):
        courses = course[draws.argsort(axis=1)] if shuffle else draws
        reached, drawn = reached + int((evidence(courses) >= observed - 1e-4 * abs(observed)).sum()), drawn + len(draws)
        if reached >= 150:  # The p-value is then known to 8% of itself.
            break
    return (reached + 1) / (drawn + 1)


def any_one(odds: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A `pool` for one candidate's falling, with these prior odds: the mean of their likelihood ratios."""
    weights = odds.astype(np.float32)
    return lambda followed: np.asarray(np.exp(followed, out=followed) @ weights)


def some_of(share: np.ndarray, effect: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A `pool` for each candidate falling by its `effect` in SDs with the chance `share`: the log likelihood ratio."""
    log_odds = np.log(share / (1 - share)) - effect**2 / 2
    return lambda followed: np.asarray(np.logaddexp(0, effect * followed + log_odds).sum(axis=1))


def with_share(p_value: float, share: float) -> float:
    """A weighted Šidák correction, for a test that has this share of the false alarms. The least of them is joint."""
    return float(1 - (1 - p_value) ** (1 / share))
