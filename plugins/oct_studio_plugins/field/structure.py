"""What the models see of an eye: its RNFL around the disc, by angle from temporal through superior."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, ThicknessMap
from oct_studio.core.geometry import Point, directions, from_temporal
from oct_studio.measure.anatomy import disc
from oct_studio.measure.anatomy.landmarks import FOVEA_MM, WIDE_MM
from oct_studio.measure.structure import maps
from oct_studio.measure.structure.profile import DIAMETER_MM, SCHEMES, NoProfile, Profile, in_sector
from oct_studio.measure.summary import measure_exam

#: The rings of a polar map. A 6 x 6 mm map fills the first seven.
RADII_MM = np.array([1.2, 1.45, DIAMETER_MM / 2, 2.0, 2.3, 2.6, 2.9, 3.4, 4.0, 4.7, 5.5, 6.5])
CIRCLE_RING, DISC_RINGS = 2, 7
SPOKES, CIRCLE_BINS = 48, 72
#: The least share of a map's circle, and of its inner rings, that must be measured.
_LEAST_MEASURED = 0.5
_THICKEST_UM = 400
#: Circles of other diameters are scaled to the usual one. Within these, the difference is the eye's length.
_USUAL_MM = (3.0, 4.0)


@dataclass(frozen=True, eq=False)
class Structure:
    """`circle_um` has no gaps. `polar_um` is `(ring, spoke)`, NaN where nothing was measured; a circle has none."""

    circle_um: np.ndarray
    polar_um: np.ndarray | None = None
    measured_share: float = 1.0
    disc_assumed: bool = False


def middles_deg(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) * 360 / count


def sector_of_bins(scheme: str = "sectors") -> np.ndarray:
    """The index of the sector that each bin of a circle lies in."""
    middles, widths = np.array(list(SCHEMES[scheme].values())).T
    return in_sector(middles_deg(CIRCLE_BINS)[:, None], middles, widths).argmax(axis=1)


def of_sectors(values_um: Sequence[float], scheme: str = "sectors") -> Structure:
    if len(values_um) != len(SCHEMES[scheme]) or not all(0 < um < _THICKEST_UM for um in values_um):
        raise UserError(f"Each of {', '.join(SCHEMES[scheme])} needs a thickness between 0 and {_THICKEST_UM} µm.")
    return Structure(np.array(values_um, np.float32)[sector_of_bins(scheme)])


def _cells(picture: ThicknessMap, centre: Point, eye: str, radii_mm: np.ndarray, spokes: int) -> np.ndarray:
    """Each cell's mean over three radii and three angles; NaN unless most of those are measured."""
    radii = radii_mm[:, None, None, None] * np.array([0.96, 1, 1.04])[:, None, None]
    offsets_um = 1000 * radii * directions(from_temporal(middles_deg(3 * spokes), eye))
    x, y = np.moveaxis(np.floor(centre + offsets_um / picture.unit_um).astype(int) + 1, -1, 0)
    padded = np.pad(picture.measured_um, 1, constant_values=np.nan)
    values = padded[y.clip(0, len(padded) - 1), x.clip(0, padded.shape[1] - 1)].reshape(len(radii), 3, spokes, 3)
    count = np.isfinite(values).sum(axis=(1, 3))
    return np.where(count > 4, np.nansum(values, axis=(1, 3)) / count.clip(1), np.nan).astype(np.float32)


def _bridged(angles_deg: np.ndarray, values_um: np.ndarray) -> np.ndarray:
    """The circle's bins, with straight lines across any gap."""
    known = np.isfinite(values_um)
    fine = np.interp(middles_deg(10 * CIRCLE_BINS), angles_deg[known], values_um[known], period=360)
    return fine.reshape(CIRCLE_BINS, -1).mean(axis=1).astype(np.float32)


def _checked_centre(picture: ThicknessMap, eye: str, found: Point | None) -> Point:
    """A wide scan is aimed between fovea and disc, which places a disc that the thin RNFL no longer shows."""
    if picture.size_mm[0] < WIDE_MM:
        if found is None:
            raise NoProfile("No optic disc was found.")
        return found
    rows, columns = picture.values.shape
    nasal = (1 if eye == "OD" else -1) * 500 * FOVEA_MM / picture.unit_um[0]
    if found and (found[0] - columns / 2) / nasal < -0.5:
        raise NoProfile(f"The disc lies on the temporal side for {eye}. Check the eye, or place the disc.")
    return found or (columns / 2 + nasal, rows / 2)


def of_map(picture: ThicknessMap, eye: str, centre: Point | None = None) -> Structure:
    found = centre or disc.in_map(picture)
    centre = _checked_centre(picture, eye, found)
    polar = _cells(picture, centre, eye, RADII_MM, SPOKES)
    (circle,) = _cells(picture, centre, eye, RADII_MM[[CIRCLE_RING]], CIRCLE_BINS)
    share = min(np.isfinite(circle).mean(), np.isfinite(polar[:DISC_RINGS]).mean())
    if share < _LEAST_MEASURED:
        raise NoProfile(f"Only {share:.0%} of the map around the disc is measured.")
    return Structure(_bridged(middles_deg(CIRCLE_BINS), circle), polar, float(share), found is None)


def of_profile(profile: Profile) -> Structure:
    diameter = profile.diameter_mm or DIAMETER_MM
    scale = 1 if _USUAL_MM[0] < diameter < _USUAL_MM[1] else diameter / DIAMETER_MM
    return Structure(scale * _bridged(profile.angles_deg, profile.thickness_um), None, profile.measured_share)


def of_exam(exam: Exam) -> Structure:
    """From a stored map, else a cube, else a circle or radials. `NoProfile` says what is lacking."""
    eye, source = exam.details.eye, maps.source_of(exam)
    if eye is None:
        raise NoProfile("The eye is unknown.")
    if isinstance(source, ThicknessMap):
        return of_map(source, eye)
    measured = measure_exam(exam)
    profile = measured.profile
    if not (profile and measured.gradable and profile.knows_superior and profile.knows_temporal):
        raise NoProfile(measured.note or "The scan cannot be graded.")
    picture = maps.map_of(exam) if maps.knows_superior(exam) else None
    try:
        return of_map(picture, eye) if picture else of_profile(profile)
    except NoProfile:  # The cube misses the disc, and the profile is from a circle scan.
        return of_profile(profile)
