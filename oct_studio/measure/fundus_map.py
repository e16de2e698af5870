"""A thickness map with its landmarks, which is read at points in mm as if every eye were a right eye.

Pictures are seen as the fundus is, and a *pixel position* is (x, y) from their top left corner. A *point* is
(temporal, superior) in mm from the origin of a `Frame`, so that it names the same tissue in either eye.
"""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from oct_studio.core.exam import Eye, Scan, ThicknessMap
from oct_studio.core.geometry import Point, as_point
from oct_studio.measure.anatomy import laterality
from oct_studio.measure.anatomy.landmarks import FOVEA_DEG, FOVEA_MM, WIDE_MM, smooth

if TYPE_CHECKING:
    from oct_studio.measure.structure.maps import Grid

Origin = Literal["found", "typed", "assumed"]


def polar_mm(radius_mm: np.ndarray | float, angle_deg: np.ndarray | float) -> np.ndarray:
    """Points `(..., 2)` at these radii and angles, which broadcast. 0° is temporal and 90° is superior."""
    radians = np.radians(angle_deg)
    return np.stack([radius_mm * np.cos(radians), radius_mm * np.sin(radians)], axis=-1)


#: Where the fovea usually lies from the disc, as a point.
USUAL_FOVEA_MM = polar_mm(FOVEA_MM, FOVEA_DEG)


@dataclass(frozen=True)
class Landmark:
    """The disc's centre or the fovea. `pixel` is its position, which may lie outside the map."""

    pixel: Point
    origin: Origin = "found"


@dataclass(frozen=True, eq=False)
class Frame:
    """Converts between points in mm and one map's pixel positions, both `(..., 2)`.

    `origin` is the position of the point (0, 0). The rows of `axes` are the steps, in pixels, of one mm temporally
    and one mm superiorly.
    """

    origin: np.ndarray
    axes: np.ndarray

    def to_pixels(self, points_mm: np.ndarray | Point) -> np.ndarray:
        return np.asarray(self.origin + np.asarray(points_mm) @ self.axes)

    def to_mm(self, pixels: np.ndarray | Point) -> np.ndarray:
        return np.asarray(np.subtract(pixels, self.origin) @ np.linalg.inv(self.axes))


