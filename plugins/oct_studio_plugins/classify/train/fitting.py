"""Fit the sector regressions and the forest, and score each eye by a fit that saw no eye of its patient."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from oct_studio_plugins.classify.forest import TREES, Forest, logit_of_vote
from oct_studio_plugins.classify.sectors import Regression

_L2_PENALTY, _BOOTSTRAPS = 20.0, 200
#: Neither limit binds in a cohort of the paper's size. They keep a forest of thousands of eyes small and smooth.
_MOST_LEAVES, _EYES_PER_LEAF = 128, 1 / 500


def _weights(features: np.ndarray, glaucoma: np.ndarray, counts: np.ndarray, start: np.ndarray | None) -> np.ndarray:
    """Ridge logistic regression in which no weight is positive, so that thinner never means healthier.

    Each eye counts `counts` times. The last weight is the constant term, which is free. scikit-learn has no bounds.
    """
    design = np.column_stack([features, np.ones(len(features))])
    penalty = np.append(np.full(features.shape[1], _L2_PENALTY), 1e-3)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = design @ weights
        value = counts @ (np.logaddexp(0, log_odds) - log_odds * glaucoma) + penalty @ weights**2 / 2
        return value, design.T @ (counts * (expit(log_odds) - glaucoma)) + penalty * weights

    bounds = [(None, 0)] * features.shape[1] + [(None, None)]
    first = np.zeros(len(penalty)) if start is None else start
    return np.asarray(minimize(loss, first, jac=True, method="L-BFGS-B", bounds=bounds).x)


def fit_regression(features: np.ndarray, glaucoma: np.ndarray, patients: np.ndarray) -> Regression:
    """Of standard scores `(eye, feature)`. The weights' covariance is from a bootstrap of `patients`, from 0 up."""
    weights, count = _weights(features, glaucoma, np.ones(len(features)), None), patients.max() + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _BOOTSTRAPS)
    refits = [_weights(features, glaucoma, times[patients], weights) for times in draws]
    return Regression(weights, features.mean(axis=0), np.cov(refits, rowvar=False))


def held_out_probabilities(features: np.ndarray, glaucoma: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Each eye's probability by a regression that saw no eye of its patient."""
    scores, start = np.empty(len(patients)), _weights(features, glaucoma, np.ones(len(features)), None)
    for patient in np.unique(patients):
        own = patients == patient
        weights = _weights(features, glaucoma, ~own, start)
        scores[own] = expit(features[own] @ weights[:-1] + weights[-1])
    return scores


@dataclass(frozen=True)
class Samples:
    """`features` is `(eye, copy, feature)`: the eye as it is, then any flipped copy. `patients` count from 0."""

    features: np.ndarray
    glaucoma: np.ndarray
    patients: np.ndarray


def _trees(samples: Samples, draws: int, rng: np.random.Generator) -> Iterator[tuple[Any, np.ndarray]]:
    """Trees without end, each grown on a bootstrap of `draws` patients; and the eyes that each has not seen."""
    eyes, copies, _ = samples.features.shape
    rows = np.asfortranarray(samples.features.reshape(eyes * copies, -1), np.float32)
    labels, patients = samples.glaucoma.repeat(copies), samples.patients.max() + 1
    while True:
        times = np.bincount(rng.integers(patients, size=draws), minlength=patients)[samples.patients]
        tree = DecisionTreeClassifier(
            max_features="sqrt",
            max_leaf_nodes=_MOST_LEAVES,
            min_samples_leaf=max(1, int(_EYES_PER_LEAF * len(rows))),
            random_state=rng.integers(2**31),
        )
        yield tree.fit(rows, labels, times.repeat(copies), check_input=False), times == 0


def _votes(tree: Any, samples: Samples, eyes: np.ndarray) -> np.ndarray:
    return np.asarray(tree.predict_proba(samples.features[eyes, 0].astype(np.float32), check_input=False)[:, 1])


def held_out_votes(samples: Samples, rng: np.random.Generator) -> np.ndarray:
    """Each eye's vote by a forest of `TREES` trees that saw no eye of its patient.

    A bootstrap of all patients but one in size, which happens to miss a patient, is exactly a bootstrap of the
    others. So the forests share their trees, and all of them cost about three.
    """
    total, count = np.zeros(len(samples.patients)), np.zeros(len(samples.patients), int)
    for tree, unseen in _trees(samples, samples.patients.max(), rng):
        wanted = unseen & (count < TREES)
        total[wanted] += _votes(tree, samples, wanted)
        count += wanted
        if count.min() == TREES:
            break
    return total / TREES


def grow_forest(samples: Samples, votes: np.ndarray, rng: np.random.Generator) -> Forest:
    """A forest of all the eyes, calibrated on the votes that they got from forests that had not seen them."""
    trees = _trees(samples, samples.patients.max() + 1, rng)
    grown = [next(trees)[0].tree_ for _ in range(TREES)]
    shape = TREES, max(tree.node_count for tree in grown)
    feature, threshold, value = np.zeros(shape, np.int16), np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    left, right = (np.tile(np.arange(shape[1], dtype=np.int16), (TREES, 1)) for _ in range(2))
    for number, tree in enumerate(grown):
        split = np.flatnonzero(tree.children_left >= 0)
        feature[number, split], threshold[number, split] = tree.feature[split], tree.threshold[split]
        left[number, split], right[number, split] = tree.children_left[split], tree.children_right[split]
        value[number, : tree.node_count] = tree.value[:, 0, 1]
    return Forest(feature, threshold, left, right, value, _platt(votes, samples.glaucoma))


def _platt(votes: np.ndarray, glaucoma: np.ndarray) -> np.ndarray:
    """Platt scaling, whose softened labels keep a small, cleanly divided cohort from giving certainties.

    Votes that do not rise with the diagnosis tell nothing, so every eye then gets the cohort's share.
    """

    cases, controls = glaucoma.sum(), (~glaucoma).sum()
    soft = np.where(glaucoma, (cases + 1) / (cases + 2), 1 / (controls + 2))
    x, labels = np.tile(logit_of_vote(votes), 2)[:, None], np.repeat([1, 0], len(votes))
    fitted = LogisticRegression(C=100).fit(x, labels, np.concatenate([soft, 1 - soft]))
    slope, intercept = fitted.coef_.item(), fitted.intercept_.item()
    return np.array((slope, intercept) if slope > 0 else (0, logit(soft.mean())), np.float32)
