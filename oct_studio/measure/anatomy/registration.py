"""Lay one visit's picture of the fundus on another's, by a shift and a turn.

Pictures have square cells of `CELL_MM`, and NaN where they are missing. Only their detail is compared, so
that an offset, or the slow loss that is being looked for, does not pull them out of line.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from oct_studio.core.geometry import Point
from oct_studio.measure.anatomy.landmarks import smooth
from oct_studio.measure.anatomy.rigid import Rigid, centres_mm

CELL_MM = 0.06
#: How far from the first guess a visit is looked for.
MAX_SHIFT_MM, MAX_TURN_DEG = 1.5, 16
_TURNS_DEG = np.arange(-MAX_TURN_DEG, MAX_TURN_DEG + 1, 4.0)
#: Detail is what differs from the mean over this width.
_DETAIL_MM = 0.9
#: A search that finds no better correlation than this has found nothing. It takes more to move far from the guess.
_LEAST_PEAK, _PEAK_PER_MM = 0.2, 0.25
_STEPS, _SETTLED_MM = 12, 0.001


@dataclass(frozen=True)
class Likeness:
    """Of two aligned pictures' detail: its correlation, and the typical size of its difference."""

    correlation: float
    difference: float


def resample(values: np.ndarray, size_mm: Point, shape: tuple[int, int], cell_mm: Point) -> np.ndarray:
    """A picture on other cells about the same middle. A cell is NaN unless most of it was measured."""

    def weights(count: int, side_mm: float, cells: int, width_mm: float) -> np.ndarray:
        pixel_mm, wanted = side_mm / count, (np.arange(cells) - (cells - 1) / 2) * width_mm
        apart = np.abs(wanted[:, None] - (np.arange(count) - (count - 1) / 2) * pixel_mm)
        near = np.maximum(1 - apart / max(pixel_mm, width_mm), 0)
        return (near / np.maximum(near.sum(axis=1, keepdims=True), 1e-9)).astype(np.float32)

    down, across = (
        weights(values.shape[axis - 2], size_mm[1 - axis], shape[axis], cell_mm[1 - axis]) for axis in (0, 1)
    )
    known = np.isfinite(values)
    total, share = (down @ part.astype(np.float32) @ across.T for part in (np.where(known, values, 0), known))
    return np.where(share > 0.6, total / np.maximum(share, 0.6), np.nan)


def to_cells(values: np.ndarray, size_mm: Point) -> np.ndarray:
    """Any map as a picture for registration. Its sides are even."""
    columns, rows = (2 * max(round(side / CELL_MM / 2), 2) for side in size_mm)
    return resample(values, size_mm, (rows, columns), (CELL_MM, CELL_MM))


def halved(pictures: np.ndarray) -> np.ndarray:
    """On cells of twice the side, each the mean of at least three measured ones."""
    corners = np.stack([pictures[..., row::2, column::2] for row in (0, 1) for column in (0, 1)])
    count = np.isfinite(corners).sum(axis=0, dtype=np.float32)
    return np.where(count >= 3, np.nansum(corners, axis=0) / np.maximum(count, 1), np.nan)


def read_at(picture: np.ndarray, points_mm: np.ndarray, cell_mm: float = CELL_MM) -> np.ndarray:
    """Bilinear values at points `(..., 2)`; NaN outside the picture and beside a missing cell."""
    places = [points_mm[..., 1 - axis] / cell_mm + (picture.shape[axis] - 1) / 2 for axis in (0, 1)]
    return np.asarray(ndimage.map_coordinates(picture, places, order=1, cval=np.nan))


def _detail(picture: np.ndarray, cell_mm: float = CELL_MM) -> np.ndarray:
    """The picture less its local mean, and 0 where it is missing."""
    known, width = np.isfinite(picture), 2 * round(_DETAIL_MM / cell_mm / 2) + 1
    values = np.where(known, picture, 0).astype(np.float32)
    total, share = (ndimage.uniform_filter(part, width, mode="constant") for part in (values, known.astype(np.float32)))
    return np.where(known, values - total / np.maximum(share, 1e-6), 0)


def likeness(first: np.ndarray, second: np.ndarray) -> Likeness:
    """Of two aligned pictures. The quarter of them that differs most is left out, since it may be artifact or loss."""
    both = np.isfinite(first + second)
    if both.mean() < 0.1:
        return Likeness(0.0, np.inf)
    pair = [_detail(smooth(np.where(both, picture, np.nan), 1.5))[both] for picture in (first, second)]
    return _compare(*pair)


def _compare(first: np.ndarray, second: np.ndarray) -> Likeness:
    apart = np.abs(first - second)
    kept = apart <= np.percentile(apart, 75)
    first, second = first[kept], second[kept]
    norms = max(float(np.linalg.norm(first) * np.linalg.norm(second)), 1e-9)
    return Likeness(float(first @ second) / norms, float(np.sqrt(np.mean(apart[kept] ** 2))))


