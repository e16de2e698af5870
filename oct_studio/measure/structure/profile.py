"""A thickness around the disc, from a circle scan, a disc cube, radials or a map."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from oct_studio.core.geometry import Geometry, directions, from_temporal
from oct_studio.measure.settings import CIRCLE_MM
from oct_studio.measure.structure import sampling
from oct_studio.measure.structure.measured_scan import MeasuredScan

Order = Literal["tsnit", "nstin"]

DIAMETER_MM = CIRCLE_MM
#: A mean is given only where at least this share of its arc was measured.
MIN_MEASURED = 0.85
#: The nasal quadrant is flat, and the last that glaucoma takes, so this share of it does for the global RNFL.
_MIN_MEASURED_NASAL = 0.2
QUADRANTS_DEG = {"T": 0, "S": 90, "N": 180, "I": 270}
#: Each sector's middle and width in degrees. Hours are keyed as for a right eye: 9 is temporal and 12 is superior.
SCHEMES: dict[str, dict[str, tuple[float, float]]] = {
    "global": {"G": (0, 360)},
    "quadrants": {name: (middle, 90) for name, middle in QUADRANTS_DEG.items()},
    "hours": {str(hour): (30 * (hour - 9) % 360, 30) for hour in range(1, 13)},
    "sectors": {"T": (0, 90), "TS": (65, 40), "NS": (105, 40), "N": (180, 110), "NI": (255, 40), "TI": (295, 40)},
}
SECTOR_NAMES = {
    "T": "temporal",
    "TS": "superotemporal",
    "NS": "superonasal",
    "N": "nasal",
    "NI": "inferonasal",
    "TI": "inferotemporal",
}
#: Where a resampled profile is read: the middle of each degree.
ANGLES_DEG = np.arange(360) + 0.5


class NoProfile(Exception):
    """Says what is lacking."""


@dataclass(frozen=True)
class Profile:
    """Thickness around the disc; NaN is missing. Angles rise from 0 (temporal) through 90 (superior).

    Where `knows_superior` or `knows_temporal` is false, the angles may be mirrored in that direction.
    `points` are on the fundus. `bscan` is the circle scan that it comes from, if any. `corrected` is how far each
    value rests on hand edits, from 0 to 1.
    """

    angles_deg: np.ndarray
    thickness_um: np.ndarray
    points: np.ndarray
    diameter_mm: float | None
    knows_superior: bool
    knows_temporal: bool
    bscan: int | None = None
    corrected: np.ndarray | None = None
    least_measured: float = MIN_MEASURED

    @property
    def measured_share(self) -> float:
        return float(np.isfinite(self.thickness_um).mean())

    def arc(self, middle_deg: float, width_deg: float) -> np.ndarray:
        """Which values lie in a sector."""
        return in_sector(self.angles_deg, middle_deg, width_deg)

    def nearest(self, angle_deg: Any) -> int:
        """The index of the value nearest to an angle."""
        return int(np.abs((self.angles_deg - angle_deg + 180) % 360 - 180).argmin())

    def sector_um(self, middle_deg: float, width_deg: float) -> float | None:
        return mean_um(self.thickness_um[self.arc(middle_deg, width_deg)], self.least_measured)

    def means_um(self, scheme: str) -> dict[str, float | None]:
        """The mean of each sector of one of `SCHEMES`."""
        if scheme == "global":
            return {"G": self.global_um}
        return {
            name: self.sector_um(middle, width) if is_named(middle, self.knows_superior, self.knows_temporal) else None
            for name, (middle, width) in SCHEMES[scheme].items()
        }

    @property
    def global_um(self) -> float | None:
        """The mean of the four quadrants; None unless each is well enough measured to stand for itself."""
        least = dict.fromkeys(QUADRANTS_DEG, self.least_measured)
        if self.knows_temporal and self.least_measured == MIN_MEASURED:
            least["N"] = _MIN_MEASURED_NASAL
        quarters = [mean_um(self.thickness_um[self.arc(at, 90)], least[name]) for name, at in QUADRANTS_DEG.items()]
        return None if None in quarters else float(np.mean(np.array(quarters)))

    @property
    def quadrants_um(self) -> dict[str, float | None]:
        return self.means_um("quadrants")

    @property
    def clock_hours_um(self) -> dict[int, float | None]:
        return {int(hour): um for hour, um in self.means_um("hours").items()}

    def turned(self, axis_deg: float) -> "Profile":
        """With its angles counted from this one."""
        angles = (self.angles_deg - axis_deg) % 360
        order = np.argsort(angles)
        arrays: dict = {name: array[order] for name, array in vars(self).items() if isinstance(array, np.ndarray)}
        return replace(self, **arrays | {"angles_deg": angles[order]})

    def at(self, angles_deg: np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(angles_deg, self.angles_deg, self.thickness_um, period=360))


def in_sector(angles_deg: np.ndarray, middle_deg: Any, width_deg: Any) -> np.ndarray:
    return np.asarray((angles_deg - middle_deg + width_deg / 2) % 360 < width_deg)


def unrolled_deg(angles_deg: np.ndarray, order: Order) -> np.ndarray:
    """How far along a plot in this order each angle is, and back."""
    return angles_deg % 360 if order == "tsnit" else (180 - angles_deg) % 360


def is_named(middle_deg: float, knows_superior: bool, knows_temporal: bool) -> bool:
    """Whether the sector with this middle is sure to be the one that its name says."""
    return (knows_superior or middle_deg % 180 == 0) and (knows_temporal or middle_deg % 180 == 90)


def mean_um(values: np.ndarray, least_measured: float = MIN_MEASURED) -> float | None:
    measured = values[np.isfinite(values)]
    return float(measured.mean()) if len(measured) >= max(least_measured * len(values), 1) else None


def nearest_circle(geometry: Geometry, diameter_mm: float = DIAMETER_MM) -> int:
    """Of several circle scans, the one nearest this diameter; without a scale, the smallest."""
    return min(
        geometry.circles,
        key=lambda b: abs((diameter_of(geometry, b) or 1e3 * geometry.circles[b].radius) - diameter_mm),
    )


def diameter_of(geometry: Geometry, bscan: int) -> float | None:
    """Of a circle scan, in mm."""
    lateral_um = geometry.lateral_um(bscan)
    return lateral_um and lateral_um * geometry.ascans / np.pi / 1000


def round_disc(
    measured: MeasuredScan, layer: str = "rnfl", diameter_mm: float = DIAMETER_MM, bscan: int | None = None
) -> Profile:
    """From the circle scan `bscan`, else from the one nearest this diameter, else resampled round the disc."""
    geometry = measured.geometry
    if measured.problem:
        raise NoProfile(measured.problem)
    if geometry.pattern == "line" and not geometry.circles:
        raise NoProfile("A line scan does not go around the disc.")
    if layer not in measured.thickness_um:
        raise NoProfile(
            "The axial scale is unknown." if measured.scan else f"This is not a map of the {layer.upper()}."
        )
    if geometry.circles:
        return on_circle_scan(
            measured, layer, bscan if bscan in geometry.circles else nearest_circle(geometry, diameter_mm)
        )
    if not measured.has_area:
        raise NoProfile("The scale across the fundus is unknown.")
    if measured.disc is None:
        macular = "This is a scan of the macula, so it gives no numbers round the disc."
        raise NoProfile(macular if measured.shows_fovea else "No optic disc was found, and no fovea.")
    points = (
        measured.disc + directions(from_temporal(ANGLES_DEG, measured.eye)) * (500 * diameter_mm) / measured.unit_um
    )
    read, known = sampling.over_area(geometry, points), (measured.knows_superior, measured.knows_temporal)
    return Profile(
        ANGLES_DEG, read(measured.thickness_um[layer]), points, diameter_mm, *known, None, read(measured.corrected)
    )


def on_circle_scan(measured: MeasuredScan, layer: str, bscan: int) -> Profile:
    geometry, known = measured.geometry, (measured.knows_superior, measured.knows_temporal)
    angles = from_temporal(geometry.circles[bscan].angles_deg(geometry.ascans), measured.eye)
    order = np.argsort(angles)
    um, points, corrected = (
        a[bscan, order] for a in (measured.thickness_um[layer], geometry.points, measured.corrected)
    )
    return Profile(angles[order], um, points, diameter_of(geometry, bscan), *known, bscan, corrected)
