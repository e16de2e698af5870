"""Bring B-scans to the network's grid and brightness, the same way in training and in use."""

import numpy as np
from PIL import Image

#: Signal is looked for in squares of this many pixels.
BLOCK = 8
_ABOVE_UM, _BELOW_UM = 125, 187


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
    return ((np.arange(256, dtype=np.float32) - low) / max(high - low, 16)).clip(-0.15, 1.3).astype(np.float32)[grey]


def tissue_rows(images: np.ndarray, axial_um: float, stride: int) -> tuple[int, int]:
    """The first row and the height, a multiple of `stride`, of a band that holds all of the signal of
    normalised B-scans with room to spare. The network is spared the rest."""
    count, rows, columns = images.shape
    whole = images[:, : rows - rows % BLOCK, : columns - columns % BLOCK]
    blocks = whole.reshape(count, -1, BLOCK, whole.shape[2]).mean(axis=2)
    blocks = blocks.reshape(*blocks.shape[:2], -1, BLOCK).mean(axis=3)
    bright = np.flatnonzero((blocks > np.maximum(0.3 * blocks.max(axis=1, keepdims=True), 0.1)).any(axis=(0, 2)))
    first, last = (bright[0] * BLOCK, (bright[-1] + 1) * BLOCK) if len(bright) else (0, rows)
    first, last = max(first - round(_ABOVE_UM / axial_um), 0), min(last + round(_BELOW_UM / axial_um), rows)
    height = last - first + -(last - first) % stride
    return max(min(first, rows - height), 0), height
