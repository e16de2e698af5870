"""One eye's visits, and how they lie on its baseline. The window reads these, so they need only numpy."""

import datetime
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from oct_studio.core.exam import Details
from oct_studio.core.facts import Facts
from oct_studio.core.geometry import Point, angles_deg, as_point, from_temporal
from oct_studio.measure.anatomy.rigid import Rigid, centres_mm
from oct_studio.measure.structure.maps import Grid
from oct_studio_plugins.change.choices import Note

#: A map of one layer, or the RNFL's profile round the disc.
Kind = Literal["rnfl", "gcc", "circle"]

#: The side of the cells in which change is measured: 4 x 4 A-scans of a Cirrus disc cube.
CELL_MM = 0.12
#: The samples of a circle in which change is measured.
RING = 120
#: The paper's annulus, as radii.
ANNULUS_MM = (1.11, 1.725)
_SAME_DISC_MM = 0.6

BY_USER, BEFORE_BASELINE, UNGRADABLE = "Left out", "Before the baseline", "Ungradable"
SAME_DAY, OTHER_KIND, OTHER_DEVICE, OTHER_EYE = (
    "Repeat of that day",
    "Another pattern",
    "Another device",
    "Another eye?",
)
#: The reasons that the user did not give, in full.
WHY = {
    UNGRADABLE: "less than half of it was measured",
    SAME_DAY: "another scan of that day is",
    OTHER_KIND: "it is another kind of scan",
    OTHER_DEVICE: "it is from another device",
    OTHER_EYE: "it does not look like the same eye",
}


@dataclass(frozen=True, eq=False)
class Cut:
    """Where a visit's B-scans are: in which scan, under which `grid` or on which `circle`, and their RNFL's lines."""

    scan: int
    grid: Grid | None
    circle: int | None
    lines: np.ndarray


@dataclass(frozen=True, eq=False)
class Visit:
    """What change needs of one exam.

    A map's `thickness_um` and `vessels` are on the cells of `measure.registration`, and its `fundus` covers the
    same `size_mm`. A circle's are `(1, 360)`, from temporal through superior. NaN was not measured. `shape` is that
    of the exam's own map, `disc_mm` is from its middle, and `quality` is the share of it that was measured.
    """

    key: str
    name: str
    details: Details
    kind: Kind
    thickness_um: np.ndarray
    quality: float
    shape: tuple[int, ...]
    size_mm: Point
    #: Whether superior and temporal are known.
    oriented: bool
    disc_mm: Point | None = None
    vessels: np.ndarray | None = None
    fundus: np.ndarray | None = None
    notes: tuple[Note, ...] = ()
    cut: Cut | None = None
    source: tuple[Path, Facts] | None = None

    @property
    def date(self) -> str:
        return str(self.details.date)

    @property
    def device(self) -> str:
        return self.details.device or "unknown"


@dataclass(frozen=True, eq=False)
class Series:
    """`visits` are all that were given, by date. `stack` has the thickness of those that are `used`, aligned.

    The dictionaries are keyed by visit. A circle's stack is `(visits, 1, RING)`.
    """

    visits: list[Visit]
    left_out: dict[Visit, str]
    rigids: dict[Visit, Rigid]
    aligned_by: dict[Visit, str]
    stack: np.ndarray

    @cached_property
    def used(self) -> list[Visit]:
        return [visit for visit in self.visits if visit not in self.left_out]

    @property
    def baseline(self) -> Visit:
        """The first visit that is used, if any is."""
        return (self.used or self.visits)[0]

    @property
    def is_circle(self) -> bool:
        return self.baseline.kind == "circle"

    @property
    def devices(self) -> list[str]:
        return sorted({visit.device.casefold(): visit.device for visit in self.used}.values())

    def years_at(self, date: str) -> float:
        return (datetime.date.fromisoformat(date) - datetime.date.fromisoformat(self.baseline.date)).days / 365.25

    @cached_property
    def years(self) -> np.ndarray:
        return np.array([self.years_at(visit.date) for visit in self.used])

    @cached_property
    def disc_mm(self) -> Point | None:
        """On the baseline, where most visits agree that it is: a blink can hide half of one's disc."""
        found = [self.rigids[visit].inverse(visit.disc_mm) for visit in self.used if visit.disc_mm]
        groups = ([point for point in found if math.dist(point, middle) < _SAME_DISC_MM] for middle in found)
        agreed = max(groups, key=len, default=[])
        return as_point(np.median(agreed, axis=0)) if agreed and 2 * len(agreed) >= len(self.used) else None

    @cached_property
    def polar(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each cell's mm from the disc's centre, and its angle: 0 temporal, 90 superior. None without a disc."""
        if self.is_circle:
            return np.full((1, RING), np.mean(ANNULUS_MM)), (np.arange(RING)[None] + 0.5) * 360 / RING
        if self.disc_mm is None:
            return None
        points = centres_mm(self.stack.shape, CELL_MM) - self.disc_mm
        return np.linalg.norm(points, axis=-1), from_temporal(angles_deg(points), self.baseline.details.eye)

    @cached_property
    def annulus(self) -> np.ndarray:
        """The paper's annulus; the whole of a circle, or of a map without a disc."""
        if self.polar is None:
            return np.ones(self.stack.shape[1:], bool)
        return np.asarray((self.polar[0] >= ANNULUS_MM[0]) & (self.polar[0] <= ANNULUS_MM[1]))

    @property
    def annulus_name(self) -> str:
        return "circle" if self.is_circle else "annulus" if self.polar else "whole map"
