"""DICOM Ophthalmic Tomography (PS3.3 A.52): multi-frame or a file per frame, with its localizer beside it."""

import bisect
import datetime
import itertools
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset

from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Details, Exam, Scan
from oct_studio.core.geometry import Circle, Geometry, Line, ScanPath, angles_deg, lay_out
from oct_studio.core.limits import check_size
from oct_studio.formats.scans.common import ALL_READ, Items, OwnFile, described, details, to_grey

_TOMOGRAPHY = "1.2.840.10008.5.1.4.1.1.77.1.5.4"
#: How many of a file's neighbours are looked at for its localizer.
_NEIGHBOURS = 2000


@dataclass(frozen=True)
class _Frame:
    path: Path
    header: Dataset
    index: int

    def get(self, group: str, name: str) -> Any:
        """An attribute of this frame's own functional group, else of the shared one, else of the file."""
        own = self.header.get("PerFrameFunctionalGroupsSequence") or []
        for groups in (*own[self.index : self.index + 1], *(self.header.get("SharedFunctionalGroupsSequence") or [])):
            for item in groups.get(group) or []:
                if item.get(name) not in (None, ""):
                    return item.get(name)
        return self.header.get(name)


def _headers(files: list[Path]) -> Iterator[tuple[Path, Dataset]]:
    for path in files:
        with warnings.catch_warnings(action="ignore"):
            yield path, pydicom.dcmread(path, stop_before_pixels=True)


