"""A folder of B-scan images, in natural order, perhaps with a localizer and a JSON list of positions."""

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
from oct_studio.formats import images

_LOCALIZER = re.compile(r"(?<![a-z])(slo|locali[sz]er|fundus)(?![a-z])", re.IGNORECASE)
_POSITIONS = ("locations.json", "positions.json")


def read(folder: Path) -> Exam:
    from natsort import natsorted

    files = natsorted(
        (path for path in folder.iterdir() if not path.name.startswith(".")), lambda path: path.stem.lower()
    )
    pictures = [path for path in files if path.suffix.lower() in images.SUFFIXES]
    if not pictures:
        raise UserError("This folder holds no B-scan images (PNG, JPEG, BMP or TIFF).")
    localizers = [path for path in pictures if _LOCALIZER.search(path.stem)]
    if len(localizers) == len(pictures):
        localizers = []
    pictures = [path for path in pictures if path not in localizers]
    positions = next((path for path in files if path.name.lower() in _POSITIONS), None)
    if positions is None:
        return Exam([Scan.bare(_stack(pictures))])

    paths = _read_positions(positions)
    if len(paths) != len(pictures):
        raise UserError(f"{positions.name} lists {len(paths)} positions, but there are {len(pictures)} B-scans.")
    by_shape: dict[tuple[int, ...], list[tuple[np.ndarray, ScanPath]]] = {}
    for picture, path in zip(pictures, paths, strict=True):
        bscan = _read_one(picture)
        check_size((len(pictures), *bscan.shape), bscan.itemsize)
        by_shape.setdefault((*bscan.shape, bscan.itemsize), []).append((bscan, path))
    scans = []
    for (_, ascans, _), members in by_shape.items():
        geometry = Geometry(tuple(path for _, path in members), ascans, placed=True, origins={"pattern": "read"})
        scans.append(Scan(np.stack([bscan for bscan, _ in members]), geometry))
    return Exam(scans, localizer=Scan.bare(_read_one(localizers[0])[None]).grey(0) if localizers else None)


def _read_one(path: Path) -> np.ndarray:
    try:
        pages = images.read_pages(path)
    except Exception as error:
        raise UserError(f"{path.name} cannot be read: {plain(error)}") from error
    if len(pages) > 1:
        raise UserError(f"{path.name} has {len(pages)} pages. Open it by itself.")
    return pages[0]


def _stack(pictures: list[Path]) -> np.ndarray:
    first = _read_one(pictures[0])
    check_size((len(pictures), *first.shape), first.itemsize)
    pixels = np.empty((len(pictures), *first.shape), first.dtype)
    for i, picture in enumerate(pictures):
        bscan = _read_one(picture) if i else first
        if bscan.shape != first.shape or bscan.dtype != first.dtype:
            raise UserError(
                f"These images are not one scan: {pictures[0].name} is {_describe(first)}, "
                f"but {picture.name} is {_describe(bscan)}."
            )
        pixels[i] = bscan
    return pixels


def _describe(image: np.ndarray) -> str:
    return f"{image.shape[1]} x {image.shape[0]} at {8 * image.itemsize} bits"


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
