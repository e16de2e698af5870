"""The paper's random forest, grown on patients rather than on pictures, and kept as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

TREES = 200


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
        return expit(self.calibration[0] * logit_of_vote(vote) + self.calibration[1])


def logit_of_vote(vote: float | np.ndarray) -> Any:
    return logit((np.asarray(vote) * TREES + 1) / (TREES + 2))
