"""The artifacts that have no sharp step, from the finder network's odds."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from oct_studio.measure.artifacts.features import MapInput
from oct_studio.measure.artifacts.finder import artifact_odds

#: Log odds. A patch is outlined at the first, or on a ramp at the second, and counts if enough of it passes the third.
_SUSPECT, _SUSPECT_ON_RAMP, _SURE = -0.7, -3.0, 2.0
_LEAST_SURE_MM2 = 0.03
#: On a ramp the map changes, in a mm, by this many times its thickness plus a floor.
_RAMP_PER_MM, _RAMP_FLOOR_UM = 3.0, 18
#: Round a sharp artifact, less than this share is ramp.
_MOST_CUT_SHARE = 0.15
#: A halo is a patch of which this share is ramp, with this many suspect pixels beside a known artifact.
_LEAST_RAMP_SHARE, _LEAST_HALO = 0.4, 3
#: A blurred artifact fades out over about the first distance more. The odds spill over a sharp one by the second.
_FRINGE_MM, _SPILL_MM = 0.14, 0.06


def with_fringe(mask: np.ndarray, map_input: MapInput, reach_mm: float = _FRINGE_MM) -> np.ndarray:
    size = 2 * np.ceil(reach_mm / map_input.pitch_mm - 0.3).astype(int) + 1
    return ndimage.maximum_filter(mask, size) if mask.any() else mask


def _ramps(um: np.ndarray, pitch_mm: np.ndarray) -> np.ndarray:
    ramps = np.zeros(um.shape, bool)
    for picture, marks, pitch in ((um, ramps, pitch_mm[0]), (um.T, ramps.T, pitch_mm[1])):
        least_um = (np.minimum(picture[1:], picture[:-1]) + _RAMP_FLOOR_UM) * _RAMP_PER_MM * max(pitch, 0.03)
        steep = np.abs(np.diff(picture, axis=0)) > least_um
        marks[1:] |= steep
        marks[:-1] |= steep
    return ramps


def _clean_cut(mask: np.ndarray, ramps: np.ndarray) -> np.ndarray:
    """The patches of a mask that have hardly any ramp round them."""
    if not mask.any():
        return mask
    patches, count = ndimage.label(mask)
    around = ndimage.maximum_filter(patches, 3)
    ramp, whole = (np.bincount(around[where], minlength=count + 1) for where in (ramps, ~mask))
    return np.asarray(mask & (ramp < _MOST_CUT_SHARE * whole)[patches])


def blurred_artifacts(map_input: MapInput, known: np.ndarray, exempt: np.ndarray) -> np.ndarray:
    """What the finder adds to the artifacts that are `known`. `exempt` pixels do not count towards a patch.

    Its odds spill over a sharp outline, so right beside a known artifact they count only where the map ramps away.
    """
    ramps, beside = (
        _ramps(np.where(known, np.nan, map_input.um), map_input.pitch_mm),
        with_fringe(known, map_input, _SPILL_MM),
    )
    # An artifact that is wholly known is hidden, or the finder might take the good side of its step for the wrong one.
    shown = replace(map_input, um=np.where(_clean_cut(known & np.isfinite(map_input.um), ramps), np.nan, map_input.um))
    odds = artifact_odds(shown)
    odds[known | np.isnan(map_input.um)] = -np.inf
    if odds.max() <= 0:
        return np.zeros_like(known)
    patches, count = ndimage.label(odds > np.where(ramps, _SUSPECT_ON_RAMP, _SUSPECT))

    def pixels(where: np.ndarray) -> np.ndarray:
        return np.bincount(patches[where & ~exempt & (patches > 0)], minlength=count + 1)

    is_sure = pixels((odds > _SURE) & ~beside) * map_input.pitch_mm.prod() > _LEAST_SURE_MM2
    is_halo = (pixels(ramps) > _LEAST_RAMP_SHARE * pixels(~known)) & (pixels(beside & (odds > 0)) >= _LEAST_HALO)
    return np.asarray((is_sure | is_halo)[patches])
