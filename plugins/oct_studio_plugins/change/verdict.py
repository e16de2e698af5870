"""Is this eye losing more than ageing explains? The test allows for the search, and for the eye's own noise.

Each visit is split into an offset, a gain on the eye's mean map, and what is left. Ageing and the error that a
whole scan shares lie in the first two, where diffuse loss is looked for. Local loss is looked for in the rest.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import ndtr

from oct_studio.measure.statistics.trends import Trend, mean_known
from oct_studio_plugins.change.search import search
from oct_studio_plugins.change.series import Series

#: The healthy eyes of Bowd et al. lose this in the annulus, in µm a year. Eyes differ by about the SD.
AGEING_UM, _AGEING_SD_UM = 0.61, 0.25
#: The SD with which one place ages faster than the rest of its eye, in µm a year.
_UNEVEN_SD_UM = 0.15
#: Each test's p-value is divided by its share of the false alarms. The first three overlap.
_SHARES = {"mean": 0.62, "gain": 0.18, "offset": 0.12, "local": 0.26}


@dataclass(frozen=True, eq=False)
class Verdict:
    """`where` is the candidate that fell most clearly, as a mask of cells."""

    p_local: float
    p_diffuse: float
    where: np.ndarray


@dataclass(frozen=True, eq=False)
class Parts:
    """A stack as `usual + offsets + gains * usual + rest`. `rest` is NaN where a visit has nothing to trust."""

    usual: np.ndarray
    offsets: np.ndarray
    gains: np.ndarray
    rest: np.ndarray

    @property
    def stack(self) -> np.ndarray:
        return np.asarray(self.usual * (1 + self.gains[:, None, None]) + self.offsets[:, None, None] + self.rest)


def split(stack: np.ndarray) -> Parts:
    """It is blind to the order of the visits, and so makes no trend where there was none."""
    parts = _fit(stack)
    return _fit(np.where(_alone(parts.rest), np.nan, stack))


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


def _alone(rest: np.ndarray) -> np.ndarray:
    """Where one visit stands far from every other, as failed segmentation does and steady loss does not."""
    if len(rest) < 4 or not np.isfinite(rest).any():
        return np.zeros(rest.shape, bool)
    order = np.argsort(rest, axis=0)
    steps = np.diff(np.take_along_axis(rest, order, 0), axis=0, prepend=np.nan, append=np.nan)
    nearest = np.empty_like(rest)
    np.put_along_axis(nearest, order, np.fmin(steps[:-1], steps[1:]), 0)
    # Steady loss spaces the visits evenly, so a step is judged against the place's other steps too.
    second = np.sort(np.nan_to_num(steps), axis=0)[-2]
    alone = nearest > np.maximum(3 * second, 4 + 6 * np.nanmedian(np.abs(rest)))
    return np.asarray(ndimage.maximum_filter(alone, (1, 3, 3)))


def judge(series: Series, parts: Parts, ageing_um: float) -> Verdict:
    """For at least four visits."""
    weights = np.nan_to_num(parts.usual) / np.nansum(parts.usual)
    level = float(np.nansum(weights * parts.usual))
    views = {"mean": parts.offsets + level * parts.gains, "gain": level * parts.gains, "offset": parts.offsets}
    diffuse = [_p_diffuse(series.years, values, ageing_um) / _SHARES[name] for name, values in views.items()]
    p_local, where = search(series, parts.rest)
    fall = Trend.through(series.years, mean_known(parts.rest[:, where], 1))
    p_local = max(p_local, float(ndtr(fall.slope / _UNEVEN_SD_UM))) if fall else 1.0
    return Verdict(min(p_local / _SHARES["local"], 1.0), min(*diffuse, 1.0), where & np.isfinite(parts.usual))


def _p_diffuse(years: np.ndarray, values_um: np.ndarray, ageing_um: float) -> float:
    """The fall must be beyond ageing both by this eye's own scatter, and by how much healthy eyes differ."""
    trend = Trend.through(years, values_um)
    return max(trend.p_below(-ageing_um), float(ndtr((trend.slope + ageing_um) / _AGEING_SD_UM))) if trend else 1.0
