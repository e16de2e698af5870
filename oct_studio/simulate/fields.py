"""The visual field of a simulated eye: each point loses what the bundles that serve it have lost.

Noise is fitted to the healthy and retest fields of the R package visualFields (Swanson
and Dul; Artes et al. 2014; Apache-2.0). Points are in right-eye order and degrees, y up.
"""

import numpy as np

from oct_studio.core.field import BLIND_SPOT, POINTS_DEG, FieldPattern, VisualField, ganglion_cells_deg
from oct_studio.core.geometry import MM_PER_DEG
from oct_studio.measure.perimetry.field_normals import normal_db, normals
from oct_studio.simulate.choices import check_choice
from oct_studio.simulate.eye import SimulatedEye
from oct_studio.simulate.retina import Retina

#: Retest SD by true threshold, before readings are cut off at 0 dB.
_RETEST_DB = ((-10, 2, 6, 10, 14, 18, 22, 26, 30, 34), (5, 7.5, 8, 7, 5.7, 4.7, 3.0, 1.8, 1.2, 1.05))
#: SDs of the height that an eye keeps from test to test, and of the one that a test adds.
_HEIGHT_DB = {"24-2": (0.95, 0.55), "10-2": (0.6, 0.35)}
#: A stimulus and the eye's own movements cover this patch, in degrees.
_PATCH_DEG = 0.6 * np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])


def _points(pattern: str) -> np.ndarray:
    check_choice("pattern of a field", pattern, POINTS_DEG)
    return POINTS_DEG[pattern]


def retina_under(eye: SimulatedEye, points_deg: np.ndarray) -> Retina:
    """Where the ganglion cells of field points `(..., 2)` lie. The upper field falls on the lower retina."""
    cells_mm = ganglion_cells_deg(points_deg) * MM_PER_DEG
    return Retina.at(eye, eye.fovea_mm + cells_mm * (1 if eye.side == "OD" else -1, 1))


def true_deviation_db(eye: SimulatedEye, pattern: FieldPattern = "24-2") -> np.ndarray:
    """The loss at each point that is due to glaucoma: 10 log10 of the surviving share (Hood and Kardon)."""
    patches = retina_under(eye, _points(pattern)[:, None] + _PATCH_DEG)
    return 10 * np.log10(patches.survival.mean(axis=1))


def field_of(eye: SimulatedEye, pattern: FieldPattern = "24-2", *, seed: int = 0) -> VisualField:
    """One visual field test of an eye.

    Args:
        eye: From `make_eye` or `follow`.
        pattern: `24-2` or `10-2`.
        seed: Draws the test-retest noise.

    Returns:
        Thresholds in whole dB and total deviations, in right-eye order. The blind spot's deviations are NaN.
    """
    loss = true_deviation_db(eye, pattern)
    normal, spread = normal_db(pattern, eye.age), normals(pattern).spread_db
    own, rng = eye.rng("field " + pattern), eye.rng("test " + pattern, seed)
    own_height, sitting = _HEIGHT_DB[pattern]
    # Each point keeps whatever part of healthy eyes' spread the heights and the retest noise leave.
    left = spread**2 - own_height**2 - sitting**2 - np.interp(normal, *_RETEST_DB) ** 2
    true = normal + loss + eye.rng("field").normal(0, own_height) + own.normal(0, np.sqrt(left.clip(0.01)))
    if pattern == "24-2":
        true[BLIND_SPOT] -= (3, 32)
        normal[BLIND_SPOT] = np.nan
    true += rng.normal(0, sitting)
    threshold = np.rint(rng.normal(true, np.interp(true, *_RETEST_DB))).clip(0, 50).astype(np.float32)
    return VisualField(pattern, threshold, (threshold - normal).astype(np.float32), eye.side)
