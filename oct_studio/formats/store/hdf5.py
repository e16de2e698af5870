"""Read arrays from an HDF5 file that cannot be trusted."""

from pathlib import Path

import h5py
import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.limits import MAX_BYTES, MAX_HEADER_BYTES, check_size

_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_FLETCHER32, h5py.h5z.FILTER_SHUFFLE}


def open_hdf5(path: Path) -> h5py.File:
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        raise UserError("This HDF5 file is cut short or damaged.") from error


class ArrayReader:
    """The one way to a file's data: plain numbers, stored in the file itself, within one budget of memory."""

    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self._bytes_left = 2 * MAX_BYTES

    def has(self, name: str) -> bool:
        return self._file.get(name, getlink=True) is not None

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the arrays at the top of the file."""
        own = [name for name in self._file if isinstance(self._file.get(name, getlink=True), h5py.HardLink)]
        return {name: self._file[name].shape for name in own if isinstance(self._file[name], h5py.Dataset)}

    def exactly(self, name: str, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        array = self.array(name, len(shape))
        if array.shape != shape or array.dtype != dtype:
            raise UserError(f"This file's {name} does not fit its scan.")
        return array

    def small(self, name: str) -> bytes:
        """The bytes of an array that is no picture, and may have any shape."""
        return self.array(name, None).tobytes()

    def array(self, name: str, ndim: int | None) -> np.ndarray:
        node = self._file
        for part in name.split("/"):
            if not isinstance(node.get(part, getlink=True), h5py.HardLink):
                raise UserError(f"This file's {name} is missing or is a link.")
            node = node[part]
        if not isinstance(node, h5py.Dataset) or ndim not in (None, node.ndim) or node.dtype.kind not in "buif":
            raise UserError(f"This file's {name} is not the array of numbers that it should be.")
        storage = node.id.get_create_plist()
        filters = {storage.get_filter(i)[0] for i in range(storage.get_nfilters())}
        if node.is_virtual or node.external or not filters <= _FILTERS:
            raise UserError(f"This file's {name} uses outside storage or an unknown filter.")
        if ndim not in (None, 1):
            check_size(node.shape, node.dtype.itemsize)
        self._bytes_left -= node.nbytes
        if self._bytes_left < 0 or (ndim in (None, 1) and node.nbytes > MAX_HEADER_BYTES):
            raise UserError("This file is too large to open.")
        if node.id.get_space_status() != h5py.h5d.SPACE_STATUS_ALLOCATED:
            raise UserError(f"This file's {name} is incomplete.")
        try:
            return np.asarray(node[()])
        except OSError as error:
            raise UserError(f"This file is damaged: its {name} fails the checksum.") from error
