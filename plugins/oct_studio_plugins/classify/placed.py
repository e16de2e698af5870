"""Thickness maps in one frame for every eye: millimetres from the disc towards the fovea, and above that axis."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from oct_studio.core.exam import ThicknessMap

#: From the disc to the fovea of a typical eye, and that line's slope: the fovea lies a little below.
FOVEA_MM, AXIS_DEG = 4.5, -6.7
#: The paper keeps the ganglion cell maps to 6 x 6 mm round the fovea.
MACULA_MM = 3.0
#: Devices smooth their maps more or less. This much more makes them alike.
_BLUR_MM = 0.06


def axes_of(axis_deg: float, temporal_left: bool) -> np.ndarray:
    """Rows: a millimetre towards the fovea and a millimetre above that axis, as (right, down) on a map."""
    cos, sin = math.cos(math.radians(axis_deg)), math.sin(math.radians(axis_deg))
    return np.array([[cos, sin], [-sin, cos]]) * (-1 if temporal_left else 1, -1)


@dataclass(frozen=True, eq=False)
class Placed:
    """A map, and where the disc lies in mm from its top left corner, which may be outside it."""

    map: ThicknessMap
    disc_mm: np.ndarray
    axes: np.ndarray

    @property
    def points(self) -> np.ndarray:
        """The middle of each of the map's pixels, `(rows, columns, 2)`."""
        pixels = np.moveaxis(np.indices(self.map.values.shape)[::-1], 0, -1) + 0.5
        return np.asarray((pixels * self.map.unit_um / 1000 - self.disc_mm) @ self.axes.T)

    def read(self, picture: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
        """A picture that covers the map, at points `(..., 2)`. It is NaN where that is mostly NaN, and outside."""
        pixels_per_mm = np.divide(picture.shape, self.map.size_mm[::-1])
        places = np.moveaxis((self.disc_mm + points_mm @ self.axes)[..., ::-1] * pixels_per_mm - 0.5, -1, 0)
        known = np.isfinite(picture)
        total, weight = (
            ndimage.map_coordinates(
                ndimage.gaussian_filter(part.astype(np.float32), _BLUR_MM * pixels_per_mm, mode="constant"),
                places,
                order=1,
            )
            for part in (np.where(known, picture, 0), known)
        )
        return np.where(weight > 0.8, total / np.maximum(weight, 0.8), np.nan).astype(np.float32)

    def thickness_um(self, points_mm: np.ndarray) -> np.ndarray:
        values = self.read(self.map.measured_um, points_mm)
        return np.where(in_macula(points_mm), values, np.nan) if self.map.layer == "gcc" else values


def in_macula(points_mm: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(points_mm - (FOVEA_MM, 0)).max(axis=-1) < MACULA_MM)
