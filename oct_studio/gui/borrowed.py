"""Data that our dependencies hold, read without importing them, which would double the window's start-up."""

import importlib.util
from functools import cache
from pathlib import Path

import numpy as np


def folder_of(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent


@cache
def turbo() -> np.ndarray:
    """The colours of thickness maps, uint8 `(256, 3)`."""
    shares = np.loadtxt(folder_of("pyqtgraph") / "colors" / "maps" / "turbo.csv", delimiter=",", comments=";")
    return np.rint(255 * shares).astype(np.uint8)
