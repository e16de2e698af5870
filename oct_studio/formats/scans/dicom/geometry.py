"""Where a DICOM scan's frames lie: on a localizer, at positions in the patient, or only in order."""

from dataclasses import replace
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.geometry import Circle, Geometry, Line, Origin, ScanPath, angles_deg, as_point, lay_out
from oct_studio.formats.scans.common import ALL_READ
from oct_studio.formats.scans.dicom.headers import DicomFrame

LOCATION = "OphthalmicFrameLocationSequence"
Spacing = tuple[float | None, float | None, float | None]
#: The scan patterns of CID 4272 whose paths follow from the pattern alone. Crosses and mixed ones are bare lines.
_PATTERNS = {"128279": "raster", "128280": "raster", "128282": "radial", "128284": "circle"} | dict.fromkeys(
    ("128281", "128283", "128285", "128286", "128287", "128288"), "line"
)
#: No localizer's pixels are this many times as tall as wide, or as wide as tall.
_MAX_ASPECT = 2


def positions_mm(frames: list[DicomFrame]) -> np.ndarray | None:
    """In the patient, `(frame, 3)`: x rises to the viewer's right, y into the eye and z towards the head."""
    positions = [frame.position_mm for frame in frames]
    return None if None in positions else np.array(positions, float)


def only_counts_frames(frames: list[DicomFrame]) -> bool:
    """Whether the positions start at the origin and rise along z, as converters write them whatever the scan."""
    positions = positions_mm(frames)
    return positions is not None and not positions[0].any() and not positions[:, :2].any() and positions[-1, 2] >= 0


def is_converted(frames: list[DicomFrame]) -> bool:
    """Whether OCT-Converter, or a program like it, made this from a device's own format."""
    return list(frames[0].header.get("ImageType") or ())[:2] == ["DERIVED", "SECONDARY"] and only_counts_frames(frames)


def _pixel_um(frame: DicomFrame) -> tuple[float | None, float | None]:
    """Axial and lateral. Half a millimetre or more is a placeholder."""
    axial, lateral = frame.get("PixelMeasuresSequence", "PixelSpacing") or (0, 0)
    return _um(axial, 0.1), _um(lateral, 0.5)


def _um(mm: Any, placeholder_mm: float) -> float | None:
    return 1000 * float(mm) if mm and 1e-4 <= float(mm) < placeholder_mm else None


def _stated_gap_um(frame: DicomFrame) -> float | None:
    stated = (_um(frame.get("PixelMeasuresSequence", name), 1) for name in ("SpacingBetweenSlices", "SliceThickness"))
    return next(filter(None, stated), None)


def distances_mm(frames: list[DicomFrame]) -> np.ndarray | None:
    """How far each frame is from the first, along the stack, if the frames have positions that differ."""
    positions = positions_mm(frames)
    if positions is None or not (offsets := positions - positions[0]).any():
        return None
    farthest = offsets[np.linalg.norm(offsets, axis=1).argmax()]
    return np.round(offsets @ farthest / np.linalg.norm(farthest), 6)


def unplaced(frames: list[DicomFrame], ascans: int) -> tuple[Geometry, dict[str, Any]]:
    """Paths and facts for frames that are on no localizer. They are in order along the stack, and none is repeated."""
    distances, count = distances_mm(frames), len(frames)
    rows, between_um = None, _stated_gap_um(frames[0]) if count > 1 else None
    facts: dict[str, Any] = {}
    if distances is not None:
        rows, between_um = distances * (count - 1) / distances[-1], 1000 * distances[-1] / (count - 1)
        between_um = None if between_um == 1000 and only_counts_frames(frames) else between_um
        facts["first_bscan"] = _first_bscan(frames, distances[-1])
    spacing: Spacing = (*_pixel_um(frames[0]), between_um)
    if only_counts_frames(frames):
        spacing = _without_placeholders(spacing, frames)
    facts |= dict(zip(("axial_um", "lateral_um", "bscan_um"), spacing, strict=True))
    stated = frames[0].header.get("ScanPatternTypeCodeSequence")
    facts["pattern"] = _PATTERNS.get(stated[0].get("CodeValue")) if stated else None
    if facts["pattern"] not in (None, "raster"):
        facts |= {"bscan_um": None, "first_bscan": None}
    return Geometry(lay_out("raster", count, ascans, rows=rows), ascans, origins={"pattern": "assumed"}), facts


def _without_placeholders(spacing: Spacing, frames: list[DicomFrame]) -> Spacing:
    """Drop what OCT-Converter writes where it has read no spacing."""
    axial, lateral, gap = (round(um or 0, 3) for um in (*spacing[:2], _stated_gap_um(frames[0])))
    maker = str(frames[0].header.get("Manufacturer")).lower()
    if (axial, lateral, gap) in ((2, 2, 4), (20, 20, 200)) or (gap == 20 and "optovue" in maker):
        return None, None, None  # From Cirrus, Bioptigen and Optovue files.
    if is_converted(frames) or "heidelberg" in maker:
        if (lateral, gap) == (10, 50):
            return spacing[0], None, None
        if gap == 50 and "heidelberg" in maker:  # Its user can give the lateral spacing alone.
            return spacing[0], spacing[1], None
    return spacing


