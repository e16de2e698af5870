"""NumPy `.npy` files, which hold a scan or a thickness map and nothing about it."""

from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan, ThicknessMap
from oct_studio.core.facts import Facts
from oct_studio.core.limits import check_size
from oct_studio.formats.atomic import replacing

MAGIC = b"\x93NUMPY"


def read(path: Path, facts: Facts) -> Exam:
    """A 2D array is a map if its size is given, and otherwise one B-scan."""
    mapped = _map(path)
    array = np.array(mapped, dtype=mapped.dtype.newbyteorder("="), order="C")
    if array.ndim == 2 and facts.size_mm:
        return Exam(maps=[ThicknessMap(array, facts.size_mm, facts.layer or "rnfl")])
    return Exam([Scan.bare(array.reshape(-1, *array.shape[-2:]))])


def flat_shape(path: Path) -> tuple[int, ...] | None:
    """The shape of a file that could be a map as well as a B-scan; None for any other."""
    try:
        shape = _map(path).shape
    except (OSError, UserError):
        return None
    return shape if len(shape) == 2 else None


def _map(path: Path) -> np.ndarray:
    try:
        mapped = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # The header is Python source, and fails in as many ways.
        raise UserError("This .npy file is cut short, or is not an array of numbers.") from error
    if mapped.ndim not in (2, 3):
        raise UserError(f"This array has {mapped.ndim} axes; a scan has 2 or 3, and a map has 2.")
    check_size(mapped.shape, mapped.itemsize)
    return mapped


def write(array: np.ndarray, path: Path) -> None:
    with replacing(path) as file:
        np.save(file, array, allow_pickle=False)
