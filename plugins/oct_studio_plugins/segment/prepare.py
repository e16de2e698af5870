"""Bring B-scans to the network's grid and brightness, the same way in training and in use."""

import numpy as np
from PIL import Image


def resample(grey: np.ndarray, depth: int, ascans: int) -> np.ndarray:
    """A uint8 B-scan at another size, averaged rather than skipped where it shrinks."""
    return np.asarray(Image.fromarray(grey).resize((ascans, depth), Image.Resampling.BILINEAR))


def without_padding(grey: np.ndarray) -> np.ndarray:
    """Blacken the white wedges that registration leaves along the top and bottom of exported B-scans."""
    if max(grey[0].max(), grey[-1].max()) < 250:
        return grey
    white = grey >= 250
    wedge = np.logical_and.accumulate(white, axis=0) | np.logical_and.accumulate(white[::-1], axis=0)[::-1]
    return np.where(wedge, np.uint8(0), grey)


def normalise(grey: np.ndarray) -> np.ndarray:
    """A uint8 B-scan as float32, with its background at 0 and its brightest tissue near 1."""
    counts = np.bincount(grey[::2, ::2].ravel(), minlength=256)
    counts[0] = min(counts[0], counts[1:4].sum())  # Black padding is not background.
    below = np.cumsum(counts)
    low, high = np.searchsorted(below, np.array([0.25, 0.997]) * below[-1])
    return (
        ((np.arange(256, dtype=np.float32) - low) / max(high - low, 16))
        .clip(-0.15, 1.3)
        .astype(np.float32)[grey]
    )
