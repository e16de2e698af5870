"""Solids from the surfaces of a scan, as arrays. x and y are the fundus, y up; z points to the vitreous; mm."""

from dataclasses import dataclass

import numpy as np

from oct_studio.core.geometry import Geometry, angles_deg
from oct_studio.core.tissues import LAYERS, SURFACES, Tissue

#: The most points along either side of a solid.
_SIDE = 110
_SMOOTHING_MM = 0.045
_SLAB_MM = 0.08


@dataclass(frozen=True)
class Space:
    """From a scan's units to mm. What has no scale is given usual proportions, and `is_true` is false."""

    geometry: Geometry
    unit_mm: np.ndarray
    row_mm: float
    is_true: bool

    @classmethod
    def of(cls, geometry: Geometry, depth: int) -> "Space":
        extent = np.ptp(geometry.points.reshape(-1, 2), axis=0)
        usual = 6 / (extent if geometry.pattern == "raster" and not geometry.placed else np.full(2, extent.max()))
        unit_mm = np.array([um / 1000 if um else guess for um, guess in zip(geometry.unit_um, usual, strict=True)])
        is_true = None not in geometry.spacing_um[0 if geometry.pattern == "raster" else 1 :]
        return cls(geometry, unit_mm, (geometry.axial_um or 2000 / depth) / 1000, is_true)

    def place(self, points: np.ndarray, rows: np.ndarray | float) -> np.ndarray:
        """Fundus points `(..., 2)` at these depths, as `(..., 3)`."""
        x, y = np.moveaxis(points * self.unit_mm, -1, 0)
        return np.stack(np.broadcast_arrays(x, -y, -np.multiply(rows, self.row_mm)), axis=-1).astype(np.float32)


def _thin(count: int, most: int = _SIDE) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def smooth(surfaces: np.ndarray, space: Space) -> np.ndarray:
    """Blur `(bscan, 7, ascan)` along each B-scan, and across a raster's. What is missing stays so."""
    geometry = space.geometry
    points = geometry.points * space.unit_mm
    steps = {2: np.linalg.norm(points[0, 1] - points[0, 0])}
    if geometry.pattern == "raster":
        steps[0] = np.linalg.norm(points[1, 0] - points[0, 0])
    known = np.isfinite(surfaces)
    both = np.stack([np.where(known, surfaces, 0), known]).astype(np.float32)
    for axis, step_mm in steps.items():
        places = np.arange(surfaces.shape[axis]) * step_mm / _SMOOTHING_MM
        kernel = np.exp(-0.5 * np.minimum((places[:, None] - places) ** 2, 60)).astype(np.float32)
        both = np.moveaxis(np.moveaxis(both, axis + 1, -1) @ kernel, -1, axis + 1)
    return np.where(known, both[0] / np.maximum(both[1], 1e-6), np.nan)


def _sheet(geometry: Geometry, bscan: int, cut: bool) -> tuple[np.ndarray, ...]:
    """The B-scan and A-scan at each point of a grid over the scan. `cut` keeps only what is behind `bscan`.

    What is behind lies on the superior side, since the camera starts on the inferior.
    """
    lines, width = np.array(geometry.lines), geometry.ascans
    cut = cut and bscan in geometry.lines
    if geometry.pattern == "raster":
        lines = lines[np.argsort(geometry.points[lines, width // 2, 1], kind="stable")]
        kept = lines[: max(lines.tolist().index(bscan), 1) + 1] if cut else lines
        return np.broadcast_arrays(kept[_thin(len(kept)), None], _thin(width))
    if geometry.pattern != "radial":
        return np.broadcast_arrays(np.full((2, 1), bscan), _thin(width, 4 * _SIDE))
    # Each radial is two spokes from the centre. Rows of the grid go round the spokes.
    ends = geometry.line_ends
    angles = angles_deg(np.concatenate([ends[:, 0], ends[:, 1]]) - ends.mean(axis=(0, 1)))
    first = 0
    if cut:
        line = geometry.lines.index(bscan)
        first = min((line, line + len(lines)), key=lambda spoke: (angles[spoke] + 90) % 360)
    order = np.argsort((angles - angles[first]) % 360)
    order = order[: len(lines) + 1] if cut else np.append(order, first)
    outward = _thin(width // 2, _SIDE * 2 // 3)
    ascans = np.where((order < len(lines))[:, None], (width - 1) // 2 - outward, width // 2 + outward)
    return np.broadcast_arrays(lines[order % len(lines), None], ascans)


def _sheet_points(space: Space, bscans: np.ndarray, ascans: np.ndarray) -> np.ndarray:
    """Where a sheet's points lie on the fundus. A lone B-scan is given a little breadth."""
    points = space.geometry.points[bscans, ascans]
    if space.geometry.pattern not in ("raster", "radial"):
        along = np.gradient(points[0], axis=0)
        across = along[:, ::-1] * (1, -1) / np.linalg.norm(along, axis=1, keepdims=True)
        points[1] += across * _SLAB_MM / space.unit_mm
    return points


def _solid(top: np.ndarray, bottom: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points and quads of the closed solid between two grids `(rows, columns, 3)`, where `present` anywhere
    on a cell's corners and both grids are known on all."""
    rows, columns = present.shape
    index = np.arange(rows * columns).reshape(rows, columns)
    corners = np.stack([index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]], axis=-1)
    known = np.isfinite(top[..., 2] + bottom[..., 2])
    cells = known.ravel()[corners].all(axis=-1) & present.ravel()[corners].any(axis=-1)
    around = np.pad(cells, 1)
    neighbours = (around[:-2, 1:-1], around[1:-1, 2:], around[2:, 1:-1], around[1:-1, :-2])
    edges = np.concatenate([corners[cells & ~beside][:, [i, (i + 1) % 4]] for i, beside in enumerate(neighbours)])
    # The walls have points of their own, so that their edges stay sharp when normals are averaged.
    size = rows * columns
    walls = np.concatenate([edges[:, ::-1], edges + size], axis=1) + 2 * size
    points = np.nan_to_num(np.concatenate([top, bottom, top, bottom]).reshape(-1, 3))
    return points, np.concatenate([corners[cells], corners[cells][:, ::-1] + size, walls])


def solids(
    space: Space, surfaces: np.ndarray, smoothed: np.ndarray, bscan: int, cut: bool
) -> dict[Tissue, tuple[np.ndarray, np.ndarray]]:
    """Each tissue's points and quads, from a label set's surfaces before and after `smooth`."""
    bscans, ascans = _sheet(space.geometry, bscan, cut)
    points = _sheet_points(space, bscans, ascans)
    (x_down, y_down), (x_along, y_along) = points[1, -1] - points[0, -1], points[0, -1] - points[0, -2]
    if x_along * y_down > y_along * x_down:  # The faces would point inwards.
        points, bscans, ascans = points[::-1], bscans[::-1], ascans[::-1]
    sides = [space.place(points, smoothed[bscans, side, ascans]) for side in range(len(SURFACES))]
    present = np.diff(surfaces[bscans, :, ascans], axis=-1) > 0
    return {tissue: _solid(sides[top], sides[top + 1], present[..., top]) for top, tissue in enumerate(LAYERS)}
