"""Topcon exports: `.fda`, whose B-scans are JPEG 2000, and `.fds`, whose B-scans are raw."""

import datetime
import math
import struct
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam, Scan
from oct_studio.core.geometry import Geometry, Line, Origin, ScanPath, directions
from oct_studio.core.tissues import Tissue, top_of
from oct_studio.formats.scans.common import (
    ALL_READ,
    add_device_lines,
    described,
    details,
    no_lines,
    text_of,
    with_quality,
)
from oct_studio.formats.scans.topcon_chunks import Chunks

_LINE, _CIRCLE, _RASTER, _RADIAL, _VERTICAL_RASTER = 0, 1, 2, 3, 6
_ANTERIOR = b"FOCTFAA"
#: The tissue that begins at each line. Where a file has both families, the later one here wins.
_LINES = {
    "RETINA_1": Tissue.RNFL,
    "RETINA_3": Tissue.RPE,
    "RETINA_4": Tissue.CHOROID,
    "MULTILAYERS_1": Tissue.RNFL,
    "MULTILAYERS_2": Tissue.GCC,
    "MULTILAYERS_4": Tissue.RETINA,
    "MULTILAYERS_6": Tissue.RPE,
    "MULTILAYERS_7": Tissue.CHOROID,
    "MULTILAYERS_10": Tissue.LAMINA,
}
#: A line's name, number type, A-scans and B-scans.
_LINE_HEADER = struct.Struct("<20sH2I4x")
#: Other readers disagree on whether a circle's size is its diameter or its radius. Under this it must be the radius.
_LEAST_DIAMETER_MM = 2.1


def read(path: Path) -> Exam:
    with path.open("rb") as file:
        if file.read(len(_ANTERIOR)) == _ANTERIOR:
            raise UserError("This is a scan of the anterior segment. OCT Studio reads scans of the retina.")
        chunks = Chunks(file)
        mode, pixels = chunks.bscans()
        lines, lines_bscans = _read_lines(chunks, pixels.shape)
        about, size = _details(chunks), _size(chunks)
        is_whole = lines_bscans <= len(pixels)
        if not is_whole:
            note = f"It holds {len(pixels)} of the scan's {lines_bscans} B-scans, so its places and lines are not used."
            about = replace(about, notes=(*about.notes, note))
        can_be_placed = is_whole and mode in (_LINE, _RASTER, _RADIAL, _VERTICAL_RASTER)
        photograph = chunks.photograph() if can_be_placed else None
    exam = _exam(Scan.bare(pixels), mode if is_whole else _LINE, size, about, photograph)
    add_device_lines(exam.scans[0], _in_order_of(pixels, lines), "Topcon")
    return exam


def _size(chunks: Chunks) -> tuple[float | None, float | None, float | None]:
    """The scan's width and height on the fundus, and a pixel's depth, in µm."""
    fields = chunks.unpack("@PARAM_SCAN_04", "<12x3d") or chunks.unpack("@PARAM_SCAN_02", "<21x3d") or (0, 0, 0)
    width, height = (1000 * mm if 0.1 < mm < 50 else None for mm in fields[:2])
    return width, height, fields[2] if 0.1 < fields[2] < 100 else None


