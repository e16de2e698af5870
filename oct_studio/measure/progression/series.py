"""One layer of one eye over time, laid on its baseline. The window reads it, so it needs only numpy."""

import datetime
import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oct_studio.core.geometry import Point, angles_deg, as_point, from_temporal
from oct_studio.measure.anatomy.rigid import Rigid, centres_mm
from oct_studio.measure.progression.scan_summary import MEASURE_NAMES, ScanSummary
from oct_studio.measure.structure.profile import SCHEMES, in_sector

#: The side of the cells in which change is measured: 4 x 4 A-scans of a Cirrus disc cube.
CELL_MM = 0.12
#: The samples of a circle in which change is measured.
RING = 120
#: The inner and outer radius of the annulus in which Bowd et al. take the mean RNFL.
ANNULUS_MM = (1.11, 1.725)
_SAME_DISC_MM = 0.6

BY_USER, BEFORE_BASELINE, UNGRADABLE, UNUSABLE = "Left out", "Before the baseline", "Ungradable", "Cannot be followed"
REPEATED, SAME_DAY = "A copy", "Repeat of that day"
OTHER_KIND, OTHER_DEVICE, OTHER_SCALE, OTHER_EYE = "Another pattern", "Another device", "Another scale", "Another eye?"
#: The reasons that the user did not give, in full.
_WHY = {
    UNGRADABLE: "less than half of it was measured",
    REPEATED: "it is a copy of another visit's scan",
    SAME_DAY: "another scan of that day is",
    OTHER_KIND: "it is another kind of scan",
    OTHER_DEVICE: "it is from another device",
    OTHER_SCALE: "it is corrected for another axial length",
    OTHER_EYE: "by its pictures or its age, it does not look like the same eye",
}


def reason_by_hand(left_out: dict[str, str], key: str, date: str | None) -> str | None:
    """Why a record's `left_out` names a scan or a test, if it does. One whose age does not fit is entered there too."""
    if left_out.get(key) == OTHER_EYE:
        return OTHER_EYE
    return BY_USER if key in left_out or date in left_out else None


def years_between(first: str, second: str) -> float:
    return (datetime.date.fromisoformat(second) - datetime.date.fromisoformat(first)).days / 365.25


@dataclass(frozen=True, eq=False)
class Series:
    """The dictionaries are keyed by the scans.

    Attributes:
        visits: All the scans that were given, by date.
        left_out: Why each of those that are not `used` is not, in a few words.
        rigids: How each lies on the baseline.
        aligned_by: What that was found by: `vessels`, `map`, `profile` or `hand`.
        stack: The thickness of those that are `used`, aligned: `(visits, rows, columns)` in cells of `CELL_MM`,
            `(visits, 1, RING)` round a circle, or `(visits, 1, 6)` sectors.
    """

    visits: list[ScanSummary]
    left_out: dict[ScanSummary, str]
    rigids: dict[ScanSummary, Rigid]
    aligned_by: dict[ScanSummary, str]
    stack: np.ndarray

    @cached_property
    def used(self) -> list[ScanSummary]:
        return [visit for visit in self.visits if visit not in self.left_out]

    @property
    def baseline(self) -> ScanSummary:
        """The first visit that is used, if any is."""
        return min(self.used or self.visits, key=lambda visit: bool(visit.problem))

    @property
    def is_map(self) -> bool:
        return self.baseline.is_map

    @property
    def devices(self) -> list[str]:
        return sorted({visit.device.casefold(): visit.device for visit in self.used}.values())

    @cached_property
    def years(self) -> np.ndarray:
        """Of each used visit, from the baseline."""
        return np.array([years_between(self.baseline.date, visit.date) for visit in self.used])

    @cached_property
    def disc_mm(self) -> Point | None:
        """On the baseline, where most visits agree that it is: a blink can hide half of one's disc."""
        discs = [self.rigids[visit].inverse(visit.disc_mm) for visit in self.used if visit.disc_mm]
        groups = ([point for point in discs if math.dist(point, middle) < _SAME_DISC_MM] for middle in discs)
        agreed = max(groups, key=len, default=[])
        return as_point(np.median(agreed, axis=0)) if agreed and 2 * len(agreed) >= len(self.used) else None

    @cached_property
    def polar(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each cell's mm from the disc's centre, and its angle: 0 temporal, 90 superior. None without a disc."""
        if not self.is_map:
            middles = [middle for middle, _ in SCHEMES["sectors"].values()]
            angles = np.array(middles) if self.baseline.kind == "sectors" else (np.arange(RING) + 0.5) * 360 / RING
            return np.full((1, len(angles)), np.mean(ANNULUS_MM)), angles[None]
        if self.disc_mm is None:
            return None
        points = centres_mm(self.stack.shape, CELL_MM) - self.disc_mm
        return np.linalg.norm(points, axis=-1), from_temporal(angles_deg(points), self.baseline.details.eye)

    @cached_property
    def annulus(self) -> np.ndarray:
        """The cells of `ANNULUS_MM`; the whole of a circle, or of a map without a disc."""
        if self.polar is None:
            return np.ones(self.stack.shape[1:], bool)
        return np.asarray((self.polar[0] >= ANNULUS_MM[0]) & (self.polar[0] <= ANNULUS_MM[1]))

    @cached_property
    def sectors(self) -> dict[str, np.ndarray]:
        """The cells of the annulus in each of the six sectors. Empty without a disc, or if its sides are unknown."""
        if self.polar is None or not self.baseline.oriented:
            return {}
        return {name: self.annulus & in_sector(self.polar[1], *arc) for name, arc in SCHEMES["sectors"].items()}

    def cautions(self, used_elsewhere: Collection[ScanSummary] = ()) -> list[str]:
        """A sentence for each scan that was left out unasked, and for whatever may pass for change."""
        lines = []
        for visit, why in self.left_out.items():
            if why == OTHER_KIND and visit.layer != self.baseline.layer:
                lines.append(f"There are too few scans of the {MEASURE_NAMES[visit.layer]} to test it.")
            elif (visit.problem or why in _WHY) and visit not in used_elsewhere:
                lines.append(f"{visit.date} is not used: {visit.problem or f'{_WHY[why]}.'}")
        step = "A step between them can pass for change."
        if len(self.devices) > 1:
            lines.append(f"Devices are pooled ({', '.join(self.devices)}). {step}")
        elif self.baseline.details.device is None and len({visit.shape for visit in self.used}) > 1:
            lines.append(f"The maps differ in size, so they may be from different devices. {step}")
        return lines