def _first_bscan(frames: list[DicomFrame], span_mm: float) -> str | None:
    axes = frames[0].get("PlaneOrientationSequence", "ImageOrientationPatient")
    ends = positions_mm([frames[0], frames[-1]])
    if not axes or ends is None or only_counts_frames(frames):
        return None
    rise = (ends[1, 2] - ends[0, 2]) / span_mm
    if min(float(axes[0]), float(axes[4]), abs(rise)) < 0.9:
        return None
    return "superior" if rise < 0 else "inferior"


def locations(frames: list[DicomFrame]) -> list[np.ndarray] | None:
    """Each frame's points `(n, 2)` as (x, y) in localizer pixels, if every frame has them."""
    points = []
    for frame in frames:
        pairs = frame.get(LOCATION, "ReferenceCoordinates")
        if not pairs or frame.get(LOCATION, "OphthalmicImageOrientation") == "TRANSVERSE":
            return None
        points.append(np.array(pairs, float).reshape(-1, 2)[:, ::-1])
    return points


def placed(
    frames: list[DicomFrame], points: list[np.ndarray], ascans: int, localizer_um: tuple[float, float] | None
) -> tuple[Geometry, float]:
    """The geometry of frames that lie on a localizer, in units that are square.

    Also gives the height of the localizer's pixels over their width, by which the picture must be stretched.
    """
    aspect, origin = _aspect(frames, points, localizer_um)
    paths = tuple(_path(one * (1, aspect)) for one in points)
    axial_um, lateral_um = _pixel_um(frames[0])
    geometry = Geometry(paths, ascans, axial_um, placed=True, origins=ALL_READ | {"bscan_um": origin})
    # A shared spacing belongs to the straight B-scans; a circle among them has another.
    first = 0 if "PixelMeasuresSequence" in frames[0].own else next(iter(geometry.lines), 0)
    unit = lateral_um / float(np.hypot(*geometry.step(first))) if lateral_um else localizer_um and localizer_um[0]
    return replace(geometry, unit_um=(unit, unit)), aspect


def _aspect(
    frames: list[DicomFrame], points: list[np.ndarray], localizer_um: tuple[float, float] | None
) -> tuple[float, Origin]:
    """The height of the localizer's pixels over their width, and how that is known."""
    lengths = [(_pixel_um(frame)[1] or 0) * frame.header.Columns for frame in frames]
    # Each step (dx, dy) of known length gives an equation for the squares of a pixel's sides.
    steps = [(one[1] - one[0], um) for one, um in zip(points, lengths, strict=True) if len(one) == 2 and um]
    distances = distances_mm(frames)
    gap_um = _stated_gap_um(frames[0]) if distances is None else 1000 * abs(distances[-1]) / (len(frames) - 1)
    is_raster = len(steps) == len(frames) > 1 and np.allclose(steps[0][0], steps[-1][0], atol=1)
    if is_raster and gap_um:
        steps.append((points[-1][0] - points[0][0], gap_um * (len(frames) - 1)))
    candidates = [localizer_um[1] / localizer_um[0]] if localizer_um else []
    if steps:
        squares, _, rank, _ = np.linalg.lstsq([step**2 / um**2 for step, um in steps], np.ones(len(steps)), rcond=0.05)
        candidates += [float(np.sqrt(squares[1] / squares[0]))] if rank == 2 and squares.min() > 0 else []
    for aspect in candidates:
        if 1 / _MAX_ASPECT <= aspect <= _MAX_ASPECT:
            return (1.0 if abs(aspect - 1) < 0.005 else aspect), "read"
    return 1.0, "assumed" if is_raster else "read"


def _path(points: np.ndarray) -> ScanPath:
    if len(points) == 2:
        return Line(as_point(points[0]), as_point(points[1]))
    # A circle's points p satisfy 2 p·c + k = p·p.
    solution = np.linalg.lstsq(np.column_stack([2 * points, np.ones(len(points))]), (points**2).sum(axis=1))[0]
    outward = points - solution[:2]
    radii, angles = np.linalg.norm(outward, axis=1), np.unwrap(angles_deg(outward), period=360)
    if radii.std() > 0.02 * radii.mean() or abs(angles[-1] - angles[0]) < 300:
        raise UserError("This DICOM's scan path is neither a line nor a circle.")
    return Circle(as_point(solution[:2]), float(radii.mean()), float(angles[0]), bool(angles[-1] < angles[0]))
