"""How well scores and criteria tell glaucoma from health."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from oct_studio.measure.statistics import scoring
from oct_studio_plugins.classify.result import CUT, CutAccuracy

#: Eyes are compared within these bands of age, so that being older earns no credit.
AGE_BANDS = (40, 50, 60, 70, 80)


@dataclass(frozen=True)
class Method:
    """A classifier's scores or a criterion's 0 and 1, as `(repeat, eye)`; NaN where it has no answer.

    Above `CUT` is glaucoma.
    """

    name: str
    scores: np.ndarray
    is_criterion: bool = False

    @property
    def answered(self) -> np.ndarray:
        return np.asarray(np.isfinite(self.scores[0]))

    def accuracies(self, glaucoma: np.ndarray, eyes: np.ndarray) -> np.ndarray:
        return np.asarray(((self.scores[:, eyes] > CUT) == glaucoma[eyes]).mean(axis=1))


def auc(scores: np.ndarray, glaucoma: np.ndarray, ages: np.ndarray | None = None) -> float:
    """The area under the ROC curve or, with `ages`, over only those pairs that are in one age band."""
    bands = np.zeros(len(scores)) if ages is None else np.where(np.isnan(ages), -1, np.digitize(ages, AGE_BANDS))
    groups = [bands == band for band in np.unique(bands[bands >= 0])]
    pairs = np.array([glaucoma[group].sum() * (~glaucoma[group]).sum() for group in groups])
    areas = np.array([scoring.auc(glaucoma[group], scores[group]) for group in groups])
    return float(np.nansum(areas * pairs) / pairs.sum()) if pairs.sum() else np.nan


def sensitivity_at(specificity: float, scores: np.ndarray, glaucoma: np.ndarray) -> float:
    return float((scores[glaucoma] > np.quantile(scores[~glaucoma], specificity, method="inverted_cdf")).mean())


def share_with_interval(hits: np.ndarray, patients: np.ndarray) -> tuple[float, tuple[float, float]]:
    """The share of true values, and its 95% Wilson interval. A patient's scans count as one for the interval."""
    from statsmodels.stats.proportion import proportion_confint

    share, people = float(hits.mean()), len(np.unique(patients))
    low, high = map(float, proportion_confint(share * people, people, method="wilson"))
    return round(share, 3), (round(low, 3), round(high, 3))


def cut_accuracy(scores: np.ndarray, glaucoma: np.ndarray, patients: np.ndarray, measured_on: str) -> CutAccuracy:
    sensitivity = share_with_interval(scores[glaucoma] > CUT, patients[glaucoma])
    return CutAccuracy(*sensitivity, *share_with_interval(scores[~glaucoma] <= CUT, patients[~glaucoma]), measured_on)


def summarise(method: Method, glaucoma: np.ndarray, patients: np.ndarray, ages: np.ndarray) -> dict[str, Any]:
    """A row of the paper's tables, on the eyes that the method answers for. Errors are the commonest count."""
    eyes = method.answered
    scores, truth, accuracies = method.scores[:, eyes], glaucoma[eyes], method.accuracies(glaucoma, eyes)
    errors = np.stack([(scores[:, truth] <= CUT).sum(axis=1), (scores[:, ~truth] > CUT).sum(axis=1)], axis=1)
    outcomes, times = np.unique(errors, axis=0, return_counts=True)
    missed, alarms = outcomes[times.argmax()].tolist()
    row = {
        "method": method.name,
        "kind": "criterion" if method.is_criterion else "classifier",
        "glaucoma": int(truth.sum()),
        "healthy": int((~truth).sum()),
        "false_negatives": missed,
        "false_positives": alarms,
        "accuracy": accuracies.mean(),
        "accuracy_sd": accuracies.std(ddof=1) if len(scores) > 1 else np.nan,
    }
    if not method.is_criterion:
        low, high = scoring.interval(scoring.resampled(patients[eyes], lambda rows: auc(scores[0, rows], truth[rows])))
        row |= {
            "auc": np.mean([auc(repeat, truth) for repeat in scores]),
            "auc_low": low,
            "auc_high": high,
            "auc_within_age_bands": np.mean([auc(repeat, truth, ages[eyes]) for repeat in scores]),
            "sensitivity_at_95_specificity": np.mean([sensitivity_at(0.95, repeat, truth) for repeat in scores]),
        }
    return {key: _plain(value) for key, value in row.items()}


def compare(best: Method, criterion: Method, glaucoma: np.ndarray) -> dict[str, Any]:
    """How much more accurate a classifier is than a criterion, on the eyes that both answer for.

    The interval is the paper's: it covers the forest's randomness alone. McNemar's test covers the choice of eyes.
    """
    eyes = best.answered & criterion.answered
    if not eyes.any():
        return {}
    gains = best.accuracies(glaucoma, eyes) - criterion.accuracies(glaucoma, eyes)
    margin = stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains) if len(gains) > 1 else np.nan
    ours, theirs = ((method.scores[0, eyes] > CUT) == glaucoma[eyes] for method in (best, criterion))
    differing = int((ours != theirs).sum())
    p_value = stats.binomtest(int((ours & ~theirs).sum()), differing).pvalue if differing else 1.0
    gain = gains.mean()
    row = {"gain": gain, "gain_low": gain - margin, "gain_high": gain + margin, "mcnemar_p": p_value}
    return {key: _plain(value) for key, value in row.items()}


def _plain(value: Any) -> Any:
    return (None if np.isnan(value) else round(float(value), 4)) if isinstance(value, float) else value
