"""The table of scan readers. To add a format, write its module and give it a row here."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.facts import Facts
from oct_studio.formats import tables
from oct_studio.formats.scans import (
    arrays,
    cirrus,
    e2e,
    e2e_index,
    heyex_xml,
    images,
    optovue,
    topcon,
    topcon_chunks,
    vol,
    volumes,
)
from oct_studio.formats.scans.common import Item, first_bytes

Recognises = Callable[[Path, bytes], bool]
Lists = Callable[[Path, Facts], list[Item]]


@dataclass(frozen=True)
class Reader:
    """One format.

    Attributes:
        suffixes: How its files' names usually end.
        recognises: Whether a file, given with its first bytes, is of this format.
        items: The exams in a file. The facts only tell a map from a scan.
        from_device: Whether only a device writes it, so that such a file is never a by-product of another input.
    """

    suffixes: tuple[str, ...]
    recognises: Recognises
    items: Lists
    from_device: bool = False


def _starts(*signatures: bytes) -> Recognises:
    return lambda path, start: start.startswith(signatures)


def _named(*suffixes: str) -> Recognises:
    return lambda path, start: path.suffix.lower() in suffixes


def _one(read: Callable[[Path], Exam]) -> Lists:
    return lambda path, facts: [Item(partial(read, path))]


def _scan_or_map(read: Callable[[Path, Facts], np.ndarray]) -> Lists:
    return lambda path, facts: [Item(lambda: arrays.as_exam(read(path, facts), facts))]


def _dicom_items(path: Path, facts: Facts) -> list[Item]:
    from oct_studio.formats.scans import dicom

    return dicom.file_items(path, facts)


def _is_npz(path: Path, start: bytes) -> bool:
    """Spreadsheets and documents are ZIP archives too."""
    if not start.startswith(arrays.NPZ_MAGIC):
        return False
    if path.suffix.lower() == ".npz" or not zipfile.is_zipfile(path):
        return path.suffix.lower() == ".npz"
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith(".npy") for name in archive.namelist())


def _is_picture(path: Path, start: bytes) -> bool:
    """The raw pixels of a file with no header may begin with BMP's two letters by chance."""
    return start.startswith(images.MAGIC) and not (start.startswith(b"BM") and path.suffix.lower() in (".img", ".oct"))


def _read_map_table(path: Path, facts: Facts) -> np.ndarray:
    grid = tables.read_grid(path)
    if facts.size_mm is None:
        raise UserError("A table is a thickness map, and needs its size: give --size-mm WIDTH HEIGHT.")
    return grid


DICOM = Reader((".dcm",), lambda path, start: start[128:] == b"DICM", _dicom_items, from_device=True)
PICTURE = Reader(images.SUFFIXES, _is_picture, lambda path, facts: [Item(partial(images.read, path, facts))])
HEYEX = Reader((".xml",), lambda path, _: heyex_xml.is_export(path), lambda path, _: heyex_xml.items(path), True)
TABLE = Reader(tables.SUFFIXES, _named(*tables.SUFFIXES), _scan_or_map(_read_map_table))

#: The first that recognises a file reads it, so those with a signature come before those known by their suffix.
READERS = (
    DICOM,
    Reader((".vol",), _starts(*vol.MAGIC), _one(vol.read), from_device=True),
    Reader((".e2e",), _starts(*e2e_index.MAGIC), lambda path, _: e2e.items(path), from_device=True),
    Reader((".fda", ".fds"), _starts(topcon_chunks.MAGIC), _one(topcon.read), from_device=True),
    Reader((".npy",), _starts(arrays.NPY_MAGIC), _scan_or_map(arrays.read_npy)),
    Reader((".npz",), _is_npz, _scan_or_map(arrays.read_npz)),
    Reader((".mat",), _starts(arrays.MAT_MAGIC), _scan_or_map(arrays.read_mat)),
    Reader((".nrrd", ".nhdr"), _starts(b"NRRD"), _one(volumes.read_nrrd)),
    Reader((".mha", ".mhd"), _starts(b"ObjectType", b"NDims"), _one(volumes.read_metaimage)),
    PICTURE,
    Reader((".img",), _named(".img"), _one(cirrus.read), from_device=True),
    Reader((".oct",), _named(".oct"), _one(optovue.read), from_device=True),
    Reader((".nii", ".nii.gz"), lambda path, _: volumes.is_nifti(path), _one(volumes.read_nifti)),
    HEYEX,
    TABLE,
)


def reader_of(path: Path) -> Reader | None:
    start = first_bytes(path)
    return next((reader for reader in READERS if reader.recognises(path, start)), None)
