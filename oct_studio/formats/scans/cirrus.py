"""Zeiss Cirrus raw exports (`.img`). They have no header: the size gives the shape, and the name the rest."""

import datetime
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan
from oct_studio.formats.scans.common import described, details

_DEPTH, _DEPTH_UM, _SIDE_UM = 1024, 2000, 6000
_CUBES = {(200, 200): "opticdisccube200x200", (128, 512): "macularcube512x128"}
_LINES = ((5, 1024), (5, 4096), (21, 1024))
_NAME = re.compile(
    r"(?P<id>.+)_(?P<protocol>[^_]+)_(\d{1,2})-(\d{1,2})-(\d{4})_[\d-]+_(?P<eye>OD|OS)_sn\d+", re.IGNORECASE
)


def read(path: Path) -> Exam:
    size = path.stat().st_size
    shape = next((s for s in (*_CUBES, *_LINES) if s[0] * _DEPTH * s[1] == size), None)
    name = _NAME.match(path.name)
    protocol = re.sub(r"\s", "", name["protocol"]).lower() if name else ""
    if shape is None or (protocol in _CUBES.values() and protocol != _CUBES.get(shape)):
        raise UserError(f"No Cirrus scan of this kind has {size:,} bytes. The file is cut short, or of another kind.")
    pixels = np.fromfile(path, np.uint8).reshape(shape[0], _DEPTH, shape[1])[:, ::-1, ::-1]
    about = details("Zeiss Cirrus", name["eye"], name["id"], _date(name)) if name else details("Zeiss Cirrus")
    scan = Scan.bare(np.ascontiguousarray(pixels))
    if shape in _LINES:
        return described(scan, about, axial_um=_DEPTH_UM / _DEPTH, pattern="line")
    scale = {"axial_um": _DEPTH_UM / _DEPTH, "lateral_um": _SIDE_UM / shape[1], "bscan_um": _SIDE_UM / shape[0]}
    assumed = ("first_bscan",) if protocol == _CUBES[shape] else ("first_bscan", *scale)
    return described(scan, about, assumed, pattern="raster", first_bscan="superior", **scale)


def _date(name: re.Match) -> datetime.date | None:
    """Sites write it month first or day first, so it is known only where just one of those is a date."""
    first, second, year = map(int, name.group(3, 4, 5))
    dates = set()
    for month, day in ((first, second), (second, first)):
        with suppress(ValueError):
            dates.add(datetime.date(year, month, day))
    return dates.pop() if len(dates) == 1 else None
