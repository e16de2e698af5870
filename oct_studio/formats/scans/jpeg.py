"""Frames of JPEG, lossless JPEG, JPEG-LS and JPEG 2000 inside other files. A frame decodes whole or not at all."""

import re
import struct
from collections.abc import Sequence

import numpy as np

from oct_studio.core import threads
from oct_studio.core.limits import check_size

_END, _JPEG, _CODESTREAM = b"\xff\xd9", b"\xff\xd8", b"\xff\x4f\xff\x51"
_JPEG_LS = 0xF7
#: The markers that begin a JPEG's frame header: baseline, extended, progressive, lossless and JPEG-LS.
_FRAME_HEADERS = (0xC0, 0xC1, 0xC2, 0xC3, _JPEG_LS)


def decode_all(frames: Sequence[bytes], shape: tuple[int, ...]) -> np.ndarray:
    """Frames that must each have this shape, `(rows, columns)` or `(rows, columns, 3)`, decoded on several cores."""
    first = decode(frames[0], shape[:2])
    check_size((len(frames), *shape[:2]), first.itemsize)
    pixels = np.empty((len(frames), *shape), first.dtype)

    def decode_one(index: int) -> None:
        pixels[index] = decode(frames[index], shape[:2]) if index else first

    threads.for_each(decode_one, range(len(frames)))
    return pixels


def decode(frame: bytes, size: tuple[int, ...]) -> np.ndarray:
    """One frame. Its own header must give this `size`, (rows, columns), before any memory is spent on it."""
    import imagecodecs

    if not re.search(re.escape(_END) + rb"[\0\xff]*\Z", frame[-64:]):
        raise ValueError("a frame is cut short")
    if not frame.startswith(_JPEG):
        right, bottom, left, top = struct.unpack_from(">4I", frame, _codestream_start(frame) + 8)
        _check_size((bottom - top, right - left), size)
        return imagecodecs.jpeg2k_decode(frame)
    place = 2
    while frame[place + 1] not in _FRAME_HEADERS:
        place += 2 + int.from_bytes(frame[place + 2 : place + 4])
    bits, *stored = struct.unpack_from(">B2H", frame, place + 4)
    _check_size(tuple(stored), size)
    if frame[place + 1] == _JPEG_LS:
        return imagecodecs.jpegls_decode(frame)
    pixels = imagecodecs.jpeg8_decode(frame)
    if (pixels[-1, -8:] == 2 ** (bits - 1)).all():  # libjpeg paints mid-grey whatever it has no data for.
        raise ValueError("a frame is cut short")
    return pixels


def _codestream_start(frame: bytes) -> int:
    if (start := frame.find(_CODESTREAM, 0, 2**16)) < 0:
        raise ValueError("a frame is not JPEG")
    return start


def _check_size(stored: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    if stored != tuple(wanted):
        raise ValueError(f"a frame is {stored[0]} x {stored[1]}, not {wanted[0]} x {wanted[1]}")
