"""Scan patterns, and the scan and localizer that a device makes of an eye."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy import ndimage

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Scan
from oct_studio.core.geometry import Circle, Geometry, Line, Point, ScanPath, lay_out
from oct_studio.measure.anatomy.bundles import CIRCLE_MM
from oct_studio.simulate.acquire import Flaws, Pose, acquire
from oct_studio.simulate.choices import check_choice
from oct_studio.simulate.eye import SimulatedEye
from oct_studio.simulate.looks import Look, look_named
from oct_studio.simulate.noise import bell, smoothstep
from oct_studio.simulate.retina import Retina

ScanPattern = Literal["disc", "macula", "wide", "radial", "circle", "radial-circles"]
PATTERNS: tuple[ScanPattern, ...] = get_args(ScanPattern)

_RADIALS = 24
_RADIAL_MM = 4.5
_CIRCLES_MM = (3.5, 4.1, 4.7)
_WIDE = (256, 512)
#: The side of the square localizer, which is the frame of every scan's geometry.
_FRAME_MM = 9.0
_WIDE_FRAME_MM = 13.0


@dataclass(frozen=True)
class Area:
    """A rectangle of the fundus, divided into equal pixels."""

    centre_mm: Point
    size_mm: tuple[float, float]

    @classmethod
    def of(cls, eye: SimulatedEye, pattern: str) -> "Area":
        """What a pattern is aimed at. The wide field lies between fovea and disc."""
        x, y = eye.fovea_mm
        if pattern == "wide":
            return cls((0.68 * x, 0.5 * y), (12.0, 9.0))
        return cls((x, y) if pattern == "macula" else (0.0, 0.0), (6.0, 6.0))

    def points(self, rows: int, columns: int) -> np.ndarray:
        """The centre of each pixel, `(rows, columns, 2)`."""
        points = np.empty((2, rows, columns), np.float32)
        for axis, (count, shape) in enumerate(((columns, (1, -1)), (rows, (-1, 1)))):
            steps = ((np.arange(count) + 0.5) / count - 0.5) * self.size_mm[axis] + self.centre_mm[axis]
            points[axis] = steps.reshape(shape)
        return np.moveaxis(points, 0, -1)

    def to_pixels(self, points_mm: np.ndarray | Point, rows: int, columns: int) -> np.ndarray:
        """Fundus points as (x, y) in pixels; pixel (0, 0) spans 0 to 1."""
        return (np.subtract(points_mm, self.centre_mm) / self.size_mm + 0.5) * (columns, rows)


def _frame(eye: SimulatedEye, pattern: str, look: Look) -> tuple[Area, int]:
    """The localizer's area and its side in pixels. A device without one still has the frame."""
    check_choice("pattern", pattern, PATTERNS)
    side_mm = _WIDE_FRAME_MM if pattern == "wide" else _FRAME_MM
    return Area(Area.of(eye, pattern).centre_mm, (side_mm, side_mm)), look.localizer_px or 512


def to_units(
    eye: SimulatedEye,
    points_mm: np.ndarray | Point,
    pattern: ScanPattern = "disc",
    look: str | Look = "cirrus",
) -> np.ndarray:
    """Fundus points, such as the disc's (0, 0) or `eye.fovea_mm`, in the units of `scan_eye`'s geometry."""
    frame, side = _frame(eye, pattern, look_named(look))
    return frame.to_pixels(points_mm, side, side)


