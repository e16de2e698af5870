"""Tell a right eye from a left one by its anatomy. Positions are (x, y) in a map seen as the fundus is."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from oct_studio.core.exam import Eye
from oct_studio.core.geometry import Point, directions

if TYPE_CHECKING:
    from oct_studio.measure.fundus_map import FundusMap

#: A scan reaches this far from the disc only on the side of the macula.
_MACULAR_REACH_MM = 7.0
#: A fovea that is nearer than this to the disc, from side to side, says nothing of the eye.
_LEAST_APART_MM = 2.0
#: No real eye that was read the right way round passes these. The first two are log ratios.
_CLEAR_BUNDLES, _CLEAR_MACULA, _CLEAR_GCC_UM = 0.6, 0.3, 9.5


def by_landmarks(disc: Point | None, fovea: Point | None, shape: tuple[int, ...], pixel_um: Point) -> Eye | None:
    """The eye, if the fovea's side of the disc or the long side of a wide map shows it beyond doubt."""
    if disc is None:
        return None
    mm_per_column = pixel_um[0] / 1000
    if fovea and abs(fovea[0] - disc[0]) * mm_per_column > _LEAST_APART_MM:
        return "OS" if fovea[0] > disc[0] else "OD"
    reaches_left, reaches_right = (side * mm_per_column > _MACULAR_REACH_MM for side in (disc[0], shape[1] - disc[0]))
    return None if reaches_left == reaches_right else "OD" if reaches_left else "OS"


def _temporal_excess(fundus: "FundusMap", zone: np.ndarray, x_mm: np.ndarray) -> float:
    """How much thicker a zone is on the temporal side than on the nasal, as a log ratio; 0 if it is not measured."""
    level = np.log(fundus.thickness_um + 10)
    temporal, nasal = (level[zone & np.isfinite(level) & (side * x_mm > 0)] for side in (1, -1))
    return float(temporal.mean() - nasal.mean()) if min(temporal.size, nasal.size) > 20 else 0.0


def bundle_score(fundus: "FundusMap") -> float:
    """Of an RNFL map of the disc: above 0 if it lies as its eye's should, and below 0 if it is mirrored."""
    return _bundle_heights(fundus) + 2 * float(np.nan_to_num(_bundle_reach(fundus)))


def _bundle_heights(fundus: "FundusMap") -> float:
    """Temporally, two thick bundles run on either side of a thin macula."""
    x, y = np.moveaxis(fundus.points_mm(), -1, 0)
    outer, slope = np.abs(np.hypot(x, y) - 2.95) < 0.65, np.abs(y) / (np.abs(x) + 1e-6)
    upper, lower = (_temporal_excess(fundus, outer & (slope > 0.6) & (slope < 2) & half, x) for half in (y > 0, y < 0))
    return upper + lower - _temporal_excess(fundus, outer & (slope < 0.3), x)


def _bundle_reach(fundus: "FundusMap") -> float:
    """The arcuate bundles keep their height far from the disc, even when damaged. The nasal ones fall."""

    def temporal_over_nasal(radii_mm: tuple[float, float], first_deg: float, last_deg: float) -> float:
        angles = np.arange(first_deg, last_deg, 3)
        points = np.array(radii_mm)[:, None, None] * directions(np.concatenate([angles, -angles]))
        both = fundus.sample(np.stack([points, points * (-1, 1)]), blur_mm=0.06)
        temporal, nasal = both[:, np.isfinite(both).all(axis=0)].sum(axis=1).tolist()
        return math.log(temporal / nasal) if temporal and nasal else math.nan

    return temporal_over_nasal((2.6, 2.85), 42, 75) - temporal_over_nasal((1.4, 1.7), 30, 85)


def bundles_run_nasally(fundus: "FundusMap") -> bool:
    """Whether an RNFL map of the disc is clearly mirrored."""
    return bundle_score(fundus) < -_CLEAR_BUNDLES


def fibres_gather_temporally(fundus: "FundusMap") -> bool:
    """Whether an RNFL map of the macula is clearly mirrored. Its fibres gather on the side of the disc."""
    x, y = np.moveaxis(fundus.points_mm(fundus.frame("fovea")), -1, 0)
    # From the fovea, the frame's temporal is away from the disc.
    return _temporal_excess(fundus, (np.abs(np.abs(x) - 2) < 0.7) & (np.abs(y) < 1.5), x) > _CLEAR_MACULA


def ganglion_cells_lie_nasally(sectors_um: Sequence[float | None]) -> bool:
    """From the GCL+IPL on the circle at T, S, N and I: whether its thick side, which faces the macula, is nasal."""
    temporal, superior, nasal, inferior = np.array(sectors_um, float)
    return bool(nasal - np.max([temporal, (superior + inferior) / 2]) > max(_CLEAR_GCC_UM, 0.15 * nasal))
