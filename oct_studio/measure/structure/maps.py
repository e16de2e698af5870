"""An exam's thickness map, whether it was imported or is made from a raster's labels."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from oct_studio.core.exam import Exam, Layer, Scan, ThicknessMap
from oct_studio.core.geometry import Geometry, Point, as_point, lay_out
from oct_studio.core.labels import LabelSet
from oct_studio.core.tissues import Tissue
from oct_studio.measure.anatomy import disc
from oct_studio.measure.structure import sampling
from oct_studio.measure.structure.thickness import in_disc, thickness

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


def labels_of(scan: Scan, label_set: str | None = None) -> LabelSet | None:
    return scan.label_sets.get(label_set or scan.default_set or "")


def source_of(exam: Exam, layer: Layer = "rnfl", label_set: str | None = None) -> ThicknessMap | Scan | None:
    """The stored map of this layer, else the labelled raster of known scale that its map is made from.

    Of several rasters, one that holds the disc is taken for the RNFL, and one that does not for the GCC.
    """
    if stored := next((m for m in exam.maps if m.layer == layer), None):
        return stored
    rasters = [
        (scan, labels)
        for scan in exam.scans
        if scan.geometry.pattern == "raster" and scan.geometry.axial_um and None not in scan.geometry.unit_um
        if (labels := labels_of(scan, label_set))
    ]
    if len(rasters) > 1:
        rasters.sort(key=lambda pair: (disc.in_scan(*pair) is None) == (layer == "rnfl"))
    return rasters[0][0] if rasters else None


def map_of(exam: Exam, layer: Layer = "rnfl", label_set: str | None = None) -> ThicknessMap | None:
    """The exam's stored map, or one made from a raster's labels; None without either, or without a scale.

    A made map is seen as the fundus is, with NaN on the disc and 0 for no data. Its size is the raster's, at the
    device's scale. It may be upside down unless `knows_superior`.
    """
    source = source_of(exam, layer, label_set)
    if isinstance(source, Scan):
        return from_raster(source, source.label_sets[label_set or source.default_set or ""], layer)
    return source


def knows_superior(exam: Exam, layer: Layer = "rnfl", label_set: str | None = None) -> bool:
    """Whether the top of `map_of` is known to be superior."""
    source = source_of(exam, layer, label_set)
    return source.geometry.knows_superior(exam.details.eye) if isinstance(source, Scan) else source is not None


def from_raster(scan: Scan, labels: LabelSet, layer: Layer) -> ThicknessMap:
    """The map of a raster whose scale is known."""
    geometry = scan.geometry
    grid, draw = grid_of(geometry), onto_grid(geometry)
    pixel_um = np.multiply(grid.step, np.array(geometry.unit_um, float))
    values = np.nan_to_num(np.maximum(draw(thickness(scan, labels, TISSUES[layer])), ABSENT_UM))
    values[disc.outline(draw(in_disc(labels.surfaces()).astype(np.float32)) > 0, *pixel_um)] = np.nan
    disc_centre, fovea = (p and as_point(grid.to_pixels(p)) for p in (geometry.disc_centre, geometry.fovea))
    return ThicknessMap(values, as_point(pixel_um * grid.shape[::-1] / 1000), layer, disc_centre, fovea)
