"""The thickness of a tissue at each A-scan, and as a map."""

import numpy as np

from oct_studio.core.exam import Scan
from oct_studio.core.geometry import Geometry
from oct_studio.core.labels import LabelSet
from oct_studio.core.tissues import Tissue, top_of


def in_disc(surfaces: np.ndarray) -> np.ndarray:
    """From a label set's surfaces, `(bscan, ascan)`: where there is neither outer retina nor RPE."""
    return surfaces[:, top_of(Tissue.RETINA)] == surfaces[:, top_of(Tissue.CHOROID)]


def thickness(scan: Scan, labels: LabelSet, tissue: int) -> np.ndarray:
    """`(bscan, ascan)` in µm, or in pixels where the scan has no axial scale. NaN is missing.

    Only the lamina has a thickness inside the disc.
    """
    values = labels.thickness_px(tissue) * np.float32(scan.geometry.axial_um or 1)
    if tissue != Tissue.LAMINA:
        values[in_disc(labels.surfaces())] = np.nan
    return values


def as_fundus(values: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Turn a raster's `(bscan, ascan)` values to be seen as the fundus is. Other patterns stay as they are."""
    if geometry.pattern != "raster" or geometry.circles:
        return values
    along, across = geometry.step(), geometry.line_ends[-1, 0] - geometry.line_ends[0, 0]
    if abs(along[1]) > abs(along[0]):
        values, along, across = values.T, across, along
    return values[:: 1 if across[1] > 0 else -1, :: 1 if along[0] > 0 else -1]
