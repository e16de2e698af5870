"""Colour tables for maps."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from oct_studio.core.tissues import NAMES, Tissue
from oct_studio.figures.limits import FULL_SCALE_UM

_FULL_SCALE_UM = {
    Tissue.RNFL: FULL_SCALE_UM["rnfl"],
    Tissue.GCC: FULL_SCALE_UM["gcc"],
    Tissue.RETINA: 300,
    Tissue.RPE: 100,
    Tissue.CHOROID: 500,
    Tissue.LAMINA: 400,
}


@cache
def colour_map(name: str = "turbo") -> np.ndarray:
    """One of pyqtgraph's, as uint8 `(256, 3)`. Thickness maps have the default."""
    from pyqtgraph import colormap  # Here, so that it does not delay the window.

    return colormap.get(name).getLookupTable(nPts=256, alpha=False)


@dataclass(frozen=True, eq=False)
class ColourScale:
    """`colours`, uint8 `(n, 3)`, run from `low` to `high`. `ticks` are labels by their share of the way up."""

    title: str
    colours: np.ndarray
    low: float
    high: float
    ticks: dict[float, str]

    def rgb(self, values: np.ndarray) -> np.ndarray:
        """`(..., 3)`. NaN gets the lowest colour."""
        shares = np.nan_to_num((values - self.low) / (self.high - self.low)).clip(0, 1)
        return np.asarray(self.colours[np.rint(shares * (len(self.colours) - 1)).astype(int)])


def thickness_scale(tissue: Tissue, is_in_um: bool) -> ColourScale:
    """Fixed, so that one colour means one thickness in every eye."""
    high = _FULL_SCALE_UM[tissue] if is_in_um else 10 * math.ceil(_FULL_SCALE_UM[tissue] / 30)
    title = f"{NAMES[tissue].split(',')[0]}, {'µm' if is_in_um else 'px'}"
    return ColourScale(title, colour_map(), 0, high, {step / 5: f"{high * step / 5:.0f}" for step in range(6)})
