"""Score a network against the labels of the peripapillary set."""

from pathlib import Path

import numpy as np

from oct_studio.core.tissues import Tissue
from oct_studio_plugins.segment.inference import label_scan
from oct_studio_plugins.segment.network import LayerNet
from oct_studio_plugins.segment.public_data import peripapillary_scans

SCORED = (Tissue.RNFL, Tissue.GCC, Tissue.RETINA, Tissue.RPE, Tissue.CHOROID)


def dice(found: np.ndarray, truth: np.ndarray, disc: np.ndarray) -> np.ndarray:
    """Dice of each scored tissue in one B-scan, over the A-scans that have other retina and no disc."""
    columns = (truth == Tissue.RETINA).any(axis=0) & ~disc.any(axis=0)
    pairs = [(found[:, columns] == tissue, truth[:, columns] == tissue) for tissue in SCORED]
    return np.array([2 * (a & b).sum() / max(a.sum() + b.sum(), 1) for a, b in pairs])


def peripapillary_dice(network: LayerNet, folder: Path) -> dict[str, float]:
    """Mean Dice over a folder's B-scans, by tissue and as `mean`."""
    scores = np.mean(
        [
            dice(label_scan(network, scan).volume[0], truth, disc)
            for scan, truth, disc in peripapillary_scans(folder)
        ],
        axis=0,
    )
    named = {tissue.name.lower(): score for tissue, score in zip(SCORED, scores, strict=True)}
    return {name: round(float(score), 4) for name, score in {"mean": scores.mean(), **named}.items()}