def _frame_count(header: Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def items(files: list[Path]) -> Items:
    """One exam per multi-frame file, and one per series and eye of single frames. A copy of a file counts once."""
    groups: dict[tuple, dict[str, tuple[Path, Dataset]]] = {}
    for path, header in _headers(files):
        if header.get("SOPClassUID") == _TOMOGRAPHY or header.get("Modality") == "OPT":
            instance = str(header.get("SOPInstanceUID") or path)
            alone = instance if _frame_count(header) > 1 and not header.get("ConcatenationUID") else ""
            key = header.get("SeriesInstanceUID"), _eye([_Frame(path, header, 0)]), header.Rows, header.Columns, alone
            groups.setdefault(key, {})[instance] = path, header
    if not groups:
        raise UserError("This DICOM holds no OCT B-scans (Ophthalmic Tomography).")
    found: Items = []
    for group in groups.values():
        members = list(group.values())
        found.append(OwnFile(members[0][0], partial(_exam, members)) if len(members) == 1 else partial(_exam, members))
    return found


def _eye(frames: list[_Frame]) -> str | None:
    said = {frame.get("FrameAnatomySequence", "FrameLaterality") for frame in frames}
    said |= {frame.header.get(name) for frame in frames for name in ("ImageLaterality", "Laterality")}
    eyes = said & {"R", "L"}
    return eyes.pop() if len(eyes) == 1 else None


def _pixels(path: Path, header: Dataset) -> np.ndarray:
    shape = _frame_count(header), header.Rows, header.Columns
    try:
        with warnings.catch_warnings(action="ignore"):
            pixels = pydicom.dcmread(path).pixel_array
        pixels = to_grey(pixels) if header.get("SamplesPerPixel", 1) > 1 else pixels
        return (~pixels if header.get("PhotometricInterpretation") == "MONOCHROME1" else pixels).reshape(shape)
    except Exception as error:
        zeiss = " Zeiss scrambles its JPEG 2000; export .img instead." * (
            "zeiss" in str(header.get("Manufacturer")).lower()
        )
        raise UserError(f"The pixels of {path.name} cannot be decoded: {plain(error)[:120]}.{zeiss}") from error


def _exam(members: list[tuple[Path, Dataset]]) -> Exam:
    def place(member: tuple[Path, Dataset]) -> tuple[int, int]:
        position = _Frame(*member, 0).get("FrameContentSequence", "InStackPositionNumber")
        return int(position or 0), int(member[1].get("InstanceNumber") or 0)

    members = sorted(members, key=place)
    first = members[0][1]
    count = sum(_frame_count(header) for _, header in members)
    check_size((count, first.Rows, first.Columns), 2)
    frames = [_Frame(path, header, i) for path, header in members for i in range(_frame_count(header))]
    scan = Scan.bare(np.concatenate([_pixels(*member) for member in members]))
    spacing = frames[0].get("PixelMeasuresSequence", "PixelSpacing") or (0, 0)
    axial_um, lateral_um = (1000 * float(mm) if 0 < float(mm) < 0.5 else None for mm in spacing)
    about = _details(frames)
    paths = [_location(frame) for frame in frames]
    if None not in paths:
        geometry = Geometry(tuple(filter(None, paths)), first.Columns, axial_um, placed=True, origins=ALL_READ)
        unit = lateral_um and lateral_um / float(np.hypot(*geometry.step()))
        scan.geometry = replace(geometry, unit_um=(unit, unit))
        return Exam([scan], about, _localizer(frames[0]))

    facts: dict[str, Any] = {"axial_um": axial_um, "lateral_um": lateral_um}
    positions = [frame.get("PlanePositionSequence", "ImagePositionPatient") for frame in frames]
    offsets_mm = None if None in positions else np.array(positions, float) - np.array(positions[0], float)
    if count > 1 and offsets_mm is not None and offsets_mm[-1].any():
        along = offsets_mm @ offsets_mm[-1] / np.linalg.norm(offsets_mm[-1])
        if not (np.diff(along) > 0).all():
            raise UserError("The frames of this DICOM repeat a position or are out of order.")
        facts["bscan_um"] = 1000 * along[-1] / (count - 1)
        scan.geometry = replace(
            scan.geometry, paths=lay_out("raster", count, first.Columns, rows=along * (count - 1) / along[-1])
        )
        # In patient coordinates x rises to the viewer's right, y into the eye and z towards the head.
        axes = frames[0].get("PlaneOrientationSequence", "ImageOrientationPatient")
        if axes and min(float(axes[0]), float(axes[4]), abs(offsets_mm[-1, 2]) / along[-1]) > 0.9:
            facts["first_bscan"] = "superior" if offsets_mm[-1, 2] < 0 else "inferior"
    elif count > 1:
        numbers = [place(member)[1] for member in members]
        if len(members) > 1 and any(b - a != 1 for a, b in itertools.pairwise(numbers)):
            raise UserError("Frames of this DICOM series are missing or repeated, and it gives no positions.")
        between = [frames[0].get("PixelMeasuresSequence", name) for name in ("SpacingBetweenSlices", "SliceThickness")]
        facts["bscan_um"] = next((1000 * float(mm) for mm in between if mm and 0 < float(mm) < 1), None)
    return described(scan, about, ("first_bscan",), **facts)


def _details(frames: list[_Frame]) -> Details:
    header = frames[0].header

    def date(*names: str) -> datetime.date | None:
        for name in names:
            with suppress(ValueError):
                return datetime.date.fromisoformat(str(header.get(name) or "")[:8])
        return None

    device = " ".join(str(header.get(name) or "") for name in ("Manufacturer", "ManufacturerModelName")).strip()
    examined = date("AcquisitionDateTime", "ContentDate", "StudyDate")
    return details(device or None, _eye(frames), header.get("PatientID"), examined, date("PatientBirthDate"))


def _location(frame: _Frame) -> ScanPath | None:
    """The frame's path on the localizer, from (row, column) pairs."""
    pairs = frame.get("OphthalmicFrameLocationSequence", "ReferenceCoordinates")
    if not pairs or frame.get("OphthalmicFrameLocationSequence", "OphthalmicImageOrientation") == "TRANSVERSE":
        return None
    points = np.array(pairs, float).reshape(-1, 2)[:, ::-1]
    if len(points) == 2:
        return Line(tuple(points[0].tolist()), tuple(points[1].tolist()))
    # A circle's points p satisfy 2 p·c + k = p·p.
    solution = np.linalg.lstsq(np.column_stack([2 * points, np.ones(len(points))]), (points**2).sum(axis=1))[0]
    outward = points - solution[:2]
    radii, angles = np.linalg.norm(outward, axis=1), np.unwrap(angles_deg(outward), period=360)
    if radii.std() > 0.02 * radii.mean() or abs(angles[-1] - angles[0]) < 300:
        raise UserError("This DICOM's scan path is neither a line nor a circle.")
    return Circle(tuple(solution[:2].tolist()), float(radii.mean()), float(angles[0]), bool(angles[-1] < angles[0]))


def _localizer(frame: _Frame) -> np.ndarray | None:
    """The picture that the locations refer to. The scan is whole without it."""
    wanted = frame.get("OphthalmicFrameLocationSequence", "ReferencedSOPInstanceUID")
    names = sorted(frame.path.parent.iterdir()) if wanted else []
    here = bisect.bisect(names, frame.path)
    for _, path in sorted(enumerate(names), key=lambda named: abs(named[0] - here))[:_NEIGHBOURS]:
        with suppress(Exception):
            ((_, header),) = _headers([path])
            if header.SOPInstanceUID == wanted:
                check_size((_frame_count(header), header.Rows, header.Columns), 6)
                return Scan.bare(_pixels(path, header)).grey(0)
    return None
