"""Zeiss Cirrus raw exports (`.img`). They have no header: the name gives the protocol, the eye, a code and a date."""

import datetime
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam, Scan
from oct_studio.core.limits import check_size
from oct_studio.core.parsing import parse_dates
from oct_studio.formats.scans.common import described, details

_DEVICE = "Zeiss Cirrus"
_DEPTH, _DEPTH_UM, _SIDE_UM = 1024, 2000, 6000
#: (B-scans, A-scans) of each protocol, by its name without spaces.
_CUBES = {"opticdisccube200x200": (200, 200), "macularcube200x200": (200, 200), "macularcube512x128": (128, 512)}
_LINES = ((5, 1024), (5, 4096), (21, 1024))
_HIDEF = (2, 1024)
_ANTERIOR = re.compile("anterior|cornea|angle|pachym")
_NAME = re.compile(
    r"(?P<id>.+)_(?P<protocol>[^_]+)_(?P<date>\d{1,2}-\d{1,2}-\d{4})_[\d-]+_(?P<eye>OD|OS)_sn\d+_?(?P<part>.*)",
    re.IGNORECASE,
)
_STATED_SHAPE = re.compile(r"(\d+)x(\d+)x(\d+)")


def read(path: Path) -> Exam:
    size, name = path.stat().st_size, _NAME.match(path.stem)
    protocol = re.sub(r"[\s_]", "", name["protocol"] if name else path.stem).lower()
    if _ANTERIOR.search(protocol):
        raise UserError("This is a scan of the anterior segment. OCT Studio reads scans of the retina.")
    about = _details(path, name) if name else details(_DEVICE)
    if stated := _STATED_SHAPE.search(path.stem):
        return Exam([_read_scan(path, *map(int, stated.groups()))], about if name else Details())
    is_hidef = name is not None and name["part"].lower() == "hidef"
    if is_hidef or re.search(r"\dline", protocol):
        bscans, ascans = _shape_of_size(size, (_HIDEF,) if is_hidef else _LINES)
        return described(_read_scan(path, bscans, _DEPTH, ascans), about, axial_um=_DEPTH_UM / _DEPTH, pattern="line")
    named = next((shape for cube, shape in _CUBES.items() if cube in protocol), None)
    bscans, ascans = _shape_of_size(size, (named,) if named else tuple(_CUBES.values()))
    scale = {"axial_um": _DEPTH_UM / _DEPTH, "lateral_um": _SIDE_UM / ascans, "bscan_um": _SIDE_UM / bscans}
    assumed = ("first_bscan",) if named else ("first_bscan", "pattern", *scale)
    scan = _read_scan(path, bscans, _DEPTH, ascans)
    return described(scan, about, assumed, pattern="raster", first_bscan="superior", **scale)


def _shape_of_size(size: int, shapes: tuple[tuple[int, int], ...]) -> tuple[int, int]:
    for bscans, ascans in shapes:
        if bscans * _DEPTH * ascans == size:
            return bscans, ascans
    raise UserError(
        f"Neither its name nor its {size:,} bytes tell its shape: it is cut short, or of another kind. "
        "Put its B-scans, depth and A-scans in its name, as in scan_10x1024x512.img."
    )


def _read_scan(path: Path, *shape: int) -> Scan:
    check_size(shape)
    if path.stat().st_size != np.prod(shape):
        raise UserError(f"It has {path.stat().st_size:,} bytes, not the {np.prod(shape):,} of the shape in its name.")
    pixels = np.empty(shape, np.uint8)
    with path.open("rb") as file:
        for bscan in pixels.reshape(len(pixels), -1):
            stored = np.frombuffer(file.read(bscan.size), np.uint8)
            if bscan.size % 8:
                bscan[:] = stored[::-1]
            else:  # Both axes are reversed, which is quicker eight bytes at a time.
                bscan.view("<u8")[:] = stored.view(">u8")[::-1]
    return Scan.bare(pixels)


def _details(path: Path, name: re.Match) -> Details:
    """A site writes its dates month first or day first, so any one name in the folder may settle the order."""
    others = {other["date"] for file in path.parent.iterdir() if (other := _NAME.match(file.name))}
    for dates in ([name["date"], *sorted(others)], [name["date"]]):
        with suppress(UserError):
            return details(_DEVICE, name["eye"], name["id"], datetime.date.fromisoformat(parse_dates(dates)[0]))
    note = f"No name in its folder shows whether {name['date']} has the month or the day first. State the date."
    return replace(details(_DEVICE, name["eye"], name["id"]), notes=(note,))


def why_not_needed(path: Path) -> str | None:
    """Cirrus exports each scan as several files. The reason to pass over this one, if another stands for the scan."""
    if name := _NAME.match(path.stem):
        start = path.stem[: name.start("part")]
        for part in ("cube_z", "cube_raw"):
            if name["part"].lower() == part:
                return None
            for best in (path.with_name(f"{start}{part}{suffix}") for suffix in (".img", ".IMG")):
                if best.is_file():
                    return f"It belongs to the scan in {best.name}, which is used."
    return None
