"""NIfTI, NRRD and MetaImage volumes. Their first, fastest axis is the A-scan, then depth, then the B-scan."""

import gzip
import io
import re
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.facts import Facts
from oct_studio.core.limits import check_size
from oct_studio.formats.scans.common import depth_axis
from oct_studio.formats.scans.stated import UM_PER, StatedFacts, exam_of

_META_TYPES = {
    **{"UCHAR": "u1", "CHAR": "i1", "USHORT": "u2", "SHORT": "i2"},
    **{"UINT": "u4", "INT": "i4", "FLOAT": "f4", "DOUBLE": "f8"},
}


def _check(sizes: Any, itemsize: int) -> None:
    if sum(n > 1 for n in sizes[3:]) or len(sizes) < 2:
        raise UserError(f"This volume is {' x '.join(map(str, sizes))}; a scan has two or three axes.")
    check_size(sizes, itemsize)


def _exam(array: np.ndarray, spacing: Any, unit: str | None, note: str = "") -> Exam:
    """From an array with its slowest axis first, and spacings with the fastest first."""
    array = array.reshape(-1, *array.shape[-2:])
    steps = [*map(float, spacing), 1.0][:3][::-1]
    order = {0: (1, 0, 2), 1: (0, 1, 2), 2: (0, 2, 1)}[depth_axis(array, 1)]
    pixels = np.array(array.transpose(order), array.dtype.newbyteorder("="), order="C")
    steps = [steps[axis] for axis in order]
    return exam_of(Scan.bare(pixels), steps, unit, note)


def _open_nifti(path: Path) -> Any:
    with path.open("rb") as file:
        return (gzip.open if file.read(2) == b"\x1f\x8b" else open)(path, "rb")


def is_nifti(path: Path) -> bool:
    with _open_nifti(path) as file:
        return file.read(348)[344:] == b"n+1\0"


def read_nifti(path: Path) -> Exam:
    import nibabel

    with _open_nifti(path) as file:
        image = nibabel.Nifti1Image.from_stream(file)
        _check(image.shape, image.get_data_dtype().itemsize)
        array = np.asanyarray(image.dataobj).T
    unit = image.header.get_xyzt_units()[0]
    note = image.header["descrip"].item().decode("latin-1")
    return _exam(array, image.header.get_zooms(), None if unit == "unknown" else unit, note)


def read_nrrd(path: Path) -> Exam:
    import nrrd

    with path.open("rb") as file:
        header = nrrd.read_header(file)
        _check(header["sizes"], 4)
        for key in {"data file", "datafile"} & header.keys():
            header[key] = _beside(path, header[key]).name
        array = nrrd.read_data(header, file, str(path), index_order="C")
    directions = header.get("space directions")
    spacing = header.get("spacings", np.ones(3)) if directions is None else np.linalg.norm(directions, axis=1)
    unit = header.get("space units", header.get("units", [None]))[0]
    return _exam(array, np.nan_to_num(spacing, nan=1), unit if unit in UM_PER else None, header.get("content", ""))


def _beside(path: Path, name: str) -> Path:
    """A header may name only a file in its own folder."""
    return path.with_name(re.split(r"[\\/]", name)[-1])


def read_metaimage(path: Path) -> Exam:
    header: dict[str, str] = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in header:
            key, equals, value = file.readline(4096).decode().partition("=")
            if not equals:
                raise UserError("This MetaImage header is cut short.")
            header[key.strip()] = value.strip()
        sizes = [int(n) for n in header["DimSize"].split()]
        big_endian = "True" in (header.get("BinaryDataByteOrderMSB"), header.get("ElementByteOrderMSB"))
        dtype = np.dtype("<>"[big_endian] + _META_TYPES[header["ElementType"].removeprefix("MET_")])
        _check(sizes, dtype.itemsize)
        is_local = header["ElementDataFile"] == "LOCAL"
        content = file.read() if is_local else _beside(path, header["ElementDataFile"]).read_bytes()
    expected = int(np.prod(sizes)) * dtype.itemsize
    if header.get("CompressedData") == "True":
        content = zlib.decompressobj().decompress(content, expected + 1)
    if len(content) != expected:
        raise UserError("This MetaImage's pixels are cut short, or have several channels.")
    return _exam(np.frombuffer(content, dtype).reshape(sizes[::-1]), header.get("ElementSpacing", "1 1").split(), None)


def _axes_mm(facts: Facts) -> np.ndarray:
    """The step of each axis as a row, in left, posterior, superior. An unknown spacing is written as 1."""
    lateral, axial, between = (um / 1000 if um else 1.0 for um in (facts.lateral_um, facts.axial_um, facts.bscan_um))
    return np.diag([lateral, axial, between if facts.first_bscan == "inferior" else -between])


def write_nifti(
    volume: np.ndarray, facts: Facts, file: BinaryIO, compress: bool, assumed: tuple[str, ...] = ()
) -> None:
    import nibabel

    affine = np.eye(4)
    affine[:3, :3] = np.diag([-1, -1, 1]) @ _axes_mm(facts).T  # NIfTI's axes are right, anterior, superior.
    image = nibabel.Nifti1Image(volume.T, affine, dtype=volume.dtype)
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = StatedFacts(facts, assumed).note
    file.write(gzip.compress(image.to_bytes(), 1, mtime=0) if compress else image.to_bytes())


def write_nrrd(volume: np.ndarray, facts: Facts, file: BinaryIO, assumed: tuple[str, ...] = ()) -> None:
    import nrrd

    header = {"space": "left-posterior-superior", "space directions": _axes_mm(facts), "space units": ["mm"] * 3}
    content = io.BytesIO()
    nrrd.write(
        content, volume, {**header, "content": StatedFacts(facts, assumed).note}, compression_level=1, index_order="C"
    )
    file.write(content.getbuffer())
