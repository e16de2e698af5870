"""A folder of B-scan images, in natural order, perhaps with a localizer and a JSON list of positions."""

import itertools
import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.geometry import Circle, Geometry, Line, Point, ScanPath
from oct_studio.core.limits import MAX_TEXT_BYTES, check_size
from oct_studio.formats.scans import images
from oct_studio.formats.scans.picture_export import bscan_panel

_LOCALIZER = re.compile(r"(?<![a-z])(slo|locali[sz]er|fundus)(?![a-z])", re.IGNORECASE)
_COPY = r" \(\d+\)|[ _-]+copy.*"
_POSITIONS = ("locations.json", "positions.json")


def files(folder: Path) -> list[Path]:
    """What is in a folder and not hidden, in natural order."""
    from natsort import natsorted

    return natsorted((path for path in folder.iterdir() if not path.name.startswith(".")), lambda p: p.stem.lower())


def pictures(folder: Path) -> list[Path]:
    found = [path for path in files(folder) if path.suffix.lower() in images.SUFFIXES]
    if not found:
        raise UserError("This folder holds no B-scan images (PNG, JPEG, BMP or TIFF).")
    return found


def read(folder: Path) -> Exam:
    found = pictures(folder)
    bscans = [path for path in found if not _LOCALIZER.search(path.stem)] or found
    localizers = [path for path in found if path not in bscans]
    positions = next((path for path in folder.iterdir() if path.name.lower() in _POSITIONS), None)
    if positions is None:
        _check_numbering(bscans)
        return Exam([Scan.bare(bscan_panel(images.stack(bscans)))])

    paths = _read_positions(positions)
    if len(paths) != len(bscans):
        raise UserError(f"{positions.name} lists {len(paths)} positions, but there are {len(bscans)} B-scans.")
    by_shape: dict[tuple[int, ...], list[tuple[np.ndarray, ScanPath]]] = {}
    for picture, path in zip(bscans, paths, strict=True):
        bscan = images.read_one(picture)
        check_size((len(bscans), *bscan.shape), bscan.itemsize)
        by_shape.setdefault((*bscan.shape, bscan.itemsize), []).append((bscan, path))
    scans = []
    for (_, ascans, _), members in by_shape.items():
        geometry = Geometry(tuple(path for _, path in members), ascans, placed=True, origins={"pattern": "read"})
        scans.append(Scan(np.stack([bscan for bscan, _ in members]), geometry))
    return Exam(scans, localizer=images.read_localizer(localizers[0]) if localizers else None)


def _check_numbering(bscans: list[Path]) -> None:
    """A lost or doubled B-scan would shift all that follow it. Numbers that are mostly irregular say nothing."""
    for before, after in itertools.pairwise(bscans):
        if after.stem == before.stem or re.fullmatch(re.escape(before.stem) + _COPY, after.stem, re.IGNORECASE):
            raise UserError(f"{before.name} and {after.name} seem to be the same B-scan. Remove one.")
    numbers = [[int(digits) for digits in re.findall(r"\d{1,9}", path.stem)] for path in bscans]
    if len({len(found) for found in numbers}) > 1:
        return
    for steps in np.diff(numbers, axis=0).T:
        if (steps == 1).sum() >= max(0.8 * len(steps), 5) and (steps > 1).any():
            raise UserError(f"A B-scan is missing after {bscans[int(np.argmax(steps > 1))].name}.")


def _read_positions(path: Path) -> list[ScanPath]:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise UserError(f"{path.name} is too large to be a list of positions.")
    try:
        return [_path(record) for record in json.loads(path.read_bytes())]
    except KeyError as error:
        raise UserError(f"A position in {path.name} has no {error}.") from error
    except (ValueError, TypeError) as error:
        raise UserError(f"{path.name} is not a list of positions: {plain(error)}") from error


def _path(record: dict[str, Any]) -> ScanPath:
    if "radius" not in record:
        return Line(_point(record["start"]), _point(record["end"]))
    centre = _point(record["center"] if "center" in record else record["centre"])
    return Circle.through_superior(centre, float(record["radius"]), math.degrees(float(record["start_angle"])))


def _point(record: dict[str, Any]) -> Point:
    return float(record["x"]), float(record["y"])
