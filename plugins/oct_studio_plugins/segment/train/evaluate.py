"""Score a network on the real scans that are kept out of its training."""

from pathlib import Path

import numpy as np

from oct_studio.core.tissues import Tissue
from oct_studio.formats.scans import vol
from oct_studio.measure.structure.thickness import thickness
from oct_studio_plugins.segment.inference import label_scan
from oct_studio_plugins.segment.network import LayerNet
from oct_studio_plugins.segment.train.public_data import peripapillary_scans

SCORED = (Tissue.RNFL, Tissue.GCC, Tissue.RETINA, Tissue.RPE, Tissue.CHOROID)


def overlap(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Dice, sensitivity and specificity `(3, tissue)` of the scored tissues."""
    count = len(Tissue)
    table = np.bincount((truth * np.uint8(count) + predicted).ravel(), minlength=count**2).reshape(count, count)
    both, true, given = (counts[list(SCORED)] for counts in (table.diagonal(), table.sum(axis=1), table.sum(axis=0)))
    specificity = 1 - (given - both) / (table.sum() - true)
    return np.array([2 * both / np.maximum(true + given, 1), both / np.maximum(true, 1), specificity])


def dice(predicted: np.ndarray, truth: np.ndarray, disc: np.ndarray) -> np.ndarray:
    """Dice of each scored tissue in one B-scan, over the A-scans that have other retina and no disc."""
    columns = (truth == Tissue.RETINA).any(axis=0) & ~disc.any(axis=0)
    return overlap(predicted[:, columns], truth[:, columns])[0]


def peripapillary_dice(network: LayerNet, folder: Path) -> dict[str, float]:
    """Mean Dice over a folder's B-scans, by tissue and as `mean`."""
    scores = np.mean(
        [dice(label_scan(network, scan).volume[0], truth, disc) for scan, truth, disc in peripapillary_scans(folder)],
        axis=0,
    )
    named = {tissue.name.lower(): score for tissue, score in zip(SCORED, scores, strict=True)}
    return {name: round(float(score), 4) for name, score in {"mean": scores.mean(), **named}.items()}


def figures(network: LayerNet, data: Path) -> list[dict[str, str]]:
    """What a model's card reports."""
    scores = peripapillary_dice(network, data / "peripapillary" / "val")
    (scan,) = vol.read(data / "vol" / "circle.vol").scans
    ours, theirs = (thickness(scan, s, Tissue.RNFL) for s in (label_scan(network, scan), scan.label_sets["Device"]))
    known = np.isfinite(ours)
    circle = "no value"
    if known.any():
        circle = (
            f"mean {ours[known].mean():.1f} µm against the device's {theirs[known].mean():.1f}; mean absolute "
            f"error {np.abs(ours - theirs)[known].mean():.1f} µm per A-scan; {known.mean():.0%} gradable"
        )
    return [
        {
            "what": "Dice on peripapillary/val (real; 24 Topcon scans of 12 other people)",
            "value": ", ".join(f"{name} {score:.3f}" for name, score in scores.items()),
        },
        {"what": "RNFL on vol/circle.vol (real; one Spectralis circle)", "value": circle},
    ]
