"""Where each B-scan lies on the fundus.

The fundus is seen as an examiner sees it: x to the right, y down, superior up. Positions are in *units*,
which are localizer pixels where there is a localizer; pixel (0, 0) spans 0 to 1. `Geometry.unit_um` turns
them into µm where that is known. Angles are in degrees, anticlockwise on screen from the right.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.limits import check_range

Point = tuple[float, float]
Pattern = Literal["line", "raster", "radial", "circle"]
Origin = Literal["read", "typed", "assumed"]

#: The µm that any spacing may span: from the finest adaptive optics to the sparsest raster.
SPACING_UM = (0.1, 5000.0)
#: On the retina of an eye of usual length.
MM_PER_DEG = 0.288


@dataclass(frozen=True)
class Line:
    """From the outer edge of the first A-scan to the outer edge of the last."""

    start: Point
    end: Point

    def __post_init__(self) -> None:
        if not 0 < math.dist(self.start, self.end) < math.inf:
            raise UserError("A B-scan's start and end must be two different points.")

    def points(self, ascans: int) -> np.ndarray:
        """The centre of each A-scan, `(ascans, 2)`."""
        along = (np.arange(ascans)[:, None] + 0.5) / ascans
        return np.array(self.start) + along * np.subtract(self.end, self.start)


@dataclass(frozen=True)
class Circle:
    centre: Point
    radius: float
    start_deg: float = 180.0
    clockwise: bool = True

    def __post_init__(self) -> None:
        if not (0 < self.radius < math.inf and np.isfinite([*self.centre, self.start_deg]).all()):
            raise UserError("A circle scan needs a centre and a radius above zero.")

    @classmethod
    def through_superior(cls, centre: Point, radius: float, start_deg: float) -> "Circle":
        """A circle that starts at one side and passes the top first, as Heidelberg's do."""
        return cls(centre, radius, start_deg, clockwise=math.cos(math.radians(start_deg)) < 0)

    @classmethod
    def from_start(cls, centre: Point, start: Point) -> "Circle":
        return cls.through_superior(centre, math.dist(start, centre), float(angles_deg(np.subtract(start, centre))))

    def angles_deg(self, ascans: int) -> np.ndarray:
        turn = np.arange(ascans) * (360 / ascans)
        return (self.start_deg + (-turn if self.clockwise else turn)) % 360

    def points(self, ascans: int) -> np.ndarray:
        """The centre of each A-scan, `(ascans, 2)`."""
        return np.array(self.centre) + self.radius * directions(self.angles_deg(ascans))


ScanPath = Line | Circle


def as_point(pair: np.ndarray) -> Point:
    x, y = pair.tolist()
    return x, y


def directions(angles_deg: np.ndarray) -> np.ndarray:
    """Unit vectors `(..., 2)` on the fundus."""
    radians = np.radians(angles_deg)
    return np.stack([np.cos(radians), -np.sin(radians)], axis=-1)


def angles_deg(vectors: np.ndarray) -> np.ndarray:
    """The inverse of `directions`, from 0 to 360."""
    return np.degrees(np.arctan2(-vectors[..., 1], vectors[..., 0])) % 360


def from_temporal(screen_deg: np.ndarray, eye: str | None) -> np.ndarray:
    """Screen angles as anatomical ones (0 temporal, 90 superior), and back. No eye counts as a right eye."""
    return (screen_deg if eye == "OS" else 180 - screen_deg) % 360


