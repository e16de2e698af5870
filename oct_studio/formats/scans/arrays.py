"""Files of bare arrays: NumPy's `.npy` and `.npz`, and MATLAB's `.mat`. Each holds a scan or a thickness map."""

import zipfile
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan, ThicknessMap
from oct_studio.core.facts import Facts
from oct_studio.core.limits import check_size
from oct_studio.formats.scans.common import depth_axis

NPY_MAGIC, NPZ_MAGIC, MAT_MAGIC = b"\x93NUMPY", b"PK\x03\x04", b"MATLAB"
_SCAN_NAMES = ("pixels", "volume", "bscans", "oct_bscans", "oct", "images", "image", "img", "data")
_MAP_NAMES = ("rnflt", "rnfl", "gcc", "thickness", "map")


def as_exam(array: np.ndarray, facts: Facts) -> Exam:
    """A 2D array is a map if its size is given, and otherwise one B-scan."""
    array = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    if array.ndim == 2 and facts.size_mm:
        return Exam(maps=[ThicknessMap(array, facts.size_mm, facts.layer or "rnfl")])
    return Exam([Scan.bare(array.reshape(-1, *array.shape[-2:]))])


def _check(shape: tuple[int, ...], itemsize: int) -> None:
    if len(shape) not in (2, 3):
        raise UserError(f"This array has {len(shape)} axes; a scan has 2 or 3, and a map has 2.")
    check_size(shape, itemsize)


def _choose(shapes: dict[str, tuple[int, ...]], facts: Facts) -> str:
    """The only picture among a file's arrays, or else the one with a telling name."""
    pictures = [name for name, shape in shapes.items() if sum(n >= 8 for n in shape) >= 2]
    telling = (facts.layer or "", *_MAP_NAMES, *_SCAN_NAMES) if facts.size_mm else _SCAN_NAMES
    named = [name for word in telling for name in pictures if name.lower() == word]
    if len(pictures) != 1 and not named:
        raise UserError(
            f"It must hold one scan or map, or name it {_SCAN_NAMES[0]}. It holds: {', '.join(shapes) or 'nothing'}."
        )
    return (named or pictures)[0]


def read_npy(path: Path, facts: Facts) -> np.ndarray:
    try:
        mapped = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # The header is Python source, and fails in as many ways.
        raise UserError("This .npy file is cut short, or is not an array of numbers.") from error
    _check(mapped.shape, mapped.itemsize)
    return mapped


def read_npz(path: Path, facts: Facts) -> np.ndarray:
    with zipfile.ZipFile(path) as archive:
        headers = {}
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as file:
                    is_first = np.lib.format.read_magic(file) == (1, 0)
                    read = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
                    headers[name.removesuffix(".npy")] = read(file)
        chosen = _choose({name: shape for name, (shape, _, _) in headers.items()}, facts)
        _check(headers[chosen][0], headers[chosen][2].itemsize)
        with archive.open(f"{chosen}.npy") as file:
            return np.lib.format.read_array(file, allow_pickle=False)


def read_mat(path: Path, facts: Facts) -> np.ndarray:
    """MATLAB's habit is (depth, A-scan, B-scan). An array that plainly has depth first is turned to our order."""
    import h5py
    import scipy.io

    from oct_studio.formats.store.hdf5 import ArrayReader, open_hdf5

    if h5py.is_hdf5(path):
        with open_hdf5(path) as file:
            reader = ArrayReader(file)
            shapes = reader.shapes()
            chosen = _choose(shapes, facts)
            _check(shapes[chosen], 1)
            array = reader.array(chosen, len(shapes[chosen])).T
    else:
        shapes = {name: shape for name, shape, _ in scipy.io.whosmat(path)}
        chosen = _choose(shapes, facts)
        _check(shapes[chosen], 8)
        array = scipy.io.loadmat(path, variable_names=[chosen])[chosen]
    return np.moveaxis(array, 2, 0) if array.ndim == 3 and depth_axis(array, 1) == 0 else array
