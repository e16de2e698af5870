"""Heidelberg `.e2e` and Topcon `.fda` and `.fds`, through OCT-Converter.

That library loads an OpenCV with a Qt of its own, which would break the window, so it runs in a child process.
"""

import importlib.util
import json
import struct
import subprocess
import sys
import tempfile
from datetime import date
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan
from oct_studio.formats.scans.common import Item, described, details

MAGIC = (b"CMDb", b"E2EMulti", b"FOCT")
_TIMEOUT_S = 600
_E2E_ENTRY, _E2E_CHUNK, _E2E_IMAGE = struct.Struct("<2I36x"), struct.Struct("<32x3I4xH2xI"), 2**30


def items(path: Path) -> list[Item]:
    if importlib.util.find_spec("oct_converter") is None:
        raise UserError("Reading .e2e, .fda and .fds files needs OCT Studio's vendors extra: pip install '.[vendors]'.")
    about = path.stat()
    decoded = partial(_decoded, path.resolve(), about.st_size, about.st_mtime_ns)
    return [Item(partial(lambda number: decoded()[number](), number)) for number in range(_count(path))]


def _count(path: Path) -> int:
    """A Topcon file holds one scan, and an `.e2e` one for each series with B-scans. This decodes none of them."""
    with path.open("rb") as file:

        def at(place: int, size: int) -> bytes:
            file.seek(skipped + place)
            return file.read(size)

        start = file.read(8)
        if start.startswith(b"FOCT"):
            return 1
        skipped, series, seen = 64 * (start == b"E2EMulti"), set(), set()
        (directory,) = struct.unpack("<40xI", at(36, 44))
        while directory:
            if directory in seen:
                raise ValueError("its directory loops")
            seen.add(directory)
            count, earlier = struct.unpack("<36xI4xI", at(directory, 48))
            for entry, chunk in _E2E_ENTRY.iter_unpack(at(directory + 52, min(count, 2**16) * _E2E_ENTRY.size)):
                if chunk > entry and len(header := at(chunk, _E2E_CHUNK.size)) == _E2E_CHUNK.size:
                    *name, is_bscan, kind = _E2E_CHUNK.unpack(header)
                    if is_bscan == 1 and kind == _E2E_IMAGE:
                        series.add(tuple(name))
            directory = earlier
    return len(series)


@lru_cache(maxsize=1)
def _decoded(path: Path, size: int, modified: int) -> list[Any]:
    """The last file is remembered, since its exams are read one after another."""
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, "-P", str(Path(__file__).with_name("vendors_child.py")), str(path), folder]
        child = subprocess.run(words, capture_output=True, timeout=_TIMEOUT_S)
        if child.returncode:
            reason = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise UserError(f"It is damaged, or of a kind that OCT-Converter cannot read ({reason[:160]}).")
        records = json.loads((Path(folder) / "scans.json").read_bytes())
        return [partial(_exam, np.load(Path(folder) / f"{i}.npy"), record) for i, record in enumerate(records)]


def _exam(pixels: np.ndarray, record: dict[str, Any]) -> Exam:
    if record["problem"]:
        raise UserError(record["problem"])
    examined = record["date"] and date.fromisoformat(record["date"])
    about = details(record["device"], record["eye"], record["patient"], examined)
    return described(Scan.bare(pixels), about, **record["facts"])
