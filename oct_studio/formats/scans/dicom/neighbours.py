"""The DICOM files near a scan, among which are its localizer and its lines. Only their first bytes are read."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

#: How many sibling folders are looked into, and how many files in all.
_MAX_SIBLINGS, _MAX_FILES = 200, 20_000
#: The SOP class and instance in the file meta information, which is always explicit and little-endian.
_UIDS = re.compile(rb"\x02\0\x02\0UI..([\d.]+)\0?\x02\0\x03\0UI..([\d.]+)", re.DOTALL)
_DICOM_NAME = re.compile(r"[^.]+|.+\.(dcm|dicom|\d+)", re.IGNORECASE)


class Neighbour(NamedTuple):
    path: Path
    sop_class: str
    uid: str


def around(folder: Path) -> list[Neighbour]:
    """Those in a folder and then in its siblings, nearest by name first."""
    nearby: list[Neighbour] = []
    left = _MAX_FILES
    for one in _with_siblings(folder):
        with suppress(OSError):
            names = tuple(sorted(os.listdir(one))[:left])  # noqa: PTH208 (Paths cost more than the listing.)
            nearby += _in_folder(one, names, (Path.cwd(), one.stat().st_mtime_ns))
            if not (left := left - len(names)):
                break
    return nearby


def further_around(folder: Path) -> Iterator[Neighbour]:
    """Those anywhere under a folder and then under its parent, as far as the limit on files goes."""
    left = _MAX_FILES
    for top in (folder, folder.parent):
        for parent, folders, names in os.walk(top):
            folders[:] = sorted(name for name in folders if name[0] != "." and Path(parent, name) != folder)
            yield from among(Path(parent, name) for name in names if _DICOM_NAME.fullmatch(name))
            if (left := left - 1 - len(names)) < 0:
                return


def among(paths: Iterable[Path]) -> list[Neighbour]:
    neighbours = []
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                with path.open("rb") as file:
                    start = file.read(400)
                if start[128:132] == b"DICM" and (uids := _UIDS.search(start, 132)):
                    neighbours.append(Neighbour(path, uids[1].decode(), uids[2].decode()))
    return neighbours


@lru_cache(maxsize=4 * _MAX_SIBLINGS)
def _in_folder(folder: Path, names: tuple[str, ...], stamp: object) -> list[Neighbour]:
    return among(folder / name for name in names)


def _with_siblings(folder: Path) -> Iterator[Path]:
    yield folder
    here = folder.resolve() if folder.name in ("", "..") else folder
    with suppress(OSError, ValueError):
        names = sorted(entry.name for entry in os.scandir(here.parent) if entry.is_dir())
        place = names.index(here.name)
        for _, name in sorted(enumerate(names), key=lambda named: abs(named[0] - place))[1 : 1 + _MAX_SIBLINGS]:
            yield here.parent / name
