"""Split each visit into an offset, a gain on the eye's mean map, and the rest.

Ageing and the error that a whole scan shares lie in the first two, where diffuse loss is looked for. Local loss is
looked for in the rest.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from oct_studio.measure.statistics.trends import mean_known

#: Among fewer cells than this, as in a table of sectors, none can be told to be an outlier.
_LEAST_CELLS = 20


@dataclass(frozen=True, eq=False)
class Parts:
    """A stack as `usual + offsets + gains * usual + rest`. `rest` is NaN where a visit has nothing to trust."""

    usual: np.ndarray
    offsets: np.ndarray
    gains: np.ndarray
    rest: np.ndarray

    @property
    def views(self) -> dict[str, np.ndarray]:
        """Three ways to see diffuse loss, in µm at each visit. Most devices' errors spare one of them."""
        level = float(np.nansum(self.usual**2) / np.nansum(self.usual))
        return {"mean": self.offsets + level * self.gains, "gain": level * self.gains, "offset": self.offsets}

    @property
    def cell_sd_um(self) -> float:
        """The scatter of one cell between visits, over all cells."""
        return float(1.48 * np.nanmedian(np.abs(self.rest)) * np.sqrt(len(self.rest) / (len(self.rest) - 1)))

    @property
    def stack(self) -> np.ndarray:
        return np.asarray(self.usual * (1 + self.gains[:, None, None]) + self.offsets[:, None, None] + self.rest)


def split(stack: np.ndarray) -> Parts:
    """It is blind to the order of the visits, and so makes no trend where there was none."""
    parts = _fit(stack)
    return _fit(np.where(_outliers(parts.rest), np.nan, stack))


def _fit(stack: np.ndarray) -> Parts:
    shared = np.zeros_like(stack)
    for _ in range(3):
        usual = mean_known(stack - shared, 0, 0.5 * len(stack) + 0.5)
        apart = stack - usual
        x = np.where(np.isfinite(apart), usual, np.nan)
        middle = mean_known(x, (1, 2))
        x -= middle[:, None, None]
        gains = np.nan_to_num(mean_known(x * apart, (1, 2)) / (mean_known(x * x, (1, 2)) + 1))
        offsets = np.nan_to_num(mean_known(apart, (1, 2)) - gains * middle)
        shared = offsets[:, None, None] + gains[:, None, None] * usual
    return Parts(usual, offsets, gains, apart - shared)


def _outliers(rest: np.ndarray) -> np.ndarray:
    """Where one visit stands far from every other, as failed segmentation does and steady loss does not."""
    if len(rest) < 4 or rest[0].size < _LEAST_CELLS or not np.isfinite(rest).any():
        return np.zeros(rest.shape, bool)
    order = np.argsort(rest, axis=0)
    steps = np.diff(np.take_along_axis(rest, order, 0), axis=0, prepend=np.nan, append=np.nan)
    nearest = np.empty_like(rest)
    np.put_along_axis(nearest, order, np.fmin(steps[:-1], steps[1:]), 0)
    # Steady loss spaces the visits evenly, so a step is judged against the place's other steps too.
    second = np.sort(np.nan_to_num(steps), axis=0)[-2]
    is_outlier = nearest > np.maximum(3 * second, 4 + 6 * np.nanmedian(np.abs(rest)))
    return np.asarray(ndimage.maximum_filter(is_outlier, (1, 3, 3)))
