"""Bruch's membrane opening (BMO): find it in each B-scan, hold it to one ring, and make the layers agree with it.

Columns here are those of the network's grid, counted from the left edge of the first.
"""

import numpy as np
from scipy import ndimage

from oct_studio.core.geometry import Geometry
from oct_studio_plugins.segment.tracing import BRUCH, CHOROID_FLOOR, ILM, LAMINA_FLOOR, MEMBRANE, READABLE

_OUTWARD = (-1, 1)
#: In columns: the narrowest opening; and, outwards from an end, those that are passed over, fitted and searched.
_MIN_OPENING, _SKIPPED, _FITTED, _REACH = 12, 3, 10, 40
#: A ring is fitted to this many ends or more. An end is off it by this share of its radius.
_FEWEST_ENDS, _OFF_RING = 16, 0.12
_HARMONICS = 3
#: Bruch's membrane is drawn straight on for at most this many columns, past where the network has it dive this far.
_MOST_REDRAWN, _DIVE_UM = 8, 25.0
#: The front of the lamina lies at least this far below the line between the two ends.
_LAMINA_BELOW_UM = 90.0


def place_openings(traces: np.ndarray, geometry: Geometry, bscans: list[int], axial_um: float) -> np.ndarray:
    """The ends of Bruch's membrane in straight B-scans.

    Args:
        traces: `(n, channel, column)`. Their surfaces are changed in place, to agree with the ends.
        geometry: The scan's.
        bscans: Which of the scan's B-scans they are.
        axial_um: The spacing of their rows.

    Returns:
        `(n, 2, 2)`: the left and the right end as (A-scan, row), or NaN.
    """
    columns = traces.shape[2]
    gaps, ends = np.zeros((len(traces), columns), bool), np.full((len(traces), 2, 2), np.nan)
    for index in np.flatnonzero((traces[:, MEMBRANE] < 0).sum(axis=1) >= _MIN_OPENING):
        gaps[index], ends[index, :, 0] = _widest_gap(traces[index])
    if geometry.pattern in ("radial", "raster") and np.isfinite(ends[..., 0]).sum() >= _FEWEST_ENDS:
        lines = geometry.line_ends[np.searchsorted(geometry.lines, bscans)]
        ends[..., 0] = columns * _on_one_ring(ends[..., 0] / columns, lines)
    for index, side in np.argwhere(np.isfinite(ends[..., 0])):
        ends[index, side] = _join_membrane(traces[index], ends[index, side, 0], _OUTWARD[side], axial_um)
    for index in np.flatnonzero((traces[:, LAMINA_FLOOR] > traces[:, CHOROID_FLOOR]).any(axis=1)):
        _confine_lamina(traces[index], gaps[index], ends[index], axial_um)
    return ends * (geometry.ascans / columns, 1)


