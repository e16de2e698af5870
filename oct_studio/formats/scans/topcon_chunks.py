"""The chunks of a Topcon `.fda` or `.fds` file, and the pictures in them. Each is a name, a size and its content."""

import struct
from collections import defaultdict
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.limits import check_size
from oct_studio.formats.scans import jpeg

MAGIC = b"FOCT"
_HEADER_BYTES, _MAX_CHUNKS = 15, 10_000
_CUT_SHORT = "This Topcon file is cut short or damaged."
#: The scan mode, A-scans, depth and B-scans, in an `.fda` file's JPEG 2000 chunk and in an `.fds` file's raw one.
_JPEG_HEADER, _RAW_HEADER = struct.Struct("<B8x3I4x"), struct.Struct("<B2I4xI5x")
#: The chunks of fundus pictures, colour first: where the first picture's size is, and which of two boxes is its own.
_PHOTOGRAPHS = {"@IMG_FUNDUS": (20, 0), "@IMG_OBS": (17, 0), "@IMG_TRC_02": (17, 1)}


class Chunks:
    """Where each chunk of an open file is. Nothing is read until it is asked for."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._spans = file, defaultdict[str, list[tuple[int, int]]](list)
        place = _HEADER_BYTES
        for _ in range(_MAX_CHUNKS):
            file.seek(place)
            head = file.read(260)
            if head[:1] == b"\0":  # A name of no length ends the file.
                return
            if not head or len(head) < 5 + head[0]:
                break
            start, size = place + 5 + head[0], int.from_bytes(head[1 + head[0] : 5 + head[0]], "little")
            self._spans[head[1 : 1 + head[0]].decode("latin-1")].append((start, size))
            place = start + size
        raise UserError(_CUT_SHORT)

    def count(self, name: str) -> int:
        return len(self._spans.get(name, ()))

    def read(self, name: str, most: int = 1024, number: int = 0) -> bytes:
        """The start of a chunk, or no bytes if there is none."""
        if number >= self.count(name):
            return b""
        start, size = self._spans[name][number]
        self._file.seek(start)
        return self._file.read(min(size, most))

    def unpack(self, name: str, layout: str) -> tuple | None:
        """The first fields of a chunk, unless it is absent or too short."""
        content = self.read(name)
        return struct.unpack_from(layout, content) if len(content) >= struct.calcsize(layout) else None

    def bscans(self) -> tuple[int, np.ndarray]:
        """The scan mode, and the pixels `(bscan, depth, ascan)`."""
        name, header = ("@IMG_JPEG", _JPEG_HEADER) if self.count("@IMG_JPEG") else ("@IMG_SCAN_03", _RAW_HEADER)
        if (fields := self.unpack(name, header.format)) is None:
            raise UserError("This Topcon file holds no B-scans.")
        mode, ascans, depth, count = fields
        check_size((count, depth, ascans), 2)
        if min(depth, ascans) < 8:
            raise UserError(f"This Topcon file has its headers, but its B-scans are only {depth} x {ascans} pixels.")
        start, size = self._spans[name][0]
        self._file.seek(start + header.size)
        if header is _RAW_HEADER:
            if size - header.size < 2 * count * depth * ascans:
                raise UserError(_CUT_SHORT)
            return mode, np.fromfile(self._file, "<u2", count * depth * ascans).reshape(count, depth, ascans)
        return mode, jpeg.decode_all([self._sized_part(start + size) for _ in range(count)], (depth, ascans))

    def _sized_part(self, end: int) -> bytes:
        size = int.from_bytes(self._file.read(4), "little")
        if self._file.tell() + size > end:
            raise UserError(_CUT_SHORT)
        return self._file.read(size)

    def photograph(self) -> tuple[np.ndarray, tuple[int, ...]] | None:
        """A grey fundus picture, and the four numbers that place the scan on it. The scan is whole without them.

        The numbers are a box (left, top, right, bottom), or a circle (x, y, radius, 0).
        """
        boxes = self.unpack("@REGIST_INFO", "<9x4I32x4I") or self.unpack("@EFFECTIVE_SCAN_RANGE", "<8I")
        for name, (size_place, box_number) in _PHOTOGRAPHS.items():
            if not boxes or (fields := self.unpack(name, "<3I")) is None:
                continue
            (width, height, bits), box = fields, boxes[4 * box_number : 4 * box_number + 4]
            if not any(box) or max(box[::2]) > width or max(box[1::2]) > height:
                continue
            with suppress(Exception):
                check_size((height, width), 3)
                start, size = self._spans[name][0]
                self._file.seek(start + size_place)
                content = self._sized_part(start + size)
                if len(content) % (height * width * bits // 8):
                    picture = jpeg.decode(content, (height, width))
                else:
                    picture = np.frombuffer(content, np.uint8, height * width * bits // 8).reshape(height, width, -1)
                # Green shows vessels and nerve fibres best.
                picture = picture[..., 1] if picture.ndim == 3 and picture.shape[2] > 2 else picture
                return np.ascontiguousarray(picture.reshape(height, width), np.uint8), box
        return None