def scan_eye(
    eye: SimulatedEye,
    pattern: ScanPattern = "disc",
    look: str | Look = "cirrus",
    *,
    seed: int = 0,
    flaws: Flaws | None = None,
    pose: Pose | None = None,
    size: tuple[int, int] | None = None,
    speckle_seed: int = 0,
) -> Scan:
    """Render an OCT scan of an eye.

    Args:
        eye: From `make_eye` or `follow`.
        pattern: One of `PATTERNS`.
        look: The device to imitate: a key of `LOOKS`, or a `Look`.
        seed: Draws the framing and the places of the flaws.
        flaws: Artifacts of acquisition. By default there are none.
        pose: The eye's rotation and shift.
        size: (B-scans, A-scans), in place of the device's own.
        speckle_seed: Two scans that differ only in this differ only in speckle and noise.

    Returns:
        uint8 pixels `(bscan, depth, ascan)` with their geometry, and the true labels as the label set `TRUTH`.
    """
    look = look_named(look)
    frame, side = _frame(eye, pattern, look)
    unit_mm = frame.size_mm[0] / side
    cube = pattern in ("disc", "macula", "wide")
    if cube:
        bscans, ascans = size or (_WIDE if pattern == "wide" else look.cube)
    else:
        bscans, ascans = size or (1 if pattern == "circle" else _RADIALS, look.line_ascans)
    if bscans < 1 or ascans < 8:
        raise UserError("A scan needs at least one B-scan of eight A-scans.")

    def centred(kind: Literal["raster", "radial"], span: tuple[int, int], size_mm: Point) -> list[ScanPath]:
        lines = [path for path in lay_out(kind, bscans, ascans) if isinstance(path, Line)]
        ends = np.array([(line.start, line.end) for line in lines])
        ends = (ends / span - 0.5) * size_mm / unit_mm + side / 2
        return [Line(tuple(start), tuple(end)) for start, end in ends.tolist()]

    def circle(diameter_mm: float) -> ScanPath:
        start_deg = 180.0 if eye.side == "OD" else 0.0
        return Circle.through_superior((side / 2, side / 2), diameter_mm / 2 / unit_mm, start_deg)

    if cube:
        paths = centred("raster", (ascans, bscans), Area.of(eye, pattern).size_mm)
    elif pattern == "circle":
        paths = [circle(2 * CIRCLE_MM)] * bscans
    else:
        paths = centred("radial", (ascans, ascans), (_RADIAL_MM, _RADIAL_MM))
        paths += map(circle, _CIRCLES_MM if pattern == "radial-circles" else ())
    geometry = Geometry(
        tuple(paths),
        ascans,
        look.axial_um,
        (1000 * unit_mm, 1000 * unit_mm),
        placed=True,
        origins=dict.fromkeys(("axial_um", "lateral_um", "bscan_um", "pattern", "direction"), "read"),
    )
    seen_mm = (geometry.points - side / 2) * unit_mm + frame.centre_mm
    looks = look.cube_looks if cube else look.line_looks
    rng, grain = eye.rng("sitting", seed), eye.rng("speckle", seed, speckle_seed)
    return acquire(eye, geometry, seen_mm, look, looks, flaws or Flaws(), rng, grain, pose)


def localizer(
    eye: SimulatedEye,
    pattern: ScanPattern = "disc",
    look: str | Look = "cirrus",
    *,
    seed: int = 0,
    pose: Pose | None = None,
) -> np.ndarray | None:
    """The uint8 infrared picture that goes with `scan_eye`, or None where the device takes none."""
    look = look_named(look)
    frame, side = _frame(eye, pattern, look)
    if look.localizer_px is None:
        return None
    seen_mm = frame.points(side, side)
    retina = Retina.at(eye, (pose or Pose()).to_eye(seen_mm))
    disc = smoothstep(0.5 - retina.past_bmo_mm / 0.3)
    fibres = np.minimum(retina.healthy_fibres_um * retina.survival, 150) / 150
    shine = 0.5 + 0.025 * retina.pattern("choroid", 0.35) + 0.022 * retina.pattern("mottle", 0.035)
    shine += fibres * (0.17 + 0.03 * retina.stripes) - 0.15 * bell(retina.from_fovea_mm / 0.65)
    shine += 0.16 * (1 - retina.pigmented)
    shine += disc * (0.22 + 0.7 * retina.cup - shine)
    chord, diameter = eye.vessels.cut(retina.along, retina.above)
    reflex = smoothstep((chord / np.maximum(diameter, 1) - 0.95) / 0.05) * (diameter > 70)
    shine *= np.exp(-chord / 140) + 0.13 * reflex
    shine *= 1 - 0.9 * (((seen_mm - frame.centre_mm) / frame.size_mm) ** 2).sum(axis=-1)
    noise = eye.rng("localizer", seed).normal(0, 0.035, shine.shape)
    return (255 * ndimage.gaussian_filter(shine + noise, 0.8).clip(0, 1)).astype(np.uint8)
