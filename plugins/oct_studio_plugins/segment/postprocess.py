"""From traces to labels: smooth them in 3D, and say where they are doubtful, ungradable or unknown."""

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from oct_studio.core import surfaces as surface_tools
from oct_studio.core import threads
from oct_studio.core.labels import LabelSet
from oct_studio.core.tissues import Tissue
from oct_studio_plugins.segment.tracing import (
    BRUCH,
    CHOROID_FLOOR,
    CONFIDENCE,
    DOUBT,
    FLOOR_SIGNAL,
    ILM,
    IPL_FLOOR,
    LAMINA_FLOOR,
    READABLE,
    RPE_TOP,
)

_DEPTHS = slice(ILM, LAMINA_FLOOR + 1)
#: Under this confidence an A-scan is ungradable.
MIN_CONFIDENCE = 0.6
#: B-scans this close are smoothed together.
_DENSE_UM = 65.0
#: The bilateral filter's sigmas: across B-scans, and in depth. A step of over twice the second is kept.
_ACROSS_UM, _EDGE_UM = 40.0, 18.0
_FLOOR_ACROSS_UM = 130.0
#: The choroid's floor is unknown where the brightness about it is less than this, and so are the rows this near it.
_MIN_FLOOR_SIGNAL, _UNKNOWN_UM = 0.12, 70.0
#: In columns of the network's grid.
_JUDGED_OVER, _FLOOR_SMOOTHING, _SIGNAL_SMOOTHING, _ALIGNED_OVER = 9, 7.0, 20.0, 31


