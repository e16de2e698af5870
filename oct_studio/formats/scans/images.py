"""Pictures of B-scans: PNG, JPEG, BMP, and TIFF with one or many pages."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.facts import Facts
from oct_studio.core.limits import check_size
from oct_studio.core.parsing import parse_fact
from oct_studio.formats.scans import stated
from oct_studio.formats.scans.arrays import as_exam
from oct_studio.formats.scans.colour import bscan_grey, is_false_colour, to_grey
from oct_studio.formats.scans.common import first_bytes
from oct_studio.formats.scans.picture_export import bscan_panel

if TYPE_CHECKING:
    import tifffile

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAGIC = (b"\x89PNG", b"\xff\xd8\xff", b"BM", *TIFF_MAGIC)
ToGrey = Callable[[np.ndarray], np.ndarray]


def read(path: Path, facts: Facts) -> Exam:
    """A picture is a scan. One page of floating-point numbers, or one whose layer is given, may be a map."""
    pages, scale = read_pages(path, grey=bscan_grey), _tiff_scale(path)
    if scale and len(pages) == 1 and (layer := stated.noted(scale.note).get("layer")):
        mm = (
            count * step * stated.UM_PER[scale.unit] / 1000
            for count, step in zip(pages.shape, scale.steps, strict=True)
        )
        _, height_mm, width_mm = (round(side, 6) for side in mm)
        facts = replace(facts, size_mm=(width_mm, height_mm), layer=parse_fact("layer", layer))
    if len(pages) == 1 and facts.size_mm and (pages.dtype.kind == "f" or facts.layer):
        return as_exam(pages[0], facts)
    if scale:
        return stated.exam_of(Scan.bare(pages), *scale)
    return Exam([Scan.bare(bscan_panel(pages))])


class _Scale(NamedTuple):
    """`steps` are in axis order."""

    steps: tuple[float, float, float]
    unit: str
    note: str


def _tiff_scale(path: Path) -> _Scale | None:
    """ImageJ's calibration, if it is in a unit of the eye's size. Dots per inch are no scale."""
    if not first_bytes(path).startswith(TIFF_MAGIC):
        return None
    import tifffile

    with tifffile.TiffFile(path) as file:
        metadata = file.imagej_metadata or (file.shaped_metadata or [{}])[0]
        if metadata.get("unit") not in stated.UM_PER:
            return None
        width, height = (1 / count if count else 1.0 for count in file.pages.first.resolution)
        return _Scale(
            (float(metadata.get("spacing", 1)), height, width), metadata["unit"], str(metadata.get("Info", ""))
        )


def may_be_map(tiff: Path) -> bool:
    """Whether it is one page of floating-point numbers that does not say what it is."""
    return tiff_kind(tiff) == (False, True) and not ((scale := _tiff_scale(tiff)) and scale.note)


def tiff_kind(path: Path) -> tuple[bool, bool]:
    """Whether a TIFF has several pages, and whether it holds floating-point numbers. No pixels are read."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        series = [s for s in file.series if not s.keyframe.is_reduced]
        return len(series) > 1 or series[0].size > series[0].keyframe.size, series[0].dtype.kind == "f"


def read_pages(path: Path, indices: bool = False, grey: ToGrey = to_grey) -> np.ndarray:
    """Grey values `(page, row, column)`, in the file's own number type.

    `indices` leaves a palette unapplied, and `grey` converts colour.
    """
    with path.open("rb") as file:
        is_tiff = file.read(4) in TIFF_MAGIC
    return _read_tiff(path, indices, grey) if is_tiff else _read_picture(path, indices, grey)[None]


def read_one(path: Path, grey: ToGrey = bscan_grey) -> np.ndarray:
    """One of several pictures, which is named if it is bad."""
    try:
        pages = read_pages(path, grey=grey)
    except Exception as error:
        raise UserError(f"{path.name} cannot be read: {plain(error)}") from error
    if len(pages) > 1:
        raise UserError(f"{path.name} has {len(pages)} pages. Open it by itself.")
    return pages[0]


def read_localizer(path: Path) -> np.ndarray:
    return Scan.bare(read_one(path, to_grey)[None]).grey(0)


def stack(pictures: list[Path]) -> np.ndarray:
    def describe(image: np.ndarray) -> str:
        return f"{image.shape[1]} x {image.shape[0]} at {8 * image.itemsize} bits"

    first = read_one(pictures[0])
    check_size((len(pictures), *first.shape), first.itemsize)
    pixels = np.empty((len(pictures), *first.shape), first.dtype)
    for i, picture in enumerate(pictures):
        bscan = read_one(picture) if i else first
        if bscan.shape != first.shape or bscan.dtype != first.dtype:
            raise UserError(
                f"These images are not one scan: {pictures[0].name} is {describe(first)}, "
                f"but {picture.name} is {describe(bscan)}."
            )
        pixels[i] = bscan
    return pixels


def _read_picture(path: Path, indices: bool, grey: ToGrey) -> np.ndarray:
    from PIL import Image

    with (
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
        Image.open(path, formats=("PNG", "JPEG", "BMP")) as image,
    ):
        check_size((image.height, image.width))
        if image.mode in ("L", "I", "I;16", "F") or (indices and image.mode == "P"):
            return np.array(image)
        if grey is bscan_grey and is_false_colour(colour := np.array(image.convert("RGB"))):
            return bscan_grey(colour)
        return np.array(image.convert("L"))


def _read_tiff(path: Path, indices: bool, grey: ToGrey) -> np.ndarray:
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
        return np.concatenate([_tiff_grey(s.asarray(), s.axes, s.keyframe, indices, grey) for s in series])


def _check_complete(file: "tifffile.TiffFile") -> None:
    """tifffile reads what it can of a truncated file, which would silently lose B-scans."""
    handle = file.filehandle
    pages = list(file.pages)
    handle.seek(file.pages.next_page_offset or 0)
    chain_goes_on = any(handle.read(file.tiff.offsetsize))
    ends = (start + size for page in pages for start, size in zip(page.dataoffsets, page.databytecounts, strict=True))
    promised = (file.imagej_metadata or {}).get("images", 0)
    present = sum(series.size for series in file.series) // pages[0].size
    if chain_goes_on or max(ends, default=0) > handle.size or present < promised:
        raise UserError("This TIFF is cut short or damaged.")


def _tiff_grey(array: np.ndarray, axes: str, page: "tifffile.TiffPage", indices: bool, grey: ToGrey) -> np.ndarray:
    from tifffile import PHOTOMETRIC

    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None and not indices:
        array, axes = (page.colormap.T >> 8).astype(np.uint8)[array], axes + "S"
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        array = ~array
    # A stack of three or four B-scans is often stored as the separate planes of one colour picture.
    if axes.endswith("S"):
        array = grey(array)
    if sum(n > 1 for n in array.shape[:-2]) > 1:
        raise UserError(f"This TIFF has the axes {axes}; save one channel and one time point.")
    return array.reshape(-1, *array.shape[-2:])