def _exam(
    scan: Scan,
    mode: int,
    size: tuple[float | None, float | None, float | None],
    about: Details,
    photograph: tuple[np.ndarray, tuple[int, ...]] | None,
) -> Exam:
    (bscans, _, ascans), (width_um, height_um, axial_um) = scan.shape, size
    if mode == _CIRCLE:  # No source says which way it runs, so the user must.
        is_radius = width_um is not None and width_um < 1000 * _LEAST_DIAMETER_MM
        lateral_um = width_um and math.pi * width_um * (2 if is_radius else 1) / ascans
        assumed = ("lateral_um",) if is_radius else ()
        return described(scan, about, assumed, pattern="circle", axial_um=axial_um, lateral_um=lateral_um)
    if photograph and (paths := _paths(mode, bscans, photograph[1])):
        scan.geometry = _placed(mode, paths, ascans, size)
        return Exam([scan], about, photograph[0])
    if mode in (_RADIAL, _VERTICAL_RASTER) and bscans > 1:
        box = (ascans // 2,) * 3 + (0,) if mode == _RADIAL else (0, 0, ascans, ascans)
        scan.geometry = _placed(mode, _paths(mode, bscans, box), ascans, size)
        return Exam([scan], about)
    lateral_um = width_um and width_um / ascans
    if mode != _RASTER or bscans == 1:
        return described(scan, about, pattern="line", axial_um=axial_um, lateral_um=lateral_um)
    scale = {"axial_um": axial_um, "lateral_um": lateral_um, "bscan_um": height_um and height_um / bscans}
    return described(scan, about, (), pattern="raster", first_bscan="superior", **scale)


def _paths(mode: int, bscans: int, box: tuple[int, ...]) -> tuple[ScanPath, ...]:
    """B-scans within a box or a circle on the photograph. There are none if the box is not of the mode's kind."""
    left, top, right, bottom = map(float, box)
    shares = ((np.arange(bscans) + 0.5) / bscans).tolist()
    if mode == _RADIAL:
        reach = (right * directions(-np.arange(bscans) * 180 / bscans)).tolist()
        return tuple(Line((left + x, top + y), (left - x, top - y)) for x, y in reach) if right and not bottom else ()
    if mode == _LINE:
        return (Line((left, top), (right, bottom)),) * bscans if bottom and (left, top) != (right, bottom) else ()
    if right <= left or bottom <= top:
        return ()
    if mode == _RASTER:
        return tuple(Line((left, y), (right, y)) for y in (top + share * (bottom - top) for share in shares))
    return tuple(Line((x, top), (x, bottom)) for x in (left + share * (right - left) for share in shares))


def _placed(
    mode: int, paths: tuple[ScanPath, ...], ascans: int, size: tuple[float | None, float | None, float | None]
) -> Geometry:
    width_um, height_um, axial_um = size
    # One other reader gives the order of radials and of vertical B-scans, and no real file has confirmed it.
    direction: Origin = "assumed" if mode in (_RADIAL, _VERTICAL_RASTER) else "read"
    geometry = Geometry(paths, ascans, axial_um, placed=True, origins=ALL_READ | {"direction": direction})
    along = width_um and width_um / (ascans * float(np.hypot(*geometry.step())))
    if geometry.pattern != "raster":
        return replace(geometry, unit_um=(along, along))
    gap = float(np.hypot(*(geometry.line_ends[1, 0] - geometry.line_ends[0, 0])))
    across = height_um and height_um / (gap * len(paths))
    return replace(geometry, unit_um=(across, along) if mode == _VERTICAL_RASTER else (along, across))


def _read_lines(chunks: Chunks, shape: tuple[int, ...]) -> tuple[np.ndarray, int]:
    """The lines that fit the pixels, in rows from the top, and how many B-scans the file's lines are of."""
    bscans, depth, ascans = shape
    lines, most_bscans, stored = no_lines(bscans, ascans), 0, {}
    for number in range(chunks.count("@CONTOUR_INFO")):
        header = chunks.read("@CONTOUR_INFO", _LINE_HEADER.size, number)
        name, is_float, width, count = _LINE_HEADER.unpack(header)
        if text_of(name) in _LINES and width == ascans:
            most_bscans = max(most_bscans, count)
            if count == bscans:
                stored[text_of(name)] = number, np.dtype("<f8" if is_float else "<u2")
    for name, tissue in _LINES.items():
        if name in stored:
            number, dtype = stored[name]
            content = chunks.read("@CONTOUR_INFO", _LINE_HEADER.size + bscans * ascans * dtype.itemsize, number)
            heights = np.frombuffer(content, dtype, bscans * ascans, _LINE_HEADER.size).reshape(bscans, ascans)
            lines[:, top_of(tissue)] = depth - np.clip(heights, 0, depth)
    return lines, most_bscans


def _in_order_of(pixels: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """The lines in the order of the B-scans.

    Other readers take them to be stored last first, but a real file has them in order. The ILM shows which it is.
    """
    depth, sampled = pixels.shape[1], np.s_[:: max(1, len(pixels) // 16)]

    def contrast(ilm: np.ndarray) -> float:
        rows = np.nan_to_num(ilm[sampled, None]).astype(int)
        above, below = (np.take_along_axis(pixels[sampled], (rows + step).clip(0, depth - 1), 1) for step in (-3, 2))
        return float(below.mean() - above.mean())

    return lines if contrast(lines[:, 0]) > contrast(lines[::-1, 0]) else lines[::-1]


def _details(chunks: Chunks) -> Details:
    def date(year: int, month: int, day: int) -> datetime.date | None:
        with suppress(ValueError):
            return datetime.date(year, month, day)
        return None

    eye, *examined = chunks.unpack("@CAPTURE_INFO_02", "<B105x3H") or chunks.unpack("@CAPTURE_INFO", "<B3H") or (2,)
    code, *born = chunks.unpack("@PATIENT_INFO_02", "<32s73x3H") or (b"", 0, 0, 0)
    model = next(filter(None, (text_of(chunks.read(f"@HW_INFO_0{version}", 16)) for version in (3, 2, 1))), "")
    eye_name = {0: "OD", 1: "OS"}.get(eye)
    about = details(f"Topcon {model}".strip(), eye_name, text_of(code), date(*examined or (0, 0, 0)), date(*born))
    if chunks.count("@PATIENT_INFO_03") and not about.patient:
        about = replace(about, notes=("The patient's code and birth date are encrypted, and were not read.",))
    (quality,) = chunks.unpack("@FAST_Q2_INFO", "<16xf") or (0,)
    return with_quality(about, quality if 0 < quality < 1000 else None, "TopQ image quality")