def _widest_gap(trace: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which columns lie in the widest gap in the membrane, and its two ends; NaN where one is not seen."""
    membrane, readable = ndimage.median_filter(trace[MEMBRANE], 5, mode="nearest"), trace[READABLE] > 0
    gaps = np.flatnonzero(np.diff(membrane < 0, prepend=False, append=False)).reshape(-1, 2)
    widths = [readable[start:stop].sum() for start, stop in gaps]
    inside, ends = np.zeros(len(membrane), bool), np.full(2, np.nan)
    if max(widths, default=0) >= _MIN_OPENING:
        start, stop = gaps[np.argmax(widths)]
        inside[start:stop] = True
        for side, (inner, outward) in enumerate(zip((start, stop - 1), _OUTWARD, strict=True)):
            if 0 <= inner + outward < len(membrane):
                ends[side] = inner + 0.5 + outward * membrane[inner] / (membrane[inner] - membrane[inner + outward])
    return inside, ends


def _on_one_ring(ends: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Move each end that is off the ring of the others to where its B-scan crosses that ring, or drop it.

    `ends` `(n, 2)` are shares of the way along the `lines` `(n, 2, 2)`. The ring is a radius about the ends' middle,
    as a few harmonics of the angle, fitted by iteratively reweighted least squares.
    """

    def on_fundus(along: np.ndarray) -> np.ndarray:
        return lines[:, :1] + along[..., None] * (lines[:, 1:] - lines[:, :1])

    known = np.isfinite(ends)
    low, high = np.percentile(on_fundus(ends)[known], (15, 85), axis=0)
    if (high <= low).any():
        return ends

    def polar(along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The radius, and the harmonics of the angle, on axes that make the ring about round."""
        x, y = np.moveaxis((on_fundus(along) - (low + high) / 2) / (high - low), -1, 0)
        angles = np.arctan2(y, x)[..., None] * np.arange(1, _HARMONICS + 1)
        return np.hypot(x, y), np.concatenate([np.ones_like(x)[..., None], np.cos(angles), np.sin(angles)], axis=-1)

    radii, terms = (values[known] for values in polar(ends))
    ring = np.r_[usual := np.median(radii), np.zeros(2 * _HARMONICS)]
    stiffness = np.diag([1e-6, *np.tile(0.05 * np.arange(1, _HARMONICS + 1) ** 2, 2)])
    for _ in range(10):
        weighted = terms.T / (1 + ((radii - terms @ ring) / (usual * _OFF_RING / 2)) ** 2) ** 2
        ring = np.linalg.solve(weighted @ terms + stiffness, weighted @ radii)
    off = np.zeros_like(known)
    off[known] = np.abs(radii - terms @ ring) > _OFF_RING * usual
    if off.sum() > known.sum() / 3:  # They form no ring, and so say nothing of each other.
        return ends
    steps = np.linspace(0, 1, 1001)
    radii, terms = polar(np.broadcast_to(steps, (len(lines), len(steps))))
    inside = radii < terms @ ring
    crossings = np.column_stack([steps[inside.argmax(axis=1)], steps[::-1][inside[:, ::-1].argmax(axis=1)]])
    crossings[(crossings == 0) | (crossings == 1)] = np.nan
    return np.where(off, crossings, ends)


def _join_membrane(trace: np.ndarray, end: float, outward: int, axial_um: float) -> tuple[float, float]:
    """An end as (column, row), on the trace's own Bruch's membrane; NaN if no membrane leads up to it.

    Where the layers end, that surface dives into the canal, while the membrane itself runs straight on. A short
    dive is redrawn. After a long one, the end is taken to be where the dive begins.
    """
    beyond = int(end + outward / 2) + outward * np.arange(_REACH)
    beyond = beyond[(beyond >= 0) & (beyond < trace.shape[1])]
    readable, bruch = trace[READABLE, beyond] > 0, trace[BRUCH, beyond]
    on_choroid = readable & (trace[CHOROID_FLOOR, beyond] > bruch + 2)
    fitted = _SKIPPED + np.flatnonzero(on_choroid[_SKIPPED:])[:_FITTED]
    if len(fitted) < 3 or not readable[:_SKIPPED].all():
        return np.nan, np.nan
    slope = np.median(np.diff(bruch[fitted]) / np.diff(fitted))
    line = np.median(bruch[fitted] - slope * fitted) + slope * np.arange(len(beyond))
    apart = np.flatnonzero(np.abs(bruch - line)[: fitted[0]] * axial_um > _DIVE_UM)
    dive = apart.max(initial=-1) + 1
    if dive > _MOST_REDRAWN:
        return beyond[dive] + 0.5, bruch[dive]
    redrawn, rows = beyond[:dive], np.maximum(line[:dive], trace[ILM, beyond[:dive]] + 1)
    for surface in range(ILM + 1, LAMINA_FLOOR + 1):
        level = trace[surface, redrawn] == bruch[:dive]
        limit = np.minimum if surface < BRUCH else np.maximum
        trace[surface, redrawn] = np.where(level, rows, limit(trace[surface, redrawn], rows))
    return beyond[0] + 0.5 if dive else end, trace[BRUCH, beyond[0]]


def _confine_lamina(trace: np.ndarray, gap: np.ndarray, ends: np.ndarray, axial_um: float) -> None:
    """What looks like lamina outside the opening, or too close below it, is sclera."""
    columns, possible = np.arange(len(gap)) + 0.5, gap
    if np.isfinite(ends).all():
        below_um = (trace[CHOROID_FLOOR] - np.interp(columns, *ends.T)) * axial_um
        possible = (columns > ends[0, 0]) & (columns < ends[1, 0]) & (trace[LAMINA_FLOOR] > trace[CHOROID_FLOOR])
        # The lamina is a plate, while the sclera of a tilted disc slopes up towards the opening.
        plate_um = np.percentile(below_um[possible], 90) if possible.any() else 0
        possible &= below_um > max(_LAMINA_BELOW_UM, plate_um / 2)
    trace[LAMINA_FLOOR, ~possible] = trace[CHOROID_FLOOR, ~possible]
