"""Use the same eye's maps of other days as a picture of what lies under an artifact.

Two estimates are averaged. One is the other map plus the difference between the visits, spread in from round the gap.
The other is this map's own filling, plus what the same filling misses of the other map. In both, the level comes from
this visit, so a change round the gap is kept.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from oct_studio.measure.anatomy.landmarks import smooth
from oct_studio.measure.anatomy.registration import Registration, to_cells
from oct_studio.measure.anatomy.rigid import Rigid
from oct_studio.measure.artifacts.features import MapInput
from oct_studio.measure.fundus_map import FundusMap
from oct_studio_plugins.fill.inpaint import LEAST_UM, inpaint
from oct_studio_plugins.fill.model import Filler

#: Two visits are compared in what is finer than the first and coarser than the second, this near the gaps.
_DETAIL_MM, _NOISE_MM, _NEAR_MM = 0.6, 0.04, 1.0
#: Below this correlation of their detail, the other map is not of this eye, or could not be aligned.
_LEAST_CORRELATION = 0.8
#: Where the other visit is used, the interval is this many SDs of the two visits' difference, and this much of its own.
_INTERVAL_SDS, _INTERVAL_SHARE = 1.6, 0.25


def aligned(fundus: FundusMap, others: Sequence[FundusMap]) -> np.ndarray:
    """The mean of the other maps on this one's pixels, laid disc on disc and then registered. NaN is missing."""
    registration = Registration(to_cells(fundus.thickness_um, fundus.size_mm))
    middle, pixel_mm = np.divide(fundus.shape[::-1], 2), np.divide(fundus.pixel_um, 1000)
    from_middle_mm = (fundus.frame().to_pixels(fundus.points_mm()) - middle) * pixel_mm
    pictures = []
    for other in others:
        roughly = to_cells(other.sample(fundus.points_mm()), fundus.size_mm)
        pixels = registration.align(roughly, Rigid())(from_middle_mm) / pixel_mm + middle
        pictures.append(other.sample(fundus.frame().to_mm(pixels)))
    count = np.isfinite(pictures).sum(axis=0)
    return np.where(count > 0, np.nansum(pictures, axis=0) / count.clip(1), np.nan).astype(np.float32)


def with_detail(
    filler: Filler, map_input: MapInput, gaps: np.ndarray, alone: np.ndarray, other_um: np.ndarray
) -> np.ndarray | None:
    """`inpaint`'s result `alone`, improved by an aligned map of another day. None if that map is unlike this one."""
    other_um = smooth(other_um, _NOISE_MM / map_input.pitch_mm)
    both = np.isfinite(map_input.um + other_um)
    near = both & (ndimage.distance_transform_edt(~gaps, map_input.pitch_mm) < _NEAR_MM)
    covered = gaps & np.isfinite(other_um)
    if near.sum() < 100 or not covered.any():
        return None
    own, theirs = (np.where(both, um, np.nan) for um in (map_input.um, other_um))
    own, theirs = ((um - smooth(um, _DETAIL_MM / map_input.pitch_mm))[near] for um in (own, theirs))
    if not own @ theirs > _LEAST_CORRELATION * np.linalg.norm(own) * np.linalg.norm(theirs):
        return None
    weight = min(own @ theirs / (theirs @ theirs), 1.0)
    # The difference between the visits is smooth but noisy, so it is spread into the gaps with no overshoot.
    difference_um = _spread(np.where(both, map_input.um - weight * other_um, np.nan), map_input.pitch_mm)
    hidden = replace(map_input, um=np.where(both, other_um, np.nan))
    missed_um = other_um - inpaint(filler, hidden, gaps)[0]
    estimates = alone[0] + weight * missed_um, weight * other_um + difference_um
    spread_um = _INTERVAL_SDS * (own - weight * theirs).std()
    half_width_um = np.minimum(alone[1], np.hypot(spread_um, _INTERVAL_SHARE * alone[1]))
    return np.where(covered, [np.mean(estimates, axis=0).clip(LEAST_UM), half_width_um], alone)


def _spread(um: np.ndarray, pitch_mm: np.ndarray) -> np.ndarray:
    """A value for every pixel: the mean of the measured ones round it, in the narrowest window that holds enough."""
    total, weight = np.zeros(um.shape), np.full(um.shape, 1e-12)
    for sigma_mm in (0.04, 0.12, 0.36, 1.1, 3.3):
        parts = np.stack([np.nan_to_num(um), np.isfinite(um)])
        sums, shares = ndimage.gaussian_filter(parts, sigma_mm / pitch_mm, mode="constant", axes=(1, 2))
        total, weight = total + sums / sigma_mm**1.5, weight + shares / sigma_mm**1.5
    return total / weight
