"""The paths of nerve fibre bundles (Jansonius et al. 2009, 2012).

Positions are polar about the disc, with angles from the direction of the fovea (0) through superior (90). A
bundle is named by the angle at which it crosses the 3.46 mm circle.
"""

from functools import cache

import numpy as np
from scipy import ndimage

from oct_studio.core.geometry import MM_PER_DEG
from oct_studio.core.interpolation import bilinear

CIRCLE_MM = 1.73

_START_DEG = 4.0
_STEP_MM = 0.1
_RADII_MM = np.arange(0, 14, _STEP_MM)
_ANGLES_DEG = np.arange(361.0)
#: The published nasal and temporal formulas leave a gap where they meet, which is smoothed over this much.
_JOIN_DEG = 7


@cache
def _tables() -> tuple[np.ndarray, np.ndarray]:
    """`(radius, angle)`: the bundle at each angle, and the angle of each bundle."""
    phi0 = 180 - _ANGLES_DEG
    upper, lower = np.tanh((phi0 - 121) / 14), np.tanh((-phi0 - 90) / 25)
    nasal = 0.00083 * phi0**2 + 0.020 * phi0 - 2.65
    b = np.select([phi0 >= 60, phi0 <= -60], [np.exp(-1.9 - 3.9 * upper), -np.exp(0.7 - 1.5 * lower)], nasal)
    c = np.where(phi0 >= 0, 1.9 + 1.4 * upper, 1.0 + 0.5 * lower)
    beyond = np.maximum(np.append(_RADII_MM, CIRCLE_MM)[:, None] / MM_PER_DEG - _START_DEG, 0)
    drift = ndimage.gaussian_filter1d(b * beyond**c, _JOIN_DEG, axis=1, mode="nearest")
    # Paths may not cross, so each gives way to those on its nasal side.
    paths = _ANGLES_DEG - drift
    paths[:, 180::-1] = np.minimum.accumulate(paths[:, 180::-1], axis=1)
    paths[:, 180:] = np.maximum.accumulate(paths[:, 180:], axis=1)
    paths, names = ndimage.gaussian_filter1d(paths[:-1], 3, axis=0, mode="nearest"), paths[-1]
    bundles = np.array([np.interp(_ANGLES_DEG, path, names) for path in paths], np.float32)
    angles = np.array([np.interp(_ANGLES_DEG, names, path) for path in paths], np.float32)
    return bundles, angles


def bundle_at(radius_mm: np.ndarray, angle_deg: np.ndarray) -> np.ndarray:
    """The bundle that passes each point."""
    return bilinear(_tables()[0], radius_mm / _STEP_MM, angle_deg)


def angle_of(bundle_deg: np.ndarray, radius_mm: np.ndarray) -> np.ndarray:
    """Where each bundle is at a radius. It is outside 0 to 360 once the bundle has met the raphe."""
    return bilinear(_tables()[1], radius_mm / _STEP_MM, bundle_deg)
