"""The eye's own region (Bowd et al. 2021): each pair's error is classed by a Markov field, and the pairs vote."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from oct_studio_plugins.change.result import NO_CHANGE, THICKENING, THINNING

#: Each class's mean error, in SDs of this eye's difference between one visit and the next.
_MEANS = {NO_CHANGE: 0.0, THINNING: -1.3, THICKENING: 1.3}
#: What it is worth to a cell, in log odds, to agree with all of its neighbours.
_COUPLING = 2.5
_SWEEPS = 5
_LEAST_SD_UM = 2.0
#: The smallest region, in cells of a map and in samples of a circle.
_LEAST_CELLS, _LEAST_SAMPLES = 20, 4


def pair_differences(stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Later less earlier for every pair of visits, and which of the pairs are of neighbours in time."""
    earlier, later = np.triu_indices(len(stack), 1)
    return stack[later] - stack[earlier], later - earlier == 1


def classes_of(stack: np.ndarray, error_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Each cell's commonest class over all pairs. A circle, which no auto-encoder has learned, loses its median."""
    differences, neighbours = pair_differences(stack)
    is_circle = stack.shape[1] == 1
    errors = differences - np.ma.median(np.ma.masked_invalid(differences), (1, 2), keepdims=True).filled(0)
    near = np.abs(errors[neighbours])
    if not is_circle:  # A reconstruction smears a deep defect, which would ring it with false thickening.
        errors = error_of(differences).clip(np.minimum(errors, 0), np.maximum(errors, 0))
    known = np.isfinite(errors)
    sd_um = max(1.48 * float(np.nanmedian(near)), _LEAST_SD_UM) if np.isfinite(near).any() else _LEAST_SD_UM
    labels = _markov(np.nan_to_num(errors / sd_um), "wrap" if is_circle else "nearest")
    classes = np.array([((labels == name) & known).sum(axis=0) for name in _MEANS]).argmax(axis=0).astype(np.uint8)
    for name in (THINNING, THICKENING):
        classes[(classes == name) & ~clusters(classes == name)] = NO_CHANGE
    return classes


def _markov(errors: np.ndarray, edges: str) -> np.ndarray:
    """Mean-field inference in a Potts model with eight neighbours, for all pairs at once."""
    means = np.array(list(_MEANS.values()), np.float32)[:, None, None, None]
    own = odds = means * errors.clip(-6, 6) - means**2 / 2
    for _ in range(_SWEEPS):
        belief = np.exp(odds)
        belief /= belief.sum(axis=0)
        odds = own + _COUPLING / 8 * (9 * ndimage.uniform_filter(belief, 3, mode=edges, axes=(2, 3)) - belief)
    return np.asarray(odds.argmax(axis=0))


def pieces(mask: np.ndarray) -> np.ndarray:
    """The connected parts of a map's or a circle's mask, numbered from 1."""
    numbers = ndimage.label(mask)[0]
    if len(mask) == 1 and mask[0, 0] and mask[0, -1]:
        numbers[numbers == numbers[0, -1]] = 1
    return np.asarray(numbers)


def clusters(mask: np.ndarray) -> np.ndarray:
    """Without its specks."""
    numbers = pieces(mask)
    return np.asarray(
        mask & (np.bincount(numbers.ravel())[numbers] >= (_LEAST_SAMPLES if len(mask) == 1 else _LEAST_CELLS))
    )
