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
def colour_map(name: str = "turbo") -> np.ndarray:
    """One of pyqtgraph's, uint8 `(256, 3)`. Thickness maps have the default."""
    shares = np.loadtxt(folder_of("pyqtgraph") / "colors" / "maps" / f"{name}.csv", delimiter=",", comments=";")
    return np.rint(255 * shares).astype(np.uint8)
