"""Find the centre of the optic disc."""

import numpy as np

from oct_studio.core.exam import Scan
from oct_studio.core.geometry import Geometry, Point, as_point
from oct_studio.core.labels import LabelSet
from oct_studio.measure.structure.thickness import in_disc

_AREA_MM2 = (0.3, 12.0)
_MAX_ELONGATION = 2.5


def in_scan(scan: Scan, labels: LabelSet) -> Point | None:
    """Where the user put it; else the middle of the gap in a raster's outer retina, or of the BMO on radials.

    Radials without those landmarks are taken to cross at it.
    """
    geometry = scan.geometry
    if geometry.disc_centre is not None:
        return geometry.disc_centre
    gap = in_disc(labels.surfaces())[geometry.lines]
    if geometry.pattern == "radial" and gap[:, geometry.ascans // 2].mean() > 0.5:
        ends = opening(geometry, labels.bmo)
        ends = ends[np.isfinite(ends).all(axis=(1, 2))]
        crossing = geometry.line_ends.mean(axis=(0, 1))
        if len(ends) < 0.75 * len(geometry.lines):
            return as_point(crossing)
        # Each radial's chord shows only the part of the offset that lies along it, which is half on average.
        return as_point(crossing + 2 * (ends.mean(axis=(0, 1)) - crossing))
    bscan_um, lateral_um = geometry.bscan_um, geometry.lateral_um()
    opening_mask = island(gap, lateral_um, bscan_um) if bscan_um and lateral_um else None
    return None if opening_mask is None else _mean(geometry.points[geometry.lines][opening_mask])


def opening(geometry: Geometry, bmo: np.ndarray) -> np.ndarray:
    """Where the BMO landmarks of the straight B-scans lie on the fundus, `(lines, 2, 2)`; NaN where unknown."""
    starts, ends = geometry.line_ends[:, :1], geometry.line_ends[:, 1:]
    return starts + (ends - starts) * bmo[geometry.lines, :, :1] / geometry.ascans


def _mean(points: np.ndarray) -> Point:
    return as_point(points.mean(axis=0))


def _solid(mask: np.ndarray, column_um: float, row_um: float) -> np.ndarray:
    """Bridge a stray B-scan across the disc, then cut off the thin shadows of the vessels that leave it."""
    if not mask.any():
        return mask
    from scipy import ndimage

    bridged = ndimage.binary_fill_holes(ndimage.grey_closing(mask, _square(100, column_um, row_um)))
    return ndimage.grey_opening(bridged, _square(250, column_um, row_um))


def outline(mask: np.ndarray, column_um: float, row_um: float) -> np.ndarray:
    """The disc, or the part of it that is in the picture, from a mask that may have specks and gaps."""
    from scipy import ndimage

    solid = _solid(mask, column_um, row_um)
    return solid | (mask & ndimage.grey_dilation(solid, _square(200, column_um, row_um)))


def _square(um: float, column_um: float, row_um: float) -> tuple[int, int]:
    return 2 * int(um / row_um / 2) + 1, 2 * int(um / column_um / 2) + 1


def island(mask: np.ndarray, column_um: float, row_um: float) -> np.ndarray | None:
    """The largest region that has the size and shape of a disc and lies wholly inside the picture."""
    if not mask.any():
        return None
    from scipy import ndimage

    regions, _ = ndimage.label(_solid(mask, column_um, row_um))
    best, best_mm2 = None, _AREA_MM2[0]
    for number, (rows, columns) in enumerate(ndimage.find_objects(regions), 1):
        area_mm2 = np.count_nonzero(regions[rows, columns] == number) * column_um * row_um / 1e6
        sides = (rows.stop - rows.start) * row_um, (columns.stop - columns.start) * column_um
        whole = rows.start > 0 and columns.start > 0 and rows.stop < mask.shape[0] and columns.stop < mask.shape[1]
        if whole and best_mm2 < area_mm2 < _AREA_MM2[1] and max(sides) < _MAX_ELONGATION * min(sides):
            best, best_mm2 = number, area_mm2
    return None if best is None else regions == best
