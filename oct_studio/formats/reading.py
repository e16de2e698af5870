"""Recognise a file by its content and read it."""

import zlib
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Exam
from oct_studio.core.facts import Facts
from oct_studio.formats import folder, images, npy, vol

SUFFIXES = (".h5", ".vol", ".npy", *images.SUFFIXES)
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def is_hdf5(path: Path) -> bool:
    return path.is_file() and _first_bytes(path) == _HDF5_MAGIC


def read(path: Path, facts: Facts) -> tuple[Exam, str | None]:
    """The exam as it is on disk, and its revision if it is an exam file. `facts` only tell a map from a scan."""
    try:
        if path.is_dir():
            return folder.read(path), None
        if not path.is_file():
            raise UserError("There is no such file or folder.")
        start = _first_bytes(path)
        if start == _HDF5_MAGIC:
            from oct_studio.formats import exam_file

            return exam_file.read(path)
        if start == vol.MAGIC:
            return vol.read(path), None
        if start.startswith(npy.MAGIC):
            return npy.read(path, facts), None
        if start.startswith(images.MAGIC):
            return images.read(path), None
    except UserError:
        raise
    except MemoryError as error:
        raise UserError("There is not enough memory to open it.") from error
    except PermissionError as error:
        raise UserError("You have no permission to read it.") from error
    except Exception as error:  # Decoders fail on damaged files in ways of their own.
        raise UserError(f"It is damaged or cut short ({plain(error)}).") from error
    if not start:
        raise UserError("The file is empty.")
    raise UserError("This is not a file that OCT Studio reads: an exam, a Heidelberg .vol, an image or a .npy.")


def fingerprint(exam: Exam) -> str:
    """The revision of a file that has none of its own: a checksum of its pixels."""
    checksum = len(exam.scans)
    for array in [*(scan.pixels for scan in exam.scans), *(m.values for m in exam.maps)]:
        checksum = zlib.crc32(np.ascontiguousarray(array).data, zlib.crc32(repr(array.shape).encode(), checksum))
    return f"{checksum:08x}"
