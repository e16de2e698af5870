"""Find the parts of a thickness map that stand above or below the rest behind a sharp step.

Tissue thins gradually, even at the side of a wedge defect. A segmentation line that has jumped does so from one A-scan
to the next. So the map is cut at its steps, and each piece is given the offset that best explains them. A step that
encloses nothing is overruled, and an outline with a few faint stretches still holds.
"""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu

from oct_studio.core.geometry import Point

#: Offsets are in the logarithm of the thickness plus this, since thin tissue is measured no more exactly than thick.
_FLOOR_UM = 10.0
_LEAST_STEP_UM, _LEAST_STEP_SHARE, _LEAST_STEP_SDS = 3.0, 0.04, 7.0
#: Between pixels that are further apart than this, tissue itself may seem to step.
_FINE_UM = 46
#: Steps are capped, since one artifact's step varies along its outline.
_LEAST_OFFSET, _CAP = 0.17, 0.3
#: A patch of fewer pixels counts only if it has a gross step.
_LEAST_PIXELS, _GROSS = 24, 0.6
#: Pieces are at most about this share of the map's side, so that a leak in an outline costs only one of them.
_BLOCKS = 20
#: How much a step counts for, against the same length of smooth map.
_STEP_WEIGHT = 0.6
_USUAL_UM = 45.0


def stepped(um: np.ndarray, pixel_um: Point) -> np.ndarray:
    """The mask of those parts, in a map that is NaN where it has no value."""
    level = np.log(um + _FLOOR_UM)
    down, across = _steps(um, level, pixel_um[1]), _steps(um.T, level.T, pixel_um[0]).T
    if np.count_nonzero(down) + np.count_nonzero(across) < 4:
        return np.zeros(um.shape, bool)
    noisy = _noisy(np.abs(down) > _LEAST_OFFSET, np.abs(across) > _LEAST_OFFSET) & np.isfinite(um)
    pieces, count = _pieces(np.isfinite(um) & ~noisy, down, across)
    # Where a step parts the map in two, the side that is larger and more like an eye is the true one.
    likeness = np.nan_to_num(np.exp(-((level - np.log(_USUAL_UM + _FLOOR_UM)) ** 2) / 0.6)) + 0.4
    offsets = _offsets(pieces, down, across, np.bincount(pieces.ravel(), likeness.ravel(), count + 1))
    offset = (np.abs(offsets) > _LEAST_OFFSET)[pieces] | noisy
    patches, _ = ndimage.label(offset, np.ones((3, 3)))
    kept = np.bincount(patches.ravel()) >= _LEAST_PIXELS
    kept[patches[1:][np.abs(down) > _GROSS]] = kept[patches[:-1][np.abs(down) > _GROSS]] = True
    return np.asarray(offset & kept[patches])


def _steps(um: np.ndarray, level: np.ndarray, pitch_um: float) -> np.ndarray:
    """From each row to the next: the jump in level where it is far more than the slope on both sides; else 0."""
    slope = np.diff(um, axis=0)
    padded = np.pad(slope, ((1, 1), (0, 0)), constant_values=np.nan)
    before, after = padded[:-2], padded[2:]
    excess = slope - np.nan_to_num(np.clip(0, np.fmin(before, after), np.fmax(before, after)))
    bends = np.abs(after - slope)[::2, ::3]
    bends = bends[np.isfinite(bends)]
    noise_um = np.median(bends) / 1.65 if bends.size else 0
    least = (
        np.maximum(_LEAST_STEP_SHARE * np.minimum(um[1:], um[:-1]), _LEAST_STEP_UM) * max(1, pitch_um / _FINE_UM) ** 1.5
    )
    least = np.maximum(least, _LEAST_STEP_SDS * noise_um)
    is_step = (np.abs(excess) > least) & (np.abs(excess) > 0.6 * np.abs(slope)) & (excess * slope > 0)
    return np.where(is_step, np.diff(level, axis=0), 0)


def _noisy(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Patches that are full of steps in both directions, in which a pixel is right only by chance."""
    vertical, horizontal = np.pad(down, ((1, 1), (0, 0))), np.pad(across, ((0, 0), (1, 1)))
    sides = np.stack([vertical[1:] | vertical[:-1], horizontal[:, 1:] | horizontal[:, :-1]])
    core = (ndimage.uniform_filter(sides.astype(np.float32), (1, 7, 7)) > 0.45).all(axis=0)
    if not core.any():
        return core
    # The good pixels round a patch have a step on one side too.
    solid = ndimage.binary_erosion(ndimage.grey_closing(sides.any(axis=0), 3), border_value=1)
    return ndimage.binary_propagation(core & solid, mask=solid & ndimage.maximum_filter(core, 15))


def _pieces(known: np.ndarray, down: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, int]:
    """The measured pixels, numbered by piece from 1, after cutting at each step and along a grid."""
    joined = np.zeros(2 * np.array(known.shape) - 1, bool)
    joined[::2, ::2], joined[1::2, ::2], joined[::2, 1::2] = known, down == 0, across == 0
    tall, wide = (2 * max(2, round(side / _BLOCKS)) for side in known.shape)
    joined[tall - 1 :: tall] = joined[:, wide - 1 :: wide] = False
    joined[1::2, ::2] &= known[1:]
    joined[::2, 1::2] &= known[:, 1:]
    pieces, count = ndimage.label(joined)
    return pieces[::2, ::2], count


def _offsets(pieces: np.ndarray, down: np.ndarray, across: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Each piece's offset, by least absolute misfit with the steps. Most of the `trust` gets an offset of 0."""
    ends, jumps = [], []
    for first, second, steps in ((pieces[:-1], pieces[1:], down), (pieces[:, :-1], pieces[:, 1:], across)):
        meet = (first != second) & (first > 0) & (second > 0)
        ends.append(np.stack([first[meet], second[meet]]))
        jumps.append(steps[meet].clip(-_CAP, _CAP))
    (first, second), jump, count = np.concatenate(ends, axis=1).astype(np.int64), np.concatenate(jumps), len(trust)
    links, link, lengths = np.unique(
        2 * (first * count + second) + (jump != 0), return_inverse=True, return_counts=True
    )
    jump, strength = np.bincount(link, jump) / lengths, lengths * np.where(links % 2, _STEP_WEIGHT, 1)
    first, second = np.divmod(links // 2, count)
    every = np.arange(count)
    places = np.concatenate([first, second, first, second, every]) * count + np.concatenate(
        [first, second, second, first, every]
    )
    entries, entry = np.unique(places, return_inverse=True)
    matrix = sparse.csc_array((np.ones(len(entries)), np.divmod(entries, count)[::-1]))
    # The first guess trusts the smooth joins far more, which keeps whole what they connect.
    weights = strength * np.where(links % 2, 0.1, 1)
    for _ in range(5):
        matrix.data = np.bincount(entry, np.concatenate([weights, weights, -weights, -weights, np.full(count, 1e-7)]))
        pull = np.bincount(second, weights * jump, count) - np.bincount(first, weights * jump, count)
        offsets = splu(matrix, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve(pull)
        weights = strength / (np.abs(offsets[second] - offsets[first] - jump) + 0.003)
    _, groups = sparse.csgraph.connected_components(matrix, directed=False)
    return offsets - _weighted_medians(offsets, trust, groups)[groups]


def _weighted_medians(values: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    order, totals = np.lexsort((values, groups)), np.bincount(groups, weights)
    return values[
        order[np.searchsorted(weights[order].cumsum(), totals.cumsum() - 0.38 * totals).clip(max=len(order) - 1)]
    ]
