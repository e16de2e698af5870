"""Pictures of B-scans: PNG, JPEG, BMP, and TIFF with one or many pages."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.limits import check_size

if TYPE_CHECKING:
    import tifffile

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAGIC = (b"\x89PNG", b"\xff\xd8\xff", b"BM", *_TIFF_MAGIC)


def read(path: Path) -> Exam:
    return Exam([Scan.bare(read_pages(path))])


def read_pages(path: Path) -> np.ndarray:
    """Grey values `(page, row, column)`, in the file's own number type."""
    with path.open("rb") as file:
        is_tiff = file.read(4) in _TIFF_MAGIC
    return _read_tiff(path) if is_tiff else _read_picture(path)[None]


def _read_picture(path: Path) -> np.ndarray:
    with (
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
        Image.open(path, formats=("PNG", "JPEG", "BMP")) as image,
    ):
        check_size((image.height, image.width))
        return np.array(image if image.mode in ("L", "I", "I;16", "F") else image.convert("L"))


def _read_tiff(path: Path) -> np.ndarray:
    import tifffile

    with tifffile.TiffFile(path) as file:
        if not file.pages:
            raise UserError("This TIFF is cut short or damaged.")
        _check_complete(file)
        # A stack that was written a page at a time has one series per page.
        series = [s for s in file.series if not s.keyframe.is_reduced]
        if len({s.shape for s in series}) != 1:
            raise UserError("The pages of this TIFF differ in size, so they are not one scan.")
        for one in series:
            check_size((len(series), *one.shape), one.dtype.itemsize)
        return np.concatenate([_tiff_grey(s.asarray(), s.axes, s.keyframe) for s in series])


def _check_complete(file: "tifffile.TiffFile") -> None:
    """tifffile reads what it can of a truncated file, which would silently lose B-scans."""
    handle = file.filehandle
    pages = list(file.pages)
    handle.seek(file.pages.next_page_offset or 0)
    chain_goes_on = any(handle.read(file.tiff.offsetsize))
    ends = (start + size for page in pages for start, size in zip(page.dataoffsets, page.databytecounts, strict=True))
    promised = (file.imagej_metadata or {}).get("images", 0)
    found = sum(series.size for series in file.series) // pages[0].size
    if chain_goes_on or max(ends, default=0) > handle.size or found < promised:
        raise UserError("This TIFF is cut short or damaged.")


def _tiff_grey(array: np.ndarray, axes: str, page: "tifffile.TiffPage") -> np.ndarray:
    from tifffile import PHOTOMETRIC

    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        array, axes = (page.colormap.T >> 8).astype(np.uint8)[array], axes + "S"
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        array = ~array
    # A stack of three or four B-scans is often stored as the separate planes of one colour picture.
    if axes.endswith("S"):
        colour = array[..., :3] if array.shape[-1] > 2 else array[..., :1]
        mean = colour.mean(axis=-1, dtype=np.float32)
        array = (mean if array.dtype.kind == "f" else mean.round()).astype(array.dtype)
    if sum(n > 1 for n in array.shape[:-2]) > 1:
        raise UserError(f"This TIFF has the axes {axes}; save one channel and one time point.")
    return array.reshape(-1, *array.shape[-2:])
