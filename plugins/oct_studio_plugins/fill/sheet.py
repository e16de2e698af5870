"""A map as the networks see it: laid out as a right eye, on a grid of fixed pitch, with its fibre paths."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch.nn import functional

from oct_studio.core.geometry import Point
from oct_studio.measure.anatomy.bundles import bundle_at

#: The networks work in cells of this size, each read as 2 x 2 samples.
CELL_MM = 0.15
#: How far below the disc the fovea usually lies.
_FOVEA_DEG = 6.0
_FLOOR_UM, _USUAL_UM = 25.0, 60.0
#: Channels of `Sheet.picture`.
CHANNELS = 4 * 4 + 15
#: Those that hold the usual fibres' direction, and the two estimates of the ridges'.
FIBRES, RIDGES = np.s_[-8:-6], np.s_[-4:]


def to_level(um: torch.Tensor) -> torch.Tensor:
    """A scale on which a defect takes away about the same wherever it runs."""
    return 2 * torch.log((um + _FLOOR_UM) / (_USUAL_UM + _FLOOR_UM))


def to_um(level: torch.Tensor) -> torch.Tensor:
    return (_USUAL_UM + _FLOOR_UM) * torch.exp(level.clamp(max=5) / 2) - _FLOOR_UM


@dataclass(frozen=True, eq=False)
class Sheet:
    """`um` is float32, and NaN wherever it is not to be read. `disc_mm` is (x, y) from the top left corner."""

    um: np.ndarray
    size_mm: Point
    disc_mm: Point | None

    @property
    def pitch_mm(self) -> np.ndarray:
        """From row to row, and from column to column."""
        return np.asarray(np.divide(self.size_mm[::-1], self.um.shape))

    def points_mm(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The centres of pixels, `(n, 2)`."""
        return ((np.stack([columns, rows], axis=-1) + 0.5) * self.pitch_mm[::-1]).astype(np.float32)

    def anatomy(self, points_mm: np.ndarray) -> np.ndarray:
        """`(..., 5)`: x, y and distance from the disc, and the cosine and sine of the bundle that passes there.

        Without a disc, x and y are from the middle of the map and the rest is 0.
        """
        x, y = np.moveaxis(points_mm - np.array(self.disc_mm or np.divide(self.size_mm, 2), np.float32), -1, 0)
        if self.disc_mm is None:
            return np.stack([x, y, *[np.zeros_like(x)] * 3], axis=-1)
        radius = np.hypot(x, y)
        bundle = np.radians(bundle_at(radius, (np.degrees(np.arctan2(-y, -x)) + _FOVEA_DEG) % 360))
        return np.stack([x, y, radius, np.cos(bundle), np.sin(bundle)], axis=-1)

    def looks_left(self) -> bool:
        """Whether it seems to be a left eye: temporally, two thick bundles run on either side of a thin macula."""
        if self.disc_mm is None:
            return False
        x, y = (at - centre for at, centre in zip(self.axes_mm, self.disc_mm, strict=True))
        level, slope = np.log(self.um[::2, ::2] + 10), np.abs(y[::2]) / (np.abs(x[:, ::2]) + 1e-6)
        outer, votes = (np.hypot(x[:, ::2], y[::2]) > 2.3) & np.isfinite(level), 0.0
        for zone, weight in (((slope > 0.6) & (slope < 2), 1), (slope < 0.3, -1)):
            left, right = (level[outer & zone & (side * x[:, ::2] > 0)] for side in (-1, 1))
            votes += weight * (right.mean() - left.mean()) if min(left.size, right.size) > 20 else 0
        return bool(votes > 0)

    @property
    def axes_mm(self) -> tuple[np.ndarray, np.ndarray]:
        """x `(1, columns)` and y `(rows, 1)` of the pixels' centres."""
        y, x = np.arange(len(self.um))[:, None], np.arange(self.um.shape[1])[None]
        return ((x + 0.5) * self.pitch_mm[1]).astype(np.float32), ((y + 0.5) * self.pitch_mm[0]).astype(np.float32)

    @property
    def cells(self) -> tuple[int, int]:
        rows, columns = (max(2, round(side / CELL_MM)) for side in self.size_mm[::-1])
        return rows, columns

    def picture(self) -> torch.Tensor:
        """`(CHANNELS, *cells)`: the map with its gaps roughly closed, where each cell lies, and its grain."""
        um = torch.from_numpy(np.ascontiguousarray(self.um))
        level, known = to_level(um), um.isfinite()
        rough = torch.zeros_like(level)
        rough[1:-1] = level.diff(2, dim=0).abs().nan_to_num()
        rough[:, 1:-1] += level.diff(2, dim=1).abs().nan_to_num()
        stack = torch.stack([level.nan_to_num(), known, rough])[None]
        fine = functional.interpolate(stack, [2 * n for n in self.cells], mode="bilinear", antialias=True)[0]
        closed = _closed(fine[:2])
        detail = [closed, 1 - fine[1:2], torch.asinh(25 * (closed - _blurred(closed, 3))), torch.log1p(15 * fine[2:])]
        place, fibres = self._place()
        shrunk = functional.avg_pool2d(torch.cat([closed, fine[1:2]]), 2)
        return torch.cat([functional.pixel_unshuffle(torch.cat(detail), 2), place, fibres, _grain(shrunk, fibres)])

    def _place(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Of each cell: where it is, and the direction in which a usual eye's fibres leave the disc through it."""
        points_mm = Sheet(np.empty(self.cells), self.size_mm, None).points_mm(*np.indices(self.cells))
        x, y, radius, cos, sin = np.moveaxis(self.anatomy(points_mm), -1, 0)
        has_disc = np.full_like(x, self.disc_mm is not None)
        place = np.stack([x / 3, y / 3, radius / 3, 3 * has_disc * np.exp(-radius), cos, sin, has_disc])
        (cos_y, cos_x), (sin_y, sin_x) = np.gradient(cos), np.gradient(sin)
        along = np.stack([sin * cos_y - cos * sin_y, cos * sin_x - sin * cos_x])
        along = -along + 0.002 * np.stack([x, y]) if self.disc_mm else np.stack([has_disc + 1, has_disc])
        return torch.from_numpy(place), functional.normalize(torch.from_numpy(along), dim=0)


def resized(pictures: torch.Tensor, shape: tuple[int, ...], mode: str = "bilinear") -> torch.Tensor:
    return functional.interpolate(pictures[None], shape, mode=mode)[0]


def _blurred(pictures: torch.Tensor, side: int) -> torch.Tensor:
    """Means over a square, or over as much of it as is in the picture."""
    return _window(pictures.shape[1], side) @ pictures @ _window(pictures.shape[2], side).T


@cache
def _window(length: int, side: int) -> torch.Tensor:
    near = (np.abs(np.subtract.outer(*[np.arange(length)] * 2)) <= side // 2).astype(np.float32)
    with torch.inference_mode(False):
        return torch.from_numpy(near / near.sum(axis=1, keepdims=True))


def _closed(weighted: torch.Tensor) -> torch.Tensor:
    """From (value x weight, weight), the values, with each gap taken from the next coarser scale."""
    weight = weighted[1:]
    values = weighted[:1] / weight.clamp(min=1e-9)
    if weight.min() > 1 / 3 or weight.numel() == 1:
        return values
    coarse = _closed(_blurred(weighted, 3)[:, ::2, ::2])
    return torch.lerp(resized(coarse, values.shape[1:]), values, (3 * weight).clamp(max=1))


def _grain(shrunk: torch.Tensor, fibres: torch.Tensor) -> torch.Tensor:
    """From (level, share measured): the slopes along and across the usual fibres, and how the ridges lie to them.

    A ridge's direction is the cosine and sine of twice its angle, times its clarity; near the cell, and further out.
    """
    level, known = shrunk[:1], shrunk[1:]
    down, right = torch.gradient(torch.cat([level, level - _blurred(level, 7)]), dim=(1, 2))
    along, across = right * fibres[0] + down * fibres[1], down * fibres[0] - right * fibres[1]
    a, b = along[1], across[1]
    tensor = torch.stack([b * b - a * a, -2 * a * b, a * a + b * b]) * _blurred(known, 3) ** 6
    ridges = []
    for side in (5, 13):
        mean = _blurred(_blurred(tensor, side), side)
        ridges.append(mean[:2] / (mean[2] + 3e-5))
    return torch.cat([torch.asinh(10 * torch.stack([along[0], across[0]])), *ridges])