class Registration:
    """Aligns any number of pictures to one baseline."""

    def __init__(self, baseline: np.ndarray) -> None:
        self._baseline = smooth(baseline, 0.8)
        self._points = centres_mm(baseline.shape, CELL_MM)
        down, across = np.gradient(np.where(np.isfinite(baseline), _detail(self._baseline), np.nan), CELL_MM)
        x, y = np.moveaxis(self._points, -1, 0)
        slopes = np.stack([across, down, np.radians(across * y - down * x)]).reshape(3, -1)
        self._slopes, self._has_slope = np.nan_to_num(slopes), np.isfinite(slopes[2])
        small = halved(baseline)
        self._padded = [fft.next_fast_len(side + round(MAX_SHIFT_MM / CELL_MM / 2), True) for side in small.shape]
        points = centres_mm(small.shape, 2 * CELL_MM)
        turned = [read_at(small, Rigid(turn_deg=-turn)(points), 2 * CELL_MM) for turn in _TURNS_DEG]
        self._turned = np.conj([self._spectrum(picture) for picture in turned])

    def align(self, picture: np.ndarray, guess: Rigid) -> Rigid:
        """Search round the guess, and refine. A picture without landmarks stays where the guess puts it.

        A far guess may rest on a disc that was mistaken, so the picture is then also tried as it lies.
        """
        starts = [guess, Rigid()][: 1 + (math.hypot(guess.x_mm, guess.y_mm) > MAX_SHIFT_MM / 2)]
        peak, motion = max((self._search(picture, start) for start in starts), key=lambda pair: pair[0])
        return self._refine(smooth(picture, 0.8), motion) if peak > _LEAST_PEAK else guess

    def _spectrum(self, small: np.ndarray) -> np.ndarray:
        values = _detail(small, 2 * CELL_MM)
        values = np.tanh(values / (3 * np.abs(values).mean() + 1e-3))  # No one artifact outweighs the rest.
        return np.asarray(fft.rfft2(values / max(float(np.linalg.norm(values)), 1e-9), self._padded))

    def _search(self, picture: np.ndarray, start: Rigid) -> tuple[float, Rigid]:
        small = halved(read_at(picture, start(self._points)))
        scores = fft.irfft2(self._turned * self._spectrum(small), self._padded)
        y_mm, x_mm = (np.fft.fftfreq(side) * side * 2 * CELL_MM for side in self._padded)
        scores *= np.hypot(x_mm, y_mm[:, None]) <= MAX_SHIFT_MM
        turn, row, column = np.unravel_index(scores.argmax(), scores.shape)
        motion = Rigid(float(x_mm[column]), float(y_mm[row]), float(_TURNS_DEG[turn]))
        return float(scores.max()) - _PEAK_PER_MM * math.hypot(motion.x_mm, motion.y_mm), motion.then(start)

    def _refine(self, picture: np.ndarray, rigid: Rigid) -> Rigid:
        """Gauss-Newton steps, with Cauchy weights against artifacts and real change."""
        for _ in range(_STEPS):
            apart = read_at(picture, rigid(self._points)) - self._baseline
            used = np.isfinite(apart).ravel() & self._has_slope
            if used.sum() < 100:
                break
            errors = _detail(apart).ravel()
            weighted = self._slopes * (used / (1 + (errors / (3 * np.abs(errors[used]).mean() + 1e-6)) ** 2))
            step = np.linalg.lstsq(weighted @ self._slopes.T, -(weighted @ errors), rcond=1e-6)[0]
            x_mm, y_mm, turn_deg = step.tolist()
            rigid = Rigid(x_mm, y_mm, turn_deg).then(rigid)
            if max(abs(x_mm), abs(y_mm), abs(turn_deg) / 25) < _SETTLED_MM:
                break
        return rigid


def smooth_ring(ring: np.ndarray, sigma_deg: float) -> np.ndarray:
    return smooth(np.tile(ring, 3), sigma_deg * len(ring) / 360)[len(ring) : -len(ring)]


def _ring_detail(ring: np.ndarray) -> np.ndarray:
    """Evenly spaced values round a circle, less their mean over about 45°; 0 where they are missing."""
    return np.nan_to_num(smooth_ring(ring, 1) - smooth_ring(ring, 13))


def turned_ring(ring: np.ndarray, turn_deg: float) -> np.ndarray:
    """What a ring shows `turn_deg` further round from each of its samples."""
    angles = np.arange(len(ring)) * 360 / len(ring)
    return np.interp(angles + turn_deg, angles, ring, period=360).astype(np.float32)


def align_ring(baseline: np.ndarray, ring: np.ndarray) -> float:
    """The turn for `turned_ring` that lays a ring on the baseline's; 0 if neither has landmarks."""
    first, second = _ring_detail(baseline), _ring_detail(ring)
    turns = np.arange(-MAX_TURN_DEG, MAX_TURN_DEG + 0.1, 0.25)
    moved = np.array([turned_ring(second, turn) for turn in turns])
    scores = moved @ first / np.maximum(np.linalg.norm(moved, axis=1) * np.linalg.norm(first), 1e-9)
    return float(turns[scores.argmax()]) if scores.max() > 2 * _LEAST_PEAK else 0.0


def ring_likeness(first: np.ndarray, second: np.ndarray) -> Likeness:
    """`likeness` of two aligned rings."""
    both = np.isfinite(first + second)
    if both.mean() < 0.1:
        return Likeness(0.0, np.inf)
    return _compare(*(_ring_detail(np.where(both, ring, np.nan))[both] for ring in (first, second)))
