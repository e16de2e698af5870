"""Optovue raw exports (`.OCT`). They have no header: the size gives the protocol."""

import re
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan
from oct_studio.formats.scans.common import described, details

_AXIAL_UM = 3.071
#: (frames, A-scans, depth) of 3D Disc, Angio, HD Angio and 3D Widefield, and how many frames form the raster.
_PROTOCOLS = {(106, 513, 768): 101, (304, 304, 640): 304, (400, 400, 640): 400, (323, 320, 768): 320}
_EYE = re.compile(r"(?<![A-Za-z])O[DS](?![A-Za-z])")


def read(path: Path) -> Exam:
    size = path.stat().st_size
    shape = next((shape for shape in _PROTOCOLS if 4 * np.prod(shape) == size), None)
    if shape is None:
        raise UserError(f"No known Optovue cube has {size:,} bytes. The file is cut short, or of another kind.")
    frames = np.rot90(np.fromfile(path, "<f4").reshape(shape), axes=(1, 2))
    eyes = set(_EYE.findall(path.stem))
    about = details("Optovue", eyes.pop() if len(eyes) == 1 else None)
    raster, extra = (np.ascontiguousarray(part) for part in np.split(frames, [_PROTOCOLS[shape]]))
    exam = described(Scan.bare(raster), about, axial_um=_AXIAL_UM)
    if len(extra):
        exam.scans += described(Scan.bare(extra), axial_um=_AXIAL_UM, pattern="line").scans
    return exam
