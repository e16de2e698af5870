"""Heidelberg database exports (`.e2e`): one exam for each series that has B-scans."""

import struct
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam, Scan
from oct_studio.core.geometry import Circle, Geometry, Line, Origin, Point, ScanPath
from oct_studio.core.limits import check_size
from oct_studio.formats.scans import e2e_index, heidelberg
from oct_studio.formats.scans.common import ALL_READ, Item, described, details, no_lines, text_of
from oct_studio.formats.scans.e2e_index import IMAGE, Record

_FUNDUS_INFO, _PATIENT, _EYE, _BSCAN_INFO, _LINE = 5, 9, 11, 10004, 10019
_KINDS = (IMAGE, _FUNDUS_INFO, _PATIENT, _EYE, _BSCAN_INFO, _LINE)
#: An image's type, rows and columns; and the types of a localizer and a B-scan.
_IMAGE_HEADER, _LOCALIZER, _BSCAN = struct.Struct("<4xI4x2I"), 0x02010201, 0x02200201
#: Start and end in degrees, axial mm, the series' length, scan type, centre, time, and two places of the quality.
_INFO = struct.Struct("<12x4f8xf24xI4xI2f4xQ4xf52xf")
_CIRCLE = 2
#: The file gives positions in degrees. This many µm each is nominal: the true figure depends on the eye.
_UM_PER_DEG = 4400 / 15
_USUAL_FIELD_DEG, _USUAL_LOCALIZER_PIXELS = 30, 768


class _Image(NamedTuple):
    record: Record
    kind: int
    shape: tuple[int, int]


@dataclass(frozen=True)
class _BScanInfo:
    start: Point
    end: Point
    centre: Point
    is_circle: bool
    axial_um: float | None
    series_length: int
    ticks: int
    quality_db: float

    @classmethod
    def parse(cls, content: bytes) -> "_BScanInfo":
        fields = _INFO.unpack(content.ljust(_INFO.size, b"\0"))
        x0, y0, x1, y1, axial_mm, length, scan_type, x, y, ticks, short_quality, quality = fields
        axial_um = 1000 * axial_mm if 1e-4 < axial_mm < 0.1 else None
        quality = quality if len(content) == _INFO.size else short_quality
        return cls((x0, y0), (x1, y1), (x, y), scan_type == _CIRCLE, axial_um, length, ticks, quality)

    def path(self, pixels_per_deg: float, middle: Point) -> ScanPath | None:
        def on_localizer(point: Point) -> Point:
            return middle[0] + point[0] * pixels_per_deg, middle[1] + point[1] * pixels_per_deg

        other = self.centre if self.is_circle else self.end
        if self.start == other or not all(abs(degrees) < 90 for degrees in (*self.start, *other)):
            return None
        start, other = on_localizer(self.start), on_localizer(other)
        return Circle.from_start(other, start) if self.is_circle else Line(start, other)


def items(path: Path) -> list[Item]:
    """Only the index and the images' headers are read. Each exam later decodes its own B-scans, and no others."""
    index, is_recovered = e2e_index.read_index(path, _KINDS)
    patients = {key[0]: record for key, records in index.items() for record in records if record.kind == _PATIENT}
    with path.open("rb") as file:
        series = [key for key in sorted(index) if any(image.kind == _BSCAN for image in _images(file, index[key]))]
    return [Item(partial(_read, path, index[key], patients.get(key[0]), is_recovered)) for key in series]


def _images(file: BinaryIO, records: list[Record]) -> list[_Image]:
    images = []
    for record in records:
        if record.kind == IMAGE and record.size >= _IMAGE_HEADER.size:
            kind, rows, columns = _IMAGE_HEADER.unpack(record.read(file, _IMAGE_HEADER.size))
            images.append(_Image(record, kind, (rows, columns)))
    return images


def _read(path: Path, records: list[Record], patient: Record | None, is_recovered: bool) -> Exam:
    by_kind: dict[int, list[Record]] = defaultdict(list)
    for record in records:
        by_kind[record.kind].append(record)
    with path.open("rb") as file:
        images = _images(file, records)
        bscans = dict(sorted({image.record.slice_id: image for image in images if image.kind == _BSCAN}.items()))
        infos = {record.slice_id: _BScanInfo.parse(record.read(file, _INFO.size)) for record in by_kind[_BSCAN_INFO]}
        if lost := len(infos.keys() - bscans.keys()):
            raise UserError(f"{lost} of its {lost + len(bscans)} B-scans are missing.")
        fundus_info = by_kind[_FUNDUS_INFO][0].read(file, 26) if by_kind[_FUNDUS_INFO] else b""
        about = _details(file, by_kind[_EYE], fundus_info, patient, list(infos.values()))
        localizer = _read_localizer(file, [image for image in images if image.kind == _LOCALIZER])

        rows, columns = (_USUAL_LOCALIZER_PIXELS,) * 2 if localizer is None else localizer.shape
        field_deg = int.from_bytes(fundus_info[24:26], "little")
        pixels_per_deg = columns / (field_deg if 5 <= field_deg <= 110 else _USUAL_FIELD_DEG)
        paths = {number: info.path(pixels_per_deg, (columns / 2, rows / 2)) for number, info in infos.items()}
        is_placed = all(paths.get(number) for number in bscans)
        axial_um = next((info.axial_um for info in infos.values()), None)

        by_shape: dict[tuple[int, int], list[int]] = defaultdict(list)
        for number, image in bscans.items():
            by_shape[image.shape].append(number)
        scans = []
        for (_, ascans), numbers in by_shape.items():
            scan = Scan.bare(_read_bscans(file, [bscans[number] for number in numbers]))
            if is_placed:
                scan.geometry = _placed([paths[number] for number in numbers], ascans, axial_um, pixels_per_deg)
            else:
                scan = described(scan, axial_um=axial_um).scans[0]
            scans.append((scan, _read_lines(file, by_kind[_LINE], numbers, ascans)))

    lacks = {"its index": is_recovered, "the B-scans' positions": not is_placed, "the axial scale": not axial_um}
    lacks["a localizer"] = localizer is None
    if missing := [name for name, is_lacking in lacks.items() if is_lacking]:
        about = replace(about, notes=(f"The file lacks {', '.join(missing)}.",))
    if (expected := max((info.series_length for info in infos.values()), default=0)) > len(bscans):
        about = replace(about, notes=(*about.notes, f"It holds {len(bscans)} of the series' {expected} B-scans."))
    return heidelberg.exam_of(scans, about, localizer if is_placed else None, [i.quality_db for i in infos.values()])


