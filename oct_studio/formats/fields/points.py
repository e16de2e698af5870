"""What the readers of visual fields share: putting points in right-eye order."""

from typing import Literal

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.field import BLIND_SPOT, POINTS_DEG, FieldPattern

#: How a table lists a left eye's points: mirrored into a right eye's order, or as its perimeter prints them.
PointOrder = Literal["right-eye", "printed"]
Arranged = tuple[FieldPattern, list[np.ndarray]]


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
    """The places of a list of 52, 54 or 68 values that runs row by row, as in a right eye."""
    if count not in (52, 54, 68):
        raise UserError(f"It has {count} points a test. A 24-2 has 54 or 52, and a 10-2 has 68.")
    points = POINTS_DEG["10-2" if count == 68 else "24-2"]
    points = np.delete(points, BLIND_SPOT, axis=0) if count == 52 else points
    return points[np.lexsort((-points[:, 0], -points[:, 1]))] if mirrored else points


def arrange(points_deg: np.ndarray, *values: np.ndarray) -> Arranged:
    """The pattern that these right-eye places cover, and each array in its order. A 30-2 gives its 24-2."""
    patterns: tuple[FieldPattern, ...] = ("24-2", "10-2")
    for pattern in patterns:
        same = np.abs(POINTS_DEG[pattern][:, None] - points_deg).max(axis=-1) < 0.25
        found = same.any(axis=1)
        if same.sum(axis=1).max() > 1:
            raise UserError("It gives a point of one test twice.")
        if np.delete(found, BLIND_SPOT).all():
            return pattern, [np.where(found, array[same.argmax(axis=1)], np.nan).astype(np.float32) for array in values]
    raise UserError("Its points are not those of a 24-2, a 30-2 or a 10-2 of this eye.")
