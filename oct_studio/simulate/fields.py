"""The visual field of a simulated eye: each point loses what the bundles that serve it have lost.

Normal values and noise are fitted to the healthy and retest fields of the R package visualFields (Swanson
and Dul; Artes et al. 2014; Apache-2.0). Points are in right-eye order and degrees, y up.
"""

import numpy as np

from oct_studio.core.field import BLIND_SPOT, POINTS_DEG, FieldPattern, VisualField, ganglion_cells_deg
from oct_studio.simulate.bundles import MM_PER_DEG
from oct_studio.simulate.choices import check_choice
from oct_studio.simulate.eye import REFERENCE_AGE, SimulatedEye
from oct_studio.simulate.retina import Retina

#: Normal threshold in dB by 1, eccentricity, x, y, y² and years past the reference age.
_NORMAL = {
    "24-2": (34.62, -0.214, 0.0089, -0.0639, -0.0030, -0.0692),
    "10-2": (35.02, -0.276, -0.0142, -0.0337, -0.0184, -0.0319),
}
#: Retest SD by true threshold, before readings are cut off at 0 dB.
_RETEST_DB = ((-10, 2, 6, 10, 14, 18, 22, 26, 30, 34), (5, 7.5, 8, 7, 5.7, 4.7, 3.0, 1.8, 1.2, 1.05))
#: SDs of what an eye keeps from test to test, over the field and by point; and of what a test shares.
_OWN_HEIGHT_DB, _OWN_POINT_DB, _SITTING_DB = 0.95, 0.9, 0.55
#: A stimulus and the eye's own movements cover this patch, in degrees.
_PATCH_DEG = 0.6 * np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])


def _points(pattern: str) -> np.ndarray:
    check_choice("pattern of a field", pattern, POINTS_DEG)
    return POINTS_DEG[pattern]


def normal_db(pattern: FieldPattern, age: float) -> np.ndarray:
    x, y = _points(pattern).T
    terms = (1, np.hypot(x, y), x, y, y * y, age - REFERENCE_AGE)
    return np.asarray(sum(weight * term for weight, term in zip(_NORMAL[pattern], terms, strict=True)))


def retina_under(eye: SimulatedEye, points_deg: np.ndarray) -> Retina:
    """Where the ganglion cells of field points `(..., 2)` lie. The upper field falls on the lower retina."""
    cells_mm = ganglion_cells_deg(points_deg) * MM_PER_DEG
    return Retina.at(eye, eye.fovea_mm + cells_mm * (1 if eye.side == "OD" else -1, 1))


def true_deviation_db(eye: SimulatedEye, pattern: FieldPattern = "24-2") -> np.ndarray:
    """The loss at each point that is due to glaucoma: 10 log10 of the surviving share (Hood and Kardon)."""
    patches = retina_under(eye, _points(pattern)[:, None] + _PATCH_DEG)
    return 10 * np.log10(patches.survival.mean(axis=1))


def field_of(eye: SimulatedEye, pattern: FieldPattern = "24-2", *, seed: int = 0) -> VisualField:
    """One test, in whole dB. `seed` draws the sitting. The blind spot's deviations are NaN."""
    normal = normal_db(pattern, eye.age)
    own, rng = eye.rng("field " + pattern), eye.rng("test " + pattern, seed)
    height = eye.rng("field").normal(0, _OWN_HEIGHT_DB)
    true = normal + true_deviation_db(eye, pattern) + height + own.normal(0, _OWN_POINT_DB, len(normal))
    if pattern == "24-2":
        true[BLIND_SPOT] -= (3, 32)
        normal[BLIND_SPOT] = np.nan
    true += rng.normal(0, _SITTING_DB)
    threshold = np.rint(rng.normal(true, np.interp(true, *_RETEST_DB))).clip(0, 50).astype(np.float32)
    return VisualField(pattern, threshold, (threshold - normal).astype(np.float32))
