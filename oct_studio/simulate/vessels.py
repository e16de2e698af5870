"""The retinal vessels. Trunks run in the thick bundles, and branches wander from them.

Positions are true mm from the disc: along the axis to the fovea, and above it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from oct_studio.core.interpolation import bilinear
from oct_studio.measure.anatomy.bundles import CIRCLE_MM, angle_of
from oct_studio.simulate.noise import smooth_noise, smoothstep

_RADII_MM = np.arange(0.02, 10, 0.045, dtype=np.float32)
#: Each trunk: the RNFL hump that it follows, its offset in degrees and its diameter in mm.
_TRUNKS = np.array(
    [
        *[(0, -9, 0.11), (0, 8, 0.14), (4, 9, 0.115), (4, -8, 0.145)],
        *[(1, -6, 0.08), (1, 12, 0.095), (3, 6, 0.08), (3, -12, 0.095)],
        *[(2, -16, 0.06), (2, 24, 0.06), (5, 24, 0.04), (5, -24, 0.04)],
    ]
)
#: The trunk that each branch leaves.
_PARENTS = np.array([0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 5, 6, 7, 7, 8, 9])
_THINNEST_MM = 0.018
#: Vessels leave the disc this far nasal of its centre.
_ROOT_MM = 0.22

#: The grid on which vessels raise the RNFL: its first point (above, along), its step and its shape.
_GRID_START_MM = (-6.5, -5.0)
_GRID_STEP_MM = 0.065
_GRID_SHAPE = (200, 230)
#: µm of RNFL, times mm of width, per mm² of a vessel's squared diameter.
_RIDGE_GAIN = 410.0


def arching(arching_deg: tuple[float, float], radius_mm: np.ndarray, sine: np.ndarray) -> np.ndarray:
    """The degrees by which this eye's bundles stray from the usual paths; none on the circle or the axis."""
    by_half = np.where(sine > 0, np.float32(arching_deg[0]), np.float32(arching_deg[1]))
    return by_half * sine * np.tanh((radius_mm - CIRCLE_MM) / 2.5)


def _on_grid(along: np.ndarray, above: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    top, left = _GRID_START_MM
    return (above - top) / _GRID_STEP_MM, (along - left) / _GRID_STEP_MM


@dataclass(frozen=True, eq=False)
class VesselTree:
    """Samples along every vessel: `points` and `steps` between them `(n, 2)`, and `diameter_mm` `(n,)`."""

    points: np.ndarray
    steps: np.ndarray
    diameter_mm: np.ndarray

    @cached_property
    def _ridges(self) -> np.ndarray:
        row, column = (np.rint(at).astype(np.intp) for at in _on_grid(*self.points.T))
        inside = (row >= 0) & (row < _GRID_SHAPE[0]) & (column >= 0) & (column < _GRID_SHAPE[1])
        volume = _RIDGE_GAIN * self.diameter_mm**2 * np.hypot(*self.steps.T) / _GRID_STEP_MM**2
        grid = np.zeros(_GRID_SHAPE, np.float32)
        np.add.at(grid.ravel(), (row * _GRID_SHAPE[1] + column)[inside], volume[inside])
        return ndimage.gaussian_filter(grid, 1.3, truncate=2.5)

    def ridge_um(self, along: np.ndarray, above: np.ndarray) -> np.ndarray:
        """What vessels and their sheaths add to the RNFL. Glaucoma does not take it away."""
        return bilinear(self._ridges, *_on_grid(along, above))

    @cached_property
    def _index(self) -> cKDTree:
        return cKDTree(self.points, balanced_tree=False, compact_nodes=False)

    def cut(self, along: np.ndarray, above: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The length in µm of each A-scan's path through a vessel (mostly 0), and that vessel's diameter."""
        points = np.stack([along.ravel(), above.ravel()], axis=-1)
        distance, nearest = self._index.query(points, k=3, distance_upper_bound=0.1)
        near = np.isfinite(distance[:, 0])
        nearest = np.where(np.isfinite(distance), nearest, nearest[:, :1])[near]
        offset, step = points[near, None] - self.points[nearest], self.steps[nearest]
        slide = ((offset * step).sum(axis=-1) / (step**2).sum(axis=-1)).clip(-0.6, 0.6)
        aside_squared = ((offset - slide[..., None] * step) ** 2).sum(axis=-1)
        diameters = self.diameter_mm[nearest]
        chords = np.sqrt(np.maximum(diameters**2 - 4 * aside_squared, 0))
        longest = np.arange(len(chords)), chords.argmax(axis=1)
        result = np.zeros((2, len(points)), np.float32)
        result[:, near] = 1000 * chords[longest], 1000 * diameters[longest]
        return result[0].reshape(along.shape), result[1].reshape(along.shape)


def grow_vessels(rng: np.random.Generator, humps_deg: np.ndarray, arching_deg: tuple[float, float]) -> VesselTree:
    trunks, branches = len(_TRUNKS), len(_PARENTS)
    bundle = (humps_deg[_TRUNKS[:, 0].astype(int)] + rng.normal(_TRUNKS[:, 1], 4)) % 360
    radius = np.broadcast_to(_RADII_MM, (trunks + branches, len(_RADII_MM)))
    vessel = np.arange(len(radius), dtype=np.float32)[:, None] * 1.3 + 0 * radius
    meander_mm = smooth_noise(int(rng.integers(2**32)), radius, vessel, 0.33) * 0.11
    wobble = np.degrees(meander_mm / np.maximum(radius, 0.6))

    angle = angle_of(bundle[:, None] + 0 * radius[:trunks], radius[:trunks])
    angle += wobble[:trunks] - arching(arching_deg, _RADII_MM, np.sin(np.radians(angle)))
    diameter = (_TRUNKS[:, 2] * rng.lognormal(0, 0.12, trunks))[:, None] * np.exp(-_RADII_MM / 11)

    fork_mm = rng.uniform(0.7, 5.5, (branches, 1))
    past = np.maximum(_RADII_MM - fork_mm, 0)
    away_mm = rng.choice([-1, 1], (branches, 1)) * rng.uniform(0.5, 1.25, (branches, 1)) * past
    branch_angle = angle[_PARENTS] + np.degrees(away_mm / _RADII_MM) + wobble[trunks:] * smoothstep(past)
    branch_diameter = diameter[_PARENTS] * rng.uniform(0.4, 0.72, (branches, 1)) * np.exp(-past / 5)

    angle = np.concatenate([angle, branch_angle], dtype=np.float32)
    diameter = np.concatenate([diameter, branch_diameter * (past > 0)], dtype=np.float32)
    along = radius * np.cos(np.radians(angle)) - _ROOT_MM * np.exp(-((radius / 0.8) ** 2))
    above = radius * np.sin(np.radians(angle))
    # Vessels end at the raphe and spare the fovea.
    ended = (angle < 2) | (angle > 358) | (np.hypot(along - 4.5, above) < 0.7)
    kept = (diameter > _THINNEST_MM) & ~np.logical_or.accumulate(ended & (radius > 1.5), axis=1)
    points = np.stack([along[kept], above[kept]], axis=-1)
    steps = np.stack([np.gradient(along, axis=1)[kept], np.gradient(above, axis=1)[kept]], axis=-1)
    return VesselTree(points, steps, diameter[kept])
