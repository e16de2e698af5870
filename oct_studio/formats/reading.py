"""Recognise a file, by its content wherever that tells, and read it."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Exam
from oct_studio.core.facts import Facts
from oct_studio.formats import tables
from oct_studio.formats.scans import arrays, cirrus, folder, heyex_xml, images, optovue, vendors, vol, volumes
from oct_studio.formats.scans.common import Items, OwnFile

#: Of files that hold a whole exam, scan or map.
OWN_SUFFIXES = (
    *(".h5", ".vol", ".img", ".dcm", ".oct", ".e2e", ".fda", ".fds"),
    *(".nii", ".gz", ".nrrd", ".nhdr", ".mha", ".mhd", ".npy", ".npz", ".mat"),
)
SUFFIXES = (*OWN_SUFFIXES, ".xml", ".csv", *images.SUFFIXES)
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_ARRAYS = {arrays.NPY_MAGIC: arrays.read_npy, arrays.NPZ_MAGIC: arrays.read_npz, arrays.MAT_MAGIC: arrays.read_mat}
_BY_SUFFIX = {".img": cirrus.read, ".oct": optovue.read}
_TABLES = (".csv", ".tsv", ".txt")


class SeveralExams(UserError):
    """A file or folder holds several exams, each of which opens by one of `paths`."""

    def __init__(self, paths: list[Path]) -> None:
        super().__init__(paths)
        self.paths = paths

    def __str__(self) -> str:
        return f"It holds {len(self.paths)} exams. Open one of them, such as {self.paths[0].name}."


def _paths(path: Path, found: Items) -> list[Path]:
    return [item.path if isinstance(item, OwnFile) else Path(f"{path}#{n}") for n, item in enumerate(found, 1)]


def split_item(path: Path) -> tuple[Path, int | None]:
    """The file or folder that a path is in, and the number of the exam within it, if one is named."""
    if not path.exists() and (named := re.fullmatch(r"(.+)#([1-9]\d*)", str(path))):
        return Path(named[1]), int(named[2])
    return path, None


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(132)


def is_hdf5(path: Path) -> bool:
    return path.is_file() and _first_bytes(path).startswith(_HDF5_MAGIC)


def is_dicom(path: Path) -> bool:
    return path.is_file() and path.name != "DICOMDIR" and _first_bytes(path)[128:] == b"DICM"


@contextmanager
def _plain_errors() -> Iterator[None]:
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
    with _plain_errors():
        source, number = split_item(path)
        if is_hdf5(path):
            from oct_studio.formats.store import exam_file

            return exam_file.read(path)
        found = _folder_items(source) if source.is_dir() else _file_items(source, facts)
        if len(found) > 1 and number is None:
            raise SeveralExams(_paths(path, found))
        if len(found) < (number or 1):
            raise UserError(f"It holds {len(found)} exams with OCT scans.")
        return found[(number or 1) - 1](), None


def expand(path: Path) -> list[Path]:
    """The path of each exam in a file or folder. Only formats that can hold several are looked into."""
    with suppress(UserError), _plain_errors():
        found = _folder_items(path) if path.is_dir() else _file_items(path, Facts())
        if len(found) > 1:
            return _paths(path, found)
    return [path]


def _dicom_items(files: list[Path]) -> Items:
    from oct_studio.formats.scans import dicom

    return dicom.items(files)


def _folder_items(path: Path) -> Items:
    files = folder.files(path)
    if exports := [file for file in files if file.suffix.lower() == ".xml" and heyex_xml.is_export(file)]:
        return [item for file in exports for item in heyex_xml.items(file)]
    if instances := [file for file in files if file.suffix.lower() not in images.SUFFIXES and is_dicom(file)]:
        return _dicom_items(instances)
    return [partial(folder.read, path)]


def _file_items(path: Path, facts: Facts) -> Items:
    if not path.is_file():
        raise UserError("There is no such file or folder.")
    start, suffix = _first_bytes(path), path.suffix.lower()
    if not start:
        raise UserError("The file is empty.")
    if is_dicom(path):
        return _dicom_items([path])
    if start.startswith(vendors.MAGIC):
        return vendors.items(path)
    for magic, read_array in _ARRAYS.items():
        if start.startswith(magic):
            return [lambda: arrays.as_exam(read_array(path, facts), facts)]  # noqa: B023
    if start.startswith(vol.MAGIC):
        return [partial(vol.read, path)]
    if start.startswith(b"NRRD"):
        return [partial(volumes.read_nrrd, path)]
    if start.startswith((b"ObjectType", b"NDims")):
        return [partial(volumes.read_metaimage, path)]
    if start.startswith(images.MAGIC) and not (suffix in _BY_SUFFIX and start.startswith(b"BM")):
        return [partial(images.read, path, facts)]
    if suffix in _BY_SUFFIX:
        return [partial(_BY_SUFFIX[suffix], path)]
    if volumes.is_nifti(path):
        return [partial(volumes.read_nifti, path)]
    if heyex_xml.is_export(path):
        return heyex_xml.items(path)
    if suffix in _TABLES:
        return [partial(_read_table, path, facts)]
    raise UserError("This is not a file that OCT Studio reads.")


def _read_table(path: Path, facts: Facts) -> Exam:
    grid = tables.read_grid(path)
    if facts.size_mm is None:
        raise UserError("A table is a thickness map, and needs its size: give --size-mm WIDTH HEIGHT.")
    return arrays.as_exam(grid, facts)


def could_be_map(path: Path) -> bool:
    """Whether a file is a flat array of numbers, which is a map if its size is given."""
    with suppress(UserError), _plain_errors():
        start = _first_bytes(path)
        if start.startswith(images.TIFF_MAGIC):
            return images.is_flat_float(path)
        if start.startswith(arrays.NPY_MAGIC) or path.stat().st_size < 2**24:
            for magic, read_array in _ARRAYS.items():
                if start.startswith(magic):
                    return read_array(path, Facts(size_mm=(1, 1))).ndim == 2
        return path.suffix.lower() in _TABLES
    return False


def fingerprint(exam: Exam) -> str:
    """The revision of a file that has none of its own: a checksum of its pixels."""
    checksum = len(exam.scans)
    for array in [*(scan.pixels for scan in exam.scans), *(m.values for m in exam.maps)]:
        checksum = zlib.crc32(np.ascontiguousarray(array).data, zlib.crc32(repr(array.shape).encode(), checksum))
    return f"{checksum:08x}"
