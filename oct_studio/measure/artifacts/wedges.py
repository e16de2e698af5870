"""Tell a wedge defect from an artifact, however steep its sides: they run along the fibres, out from the disc."""

import numpy as np
from scipy import ndimage

from oct_studio.core.exam import ThicknessMap
from oct_studio.core.geometry import Point
from oct_studio.measure.anatomy.landmarks import smooth

#: Of the squared slope round a wedge, at least the first share is across the rays from the disc. If more than the
#: second is across the rows, it is taken for failed B-scans.
_ACROSS_RAYS, _ACROSS_ROWS = 0.8, 0.88
#: Even total loss leaves glia and vessels.
_RESIDUE_UM = 14.0
#: A smaller patch has no shape to judge by.
_LEAST_MM2 = 0.02


def without_wedges(mask: np.ndarray, thickness_map: ThicknessMap, disc: Point | None) -> np.ndarray:
    """A mask of measured pixels, less the patches that look like the loss of a bundle."""
    if disc is None or thickness_map.layer != "rnfl" or not mask.any():
        return mask
    um, (x_um, y_um) = thickness_map.measured_um, thickness_map.unit_um
    patches, count = ndimage.label(mask, np.ones((3, 3)))
    around = ndimage.maximum_filter(patches, 7) * np.isfinite(um)
    rows, columns = np.nonzero(around)
    slopes = np.gradient(smooth(np.log(um + 10), 1.2), y_um, x_um)
    down, right = (np.nan_to_num(slope[rows, columns]) for slope in slopes)
    ray = np.arctan2((rows + 0.5 - disc[1]) * y_um, (columns + 0.5 - disc[0]) * x_um)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(around[rows, columns], values, count + 1)

    whole, inside = total(down**2 + right**2), mask[rows, columns]
    mean_um, beside_um = (total(um[rows, columns] * part) / total(part).clip(1) for part in (inside, ~inside))
    is_wedge = total((down * np.cos(ray) - right * np.sin(ray)) ** 2) > _ACROSS_RAYS * whole
    is_wedge &= (total(down**2) < _ACROSS_ROWS * whole) & (mean_um > _RESIDUE_UM) & (mean_um < beside_um)
    is_wedge &= total(inside) * x_um * y_um / 1e6 > _LEAST_MM2
    return np.asarray(mask & ~is_wedge[patches])
