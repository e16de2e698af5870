"""A folder of B-scan images, in natural order, perhaps with a localizer and a JSON list of positions."""

import json
import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.facts import Facts
from oct_studio.core.geometry import Circle, Geometry, Line, Point, ScanPath
from oct_studio.core.limits import MAX_TEXT_BYTES, check_size
from oct_studio.formats.scans import images, picture_stacks
from oct_studio.formats.scans.common import Item
from oct_studio.formats.scans.picture_export import bscan_panel

_LOCALIZER = re.compile(r"(?<![a-z])(slo|locali[sz]er|fundus|en[ _-]?face)(?![a-z])", re.IGNORECASE)
_POSITIONS = ("locations.json", "positions.json")


def files(folder: Path) -> list[Path]:
    """What is in a folder and not hidden, in natural order."""
    from natsort import natsorted

    return natsorted((path for path in folder.iterdir() if not path.name.startswith(".")), lambda p: p.stem.lower())


def pictures(folder: Path) -> list[Path]:
    paths = [path for path in files(folder) if path.suffix.lower() in images.SUFFIXES]
    if not paths:
        raise UserError("This folder holds no B-scan images (PNG, JPEG, BMP or TIFF).")
    return paths


def items(paths: list[Path], facts: Facts) -> list[Item]:
    """The scans that the pictures among a folder's files make: one of them all, if a file lists their positions."""
    candidates = [path for path in paths if path.suffix.lower() in images.SUFFIXES]
    bscans = [path for path in candidates if not is_localizer(path)]
    positions = next((path for path in paths if path.name.lower() in _POSITIONS), None)
    if positions and bscans:
        localizers = [path for path in candidates if is_localizer(path)][:1]
        return [Item(partial(_read_placed, bscans, positions, localizers), (*bscans, positions, *localizers))]
    return [
        Item(partial(_read_stack, stack), tuple(stack))
        if len(stack) > 1
        else Item(partial(images.read, stack[0], facts), tuple(stack), stack[0])
        for stack in picture_stacks.group(bscans, facts)
    ]


def is_localizer(picture: Path) -> bool:
    return bool(_LOCALIZER.search(picture.stem))


def _read_stack(bscans: list[Path]) -> Exam:
    picture_stacks.check_numbering(bscans)
    return Exam([Scan.bare(bscan_panel(images.stack(bscans)))])


def _read_placed(bscans: list[Path], positions: Path, localizers: list[Path]) -> Exam:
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
