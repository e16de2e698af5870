"""Read the exam at a path: a file, a folder that is a scan, or `PATH#n` for one of several in either."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Exam
from oct_studio.core.facts import Facts
from oct_studio.formats.scans import arrays, folder, heyex_xml, images, readers
from oct_studio.formats.scans.common import Item, first_bytes

SUFFIXES = (".h5", *(suffix for reader in readers.READERS for suffix in reader.suffixes))
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_NO_FACTS = Facts()


class SeveralExams(UserError):
    """A file or folder holds several exams, each of which opens by one of `paths`."""

    def __init__(self, paths: list[Path]) -> None:
        super().__init__(paths)
        self.paths = paths

    def __str__(self) -> str:
        return f"It holds {len(self.paths)} exams. Open one of them, such as {self.paths[0].name}."


def item_paths(source: Path, items: list[Item]) -> list[Path]:
    """The path by which each of a file's or folder's exams opens."""
    if len(items) == 1:
        return [source]
    return [item.own_path or Path(f"{source}#{number}") for number, item in enumerate(items, 1)]


def split_item(path: Path) -> tuple[Path, int | None]:
    """The file or folder that a path is in, and the number of the exam within it, if one is named."""
    if not path.exists() and (named := re.fullmatch(r"(.+)#([1-9]\d*)", str(path))):
        return Path(named[1]), int(named[2])
    return path, None


def is_hdf5(path: Path) -> bool:
    return path.is_file() and first_bytes(path).startswith(_HDF5_MAGIC)


def is_dicom(path: Path) -> bool:
    return path.is_file() and readers.DICOM.recognises(path, first_bytes(path))


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn whatever a decoder raises into one line for the user."""
    try:
        yield
    except UserError:
        raise
    except MemoryError as error:
        raise UserError("There is not enough memory to open it.") from error
    except PermissionError as error:
        raise UserError("You have no permission to read it.") from error
    except Exception as error:  # Decoders fail on damaged files in ways of their own.
        raise UserError(f"It is damaged or cut short ({plain(error)}).") from error


def read(path: Path, facts: Facts) -> tuple[Exam, str | None]:
    """The exam as it is on disk, and its revision if it is an exam file. `facts` only tell a map from a scan."""
    with plain_errors():
        if is_hdf5(path):
            from oct_studio.formats.store import exam_file

            return exam_file.read(path)
        return item_at(path, facts).read(), None


def item_at(path: Path, facts: Facts) -> Item:
    """The one exam that a path names, not yet decoded."""
    source, number = split_item(path)
    items = _remembered_items(source, facts, _stamp(source)) if number else items_in(source, facts)
    if not items and (source / "DICOMDIR").is_file():
        source /= "DICOMDIR"
        items = items_in(source, facts)
    if len(items) > 1 and number is None:
        raise SeveralExams(item_paths(source, items))
    if not items:
        raise UserError("This folder holds no B-scans." if source.is_dir() else "It holds no OCT scan.")
    if len(items) < (number or 1):
        raise UserError(f"It holds only {len(items)} exams.")
    return items[(number or 1) - 1]


def expand(path: Path, facts: Facts = _NO_FACTS) -> list[Path]:
    """The path of each exam in a file or folder, or the path itself if they cannot be listed. None is decoded."""
    with suppress(UserError), plain_errors():
        return item_paths(path, items_in(path, facts)) or [path]
    return [path]


def items_in(source: Path, facts: Facts) -> list[Item]:
    """The exams in a file, or those that a folder's HEYEX export, DICOM files and pictures make."""
    if source.is_dir():
        return _folder_items(source, facts)
    if not source.is_file():
        raise UserError("There is no such file or folder.")
    if not source.stat().st_size:
        raise UserError("The file is empty.")
    if (reader := readers.reader_of(source)) is None:
        raise UserError("This is not a file that OCT Studio reads.")
    return reader.items(source, facts)


@lru_cache(maxsize=2)
def _remembered_items(source: Path, facts: Facts, stamp: object) -> list[Item]:
    """The exams of one source are read one after another, so its index is kept for as long as its `stamp` holds."""
    return items_in(source, facts)


def _stamp(source: Path) -> object:
    paths = sorted(source.iterdir()) if source.is_dir() else [source]
    return Path.cwd(), *((path.name, path.lstat().st_size, path.lstat().st_mtime_ns) for path in paths)


def _folder_items(path: Path, facts: Facts) -> list[Item]:
    files = [file for file in folder.files(path) if file.is_file() and os.access(file, os.R_OK)]
    exports = [file for file in files if file.suffix.lower() == ".xml" and heyex_xml.is_export(file)]
    items = [item for file in exports for item in heyex_xml.items(file)]
    if instances := [file for file in files if file.suffix.lower() not in images.SUFFIXES and is_dicom(file)]:
        from oct_studio.formats.scans import dicom

        items += dicom.items(instances, facts)
    # Pictures beside a device's own export are its previews and photographs.
    return items or folder.items(files, facts)


def could_be_map(path: Path) -> bool:
    """Whether a file is a flat array of numbers, which is a map if its size is given, or a map that lacks a fact."""
    with suppress(UserError), plain_errors():
        start, reader = first_bytes(path), readers.reader_of(path)
        if reader is readers.DICOM:
            from oct_studio.formats.scans.dicom import headers, thickness_map

            return thickness_map.needs_facts(headers.Instance.read(path))
        if start.startswith(images.TIFF_MAGIC):
            return images.may_be_map(path)
        if start.startswith(arrays.NPY_MAGIC):
            return arrays.read_npy(path, _NO_FACTS).ndim == 2
        if reader and reader.suffixes in ((".npz",), (".mat",)) and path.stat().st_size < 2**24:
            return bool(reader.items(path, Facts(size_mm=(1, 1)))[0].read().maps)
        return reader is readers.TABLE
    return False


def fingerprint(exam: Exam) -> str:
    """The revision of a file that has none of its own: a checksum of its pixels."""
    checksum = len(exam.scans)
    for array in [*(scan.pixels for scan in exam.scans), *(m.values for m in exam.maps)]:
        checksum = zlib.crc32(np.ascontiguousarray(array).data, zlib.crc32(repr(array.shape).encode(), checksum))
    return f"{checksum:08x}"
