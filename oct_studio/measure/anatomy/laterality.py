"""Tell a right eye from a left one by its anatomy. Positions are (x, y) in a map seen as the fundus is."""

import numpy as np

from oct_studio.core.exam import Eye
from oct_studio.core.geometry import Point

#: A scan reaches this far from the disc only on the side of the macula.
_MACULAR_REACH_MM = 7.0
#: A fovea that is nearer than this to the disc, from side to side, says nothing of the eye.
_LEAST_APART_MM = 2.0


def by_landmarks(disc: Point | None, fovea: Point | None, shape: tuple[int, ...], pixel_um: Point) -> Eye | None:
    """The eye, if the fovea's side of the disc or the long side of a wide map shows it beyond doubt."""
    if disc is None:
        return None
    mm_per_column = pixel_um[0] / 1000
    if fovea and abs(fovea[0] - disc[0]) * mm_per_column > _LEAST_APART_MM:
        return "OS" if fovea[0] > disc[0] else "OD"
    reaches_left, reaches_right = (side * mm_per_column > _MACULAR_REACH_MM for side in (disc[0], shape[1] - disc[0]))
    return None if reaches_left == reaches_right else "OD" if reaches_left else "OS"


def looks_left(rnfl_um: np.ndarray, pixel_um: Point, disc: Point) -> bool:
    """A guess from an RNFL map of the disc: temporally, two thick bundles run on either side of a thin macula."""
    rows, columns = np.indices(rnfl_um.shape, sparse=True)
    x = (columns[:, ::2] + 0.5 - disc[0]) * pixel_um[0] / 1000
    y = (rows[::2] + 0.5 - disc[1]) * pixel_um[1] / 1000
    level, slope = np.log(rnfl_um[::2, ::2] + 10), np.abs(y) / (np.abs(x) + 1e-6)
    outer, votes = (np.hypot(x, y) > 2.3) & np.isfinite(level), 0.0
    for zone, weight in (((slope > 0.6) & (slope < 2), 1), (slope < 0.3, -1)):
        left, right = (level[outer & zone & (side * x > 0)] for side in (-1, 1))
        votes += weight * (right.mean() - left.mean()) if min(left.size, right.size) > 20 else 0
    return bool(votes > 0)
