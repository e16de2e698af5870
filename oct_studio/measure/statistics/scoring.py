"""Scores of predictions, and folds and bootstrap intervals by person."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.stats import rankdata

_RESAMPLES = 1000


def folds(people: Sequence[str], order: Sequence, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows to train on and to test. People are dealt out by their first row in `order`, so folds are alike."""
    ranked = dict.fromkeys(people[row] for row in sorted(range(len(people)), key=order.__getitem__))
    fold_of = {person: place % count for place, person in enumerate(ranked)}
    dealt = np.array([fold_of[person] for person in people])
    for fold in range(min(count, len(ranked))):
        yield np.flatnonzero(dealt != fold), np.flatnonzero(dealt == fold)


def resampled(people: Sequence[str] | np.ndarray, score: Callable[[np.ndarray], float]) -> np.ndarray:
    """The score of the rows of people drawn with replacement, wherever it exists."""
    names, whose = np.unique(people, return_inverse=True)
    rng, rows = np.random.default_rng(0), np.arange(len(whose))
    draws = rng.multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES)
    scores = np.array([score(np.repeat(rows, times[whose])) for times in draws])
    return scores[np.isfinite(scores)]


def interval(scores: np.ndarray) -> list[float]:
    """The middle 95%."""
    return np.percentile(scores, (2.5, 97.5)).round(3).tolist() if len(scores) else [np.nan, np.nan]


def mean_error(true: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.nanmean(np.abs(true - predicted)))


def r_squared(true: np.ndarray, predicted: np.ndarray) -> float:
    """Of several columns, the mean."""
    variance = np.nanvar(true, axis=0)
    return float(1 - np.mean(np.nanmean((true - predicted) ** 2, axis=0) / np.where(variance > 1e-9, variance, np.nan)))


def auc(true: np.ndarray, predicted: np.ndarray) -> float:
    """NaN with only one class, which a resample may have."""
    cases, controls = int(true.sum()), int(len(true) - true.sum())
    if not (cases and controls):
        return np.nan
    return float((rankdata(predicted)[true > 0].mean() - (cases + 1) / 2) / controls)
