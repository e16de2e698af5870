"""The upright grid of pixels on which a raster, radials or an imported map is drawn."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from oct_studio.core.exam import ThicknessMap
from oct_studio.core.geometry import Geometry, Point, as_point, lay_out
from oct_studio.core.tissues import Tissue
from oct_studio.measure.structure import sampling

TISSUES = {"rnfl": Tissue.RNFL, "gcc": Tissue.GCC}
#: What a layer that was measured, and is absent, reads in a map, where 0 means no data.
ABSENT_UM = 0.01
_RADIAL_SIDE = 160


@dataclass(frozen=True)
class Grid:
    """Upright pixels on the fundus. `corner` is the top left of the first, and `step` its size, in fundus units."""

    corner: Point
    step: Point
    shape: tuple[int, int]

    @property
    def points(self) -> np.ndarray:
        """The centre of each pixel, `(rows, columns, 2)`."""
        return self.to_fundus(np.moveaxis(np.indices(self.shape)[::-1], 0, -1) + 0.5)

    def to_fundus(self, pixels: np.ndarray | Point) -> np.ndarray:
        return np.asarray(np.multiply(pixels, self.step) + self.corner)

    def to_pixels(self, points: np.ndarray | Point) -> np.ndarray:
        return np.asarray(np.subtract(points, self.corner) / self.step)

    def contains(self, pixels: np.ndarray) -> np.ndarray:
        """Whether each of these positions `(..., 2)` lies on the grid."""
        return np.asarray(((pixels > 0) & (pixels < self.shape[::-1])).all(axis=-1))


def grid_of(geometry: Geometry) -> Grid:
    """The grid of a map of a raster or of radials. In an even, upright raster each pixel is one A-scan."""
    if geometry.pattern == "radial":
        ends = geometry.line_ends.reshape(-1, 2)
        return Grid(as_point(ends.min(axis=0)), as_point(np.ptp(ends, axis=0) / _RADIAL_SIDE), (_RADIAL_SIDE,) * 2)
    ends, along = geometry.line_ends, geometry.step(geometry.lines[0])
    apart = geometry.across * abs((ends[-1, 0] - ends[0, 0]) @ geometry.across) / (len(ends) - 1)
    step = np.array([np.linalg.norm(along), np.linalg.norm(apart)])[:: 1 if abs(along[0]) >= abs(along[1]) else -1]
    corners = np.concatenate([ends - apart / 2, ends + apart / 2]).reshape(-1, 2)
    columns, rows = np.rint(np.ptp(corners, axis=0) / step).astype(int).tolist()
    return Grid(as_point(corners.min(axis=0)), as_point(step), (rows, columns))


def geometry_of(thickness_map: ThicknessMap) -> Geometry:
    """A map as a raster with a B-scan for each row, so that it is sampled as a scan is."""
    return _raster(*thickness_map.values.shape, thickness_map.unit_um)


@lru_cache(4)
def _raster(rows: int, columns: int, unit_um: tuple[float, float]) -> Geometry:
    return Geometry(lay_out("raster", rows, columns), columns, unit_um=unit_um, placed=True)


@lru_cache(4)
def onto_grid(geometry: Geometry) -> sampling.Sampler:
    """Turns `(bscan, ascan)` values into a picture on `grid_of` it."""
    return sampling.over_area(geometry, grid_of(geometry).points)