@dataclass(frozen=True)
class Geometry:
    """A scan's scale and one path per B-scan.

    `placed` says that the file gave the paths. Otherwise they are laid out from a pattern, and `direction`
    holds what the user said of it: where a raster's first B-scan is, or the order of a circle's quadrants.
    `origins` tells how `axial_um`, `lateral_um`, `bscan_um`, `pattern` and `direction` came to be known.
    `disc_centre` and `fovea` are where the user put them.
    """

    paths: tuple[ScanPath, ...]
    ascans: int
    axial_um: float | None = None
    unit_um: tuple[float | None, float | None] = (None, None)
    placed: bool = False
    direction: str | None = None
    disc_centre: Point | None = None
    origins: dict[str, Origin] = field(default_factory=dict, hash=False)
    fovea: Point | None = None

    def __post_init__(self) -> None:
        check_range("axial spacing in µm", self.axial_um, SPACING_UM[0], 100)
        for unit in self.unit_um:
            check_range("scale of the fundus in µm", unit, 1e-3, 1e6)

    @cached_property
    def points(self) -> np.ndarray:
        """Every A-scan's position, `(bscan, ascan, 2)`."""
        return np.stack([path.points(self.ascans) for path in self.paths])

    @cached_property
    def lines(self) -> list[int]:
        return [i for i, path in enumerate(self.paths) if isinstance(path, Line)]

    @cached_property
    def circles(self) -> dict[int, Circle]:
        return {i: path for i, path in enumerate(self.paths) if isinstance(path, Circle)}

    @cached_property
    def line_ends(self) -> np.ndarray:
        """Start and end of each straight B-scan, `(lines, 2, 2)`."""
        return np.array([(p.start, p.end) for p in self.paths if isinstance(p, Line)], float).reshape(-1, 2, 2)

    @cached_property
    def pattern(self) -> Pattern:
        """What the straight B-scans form; `circle` where there are none. Circles may accompany any."""
        ends = self.line_ends
        if len(ends) < 2:
            return "line" if len(ends) else "circle"
        along, middles = ends[:, 1] - ends[:, 0], ends.mean(axis=1)
        tolerance = 0.02 * np.linalg.norm(along[0])
        if np.abs(along - along[0]).max() < tolerance:
            steps = np.diff(middles @ self.across)
            return "raster" if (steps > 0).all() or (steps < 0).all() else "line"
        return "radial" if np.abs(middles - middles[0]).max() < tolerance and len(ends) > 2 else "line"

    @property
    def across(self) -> np.ndarray:
        """The unit vector at right angles to the first straight B-scan."""
        x, y = self.line_ends[0, 1] - self.line_ends[0, 0]
        return np.array([-y, x]) / math.hypot(x, y)

    def length_um(self, vector: np.ndarray) -> float | None:
        """The length of a step on the fundus, unless it runs along an axis that has no scale."""
        parts = [(step, unit) for step, unit in zip(vector, self.unit_um, strict=True) if step]
        if any(unit is None for _, unit in parts):
            return None
        return math.hypot(*(step * unit for step, unit in parts))

    def step(self, bscan: int = 0) -> np.ndarray:
        """From one A-scan to the next, in units."""
        path = self.paths[bscan]
        if isinstance(path, Circle):
            return np.array([2 * math.pi * path.radius / self.ascans, 0])
        return np.subtract(path.end, path.start) / self.ascans

    def lateral_um(self, bscan: int = 0) -> float | None:
        return self.length_um(self.step(bscan))

    @property
    def bscan_um(self) -> float | None:
        """The mean distance between a raster's B-scans."""
        if self.pattern != "raster":
            return None
        span = (self.line_ends[-1, 0] - self.line_ends[0, 0]) @ self.across
        return self.length_um(self.across * span / (len(self.lines) - 1))

    @property
    def spacing_um(self) -> tuple[float | None, float | None, float | None]:
        """In axis order. The lateral spacing is that of the first B-scan."""
        return self.bscan_um, self.axial_um, self.lateral_um()

    def with_circle_order(self, order: str, eye: str | None) -> "Geometry":
        """With its circles where they are, but running through the quadrants in the order that the user typed."""
        start_deg, clockwise = _start_of_circle(order, eye)
        paths = [
            replace(p, start_deg=start_deg, clockwise=clockwise) if isinstance(p, Circle) else p for p in self.paths
        ]
        return (
            replace(self, paths=tuple(paths), origins=self.origins | {"direction": "typed"}) if self.circles else self
        )

    def knows_superior(self, eye: str | None) -> bool:
        """Whether up on the fundus is known to be superior."""
        return self.placed or (self.direction is not None and (self.pattern == "raster" or eye is not None))

    def knows_temporal(self, eye: str | None) -> bool:
        """Whether left and right on the fundus can be called temporal and nasal."""
        return eye is not None and (self.pattern == "raster" or self.knows_superior(eye))


def _start_of_circle(order: str, eye: str | None) -> tuple[float, bool]:
    """The angle of the first A-scan, and whether the rest follow clockwise, for an order such as `tsnit`."""
    start_deg = float(from_temporal(np.array(0.0 if order[0] == "t" else 180.0), eye))
    return start_deg, (start_deg == 180) == (order[1] == "s")


def lay_out(
    pattern: Pattern,
    bscans: int,
    ascans: int,
    direction: str | None = None,
    eye: str | None = None,
    rows: np.ndarray | None = None,
) -> tuple[ScanPath, ...]:
    """Paths for B-scans that came with none. A unit is one A-scan or, down a raster, one mean B-scan spacing.

    `rows` are the distances of a raster's B-scans from its first, where they are uneven.
    """
    if pattern == "circle":
        radius = ascans / (2 * math.pi)
        return (Circle((radius, radius), radius, *_start_of_circle(direction or "tsnit", eye)),) * bscans
    if pattern == "radial":
        half = ascans / 2
        reach = (half * directions(90 - np.arange(bscans) * 180 / bscans)).tolist()
        return tuple(Line((half - x, half - y), (half + x, half + y)) for x, y in reach)
    rows = np.arange(bscans) if rows is None else rows
    ys = (0.5 + (pattern == "raster") * (rows[-1] - rows if direction == "inferior" else rows)).tolist()
    return tuple(Line((0.0, y), (float(ascans), y)) for y in ys)
