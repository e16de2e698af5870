"""Colour tables for maps."""

from functools import cache

import numpy as np
from pyqtgraph import colormap


@cache
def colour_map(name: str = "turbo") -> np.ndarray:
    """One of pyqtgraph's, as uint8 `(256, 3)`. Thickness maps have the default."""
    return colormap.get(name).getLookupTable(nPts=256, alpha=False)
