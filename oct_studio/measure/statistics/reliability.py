"""How well raters agree: intraclass correlation, Bland-Altman limits and Cohen's kappa, with 95% intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

#: Fewer subjects than this get no coefficient.
FEWEST = 3


@dataclass(frozen=True)
class Coefficient:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class LimitsOfAgreement:
    """The mean of the differences, first less second, and the range that holds 95% of them."""

    bias: float
    low: float
    high: float


def icc(ratings: np.ndarray) -> Coefficient | None:
    """ICC(2,1) of Shrout and Fleiss (1979): absolute agreement of single ratings, with raters as a random effect.

    Args:
        ratings: `(subject, rater)`, with no gaps.

    Returns:
        None if there are too few subjects, or they do not vary.
    """
    from scipy import stats

    n, k = ratings.shape
    if n < FEWEST or (subjects := k * ratings.mean(axis=1).var(ddof=1)) <= 1e-18 * (ratings**2).mean():
        return None
    raters = n * ratings.mean(axis=0).var(ddof=1)
    residuals = ratings - ratings.mean(axis=0) - ratings.mean(axis=1, keepdims=True) + ratings.mean()
    error = (residuals**2).sum() / ((n - 1) * (k - 1))
    value = (subjects - error) / (subjects + (k - 1) * error + k * (raters - error) / n)
    if value > 1 - 1e-12:
        return Coefficient(1.0, 1.0, 1.0)
    # Satterthwaite's degrees of freedom.
    of_raters, of_error = k * value * raters, (n * (1 + (k - 1) * value) - k * value) * error
    freedom = (of_raters + of_error) ** 2 / (of_raters**2 / (k - 1) + of_error**2 / ((n - 1) * (k - 1)))
    upper, lower = stats.f.ppf(0.975, n - 1, freedom), stats.f.ppf(0.975, freedom, n - 1)
    rest = k * raters + (k * n - k - n) * error
    low = n * (subjects - upper * error) / (upper * rest + n * subjects)
    high = n * (lower * subjects - error) / (rest + n * lower * subjects)
    return Coefficient(float(value), float(np.fmax(low, -1)), float(np.fmin(high, 1)))


def bland_altman(first: np.ndarray, second: np.ndarray) -> LimitsOfAgreement | None:
    """The bias, and 1.96 standard deviations to each side (Bland and Altman 1986). None for too few subjects."""
    if len(differences := np.subtract(first, second)) < FEWEST:
        return None
    bias, spread = float(differences.mean()), 1.96 * float(differences.std(ddof=1))
    return LimitsOfAgreement(bias, bias - spread, bias + spread)


def kappa(pairs: Sequence[Sequence[object]], choices: Sequence[object], ordered: bool = False) -> Coefficient | None:
    """Cohen's kappa of two raters' answers, weighted linearly if the `choices` are `ordered`.

    Returns:
        None if there are too few pairs, or a rater always gave the same answer.
    """
    from statsmodels.stats.inter_rater import cohens_kappa

    table = np.zeros((len(choices), len(choices)))
    for first, second in pairs:
        table[choices.index(first), choices.index(second)] += 1
    if len(pairs) < FEWEST or min(table.any(axis=axis).sum() for axis in (0, 1)) < 2:
        return None
    with np.errstate(invalid="ignore"):  # Perfect agreement has a variance of 0, or just below.
        result = cohens_kappa(table, wt="linear" if ordered else None)
    low, high = np.nan_to_num([result.kappa_low, result.kappa_upp], nan=result.kappa).clip(-1, 1).tolist()
    return Coefficient(float(result.kappa), low, high)
