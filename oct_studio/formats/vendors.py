"""Heidelberg `.e2e` and Topcon `.fda` and `.fds`, through OCT-Converter.

That library loads an OpenCV with a Qt of its own, which would break the window, so it runs in a child process.
"""

import importlib.util
import json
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
from oct_studio.formats.common import Items, described, details

MAGIC = (b"CMDb", b"E2EMulti", b"FOCT")
_TIMEOUT_S = 600


def items(path: Path) -> Items:
    if importlib.util.find_spec("oct_converter") is None:
        raise UserError("Reading .e2e, .fda and .fds files needs OCT Studio's vendors extra: pip install '.[vendors]'.")
    about = path.stat()
    return _decoded(path.resolve(), about.st_size, about.st_mtime_ns)


@lru_cache(maxsize=1)
def _decoded(path: Path, size: int, modified: int) -> Items:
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
