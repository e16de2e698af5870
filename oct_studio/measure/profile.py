"""The circumpapillary RNFL profile, from a circle scan, a disc cube, radials or a map."""

from dataclasses import dataclass

import numpy as np

from oct_studio.core.exam import Scan, ThicknessMap
from oct_studio.core.geometry import Geometry, Point, directions, from_temporal
from oct_studio.core.labels import LabelSet
from oct_studio.core.tissues import Tissue
from oct_studio.measure import disc, maps, sampling
from oct_studio.measure.thickness import thickness

DIAMETER_MM = 3.46
#: A mean is given only where at least this share of its arc was measured.
MIN_MEASURED = 0.85
QUADRANTS_DEG = {"T": 0, "S": 90, "N": 180, "I": 270}
_SAMPLES = 360


class NoProfile(Exception):
    """Says what is lacking."""


@dataclass(frozen=True)
class Profile:
    """Thickness around the disc; NaN is missing. Angles rise from 0 (temporal) through 90 (superior).

    Where `knows_superior` or `knows_temporal` is false, the angles may be mirrored in that direction.
    `points` are on the fundus. `bscan` is the circle scan that it comes from, if any.
    """

    angles_deg: np.ndarray
    thickness_um: np.ndarray
    points: np.ndarray
    diameter_mm: float | None
    knows_superior: bool
    knows_temporal: bool
    bscan: int | None = None

    @property
    def measured_share(self) -> float:
        return float(np.isfinite(self.thickness_um).mean())

    def sector_um(self, middle_deg: float, width_deg: float) -> float | None:
        values = self.thickness_um[(self.angles_deg - middle_deg + width_deg / 2) % 360 < width_deg]
        measured = values[np.isfinite(values)]
        return float(measured.mean()) if len(measured) >= max(MIN_MEASURED * len(values), 1) else None

    @property
    def global_um(self) -> float | None:
        """None unless every quarter of the circle is well measured, since they differ so much."""
        quarters = [self.sector_um(middle, 90) for middle in QUADRANTS_DEG.values()]
        return None if None in quarters else float(np.mean(np.array(quarters)))

    @property
    def quadrants_um(self) -> dict[str, float | None]:
        known = {"T": self.knows_temporal, "S": self.knows_superior, "N": self.knows_temporal, "I": self.knows_superior}
        return {name: self.sector_um(middle, 90) if known[name] else None for name, middle in QUADRANTS_DEG.items()}

    @property
    def clock_hours_um(self) -> dict[int, float | None]:
        """Keyed as for a right eye: 9 is temporal and 12 is superior."""

        def known(hour: int) -> bool:
            return (self.knows_superior or hour % 6 == 3) and (self.knows_temporal or hour % 6 == 0)

        return {hour: self.sector_um(30 * (hour - 9), 30) if known(hour) else None for hour in range(1, 13)}


def usual_circle(geometry: Geometry) -> int:
    """Of several circle scans, the one nearest the standard diameter; without a scale, the smallest."""
    return min(
        geometry.circles,
        key=lambda b: abs((_diameter_mm(geometry, b) or 1e3 * geometry.circles[b].radius) - DIAMETER_MM),
    )


def _diameter_mm(geometry: Geometry, bscan: int) -> float | None:
    lateral_um = geometry.lateral_um(bscan)
    return lateral_um and lateral_um * geometry.ascans / np.pi / 1000


def of_scan(scan: Scan, labels: LabelSet, eye: str | None, circle: int | None = None) -> Profile:
    """From the circle scan `circle`, else from the usual one, else resampled around the disc's centre."""
    geometry = scan.geometry
    if geometry.pattern == "line" and not geometry.circles:
        raise NoProfile("A line scan does not go around the disc.")
    if geometry.axial_um is None:
        raise NoProfile("The axial scale is unknown.")
    values = thickness(scan, labels, Tissue.RNFL)
    known = geometry.knows_superior(eye), geometry.knows_temporal(eye)
    if not geometry.circles:
        if None in geometry.unit_um:
            raise NoProfile("The scale across the fundus is unknown.")
        return _around(disc.in_scan(scan, labels), geometry, values, eye, *known)
    bscan = circle if circle in geometry.circles else usual_circle(geometry)
    angles = from_temporal(geometry.circles[bscan].angles_deg(geometry.ascans), eye)
    order = np.argsort(angles)
    diameter_mm = _diameter_mm(geometry, bscan)
    return Profile(angles[order], values[bscan, order], geometry.points[bscan, order], diameter_mm, *known, bscan)


def of_map(thickness_map: ThicknessMap, eye: str | None) -> Profile:
    if thickness_map.layer != "rnfl":
        raise NoProfile("This is not a map of the RNFL.")
    geometry = maps.geometry_of(thickness_map)
    return _around(disc.in_map(thickness_map), geometry, thickness_map.measured_um, eye, True, eye is not None)


def _around(
    centre: Point | None, geometry: Geometry, values: np.ndarray, eye: str | None, superior: bool, temporal: bool
) -> Profile:
    if centre is None:
        raise NoProfile("No optic disc was found.")
    angles = (np.arange(_SAMPLES) + 0.5) * (360 / _SAMPLES)
    points = centre + directions(from_temporal(angles, eye)) * (500 * DIAMETER_MM) / np.array(geometry.unit_um)
    return Profile(angles, sampling.over_area(geometry, points)(values), points, DIAMETER_MM, superior, temporal)