def _placed(paths: list[ScanPath | None], ascans: int, axial_um: float | None, pixels_per_deg: float) -> Geometry:
    origins: dict[str, Origin] = ALL_READ | {"lateral_um": "assumed", "bscan_um": "assumed"}
    unit_um = _UM_PER_DEG / pixels_per_deg
    return Geometry(tuple(filter(None, paths)), ascans, axial_um, (unit_um, unit_um), placed=True, origins=origins)


def _details(
    file: BinaryIO, eye_records: list[Record], fundus_info: bytes, patient: Record | None, infos: list[_BScanInfo]
) -> Details:
    """Record 3 also holds an L or an R, but it is not the eye's in scans of the optic nerve."""
    eyes = {record.read(file, 15)[14:] for record in eye_records} & {b"R", b"L"} or {fundus_info[2:3]}
    content = (patient.read(file, 127) if patient else b"").ljust(127, b"\0")
    born = heidelberg.from_ole_date(*struct.unpack_from("<d", content, 93))
    examined = heidelberg.from_filetime(infos[0].ticks) if infos else None
    eye = text_of(eyes.pop()) if len(eyes) == 1 else None
    return details(heidelberg.DEVICE, eye, text_of(content[102:123]), examined, born)


def _is_whole(image: _Image, itemsize: int) -> bool:
    return 0 < image.shape[0] * image.shape[1] * itemsize <= image.record.size - _IMAGE_HEADER.size


def _read_image(file: BinaryIO, image: _Image, dtype: str) -> np.ndarray:
    file.seek(image.record.start + _IMAGE_HEADER.size)
    size = image.shape[0] * image.shape[1] * np.dtype(dtype).itemsize
    return np.frombuffer(file.read(size), dtype).reshape(image.shape)


def _read_localizer(file: BinaryIO, images: list[_Image]) -> np.ndarray | None:
    if not images or not _is_whole(images[0], 1):
        return None
    check_size(images[0].shape)
    return _read_image(file, images[0], "u1")


def _read_bscans(file: BinaryIO, images: list[_Image]) -> np.ndarray:
    shape = (len(images), *images[0].shape)
    check_size(shape, 4)
    if not all(_is_whole(image, 2) for image in images) or len({image.record.start for image in images}) < len(images):
        raise UserError("A B-scan of this Heidelberg file is cut short or damaged.")
    pixels = np.empty(shape, np.float32)
    for bscan, image in zip(pixels, images, strict=True):
        _display_values().take(_read_image(file, image, "<u2"), out=bscan, mode="wrap")
    return pixels


@cache
def _display_values() -> np.ndarray:
    """The fourth root of each stored number, as for `.vol`. They are unsigned floats: 6 bits of exponent, then 10."""
    codes = np.arange(2**16)
    values = np.minimum((1 + codes % 1024 / 1024) * 2.0 ** (codes // 1024 - 63), 1)
    values[[0, -1]] = 0  # The last marks pixels outside the scan.
    return (values**0.25).astype(np.float32)


def _read_lines(file: BinaryIO, records: list[Record], slice_ids: list[int], ascans: int) -> np.ndarray:
    lines, place = no_lines(len(slice_ids), ascans), {slice_id: i for i, slice_id in enumerate(slice_ids)}
    for record in records:
        if record.slice_id in place and record.size >= 16 + 4 * ascans:
            content = record.read(file, 36 + 4 * ascans)
            number, width = struct.unpack_from("<4xI4xI", content)
            if width == ascans and number in heidelberg.SURFACE_BY_NUMBER:
                # Up to 20 bytes lie between the header and the line. Taking them for A-scans would turn a circle.
                line = np.frombuffer(content[-4 * ascans :], "<f4")
                lines[place[record.slice_id], heidelberg.SURFACE_BY_NUMBER[number]] = line
    return lines
