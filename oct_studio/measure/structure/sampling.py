"""Read per-A-scan values at any point of the fundus, whatever the scan pattern."""

from dataclasses import dataclass

import numpy as np

from oct_studio.core.geometry import Circle, Geometry, angles_deg

#: Radials further apart than this say nothing of what lies between them.
MAX_RADIAL_GAP_DEG = 31.0


@dataclass(frozen=True)
class Sampler:
    """Four A-scans `(..., 4)`, as flat indices, and their weights for each point. Weights are NaN outside."""

    indices: np.ndarray
    weights: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """From `(bscan, ascan)`. A point is NaN if any A-scan that it leans on is."""
        return np.einsum("...i,...i", values.ravel()[self.indices], self.weights)


def _between(bscans: np.ndarray, second_share: np.ndarray, ascans: np.ndarray, width: int) -> Sampler:
    """Bilinear weights for points between two B-scans `(..., 2)`, at a fractional A-scan in each."""
    inside = ((ascans >= -0.5) & (ascans <= width - 0.5)).all(axis=-1) & np.isfinite(second_share)
    ascans = ascans.clip(0, width - 1)
    left = np.minimum(ascans.astype(np.intp), width - 2)
    shares = np.stack([1 - second_share, second_share], axis=-1)
    weights = np.concatenate([shares * (left + 1 - ascans), shares * (ascans - left)], axis=-1).astype(np.float32)
    indices = np.concatenate([bscans * width + left, bscans * width + left + 1], axis=-1)
    # An A-scan without weight must not pass on its NaN.
    heaviest = np.take_along_axis(indices, np.nan_to_num(weights).argmax(axis=-1)[..., None], axis=-1)
    indices = np.where(weights > 1e-6, indices, heaviest)
    weights[~inside] = np.nan
    return Sampler(indices, weights)


def _across_raster(ends: np.ndarray, across: np.ndarray, points: np.ndarray, width: int) -> tuple[np.ndarray, ...]:
    offsets = ends[:, 0] @ across
    order = np.argsort(offsets)
    offsets, here = offsets[order], points @ across
    position = np.interp(here, offsets, np.arange(len(offsets)))
    first = np.minimum(position.astype(np.intp), len(offsets) - 2)
    margin = np.diff(offsets).min() / 2
    share = np.where((here >= offsets[0] - margin) & (here <= offsets[-1] + margin), position - first, np.nan)
    lines = order[np.stack([first, first + 1], axis=-1)]
    along = ends[0, 1] - ends[0, 0]
    return (lines, share, ((points @ along)[..., None] - (ends[:, 0] @ along)[lines]) / (along @ along) * width - 0.5)


def _across_radials(ends: np.ndarray, points: np.ndarray, width: int) -> tuple[np.ndarray, ...]:
    centre = ends.mean(axis=(0, 1))
    spokes = np.concatenate([ends[:, 0], ends[:, 1]]) - centre
    order = np.argsort(angles_deg(spokes))
    spoke_deg = angles_deg(spokes)[order]
    here = angles_deg(points - centre)
    before = (np.searchsorted(spoke_deg, here, side="right") - 1) % len(spokes)
    after = (before + 1) % len(spokes)
    gap = np.maximum((spoke_deg[after] - spoke_deg[before]) % 360, 1e-9)
    share = np.where(gap <= MAX_RADIAL_GAP_DEG, (here - spoke_deg[before]) % 360 / gap, np.nan)
    pair = order[np.stack([before, after], axis=-1)]
    reach = np.linalg.norm(points - centre, axis=-1)[..., None] / np.linalg.norm(spokes, axis=-1)[pair]
    return pair % len(ends), share, width / 2 * (1 + np.where(pair < len(ends), -reach, reach)) - 0.5


def over_area(geometry: Geometry, points: np.ndarray) -> Sampler:
    """Interpolate between the B-scans of a raster or of radials. Other patterns cover no area."""
    ends, width = geometry.line_ends, geometry.ascans
    if geometry.pattern == "raster":
        lines, share, ascans = _across_raster(ends, geometry.across, points, width)
    elif geometry.pattern == "radial":
        lines, share, ascans = _across_radials(ends, points, width)
    else:
        shape = (*points.shape[:-1], 4)
        return Sampler(np.zeros(shape, np.intp), np.full(shape, np.nan, np.float32))
    return _between(np.array(geometry.lines)[lines], share, ascans, width)


def along_circle(geometry: Geometry, bscan: int, points: np.ndarray) -> np.ndarray:
    """The A-scan of a circle scan that is nearest to each point."""
    path = geometry.circles[bscan]
    turn = (angles_deg(points - path.centre) - path.start_deg) * (-1 if path.clockwise else 1)
    return np.rint(turn * geometry.ascans / 360).astype(np.intp) % geometry.ascans


def for_display(geometry: Geometry, points: np.ndarray, half_width: float) -> Sampler:
    """`over_area`, and where that has nothing, a ribbon along each circle and each lone line."""
    sampler = over_area(geometry, points)
    nearest = np.where(np.isnan(sampler.weights[..., 0]), half_width, -1)
    width = geometry.ascans
    for bscan in geometry.circles if geometry.pattern in ("raster", "radial") else range(len(geometry.paths)):
        path = geometry.paths[bscan]
        if isinstance(path, Circle):
            distance = np.abs(np.linalg.norm(points - path.centre, axis=-1) - path.radius)
            ascan = along_circle(geometry, bscan, points)
        else:
            step = geometry.step(bscan)
            ascan = ((points - path.start) @ step / (step @ step)).astype(np.intp).clip(0, width - 1)
            distance = np.linalg.norm(points - geometry.points[bscan][ascan], axis=-1)
        closer = distance < nearest
        nearest[closer] = distance[closer]
        sampler.indices[closer] = (bscan * width + ascan[closer])[:, None]
        sampler.weights[closer] = 0.25
    return sampler


def nearest_ascan(geometry: Geometry, point: tuple[float, float], prefer: int = 0) -> tuple[int, int]:
    """The (B-scan, A-scan) closest to a point. Among B-scans that share a path, `prefer` wins."""
    offsets = geometry.points - point
    distances = np.einsum("...i,...i", offsets, offsets)
    distances[prefer] -= 1e-9
    bscan, ascan = np.unravel_index(distances.argmin(), distances.shape)
    return int(bscan), int(ascan)
