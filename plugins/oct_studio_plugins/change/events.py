"""Event analysis: has a visit fallen below two baselines by more than this eye's visits scatter?"""

from collections.abc import Callable

import numpy as np

from oct_studio.measure.statistics.trends import mean_known, slopes

#: In SDs of the difference: one side's 0.5%.
_LIMIT = 2.58
#: No visit is taken to be more exact than the global RNFL is between visits (Mwanza 2010).
_LEAST_SD_UM = 1.67


def events_of(
    years: np.ndarray,
    values_um: np.ndarray,
    ageing_um: float,
    keep: Callable[[np.ndarray], np.ndarray] = lambda mask: mask,
) -> np.ndarray:
    """For `(visits, ...)` of at least four: 1 is possible loss, and 2 likely, since the visit before showed it too.

    The scatter is that about each place's own line, over all places. `keep` drops the flags that stand alone.
    """
    elapsed = years.reshape(-1, *[1] * (values_um.ndim - 1))
    rest = values_um - elapsed * slopes(years, values_um, 3)
    rest = np.abs(rest - mean_known(rest)) * np.sqrt(len(years) / (len(years) - 2))
    sd_um = max(1.48 * float(np.nanmedian(rest)), _LEAST_SD_UM) if np.isfinite(rest).any() else np.inf
    fall = values_um[:2].mean(axis=0) - values_um - ageing_um * (elapsed - years[:2].mean())
    flagged = np.array([keep(mask) for mask in fall > _LIMIT * np.sqrt(1.5) * sd_um])
    flagged[:2] = False
    return (flagged * (1 + np.roll(flagged, 1, axis=0))).astype(np.uint8)