def _median_of_three(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def _across_bscans(traces: np.ndarray, bscan_um: float, axial_um: float) -> np.ndarray:
    """The surfaces of a dense raster, after a median of three B-scans and a bilateral filter across them.

    Neighbours are first aligned in depth, so that the eye's motion is kept. The filter leaves the edge of a wedge.
    """
    depths, readable, count = traces[:, _DEPTHS], traces[:, READABLE] > 0, len(traces)
    readable &= readable.mean(axis=1, keepdims=True) > 0.6
    rises = np.diff(depths[:, : BRUCH + 1], axis=0)
    rise = _median_of_three(rises[:, ILM], rises[:, RPE_TOP], rises[:, BRUCH])
    rise = ndimage.median_filter(rise, (1, _ALIGNED_OVER), mode="nearest")
    motion = np.concatenate([np.zeros_like(rise[:1]), rise.cumsum(axis=0)])[:, None]
    aligned = depths - motion
    median = aligned.copy()
    usable = (readable[:-2] & readable[1:-1] & readable[2:])[:, None]
    median[1:-1] = np.where(usable, _median_of_three(aligned[:-2], aligned[1:-1], aligned[2:]), aligned[1:-1])

    def closeness(values: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * ((values - centre) * np.float32(axial_um / _EDGE_UM)).clip(-6, 6) ** 2)

    weights = closeness(aligned, median) + 1e-3
    total = weights * np.where(weights > 0.1, aligned, median)
    for step in range(1, min(round(2 * _ACROSS_UM / bscan_um), count // 2) + 1):
        here, before, after = np.s_[step:-step], np.s_[: -2 * step], np.s_[2 * step :]
        # Neighbours count in pairs, so that a slope, which they straddle, is not biased.
        pair = (aligned[before] + aligned[after]) / 2
        weight = 2 * np.float32(np.exp(-0.5 * (step * bscan_um / _ACROSS_UM) ** 2))
        weight = weight * closeness(aligned[before], median[here]) * closeness(aligned[after], median[here])
        weight *= (readable[before] & readable[here] & readable[after])[:, None]
        total[here] += weight * pair
        weights[here] += weight
    smoothed = total / weights
    for surface in range(ILM + 1, LAMINA_FLOOR + 1):  # They stay in order, and an absent tissue stays absent.
        above, absent = smoothed[:, surface - 1], median[:, surface] == median[:, surface - 1]
        smoothed[:, surface] = np.where(absent, above, np.maximum(above, smoothed[:, surface]))
    return smoothed + motion


def _lacks_gcc(traces: np.ndarray, axial_um: float) -> np.ndarray:
    """Where the RNFL's floor has jumped to the IPL's. The fovea and the disc's margin rightly have no GCL+IPL."""
    rnfl, gcc, retina = (np.diff(traces[:, ILM : RPE_TOP + 1], axis=1) * axial_um).swapaxes(0, 1)
    return (rnfl > 30) & (gcc < 14) & ndimage.minimum_filter1d(retina > 40, _JUDGED_OVER, mode="nearest")


def smooth(traces: np.ndarray, closed: bool, axial_um: float, bscan_um: float | None) -> np.ndarray:
    """Smooth traces `(bscan, channel, column)`: across a dense raster, and along the choroid's faint floor.

    The confidence then takes in the doubt, which points an A-scan out but does not make it ungradable.

    Args:
        traces: Of B-scans in order.
        closed: Whether they are circles.
        axial_um: The spacing of the rows that the surfaces are in.
        bscan_um: The distance between them, if they are a raster.
    """
    mode, traces = "wrap" if closed else "nearest", traces.copy()
    across = 0.0
    if bscan_um and bscan_um <= _DENSE_UM and len(traces) > 2:
        traces[:, _DEPTHS], across = _across_bscans(traces, bscan_um, axial_um), _FLOOR_ACROSS_UM / bscan_um
    choroid = traces[:, CHOROID_FLOOR] - traces[:, BRUCH]
    present = (choroid > 0) & (traces[:, LAMINA_FLOOR] == traces[:, CHOROID_FLOOR]) & (traces[:, READABLE] > 0)

    def local_mean(values: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
        """Over the A-scans that have choroid, and the share of those."""
        total, share = ndimage.gaussian_filter(np.stack([values * present, present]), (0, across, sigma), mode=mode)
        return total / np.maximum(share, 1e-6), share

    mean, share = local_mean(choroid, _FLOOR_SMOOTHING)
    # Towards its end at the disc the choroid tapers, and is left alone.
    floor = traces[:, BRUCH] + choroid + share**4 * (mean - choroid)
    for surface in (CHOROID_FLOOR, LAMINA_FLOOR):
        traces[:, surface][present] = floor[present]
    traces[:, FLOOR_SIGNAL] = np.where(present, local_mean(traces[:, FLOOR_SIGNAL], _SIGNAL_SMOOTHING)[0], 1)
    judged = np.minimum(traces[:, READABLE], 20 * (traces[:, CONFIDENCE] - MIN_CONFIDENCE))
    traces[:, READABLE] = ndimage.median_filter(judged, (1, _JUDGED_OVER), mode=mode)
    doubt = ndimage.gaussian_filter1d(traces[:, DOUBT] * (traces[:, RPE_TOP] > traces[:, IPL_FLOOR]), 3, mode=mode)
    doubt[_lacks_gcc(traces, axial_um)] = 1
    traces[:, CONFIDENCE] = np.minimum(traces[:, CONFIDENCE], np.maximum(1 - doubt, MIN_CONFIDENCE))
    return traces


def hide_choroid_floor(image: np.ndarray, trace: np.ndarray, where: np.ndarray, axial_um: float) -> None:
    """Unlabel the rows about the choroid's floor, in some A-scans of one B-scan's labels, so that it is unknown."""
    bruch, floor, reach = np.rint(trace[BRUCH]), trace[CHOROID_FLOOR], _UNKNOWN_UM / axial_um
    firsts = np.maximum(floor - reach, (bruch + floor) / 2).clip(bruch + 1).clip(0).astype(np.int16)
    lasts = np.where(where & (floor > bruch + 1), floor + reach, 0).clip(0, len(image)).astype(np.int16)
    rows = np.arange(firsts.min(), lasts.max(), dtype=np.int16)[:, None]
    image[firsts.min() : lasts.max()][(rows >= firsts) & (rows < lasts)] = Tissue.UNLABELLED


def store(traces: np.ndarray, labels: LabelSet, bscans: list[int], axial_um: float) -> None:
    """Write some B-scans' traces into a label set, at the scan's own resolution."""
    _, depth, ascans = labels.volume.shape
    native = functional.interpolate(torch.from_numpy(traces), ascans, mode="linear").numpy()
    depths = native[:, _DEPTHS]

    def draw(index: int) -> None:
        image = surface_tools.fill(depths[index], depth, labels.volume[bscans[index]])
        hide_choroid_floor(image, native[index], native[index, FLOOR_SIGNAL] < _MIN_FLOOR_SIGNAL, axial_um)

    threads.for_each(draw, range(len(bscans)))
    labels.confidence[bscans] = native[:, CONFIDENCE]
    uncut = (depths[:, ILM] >= 1) & (depths[:, RPE_TOP] <= depth - 1)
    labels.gradable[bscans] = (native[:, READABLE] > 0) & (depths[:, LAMINA_FLOOR] > depths[:, ILM]) & uncut
