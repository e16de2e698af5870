"""The paper's random forest, grown on patients rather than on pictures, and kept as plain arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

TREES = 200
#: Neither limit binds in a cohort of the paper's size. They keep a forest of thousands of eyes small and smooth.
_MOST_LEAVES, _EYES_PER_LEAF = 128, 1 / 500


@dataclass(frozen=True)
class Samples:
    """`features` is `(eye, copy, feature)`: the eye as it is, then any flipped copy. `patients` count from 0."""

    features: np.ndarray
    glaucoma: np.ndarray
    patients: np.ndarray


@dataclass(frozen=True)
class Forest:
    """Arrays are `(tree, node)`. A leaf is its own child, and `value` is the share of glaucoma in a node.

    `calibration` is the slope and intercept that turn the logit of the vote into log odds.
    """

    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray
    calibration: np.ndarray

    def check(self, features: int) -> None:
        """Raises `ValueError` unless every path stays within the arrays and ends."""
        nodes = np.arange(self.value.shape[1])
        if (
            any(part.shape != self.value.shape for part in (self.feature, self.threshold, self.left, self.right))
            or any(part.dtype.kind != "i" for part in (self.feature, self.left, self.right))
            or any(((child < nodes) | (child >= len(nodes))).any() for child in (self.left, self.right))
            or not 0 <= self.feature.min() <= self.feature.max() < features
            or self.calibration.shape != (2,)
        ):
            raise ValueError("not a forest")

    def vote(self, features: np.ndarray) -> tuple[float, np.ndarray]:
        """One eye's vote, and how far each feature moved it from `start` along the trees' paths (Saabas)."""
        trees, node, moved = np.arange(len(self.value)), np.zeros(len(self.value), int), np.zeros(len(features))
        while True:
            asked = self.feature[trees, node]
            goes_left = features.astype(np.float32)[asked] <= self.threshold[trees, node]
            child = np.where(goes_left, self.left[trees, node], self.right[trees, node])
            if (child == node).all():
                return float(self.value[trees, node].mean()), moved / len(trees)
            np.add.at(moved, asked, self.value[trees, child] - self.value[trees, node])
            node = child

    @property
    def start(self) -> float:
        return float(self.value[:, 0].mean())

    def probability(self, vote: float | np.ndarray) -> Any:
        return expit(self.calibration[0] * _logit_of(vote) + self.calibration[1])


def _logit_of(vote: float | np.ndarray) -> Any:
    return logit((np.asarray(vote) * TREES + 1) / (TREES + 2))


def _trees(samples: Samples, draws: int, rng: np.random.Generator) -> Iterator[tuple[Any, np.ndarray]]:
    """Trees without end, each grown on a bootstrap of `draws` patients; and the eyes that each has not seen."""
    from sklearn.tree import DecisionTreeClassifier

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


def leave_one_out(samples: Samples, rng: np.random.Generator) -> np.ndarray:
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


def grow(samples: Samples, held_out_votes: np.ndarray, rng: np.random.Generator) -> Forest:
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
    return Forest(feature, threshold, left, right, value, _platt(held_out_votes, samples.glaucoma))


def _platt(votes: np.ndarray, glaucoma: np.ndarray) -> np.ndarray:
    """Platt scaling, whose softened labels keep a small, cleanly divided cohort from giving certainties.

    Votes that do not rise with the diagnosis tell nothing, so every eye then gets the cohort's share.
    """
    from sklearn.linear_model import LogisticRegression

    cases, controls = glaucoma.sum(), (~glaucoma).sum()
    soft = np.where(glaucoma, (cases + 1) / (cases + 2), 1 / (controls + 2))
    x, labels = np.tile(_logit_of(votes), 2)[:, None], np.repeat([1, 0], len(votes))
    fitted = LogisticRegression(C=100).fit(x, labels, np.concatenate([soft, 1 - soft]))
    slope, intercept = fitted.coef_.item(), fitted.intercept_.item()
    return np.array((slope, intercept) if slope > 0 else (0, logit(soft.mean())), np.float32)