@dataclass(frozen=True, eq=False)
class FundusMap:
    """One layer's thickness over the fundus. Get it from `Workup.fundus_map`, or for training from `with_landmarks`.

    Attributes:
        layer: `rnfl`, `gcc` or `retina`.
        thickness_um: `(rows, columns)` float32. NaN where there is no data, on a marked disc and on artifacts.
        pixel_um: A pixel's width and height, corrected for magnification.
        disc: The disc's centre. If only the fovea is known, it is `assumed` at its usual place from there.
        fovea: The same, the other way round. Both are None if the map shows neither and is not a wide one.
        eye: The eye that the map is read as.
        eye_origin: `typed` if the exam states it, `found` if the landmarks show it, and `assumed` if it is a guess
            from the course of the bundles.
        knows_superior: Whether the top is known to be superior. If not, the map may be upside down.
        scan: The raster or radials that it was made from; None for an imported map.
        grid: Where its pixels lie in the units of that scan's geometry.
    """

    layer: str
    thickness_um: np.ndarray
    pixel_um: Point
    disc: Landmark | None = None
    fovea: Landmark | None = None
    eye: Eye = "OD"
    eye_origin: Origin = "typed"
    knows_superior: bool = True
    scan: Scan | None = field(default=None, repr=False)
    grid: "Grid | None" = None

    @classmethod
    def from_map(cls, thickness_map: ThicknessMap, eye: Eye | None) -> "FundusMap":
        """A bare map with the landmarks that it holds. Nothing is searched for, masked or checked."""
        disc, fovea = (p and Landmark(p, "typed") for p in (thickness_map.disc_centre, thickness_map.fovea))
        bare = cls(thickness_map.layer, thickness_map.measured_um, thickness_map.unit_um)
        return bare.with_landmarks(disc, fovea, eye)

    def with_landmarks(self, disc: Landmark | None, fovea: Landmark | None, eye: Eye | None) -> "FundusMap":
        """A copy with these landmarks and this eye, in which whatever is None is inferred from the rest."""
        origin: Origin = "typed"
        if eye is None:
            positions = disc.pixel if disc else None, fovea.pixel if fovea else None
            eye, origin = laterality.by_landmarks(*positions, self.shape, self.pixel_um), "found"
        if eye is None:
            as_right = replace(self, disc=disc, eye="OD")
            is_left = disc and self.layer == "rnfl" and laterality.bundle_score(as_right) < 0
            eye, origin = "OS" if is_left else "OD", "assumed"
        placed = replace(self, eye=eye, eye_origin=origin)
        to_fovea = (USUAL_FOVEA_MM if self.knows_superior else polar_mm(FOVEA_MM, 0)) @ placed._level_axes
        if not (disc or fovea) and self.size_mm[0] >= WIDE_MM:  # A wide scan is aimed half way between the two.
            disc = Landmark(as_point(placed.frame("middle").origin - to_fovea / 2), "assumed")
        if disc and not fovea:
            fovea = Landmark(as_point(disc.pixel + to_fovea), "assumed")
        if fovea and not disc:
            disc = Landmark(as_point(fovea.pixel - to_fovea), "assumed")
        return replace(placed, disc=disc, fovea=fovea)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.thickness_um.shape

    @property
    def size_mm(self) -> Point:
        """Width and height."""
        return as_point(np.multiply(self.pixel_um, self.shape[::-1]) / 1000)

    def shows(self, landmark: Landmark | None) -> bool:
        """Whether a landmark was found or typed, and lies on the map."""
        if landmark is None or landmark.origin == "assumed":
            return False
        return all(0 < at < side for at, side in zip(landmark.pixel, self.shape[::-1], strict=True))

    @property
    def fovea_mm(self) -> np.ndarray:
        """The fovea as a point from the disc; its usual place if the map has no landmarks."""
        return self.frame().to_mm(self.fovea.pixel) if self.fovea else USUAL_FOVEA_MM

    @property
    def axis_deg(self) -> float:
        """The fovea's direction from the disc: 0 is temporal, and below it is negative."""
        return math.degrees(math.atan2(*self.fovea_mm[::-1]))

    @property
    def _level_axes(self) -> np.ndarray:
        return np.diag(np.divide((1000 if self.eye == "OS" else -1000, -1000), self.pixel_um))

    def frame(
        self,
        centre: Literal["disc", "fovea", "middle"] = "disc",
        fovea_deg: float | None = None,
        fovea_mm: float | None = None,
    ) -> Frame:
        """The frame in which points are given. By default it is level, true to scale and centred on the disc.

        Args:
            centre: What lies at (0, 0). The middle of the map stands in for a landmark that is None.
            fovea_deg: Turn the frame so that the fovea lies in this direction from the disc; 0 puts it on the x axis.
            fovea_mm: Scale the frame so that the fovea lies this far from the disc.
        """
        landmark = {"disc": self.disc, "fovea": self.fovea, "middle": None}[centre]
        origin, axes = np.array(landmark.pixel if landmark else np.divide(self.shape[::-1], 2)), self._level_axes
        if fovea_deg is not None:
            axes = polar_mm(1, self.axis_deg - fovea_deg + np.array([0, 90])) @ axes
        if fovea_mm is not None:
            axes = axes * (math.hypot(*self.fovea_mm) or fovea_mm) / fovea_mm
        return Frame(origin, axes)

    def points_mm(self, frame: Frame | None = None) -> np.ndarray:
        """The centre of each pixel as a point, `(rows, columns, 2)`: for bringing results back onto the map."""
        return (frame or self.frame()).to_mm(np.moveaxis(np.indices(self.shape)[::-1], 0, -1) + 0.5)

    def sample(
        self, points_mm: np.ndarray, frame: Frame | None = None, picture: np.ndarray | None = None, blur_mm: float = 0
    ) -> np.ndarray:
        """Read the map by bilinear interpolation.

        Args:
            points_mm: `(..., 2)`, as (temporal, superior).
            frame: What they are measured from; by default `frame()`.
            picture: What to read in place of `thickness_um`: anything that covers the map, at any resolution.
            blur_mm: The SD of a Gaussian blur that is applied first, and leaves out what is missing.

        Returns:
            `(...)` float32; NaN outside the map, and beside a pixel that is NaN.
        """
        picture = self.thickness_um if picture is None else picture
        if blur_mm:
            picture = smooth(picture, blur_mm * np.divide(picture.shape, self.size_mm[::-1]))
        pixels = (frame or self.frame()).to_pixels(points_mm)
        return read_at(picture, pixels * np.divide(picture.shape, self.shape)[::-1])

    def as_right_eye(self, picture: np.ndarray) -> np.ndarray:
        """A view of a picture `(..., rows, columns)` with temporal on the left. Applying it again turns it back."""
        return picture[..., ::-1] if self.eye == "OS" else picture


def read_at(picture: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """A picture's values at pixel positions `(..., 2)`, by bilinear interpolation; NaN outside."""
    from scipy import ndimage

    places = (pixels.reshape(-1, 2)[:, ::-1] - 0.5).T
    values = ndimage.map_coordinates(picture.astype(np.float32, copy=False), places, order=1, mode="nearest")
    inside = ((pixels >= 0) & (pixels <= picture.shape[::-1])).all(axis=-1)
    return np.where(inside, values.reshape(inside.shape), np.float32(np.nan))
