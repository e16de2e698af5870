"""Tell a real defect from an artifact, however steep its sides. To hide disease is worse than to show a failure."""

import numpy as np
from scipy import ndimage

from oct_studio.core.exam import ThicknessMap
from oct_studio.core.geometry import Point
from oct_studio.measure.anatomy.landmarks import smooth
from oct_studio.measure.artifacts.spared import distance_mm

#: Of the squared slope round a wedge, at least the first share is across the rays from the disc. If more than the
#: second is across the rows, or it is no taller than a streak, it is taken for failed B-scans.
_ACROSS_RAYS, _ACROSS_ROWS, _STREAK_MM = 0.8, 0.88, 0.2
#: An outline that keeps this closely to the rays bounds a sector or a hemifield, if the patch is this tall. Either
#: side of it may then be the one that was singled out, so the patch may be the thicker.
_ON_RAYS, _SECTOR_MM = 0.9, 1.5
#: A patch that ends this near the level of the centre, and covers this much of the map, is a hemifield or a quadrant.
_RAPHE_MM, _HEMIFIELD_SHARE = 0.5, 0.18
#: Even total loss leaves glia and vessels.
_RESIDUE_UM = {"rnfl": 14.0, "gcc": 22.0}
#: A patch that keeps this share of the thickness beside it may be true loss, whatever its shape. The ganglion cells'
#: defects have no shape to go by.
_KEPT_SHARE = {"rnfl": 0.62, "gcc": 0.4}
#: A patch that differs from the tissue beside it by less than this factor is no different from it.
_FAINT = 1.12
#: A smaller patch, or one with fewer pixels of outline, has no shape to judge by.
_LEAST_MM2, _LEAST_OUTLINE = 0.02, 20
_CUP_MM, _BLUR_UM = 1.1, 70
#: A patch of this area whose measured outline is under this share of its width is set apart by gaps, not by steps.
_CUT_OFF_MM2, _CUT_OFF_SHARE = 6.0, 0.6


def without_defects(
    mask: np.ndarray, thickness_map: ThicknessMap, centre: Point | None, is_sharp: bool = True
) -> np.ndarray:
    """A mask of measured pixels, less the patches that glaucoma could have made.

    Args:
        centre: Where a defect's sides run out from, in pixels: the disc for the RNFL, and the fovea for the GCL+IPL.
        is_sharp: Whether steps bound the patches. Only then can one be a band of failed B-scans.
    """
    if not mask.any():
        return mask
    um, (x_um, y_um), layer = thickness_map.measured_um, thickness_map.unit_um, thickness_map.layer
    patches, count = ndimage.label(mask, np.ones((3, 3)))
    # Each patch is judged by its outline, but not by the slopes of a cup or a pit.
    is_outline = np.isfinite(um) & ~ndimage.minimum_filter(mask | np.isnan(um), 7)
    around = ndimage.maximum_filter(patches, 7) * is_outline
    if centre is not None and layer == "rnfl":
        around *= distance_mm(thickness_map, centre) > _CUP_MM
    rows, columns = np.nonzero(around)
    slopes = np.gradient(smooth(np.log(um + 10), np.maximum(1.2, _BLUR_UM / np.array([y_um, x_um]))), y_um, x_um)
    down, right = (np.nan_to_num(slope[rows, columns]) for slope in slopes)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(around[rows, columns], values, count + 1)

    whole, inside = total(down**2 + right**2), mask[rows, columns]
    edge_um, beside_um = (total(um[rows, columns] * part) / total(part).clip(1) for part in (inside, ~inside))
    spans = np.array([(0, 0), *((box[0].start, box[0].stop) for box in ndimage.find_objects(patches))])
    heights_mm, is_thinned = np.ptp(spans, axis=1) * y_um / 1000, (edge_um > 0) & (edge_um < beside_um)
    is_band = (total(down**2) > _ACROSS_ROWS * whole) | (heights_mm < _STREAK_MM)
    pixels = np.bincount(patches.ravel(), minlength=count + 1)
    mean_um = np.bincount(patches.ravel(), np.nan_to_num(um).ravel()) / pixels.clip(1)
    low, high = _shares_of_nearest(um, patches, count)
    is_defect = (is_thinned & ~is_band & (low > _KEPT_SHARE[layer])) | ((low > 1 / _FAINT) & (high < _FAINT))
    if centre is not None:
        ray = np.arctan2((rows + 0.5 - centre[1]) * y_um, (columns + 0.5 - centre[0]) * x_um)
        across_rays = total((down * np.cos(ray) - right * np.sin(ray)) ** 2)
        across_rays *= total(inside) > _LEAST_OUTLINE
        is_tall = heights_mm > _SECTOR_MM
        ends_at_raphe = np.abs(spans - centre[1]).min(axis=1) * y_um < 1000 * _RAPHE_MM
        is_defect |= is_thinned & ~(is_band & is_sharp) & (across_rays > _ACROSS_RAYS * whole)
        is_defect |= is_tall & (across_rays > _ON_RAYS * whole)
        is_defect |= is_tall & ends_at_raphe & (pixels > _HEMIFIELD_SHARE * np.isfinite(um).sum())
    area_mm2 = pixels * x_um * y_um / 1e6
    is_defect &= (mean_um > _RESIDUE_UM[layer]) & (area_mm2 > _LEAST_MM2)
    is_defect |= is_thinned & (area_mm2 > _CUT_OFF_MM2) & (total(~inside) / 3 < _CUT_OFF_SHARE * np.sqrt(pixels))
    return np.asarray(mask & ~is_defect[patches])


def _shares_of_nearest(um: np.ndarray, patches: np.ndarray, count: int) -> np.ndarray:
    """`(2, patch number)`: the lower and upper quartiles of its thickness, as a share of the nearest tissue's."""
    is_tissue = np.isfinite(um) & (ndimage.maximum_filter(patches, 3) == 0)
    if not is_tissue.any():
        return np.zeros((2, count + 1))
    nearest = ndimage.distance_transform_edt(~is_tissue, return_distances=False, return_indices=True)
    shares = np.nan_to_num(um / um[tuple(nearest)])
    boxes = enumerate(ndimage.find_objects(patches), 1)
    return np.array([(0, 0), *(np.quantile(shares[box][patches[box] == n], (0.25, 0.75)) for n, box in boxes)]).T
