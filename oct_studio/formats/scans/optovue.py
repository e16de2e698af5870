"""Optovue raw exports (`.OCT`). They have no header: a `.txt` file beside one describes it, or else its size does."""

import datetime
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam, Scan
from oct_studio.core.limits import check_size
from oct_studio.formats.scans.common import described, details

_USUAL_AXIAL_UM = 3.071
#: (frames, A-scans, depth) of 3D Disc, Angio, HD Angio and 3D Widefield, and how many frames form the raster.
_PROTOCOLS = {(106, 513, 768): 101, (304, 304, 640): 304, (400, 400, 640): 400, (323, 320, 768): 320}
_EYE = re.compile(r"(?<![A-Za-z])O[DS](?![A-Za-z])")
_NUMBER = re.compile(r"^(\w[\w ]{0,40}?) *= *(\d{1,9}(?:[.,]\d+)?)", re.MULTILINE)
_MAX_TEXT_BYTES = 2**20
Values = dict[str, float]


def read(path: Path) -> Exam:
    text, size = _description(path), path.stat().st_size
    if "cornea step" in text.lower():
        raise UserError("This is a scan of the anterior segment. OCT Studio reads scans of the retina.")
    general, step = _parse(text)
    depth, ascans = int(general.get("oct window height", 0)), int(step.get("xy scan length", 0))
    scale: dict[str, float | None] = {}
    if depth and ascans:
        bscans = int(step["xy scan usage"])
        check_size((bscans, depth, ascans), 4)
        shape = (size // (4 * ascans * depth), ascans, depth)
        if 4 * np.prod(shape) != size or shape[0] < max(bscans, general.get("frames per data group", 0)):
            raise UserError(f"Its {size:,} bytes do not fit its .txt file. It is cut short, or of another kind.")
        scale = {
            "axial_um": 1000 * general.get("scan depth", 0) / depth or None,
            "lateral_um": 1000 * step.get("xy scan size1", 0) / ascans or None,
            "bscan_um": 1000 * step.get("xy scan interval1", 0) or None,
        }
    else:
        shape, bscans = next((known for known in _PROTOCOLS.items() if 4 * np.prod(known[0]) == size), ((0, 0, 0), 0))
        if not bscans:
            raise UserError(f"No known Optovue cube has {size:,} bytes. The file is cut short, or of another kind.")
    assumed = () if scale.get("axial_um") else ("axial_um",)
    scale["axial_um"] = scale.get("axial_um") or _USUAL_AXIAL_UM
    pixels = _read_frames(path, shape)
    exam = described(Scan.bare(pixels[:bscans]), _details(path, text), assumed, **scale)
    if len(pixels) > bscans:
        extra = Scan.bare(pixels[bscans:])
        exam.scans += described(extra, None, assumed, axial_um=scale["axial_um"], pattern="line").scans
    return exam


def _read_frames(path: Path, shape: tuple[int, int, int]) -> np.ndarray:
    """Frames are stored an A-scan at a time, from the bottom up."""
    frames, ascans, depth = shape
    check_size(shape, 4)
    pixels = np.empty((frames, depth, ascans), np.float32)
    with path.open("rb") as file:
        for bscan in pixels:
            bscan[::-1] = np.frombuffer(file.read(bscan.nbytes), "<f4").reshape(ascans, depth).T
    return pixels


def _description(path: Path) -> str:
    for suffix in (".txt", ".TXT"):
        with suppress(OSError), path.with_suffix(suffix).open("rb") as file:
            return file.read(_MAX_TEXT_BYTES).decode("latin-1")
    return ""


def _parse(text: str) -> tuple[Values, Values]:
    """The numbers of the whole file, and those of the step that has most B-scans, by their names in lower case."""
    general: Values = {}
    steps: list[Values] = []
    for name, number in _NUMBER.findall(text.lower()):
        if name == "xy scan length":
            steps.append({"xy scan usage": 0})
        (steps[-1] if steps and name.startswith("xy scan") else general)[name] = float(number.replace(",", "."))
    return general, max(steps, key=lambda step: step["xy scan usage"], default={})


def _details(path: Path, text: str) -> Details:
    eyes = set(re.findall(r"Eye Scanned[ \t]*=[ \t]*(O[DS])", text) or _EYE.findall(path.stem))
    examined = None
    if stamp := re.search(r"(\d{4})-(\d\d?)-(\d\d?)_\d\d?\D\d\d?\D\d", path.stem):  # A birth date has no time.
        with suppress(ValueError):
            examined = datetime.date(*map(int, stamp.groups()))
    return details("Optovue", eyes.pop() if len(eyes) == 1 else None, examined=examined)
