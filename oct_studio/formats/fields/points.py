"""What the readers of visual fields share: putting points in right-eye order."""

from typing import Literal

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.field import BLIND_SPOT, POINTS_DEG, FieldPattern

#: How a table lists a left eye's points: mirrored into a right eye's order, or as its perimeter prints them.
PointOrder = Literal["right-eye", "printed"]
Arranged = tuple[FieldPattern, list[np.ndarray]]
STANDARD_STIMULUS = "The normal values are for a white size III stimulus on a white background, so it cannot be scored."

_ODD_MULTIPLES_OF_3 = range(-27, 28, 6)
#: A grid of 10 x 10 places 6 degrees apart, which holds a 30-2 or a 24-2, and one 2 degrees apart, which holds a 10-2.
_GRID = np.array([(x, -y) for y in _ODD_MULTIPLES_OF_3 for x in _ODD_MULTIPLES_OF_3])
_POINTS_30_2 = _GRID[np.hypot(*_GRID.T) < 29]
_LISTS = {
    52: np.delete(POINTS_DEG["24-2"], BLIND_SPOT, axis=0),
    54: POINTS_DEG["24-2"],
    68: POINTS_DEG["10-2"],
    74: _POINTS_30_2[(_POINTS_30_2[:, 0] != 15) | (np.abs(_POINTS_30_2[:, 1]) != 3)],
    76: _POINTS_30_2,
    100: _GRID,
}


class OrderUnknown(UserError):
    """The table may be read again, with a point order."""


def is_mirrored(eye: str | None, order: PointOrder | None) -> bool:
    """Whether a table's points run against a right eye's. It is never guessed."""
    if eye == "OD" or order == "right-eye":
        return False
    if eye is None:
        raise OrderUnknown("The table does not say which eye this is. Give --eye, or --point-order right-eye.")
    if order is None:
        raise OrderUnknown(
            "The table does not say how a left eye's points are ordered. Give --point-order right-eye if they are "
            "mirrored into a right eye's order, or --point-order printed if they run as on its printout."
        )
    return True


def listed_points(count: int, mirrored: bool) -> np.ndarray:
    """The right-eye places, in degrees, of a list of values that runs row by row."""
    if count not in _LISTS:
        raise UserError(
            f"It has {count} points a test. A 24-2 has 54 or 52, a 30-2 has 76 or 74, a 10-2 has 68, and a grid 100."
        )
    points = _LISTS[count]
    return points[np.lexsort((-points[:, 0], -points[:, 1]))] if mirrored else points


def arrange(points_deg: np.ndarray, *values: np.ndarray) -> Arranged:
    """The pattern that these right-eye places cover, and each array in its order. A 30-2 gives its 24-2."""
    patterns: tuple[FieldPattern, ...] = ("24-2", "10-2")
    for pattern in patterns:
        same = np.abs(POINTS_DEG[pattern][:, None] - points_deg).max(axis=-1) < 0.25
        is_given = same.any(axis=1)
        if same.sum(axis=1).max() > 1:
            raise UserError("It gives a point of one test twice.")
        if np.delete(is_given, BLIND_SPOT).all():
            return pattern, [
                np.where(is_given, array[same.argmax(axis=1)], np.nan).astype(np.float32) for array in values
            ]
    raise UserError("Its points are not those of a 24-2, a 30-2 or a 10-2 of this eye.")
