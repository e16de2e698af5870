"""From traces to labels: smooth them, judge each A-scan, and find the opening in Bruch's membrane."""

from statistics import median

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from oct_studio.core import surfaces as surface_tools
from oct_studio.core import threads
from oct_studio.core.labels import LabelSet
from oct_studio.core.tissues import SURFACES, Tissue, top_of
from oct_studio_plugins.segment.tracing import CONFIDENCE, MEMBRANE, READABLE

ILM, BRUCH, CHOROID_FLOOR = top_of(Tissue.RNFL), top_of(Tissue.CHOROID), top_of(Tissue.LAMINA)
_DEPTHS = slice(0, len(SURFACES))
_MIN_CONFIDENCE = 0.6
_FLOOR_ACROSS_UM = 130.0
#: In columns of the network's grid.
_JUDGED_OVER, _FLOOR_SMOOTHING, _MIN_OPENING = 9, 7.0, 12
_BMO_SKIP, _BMO_FIT, _BMO_REACH = 3, 10, 40


def _median_of_three(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def _across_bscans(traces: np.ndarray) -> np.ndarray:
    """Take each surface's median over three neighbouring B-scans of a dense raster.

    The neighbours are first moved in depth onto the middle one, so that the eye's motion is kept.
    """
    depths, readable = traces[:, _DEPTHS], traces[:, READABLE] > 0
    rise = np.median(np.diff(depths[:, BRUCH], axis=0), axis=1)[:, None, None]
    middle = _median_of_three(depths[:-2] + rise[:-1], depths[1:-1], depths[2:] - rise[1:])
    smoothed = traces.copy()
    usable = readable[:-2] & readable[1:-1] & readable[2:]
    usable &= usable.mean(axis=1, keepdims=True) > 0.6
    smoothed[1:-1, _DEPTHS] = np.where(usable[:, None], middle, depths[1:-1])
    return smoothed


def smooth(traces: np.ndarray, closed: bool, dense_um: float | None) -> np.ndarray:
    """Smooth the choroid's floor, which is faint and jumps from vessel to vessel, and the readability.

    `dense_um` is the distance between B-scans that are close enough to be smoothed together.
    """
    mode = "wrap" if closed else "nearest"
    traces = _across_bscans(traces) if dense_um else traces.copy()
    choroid = traces[:, CHOROID_FLOOR] - traces[:, BRUCH]
    lamina = traces[:, CHOROID_FLOOR + 1] - traces[:, CHOROID_FLOOR]
    present = (choroid > 0) & (lamina == 0) & (traces[:, READABLE] > 0)
    sigmas = 0, _FLOOR_ACROSS_UM / dense_um if dense_um else 0, _FLOOR_SMOOTHING
    total, weight = ndimage.gaussian_filter(np.stack([choroid * present, present]), sigmas, mode=mode)
    # Towards its end at the disc the choroid tapers, and is left alone.
    floor = traces[:, BRUCH] + choroid + weight**4 * (total / np.maximum(weight, 1e-6) - choroid)
    for surface in (CHOROID_FLOOR, CHOROID_FLOOR + 1):
        traces[:, surface][present] = floor[present]
    judged = np.minimum(traces[:, READABLE], 20 * (traces[:, CONFIDENCE] - _MIN_CONFIDENCE))
    traces[:, READABLE] = ndimage.median_filter(judged, (1, _JUDGED_OVER), mode=mode)
    return traces


def store(traces: np.ndarray, labels: LabelSet, bscans: list[int], closed: bool) -> None:
    """Write some B-scans' traces into a label set, at the scan's own resolution."""
    _, depth, ascans = labels.volume.shape
    columns = traces.shape[2]
    native = functional.interpolate(torch.from_numpy(traces), ascans, mode="linear").numpy()
    depths = native[:, _DEPTHS]
    threads.for_each(lambda i: surface_tools.fill(depths[i], depth, labels.volume[bscans[i]]), range(len(bscans)))
    labels.confidence[bscans] = native[:, CONFIDENCE]
    uncut = (depths[:, ILM] >= 1) & (depths[:, BRUCH - 1] <= depth - 1)
    labels.gradable[bscans] = (native[:, READABLE] > 0) & (depths[:, -1] > depths[:, ILM]) & uncut
    if not closed:
        gapped = np.flatnonzero((traces[:, MEMBRANE] < 0).any(axis=1))
        membranes = ndimage.median_filter(traces[gapped, MEMBRANE], (1, 5), mode="nearest")
        for index, membrane in zip(gapped, membranes, strict=True):
            labels.bmo[bscans[index]] = _opening(traces[index], membrane) * (ascans / columns, 1)


def _opening(trace: np.ndarray, membrane: np.ndarray) -> np.ndarray:
    """The left and right end of Bruch's membrane around its widest gap, as (column, row); NaN where unseen."""
    readable = trace[READABLE] > 0
    gaps = np.flatnonzero(np.diff(membrane < 0, prepend=False, append=False)).reshape(-1, 2)
    widths = [readable[start:stop].sum() for start, stop in gaps]
    ends = np.full((2, 2), np.nan)
    if max(widths, default=0) < _MIN_OPENING:
        return ends
    on_choroid = readable & (trace[CHOROID_FLOOR] > trace[BRUCH] + 2)
    start, stop = gaps[np.argmax(widths)]
    for side, (inner, outward) in enumerate(((start, -1), (stop - 1, 1))):
        beyond = inner + outward * np.arange(1, _BMO_REACH)
        beyond = beyond[(beyond >= 0) & (beyond < len(membrane))]
        # Where the layers end, the surface dives into the canal. The membrane itself runs straight on from
        # where it still lies on choroid.
        resting = beyond[_BMO_SKIP:][on_choroid[beyond[_BMO_SKIP:]]][:_BMO_FIT]
        if len(resting) >= 3 and readable[beyond[:_BMO_SKIP]].all():
            column = inner + outward * membrane[inner] / (membrane[inner] - membrane[beyond[0]])
            rows = trace[BRUCH, resting]
            slope = median(((rows[1:] - rows[:-1]) / (resting[1:] - resting[:-1])).tolist())
            ends[side] = column + 0.5, median((rows + slope * (column - resting)).tolist())
    return ends
