"""The input of the networks that find and fill artifacts: a map as a right eye, on a grid of fixed pitch."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from oct_studio.core.geometry import Point, as_point
from oct_studio.measure.anatomy.bundles import bundle_at
from oct_studio.measure.anatomy.landmarks import FOVEA_DEG
from oct_studio.measure.fundus_map import FundusMap

#: The networks work in cells of this size, each read as 2 x 2 samples.
CELL_MM = 0.15
#: `to_level` is the logarithm of the thickness plus the first, and is 0 at the second.
LEVEL_FLOOR_UM, LEVEL_ZERO_UM = 25.0, 60.0
#: Channels of `MapInput.features`.
CHANNELS = 4 * 4 + 15
#: Those that hold the usual fibres' direction, and the two estimates of the ridges'.
FIBRES, RIDGES = np.s_[-8:-6], np.s_[-4:]


def to_level(um: np.ndarray) -> np.ndarray:
    """A log scale, on which a defect takes away about the same wherever it runs."""
    return np.asarray(2 * np.log((um + LEVEL_FLOOR_UM) / (LEVEL_ZERO_UM + LEVEL_FLOOR_UM)))


@dataclass(frozen=True, eq=False)
class MapInput:
    """A map with temporal on the left.

    Attributes:
        um: `(rows, columns)` float32; NaN wherever it is not to be read.
        size_mm: Width and height.
        disc_mm: The disc's (x, y) from the top left corner; None unless this is an RNFL map that shows it.
    """

    um: np.ndarray
    size_mm: Point
    disc_mm: Point | None

    @classmethod
    def of(cls, fundus: FundusMap) -> "MapInput":
        """`fundus.as_right_eye` turns pictures to this layout, and back."""
        disc_mm = None
        if fundus.disc and fundus.disc.origin != "assumed" and fundus.layer == "rnfl":
            x, y = as_point(np.multiply(fundus.disc.pixel, fundus.pixel_um) / 1000)
            disc_mm = fundus.size_mm[0] - x if fundus.eye == "OS" else x, y
        return cls(fundus.as_right_eye(fundus.thickness_um).copy(), fundus.size_mm, disc_mm)

    @property
    def pitch_mm(self) -> np.ndarray:
        """From row to row, and from column to column."""
        return np.asarray(np.divide(self.size_mm[::-1], self.um.shape))

    def points_mm(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The centres of pixels from the top left corner, `(n, 2)`."""
        return ((np.stack([columns, rows], axis=-1) + 0.5) * self.pitch_mm[::-1]).astype(np.float32)

    @property
    def axes_mm(self) -> tuple[np.ndarray, np.ndarray]:
        """x `(1, columns)` and y `(rows, 1)` of the pixels' centres."""
        y, x = np.arange(len(self.um))[:, None], np.arange(self.um.shape[1])[None]
        return ((x + 0.5) * self.pitch_mm[1]).astype(np.float32), ((y + 0.5) * self.pitch_mm[0]).astype(np.float32)

    def anatomy(self, points_mm: np.ndarray) -> np.ndarray:
        """`(..., 5)`: x, y and distance from the disc, and the cosine and sine of the bundle that passes there.

        Without a disc, x and y are from the middle of the map and the rest is 0.
        """
        x, y = np.moveaxis(points_mm - np.array(self.disc_mm or np.divide(self.size_mm, 2), np.float32), -1, 0)
        if self.disc_mm is None:
            return np.stack([x, y, *[np.zeros_like(x)] * 3], axis=-1)
        radius = np.hypot(x, y)
        bundle = np.radians(bundle_at(radius, (np.degrees(np.arctan2(-y, -x)) - FOVEA_DEG) % 360))
        return np.stack([x, y, radius, np.cos(bundle), np.sin(bundle)], axis=-1)

    @property
    def cells(self) -> tuple[int, int]:
        rows, columns = (max(2, round(side / CELL_MM)) for side in self.size_mm[::-1])
        return rows, columns

    def features(self) -> np.ndarray:
        """`(CHANNELS, *cells)` float32: the map with its gaps roughly closed, where each cell lies, and its ridges."""
        level, (rows, columns) = to_level(self.um), self.cells
        roughness = np.zeros_like(level)
        roughness[1:-1] = np.nan_to_num(np.abs(np.diff(level, 2, axis=0)))
        roughness[:, 1:-1] += np.nan_to_num(np.abs(np.diff(level, 2, axis=1)))
        fine = resized(np.stack([np.nan_to_num(level), np.isfinite(level), roughness]), (2 * rows, 2 * columns))
        closed = _gaps_closed(fine[:2])
        detail = [closed, 1 - fine[1:2], np.arcsinh(25 * (closed - _box_blur(closed, 3))), np.log1p(15 * fine[2:])]
        samples = np.concatenate(detail).reshape(4, rows, 2, columns, 2).transpose(0, 2, 4, 1, 3)
        place, fibres = self._place()
        ridges = _ridges(np.stack([samples[0].mean(axis=(0, 1)), 1 - samples[1].mean(axis=(0, 1))]), fibres)
        return np.concatenate([samples.reshape(16, rows, columns), place, fibres, ridges], dtype=np.float32)

    def _place(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each cell: where it is, and the direction in which a usual eye's fibres leave the disc through it."""
        points_mm = MapInput(np.empty(self.cells), self.size_mm, None).points_mm(*np.indices(self.cells))
        x, y, radius, cos, sin = np.moveaxis(self.anatomy(points_mm), -1, 0)
        has_disc = np.full_like(x, self.disc_mm is not None)
        place = np.stack([x / 3, y / 3, radius / 3, 3 * has_disc * np.exp(-radius), cos, sin, has_disc])
        (cos_y, cos_x), (sin_y, sin_x) = np.gradient(cos), np.gradient(sin)
        along = np.stack([sin * cos_y - cos * sin_y, cos * sin_x - sin * cos_x])
        along = -along + 0.002 * np.stack([x, y]) if self.disc_mm else np.stack([has_disc + 1, has_disc])
        return place, along / np.maximum(np.hypot(*along), 1e-12)


def resized(pictures: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`(..., rows, columns)` in another shape, by bilinear interpolation with antialiasing."""
    down, across = (_resizing(old, new) for old, new in zip(pictures.shape[-2:], shape, strict=True))
    return np.asarray(down @ pictures @ across.T)


@lru_cache(64)
def _resizing(old: int, new: int) -> np.ndarray:
    from PIL import Image

    return np.asarray(Image.fromarray(np.eye(old, dtype=np.float32)).resize((old, new), Image.Resampling.BILINEAR))


def _box_blur(pictures: np.ndarray, side: int) -> np.ndarray:
    """Means over a square, or over as much of it as is in the picture."""
    return np.asarray(_window(pictures.shape[1], side) @ pictures @ _window(pictures.shape[2], side).T)


@lru_cache(64)
def _window(length: int, side: int) -> np.ndarray:
    near = (np.abs(np.subtract.outer(*[np.arange(length)] * 2)) <= side // 2).astype(np.float32)
    return np.asarray(near / near.sum(axis=1, keepdims=True))


def _gaps_closed(weighted: np.ndarray) -> np.ndarray:
    """From (value x weight, weight), the values, with each gap taken from the next coarser scale."""
    weight = weighted[1:]
    values = weighted[:1] / weight.clip(1e-9)
    if weight.min() > 1 / 3 or weight.size == 1:
        return np.asarray(values)
    coarse = resized(_gaps_closed(_box_blur(weighted, 3)[:, ::2, ::2]), values.shape[1:])
    return np.asarray(coarse + (3 * weight).clip(max=1) * (values - coarse))


def _ridges(cells: np.ndarray, fibres: np.ndarray) -> np.ndarray:
    """From (level, share measured): the slopes along and across the usual fibres, and the structure tensor.

    That gives a ridge's direction as the cosine and sine of twice its angle, times its clarity, at two scales.
    """
    level, known = cells[:1], cells[1:]
    down, right = np.gradient(np.concatenate([level, level - _box_blur(level, 7)]), axis=(1, 2))
    along, across = right * fibres[0] + down * fibres[1], down * fibres[0] - right * fibres[1]
    a, b = along[1], across[1]
    tensor = np.stack([b * b - a * a, -2 * a * b, a * a + b * b]) * _box_blur(known, 3) ** 6
    means = [_box_blur(_box_blur(tensor, side), side) for side in (5, 13)]
    slopes = np.arcsinh(10 * np.stack([along[0], across[0]]))
    return np.concatenate([slopes, *(mean[:2] / (mean[2] + 3e-5) for mean in means)])
