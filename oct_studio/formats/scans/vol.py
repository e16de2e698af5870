"""Heidelberg raw exports (`.vol`): lines, circles, rasters, radials, and radials with circles."""

import datetime
import math
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam, Scan
from oct_studio.core.geometry import Circle, Geometry, Line
from oct_studio.core.limits import check_size
from oct_studio.formats.scans import heidelberg
from oct_studio.formats.scans.common import ALL_READ, details, no_lines, text_of

#: HEYEX's own signature, and the one that eyepy writes.
MAGIC = (b"HSF-OCT-", b"ep-v")
_HEADER_BYTES = 2048
#: Start x and y, end x and y, the number of lines, their offset, and the quality.
_BSCAN_FIELDS = struct.Struct("<16x4d2if")
#: How many circles end each pattern. The others have none.
_CIRCLES = {2: math.inf, 6: 3}
_INVALID = 1e30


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

        localizer = np.frombuffer(file.read(height * width), np.uint8).reshape(height, width)
        pixels, lines = np.empty((bscans, depth, ascans), "<f4"), no_lines(bscans, ascans)
        paths, quality_db = [], []
        for index in range(bscans):
            bscan_header = file.read(bscan_header_bytes)
            x0, y0, x1, y1, count, offset, quality = _BSCAN_FIELDS.unpack_from(bscan_header)
            start, end = (x0 / scale_mm[0], y0 / scale_mm[1]), (x1 / scale_mm[0], y1 / scale_mm[1])
            is_circle = bscans - index <= _CIRCLES.get(pattern, 0)
            paths.append(Circle.from_start(end, start) if is_circle else Line(start, end))
            quality_db.append(quality)
            _read_lines(bscan_header, count, offset, lines[index])
            _read_bscan(file, pixels[index])

    unit_um = (1000 * scale_mm[0], 1000 * scale_mm[1])
    scan = Scan(pixels, Geometry(tuple(paths), ascans, 1000 * axial_mm, unit_um, placed=True, origins=ALL_READ))
    return heidelberg.exam_of([(scan, lines)], _details(header), localizer, quality_db)


def _read_bscan(file: BinaryIO, bscan: np.ndarray) -> None:
    """Read into `bscan`, as HEYEX displays it: the fourth root, with 0 for invalid pixels."""
    file.readinto(bscan.data)  # type: ignore[attr-defined]
    # As unsigned integers, negative numbers and NaN are larger than any valid value too.
    bits = bscan.view("<u4")
    bits *= bits < np.float32(_INVALID).view(np.uint32)
    np.sqrt(np.sqrt(bscan, out=bscan), out=bscan)


def _read_lines(bscan_header: bytes, count: int, offset: int, lines: np.ndarray) -> None:
    ascans = lines.shape[1]
    if count <= 0:
        return
    room = (len(bscan_header) - offset) // (4 * ascans)
    if offset < _BSCAN_FIELDS.size or room < min(count, 3):
        raise UserError("This Heidelberg file's segmentation lines are damaged.")
    for number, surface in heidelberg.SURFACE_BY_NUMBER.items():
        if number < min(count, room):
            lines[surface] = np.frombuffer(bscan_header, "<f4", ascans, offset + 4 * number * ascans)


def _details(header: bytes) -> Details:
    examined = heidelberg.from_filetime(*struct.unpack_from("<q", header, 88))
    born, visit = map(heidelberg.from_ole_date, struct.unpack_from("<d28xd", header, 164))
    if examined and visit and abs(visit - examined) <= datetime.timedelta(days=1):
        examined = visit  # The visit's date is local.
    return details(heidelberg.DEVICE, text_of(header[84:88]), text_of(header[140:161]), examined, born)
