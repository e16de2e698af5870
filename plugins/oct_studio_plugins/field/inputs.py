"""What the models see of an eye: its RNFL around the disc, by angle from temporal through superior, and its macula."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.formats.tables.sector_table import thickness_um
from oct_studio.measure.fundus_map import FundusMap, polar_mm
from oct_studio.measure.quality.plausibility import sectors_problem
from oct_studio.measure.statistics.trends import mean_known
from oct_studio.measure.structure.profile import DIAMETER_MM, SCHEMES, NoProfile, Profile, in_sector
from oct_studio.measure.workup import Workup

#: The rings of a polar map. A 6 x 6 mm map fills the first seven.
RADII_MM = np.array([1.2, 1.45, DIAMETER_MM / 2, 2.0, 2.3, 2.6, 2.9, 3.4, 4.0, 4.7, 5.5, 6.5])
CIRCLE_RING, DISC_RINGS = 2, 7
SPOKES, CIRCLE_BINS = 48, 72
#: The least share of a map's circle, and of its inner rings, that must be measured.
_LEAST_MEASURED = 0.5
#: Circles of other diameters are scaled to the usual one. Within these, the difference is the eye's length.
_USUAL_MM = (3.0, 4.0)


@dataclass(frozen=True, eq=False)
class Thickness:
    """One eye's input to the models, in µm.

    Attributes:
        circle_um: `(CIRCLE_BINS,)` RNFL, with any gaps bridged.
        polar_um: `(ring, spoke)` RNFL, NaN where nothing was measured. None for a circle.
        gcc_um: The macula's mean GCL+IPL, if the visit has it.
        device: The scanner, in the file's or the user's words.
    """

    circle_um: np.ndarray
    polar_um: np.ndarray | None = None
    measured_share: float = 1.0
    disc_assumed: bool = False
    gcc_um: float | None = None
    device: str | None = None


def middles_deg(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) * 360 / count


def sector_of_bins(scheme: str = "sectors") -> np.ndarray:
    """The index of the sector that each bin of a circle lies in."""
    middles, widths = np.array(list(SCHEMES[scheme].values())).T
    return in_sector(middles_deg(CIRCLE_BINS)[:, None], middles, widths).argmax(axis=1)


def of_sectors(values_um: Sequence[float], scheme: str = "sectors", device: str | None = None) -> Thickness:
    if len(values_um) != len(SCHEMES[scheme]) or np.isnan(values_um).any():
        raise UserError(f"Each of {', '.join(SCHEMES[scheme])} needs a thickness.")
    if problem := sectors_problem(values_um):
        raise UserError(problem)
    return Thickness(np.array(values_um, np.float32)[sector_of_bins(scheme)], device=device)


def sectors_um(row: dict[str, str]) -> list[float]:
    """The six RNFL sectors in a row of a table; NaN where one is missing."""
    return thickness_um(row, "rnfl", tuple(SCHEMES["sectors"]))


def _cells(rnfl: FundusMap, radii_mm: np.ndarray, spokes: int) -> np.ndarray:
    """Each cell's mean over three radii and three angles; NaN unless most of those are measured."""
    points = polar_mm(radii_mm[:, None, None] * np.array([0.96, 1, 1.04])[:, None], middles_deg(3 * spokes))
    return mean_known(rnfl.sample(points).reshape(len(radii_mm), 3, spokes, 3), (1, 3), 5).astype(np.float32)


def _bridged(angles_deg: np.ndarray, values_um: np.ndarray) -> np.ndarray:
    """The circle's bins, with straight lines across any gap."""
    known = np.isfinite(values_um)
    fine = np.interp(middles_deg(10 * CIRCLE_BINS), angles_deg[known], values_um[known], period=360)
    return fine.reshape(CIRCLE_BINS, -1).mean(axis=1).astype(np.float32)


def of_map(rnfl: FundusMap) -> Thickness:
    polar, (circle,) = _cells(rnfl, RADII_MM, SPOKES), _cells(rnfl, RADII_MM[[CIRCLE_RING]], CIRCLE_BINS)
    share = min(np.isfinite(circle).mean(), np.isfinite(polar[:DISC_RINGS]).mean())
    if share < _LEAST_MEASURED:
        raise NoProfile(f"Only {share:.0%} of the map around the disc is measured.")
    return Thickness(_bridged(middles_deg(CIRCLE_BINS), circle), polar, float(share), not rnfl.shows(rnfl.disc))


def of_profile(profile: Profile) -> Thickness:
    diameter = profile.diameter_mm or DIAMETER_MM
    scale = 1 if _USUAL_MM[0] < diameter < _USUAL_MM[1] else diameter / DIAMETER_MM
    return Thickness(scale * _bridged(profile.angles_deg, profile.thickness_um), None, profile.measured_share)


def of_workup(workup: Workup) -> Thickness:
    """From the scan or map that the work-up measures round the disc. `NoProfile` says what is lacking."""
    if workup.main.problem:
        raise NoProfile(workup.main.problem)
    if workup.details.eye is None:
        raise NoProfile("The eye is unknown.")
    rnfl, ring = workup.fundus_map("rnfl"), workup.circle(DIAMETER_MM)
    is_whole = ring and ring.level.global_um is not None and ring.level.knows_superior and ring.level.knows_temporal
    is_map = workup.main.is_raster and (ring or not workup.main.scan)
    if rnfl and is_map and rnfl.knows_superior and rnfl.disc and (ring or not rnfl.shows(rnfl.fovea)):
        thickness = of_map(rnfl)
    elif ring and is_whole:
        thickness = of_profile(ring.level)
    else:
        raise NoProfile(workup.note or "The scan cannot be graded.")
    macula = workup.macula.mean if workup.macula else None
    return replace(thickness, gcc_um=macula.um["G"] if macula else None, device=workup.details.device)
