"""Colour pictures as grey ones, including B-scans that were saved in false colour."""

import numpy as np

from oct_studio.core.errors import UserError

#: Matplotlib's names for the colour maps that can be undone.
_COLOUR_MAPS = ("jet", "turbo", "viridis", "hot", "inferno", "magma", "plasma", "cividis", "nipy_spectral", "rainbow")
#: In levels of 255: a pixel is coloured if its channels differ by more, and black if none is brighter.
_TINT = 40
#: How far JPEG compression may move the median pixel from its colour map, in RGB levels.
_MAX_ERROR = 20


def to_grey(colour: np.ndarray) -> np.ndarray:
    """The mean of red, green and blue along the last axis, without any alpha."""
    channels = colour[..., : 3 if colour.shape[-1] > 2 else 1]
    if all(np.array_equal(channels[..., 0], channels[..., i]) for i in range(1, channels.shape[-1])):
        return np.ascontiguousarray(channels[..., 0])
    mean = channels.mean(axis=-1, dtype=np.float32)
    return (mean if colour.dtype.kind == "f" else mean.round()).astype(colour.dtype)


def bscan_grey(colour: np.ndarray) -> np.ndarray:
    """The signal in B-scans `(..., channel)`. Brightness does not rise along most colour maps, so one is inverted."""
    return _invert_colour_map(colour) if is_false_colour(colour) else to_grey(colour)


def is_false_colour(colour: np.ndarray) -> bool:
    """Whether much of a picture is coloured. Lines and marks on a grey B-scan are too few."""
    return colour.shape[-1] > 2 and colour.dtype.kind == "u" and _coloured_sample(colour)[1] > 0.3


def _bytes(colour: np.ndarray) -> np.ndarray:
    return (colour[..., :3] >> (8 * colour.itemsize - 8)).astype(np.uint8)


def _coloured_sample(colour: np.ndarray) -> tuple[np.ndarray, float]:
    """Some of the coloured pixels, and their share of those that are not black."""
    flat = colour.reshape(-1, colour.shape[-1])
    sample = _bytes(flat[np.linspace(0, len(flat) - 1, 4099).astype(int)])
    coloured = sample[np.ptp(sample, axis=1) > _TINT]
    return coloured, len(coloured) / max(int((sample.max(axis=1) > _TINT).sum()), len(sample) // 20)


def _invert_colour_map(colour: np.ndarray) -> np.ndarray:
    from matplotlib import colormaps
    from scipy.spatial import KDTree

    rgb, sample = _bytes(colour), _coloured_sample(colour)[0]
    trees = [KDTree(colormaps[name](np.arange(256), bytes=True)[:, :3]) for name in _COLOUR_MAPS]
    errors = [tree.query(sample)[0] for tree in trees]
    best = int(np.argmin([error.mean() for error in errors]))
    codes, places = np.unique(rgb.astype(np.int32) @ np.array([65536, 256, 1], np.int32), return_inverse=True)
    distance, level = trees[best].query(np.column_stack([codes >> 16, codes >> 8 & 255, codes & 255]))
    # The whole picture must fit: a device's own rainbow shares jet's colours, but runs from black to white.
    if np.median(errors[best]) > _MAX_ERROR or (distance[places] > 4 * _MAX_ERROR).mean() > 0.05:
        raise UserError("It is a photograph, or a B-scan in false colours that cannot be undone. Export it in grey.")
    return level.astype(np.uint8)[places].reshape(rgb.shape[:-1])
