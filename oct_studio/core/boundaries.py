"""Move one surface of a B-scan's labels, and the curves that the boundary tools move it to."""

from collections.abc import Collection

import numpy as np

from oct_studio.core import surfaces
from oct_studio.core.geometry import Point
from oct_studio.core.tissues import CHOROID_FLOOR, LAMINA_FLOOR, SURFACES, Tissue

#: Whether each surface is brighter below than above.
_BRIGHTER_BELOW = (True, False, False, True, False, True, False)
_STEEPEST, _CONTEXT = 4, 12
_NEW_LAMINA_SHARE = 0.1


def unlocked(locked: Collection[int]) -> np.ndarray:
    """Whether each tissue may change."""
    return np.isin(np.arange(len(Tissue)), list(locked), invert=True)


def moved(before: np.ndarray, surface: int, target: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Labels `(depth, ascan)` with a surface at the rows `target`, except where those are NaN.

    It pushes other surfaces ahead of it, so none cross, and stops at a tissue that is not `free`.
    """
    depth = len(before)
    rows, below = np.arange(depth, dtype=np.int16)[:, None], np.uint8(SURFACES[surface])
    locked = ~free[before] & (before > 0)
    ceiling = np.where(locked & (before < below), rows + 1, 1).max(axis=0)
    floor = np.where(locked & (before >= below), rows, depth - 1).min(axis=0)
    edge = np.rint(np.nan_to_num(target)).clip(ceiling, floor).astype(np.int16)
    above = np.array(below - 1, np.uint8)
    if below >= Tissue.LAMINA:  # Prelamina lies on these in the disc, and choroid elsewhere.
        present = np.where(before < below, before, 0).max(axis=0)
        above = np.where(present > Tissue.VITREOUS, present, Tissue.RNFL if below == Tissue.LAMINA else above)
        above = np.where(np.isin(above, (Tissue.GCC, Tissue.RETINA, Tissue.RPE)), Tissue.CHOROID, above).astype(
            np.uint8
        )
    low, high = surfaces.possible_tissues(before)
    after = np.where((rows < edge) & (low >= below), above, before)
    after = np.where((rows >= edge) & (high < below), below, after)
    # Where the tissue on either side is unlabelled, one row of it marks the surface.
    after = np.where((rows == edge - 1) & (after == 0), above, after)
    after[(rows == edge) & (after == 0)] = below
    if below == Tissue.LAMINA:
        lacking = (above == Tissue.RNFL) & ~(before == below).any(axis=0)
        after[lacking & (rows >= edge) & (rows < edge + _NEW_LAMINA_SHARE * depth)] = below
    return np.where(free[before] & ~np.isnan(target), after, before)


def lacks_lamina(lines: np.ndarray) -> np.ndarray:
    """The A-scans of surfaces `(7, ascan)` whose choroid has no lamina under it, so that both floors are one line."""
    return np.asarray(
        (lines[CHOROID_FLOOR] == lines[LAMINA_FLOOR]) & ~(lines[CHOROID_FLOOR - 1] == lines[LAMINA_FLOOR])
    )


def followed(before: np.ndarray, surface: int, target: np.ndarray, free: np.ndarray) -> np.ndarray:
    """As `moved`, but raising the choroid's floor makes no lamina where there was none."""
    if surface != CHOROID_FLOOR:
        return moved(before, surface, target, free)
    both = lacks_lamina(surfaces.trace(before)[0])
    return np.where(both, moved(before, LAMINA_FLOOR, target, free), moved(before, surface, target, free))


def redrawn(labels: np.ndarray, earlier: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Labels `(depth, ascan)` with the surfaces `drawn` `(7, ascan)` moved to where `earlier` has them.

    A surface that lies somewhere in an unlabelled stretch of `earlier` moves no further than into that stretch.
    """
    low, high = surfaces.possible_tissues(earlier)
    for surface in np.flatnonzero(drawn.any(axis=1)).tolist()[::-1]:
        line, below = surfaces.trace(labels)[0][surface], SURFACES[surface]
        first, last = (high < below).sum(axis=0), (low < below).sum(axis=0)
        target = np.where(first == last, first, line.clip(first, last))
        labels = moved(labels, surface, np.where(drawn[surface] & (target != line), target, np.nan), unlocked(()))
    return labels


def spline(points: list[Point], width: int) -> np.ndarray:
    """The row of a smooth curve through points at each A-scan, and NaN beyond them. It never overshoots."""
    from scipy.interpolate import PchipInterpolator

    rows = {min(max(int(x), 0), width - 1): round(y, 6) for x, y in points}
    columns, line = sorted(rows), np.full(width, np.nan)
    line[columns] = [rows[column] for column in columns]
    return line if len(columns) < 2 else PchipInterpolator(columns, line[columns], extrapolate=False)(np.arange(width))


def nudged(line: np.ndarray, at: float, rows: float, reach: float) -> np.ndarray:
    """A line that is moved by `rows` at one A-scan, and by less and less as far as `reach` A-scans from it."""
    away = np.abs(np.arange(len(line)) + 0.5 - at) / reach
    return np.where(away < 1, line + rows * np.cos(np.pi / 2 * away) ** 2, np.nan)


def cheapest_paths(cost: np.ndarray, bend: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Dynamic programming across costs `(column, ..., row)`. `bend` is the price of each step from -k to k rows.

    Gives the total at the last column's rows, and for each column and row the row that it is reached from.
    """
    reach, rows = len(bend) // 2, cost.shape[-1]
    padded = np.full((*cost.shape[1:-1], rows + 2 * reach), np.inf, np.float32)
    options = np.moveaxis(np.lib.stride_tricks.sliding_window_view(padded, rows, axis=-1), -2, 0)
    prices = bend.astype(np.float32).reshape(-1, *[1] * (cost.ndim - 1))
    total, steps = cost[0], np.full(cost.shape, reach, np.int16)
    for column in range(1, len(cost)):
        padded[..., reach:-reach] = total
        priced = options + prices
        steps[column] = priced.argmin(axis=0)
        total = priced.min(axis=0) + cost[column]
    return total, steps + (np.arange(rows, dtype=np.int16) - reach)


def walk_back(sources: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The rows `(column, ...)` of the cheapest paths that end at the rows `last`."""
    paths = np.empty(sources.shape[:-1], int)
    paths[-1], index = last, tuple(np.indices(np.shape(last)))
    for column in range(len(sources) - 1, 0, -1):
        paths[column - 1] = sources[column][(*index, paths[column])]
    return paths


def surface_like(grey: np.ndarray, at: Point) -> int:
    """A surface with the polarity of the edge at a point, for following a boundary that is none of the seven."""
    x, y = (int(np.clip(value, 3, size - 3)) for value, size in zip(at, grey.shape[::-1], strict=True))
    return _BRIGHTER_BELOW.index(grey[y : y + 3, x - 3 : x + 4].mean() > grey[y - 3 : y, x - 3 : x + 4].mean())


class LiveWire:
    """The best paths along an edge of a B-scan, from an anchor to anywhere.

    An edge is good where it has the surface's polarity and looks as it does at the anchor, which keeps the wire
    off a stronger edge nearby.
    """

    def __init__(self, grey: np.ndarray, surface: int) -> None:
        from scipy import ndimage

        blur = max(len(grey) / 450, 1)
        self._image = ndimage.gaussian_filter(grey.T.astype(np.float32), (1.5, blur))
        rise = np.diff(self._image, prepend=self._image[:, :1]) * (1 if _BRIGHTER_BELOW[surface] else -1)
        self._edges = np.tanh(rise / max(float(np.percentile(rise[::2, ::2], 98)), 1e-3))
        self._reach = round(_CONTEXT * blur)
        mean, square = (ndimage.uniform_filter1d(self._image**power, 2 * self._reach + 1) for power in (1, 2))
        self._contrast = np.sqrt((square - mean**2).clip(0) * (2 * self._reach + 1) + 100)
        self._cost = -self._edges
        self._anchor, self._sources = (-1, -1), dict[int, np.ndarray]()

    def _learn(self, x: int, y: int) -> None:
        from scipy import ndimage

        near, depth = np.s_[max(x - 2, 0) : x + 3], self._image.shape[1]
        rows = np.arange(y - 2, y + 3).clip(0, depth - 1)
        edge = rows[self._edges[near][:, rows].mean(axis=0).argmax()]
        look = self._image[near].mean(axis=0)[np.arange(edge - self._reach, edge + self._reach + 1).clip(0, depth - 1)]
        look = (look - look.mean()) / (np.linalg.norm(look - look.mean()) + 1e-6)
        self._cost = -0.6 * self._edges - 1.5 * ndimage.correlate1d(self._image, look) / self._contrast
        self._anchor, self._sources = (x, y), {}

    def _pixel(self, point: Point) -> tuple[int, int]:
        width, depth = self._cost.shape
        return min(max(int(point[0]), 0), width - 1), min(max(round(point[1]), 0), depth - 1)

    def between(self, anchor: Point, point: Point) -> np.ndarray:
        """The path's row at each A-scan, and NaN beyond its ends. Further paths from one anchor cost little."""
        (x0, y0), (x1, y1) = self._pixel(anchor), self._pixel(point)
        if (x0, y0) != self._anchor:
            self._learn(x0, y0)
        onward, count = 1 if x1 >= x0 else -1, abs(x1 - x0) + 1
        steepest = _STEEPEST * max(1, self._cost.shape[1] // len(self._cost))
        if onward not in self._sources:
            cost = self._cost[x0::onward].copy()
            cost[0] = np.where(np.arange(cost.shape[1]) == y0, 0, np.inf)
            self._sources[onward] = cheapest_paths(cost, np.abs(np.arange(-steepest, steepest + 1)) / steepest)[1]
        last = np.clip(y1, y0 - steepest * (count - 1), y0 + steepest * (count - 1))
        line = np.full(len(self._cost), np.nan)
        line[x0::onward][:count] = walk_back(self._sources[onward][:count], last)
        return line
