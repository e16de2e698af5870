"""Heidelberg raw exports (`.vol`): line, circle, raster and radial scans."""

import datetime
import math
import struct
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam, Scan
from oct_studio.core.geometry import Circle, Geometry, Line, Origin, ScanPath
from oct_studio.core.limits import check_size
from oct_studio.core.tissues import SURFACES, Tissue, top_of
from oct_studio.formats.scans.common import ALL_READ, add_device_lines, details

MAGIC = b"HSF-OCT-"
_HEADER_BYTES = 2048
_BSCAN_FIELDS = struct.Struct("<16x4d2i")
_CIRCLE = 2
_INVALID = 1e30
#: The file's first three lines: the ILM, Bruch's membrane and the floor of the RNFL.
_LINES = (top_of(Tissue.RNFL), top_of(Tissue.CHOROID), top_of(Tissue.GCC))


def read(path: Path) -> Exam:
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        if len(header) < _HEADER_BYTES:
            raise UserError("This Heidelberg file is cut short.")
        ascans, bscans, depth, _, _, axial_mm, width, height, *scale_mm = struct.unpack_from("<3i3d2i2d", header, 12)
        pattern, bscan_header_bytes = struct.unpack_from("<2i", header, 96)
        check_size((bscans, depth, ascans), 4)
        check_size((height, width))
        if bscan_header_bytes < _BSCAN_FIELDS.size or not all(0 < mm < 1 for mm in scale_mm):
            raise UserError("This Heidelberg file's header is damaged.")
        expected = _HEADER_BYTES + width * height + bscans * (bscan_header_bytes + 4 * depth * ascans)
        if (size := path.stat().st_size) < expected:
            raise UserError(f"This Heidelberg file is cut short: it has {size:,} of {expected:,} bytes.")

        localizer = _read_array(file, (height, width), "u1")
        pixels = np.empty((bscans, depth, ascans), np.float32)
        lines = np.empty((bscans, len(SURFACES), ascans), np.float32)
        paths = []
        for i in range(bscans):
            bscan_header = file.read(bscan_header_bytes)
            paths.append(_path(bscan_header, scale_mm, pattern == _CIRCLE))
            lines[i] = _lines(bscan_header, ascans)
            raw = _read_array(file, (depth, ascans), "<f4")
            pixels[i] = np.sqrt(np.sqrt(np.where((raw > 0) & (raw < _INVALID), raw, 0)))

    about = _details(header)
    origins: dict[str, Origin] = ALL_READ | {
        "direction": "assumed" if pattern == _CIRCLE and about.eye != "OD" else "read"
    }
    unit_um = (1000 * scale_mm[0], 1000 * scale_mm[1])
    scan = Scan(pixels, Geometry(tuple(paths), ascans, 1000 * axial_mm, unit_um, placed=True, origins=origins))
    add_device_lines(scan, lines, "Heidelberg")
    return Exam([scan], about, localizer)


def _read_array(file: BinaryIO, shape: tuple[int, int], dtype: str) -> np.ndarray:
    return np.frombuffer(file.read(math.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape)


def _path(bscan_header: bytes, scale_mm: list[float], circle: bool) -> ScanPath:
    x0, y0, x1, y1, _, _ = _BSCAN_FIELDS.unpack_from(bscan_header)
    start, end = (x0 / scale_mm[0], y0 / scale_mm[1]), (x1 / scale_mm[0], y1 / scale_mm[1])
    return Circle.from_start(end, start) if circle else Line(start, end)


def _lines(bscan_header: bytes, ascans: int) -> np.ndarray:
    *_, count, offset = _BSCAN_FIELDS.unpack_from(bscan_header)
    count = min(count, len(_LINES))
    lines = np.full((len(SURFACES), ascans), np.nan, np.float32)
    if count > 0:
        if not _BSCAN_FIELDS.size <= offset <= len(bscan_header) - 4 * count * ascans:
            raise UserError("This Heidelberg file's segmentation lines are damaged.")
        stored = np.frombuffer(bscan_header, "<f4", count * ascans, offset).reshape(count, ascans)
        lines[list(_LINES[:count])] = stored
    return lines


def _details(header: bytes) -> Details:
    (ticks,), (born_days,) = struct.unpack_from("<q", header, 88), struct.unpack_from("<d", header, 164)
    examined = born = None
    with suppress(OverflowError, ValueError):
        examined = datetime.datetime(1601, 1, 1) + datetime.timedelta(microseconds=ticks // 10) if ticks > 0 else None
        born = datetime.datetime(1899, 12, 30) + datetime.timedelta(days=born_days) if born_days else None
    eye, patient = (text.split(b"\0")[0].decode("latin-1") for text in (header[84:88], header[140:161]))
    return details("Heidelberg Spectralis", eye, patient, examined, born)
