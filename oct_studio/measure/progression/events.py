"""Event analysis: has a place fallen below both baselines, and did the next visit confirm it?"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

#: The codes of an event.
NONE, POSSIBLE, LIKELY = range(3)
EVENT_NAMES = ("none", "possible", "likely")
#: The falls, in SDs, at which the chance of a confirmed one is tabulated.
_FALLS_SD = np.linspace(0, 20, 201)


@dataclass(frozen=True, eq=False)
class Events:
    """The events of a set of places.

    Attributes:
        codes: `(visits, ...)`: `POSSIBLE` where a visit lies beyond the limit, `LIKELY` if the one before did too.
        p_value: The chance that, in a stable eye, the last two visits lie this far below the first two at any place.
    """

    codes: np.ndarray
    p_value: float


def find_events(values_um: np.ndarray, sd_um: np.ndarray | float, freedom: int, places: float, alpha: float) -> Events:
    """Set each of four or more visits against the lower of the first two, so that no one scan can make an event.

    Args:
        values_um: `(visits, ...)`, with ageing taken out. NaN was not measured.
        sd_um: Of one visit, at each place.
        freedom: The degrees of freedom with which that is known.
        places: How many independent places there are.
        alpha: The chance of a likely event anywhere in a stable eye, which sets the limit.
    """
    falls = np.nan_to_num((values_um[:2].min(axis=0) - values_um) / sd_um)
    chances = places * _chance_of_confirmed_fall(freedom)
    is_beyond = falls > np.interp(-np.log(alpha), -np.log(chances), _FALLS_SD)
    confirmed = falls[-2:].min(axis=0).max(initial=0)
    p_value = np.exp(np.interp(confirmed, _FALLS_SD, np.log(chances))) if confirmed > 0 else 1.0
    return Events((is_beyond * (1 + np.roll(is_beyond, 1, axis=0))).astype(np.uint8), min(float(p_value), 1.0))


@lru_cache
def _chance_of_confirmed_fall(freedom: int) -> np.ndarray:
    """That two Gaussian draws both lie `_FALLS_SD` estimated SDs below two others, by numerical integration."""
    higher = np.linspace(-8, 8, 161)
    density = 2 * np.exp(-(higher**2) / 2) / np.sqrt(2 * np.pi) * special.ndtr(higher) * 0.1
    known_sd = special.ndtr(-higher - _FALLS_SD[:, None]) ** 2 @ density + 1e-300
    ratios = np.linspace(0.005, 3, 300)
    weights = np.exp((freedom - 1) * np.log(ratios) - freedom * (ratios**2 - 1) / 2)
    chances = np.exp(np.interp(_FALLS_SD[:, None] * ratios, _FALLS_SD, np.log(known_sd)))
    return np.asarray(chances @ weights / weights.sum())


def scatter_um(values_um: np.ndarray) -> np.ndarray:
    """Each place's SD between visits, from the median step between one and the next, which ignores a true step."""
    steps = np.sort(np.abs(np.diff(values_um, axis=0)), axis=0)  # NaN comes last.
    count = np.isfinite(steps).sum(axis=0, keepdims=True)
    low, high = (np.take_along_axis(steps, index.clip(0), 0)[0] for index in ((count - 1) // 2, count // 2))
    return np.asarray(1.048 * (low + high) / 2)
