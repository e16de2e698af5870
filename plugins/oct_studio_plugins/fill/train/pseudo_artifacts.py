"""Pseudo-artifacts: shapes, and what a failed segmentation might read inside them."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from scipy import ndimage

from oct_studio.measure.artifacts.features import MapInput
from oct_studio.simulate.noise import smooth_noise, smoothstep

Thing = TypeVar("Thing")

_SHAPES = {"blob": 0.32, "box": 0.08, "band": 0.2, "edge": 0.15, "patches": 0.13, "streaks": 0.12}
_READINGS = {"none": 0.14, "shadow": 0.1, "scaled": 0.3, "flat": 0.16, "less": 0.06, "more": 0.18, "noise": 0.06}
#: The share of shapes that are taken from real maps, where there are any.
_FROM_REAL_MAPS = 0.2


def one_of(things: Sequence[Thing], rng: np.random.Generator) -> Thing:
    return things[int(rng.integers(len(things)))]


def _choose(odds: dict[str, float], rng: np.random.Generator) -> str:
    return list(odds)[rng.choice(len(odds), p=list(odds.values()))]


def noise(rng: np.random.Generator, x: np.ndarray, y: np.ndarray, sigma_mm: float) -> np.ndarray:
    return smooth_noise(int(rng.integers(2**32)), x, y, sigma_mm)


def _depth_mm(map_input: MapInput, rng: np.random.Generator) -> np.ndarray:
    """One shape, as roughly how far inside it each pixel is. Outside is negative."""
    (x, y), (width, height), shape = map_input.axes_mm, map_input.size_mm, _choose(_SHAPES, rng)
    zoom = (width * height / 36) ** rng.uniform(0, 0.5)
    x0, y0 = rng.uniform(0, width), rng.uniform(0, height)
    if map_input.disc_mm and rng.random() < 0.4:  # On the circle, where it matters most.
        turn, radius = rng.uniform(0, 2 * np.pi), rng.uniform(1.2, 2.6)
        x0, y0 = (
            map_input.disc_mm[0] + radius * float(np.cos(turn)),
            map_input.disc_mm[1] + radius * float(np.sin(turn)),
        )
    turn = rng.uniform(0, 2 * np.pi) if rng.random() < (0.2 if shape in ("band", "box") else 0.7) else 0
    turn += np.pi / 2 * rng.integers(4) * (shape == "edge" or rng.random() < 0.1)
    cos, sin = float(np.cos(turn)), float(np.sin(turn))
    u, v = (x - x0) * cos + (y - y0) * sin, (y - y0) * cos - (x - x0) * sin
    a = zoom * rng.lognormal(-0.2, 0.5)
    b = a * rng.uniform(0.4, 1.1)
    if shape == "blob":
        depth = b * (1 - np.sqrt((u / a) ** 2 + (v / b) ** 2))
    elif shape == "box":
        depth = np.minimum(a - np.abs(u), b - np.abs(v))
    elif shape == "band":
        depth = zoom * min(rng.lognormal(-1.3, 0.65), 1.1) - np.abs(v)
    elif shape == "edge":
        depth = v - v.max() + zoom * rng.uniform(0.3, 1.4) * (abs(cos) + abs(sin)) ** 2
    elif shape == "patches":
        sigma = zoom * rng.uniform(0.12, 0.7)
        depth = sigma * (noise(rng, x * rng.uniform(0.5, 1), y, sigma) - rng.uniform(0.4, 1.7))
    else:
        rows = 0.06 * (noise(rng, x[:, :1], y, rng.uniform(0.02, 0.08)) - rng.uniform(-0.2, 1.2))
        depth = np.minimum(rows, np.minimum(2 * a - np.abs(x - x0), b - np.abs(y - y0)))
    if shape in ("blob", "edge", "band") and rng.random() < (0.2 if shape == "band" else 0.65):
        # Segmentation fails B-scan by B-scan, so outlines are ragged from row to row.
        depth = depth + min(b, 1) * rng.uniform(0, 0.25) * noise(rng, x, y, rng.uniform(0.12, 0.5))
        depth += rng.uniform(-0.05, 0.08) * noise(rng, x / 30, y, 0.03) * (rng.random() < 0.5)
    return np.asarray(depth, np.float32)


def draw_gaps(map_input: MapInput, rng: np.random.Generator, donors: Sequence[np.ndarray] = ()) -> np.ndarray:
    """Up to half of the measured pixels, in one to four shapes.

    `donors` are the artifacts of real maps, from which the paper takes all of its shapes.
    """
    known = np.isfinite(map_input.um)
    while True:
        if donors and rng.random() < _FROM_REAL_MAPS:
            donor = one_of(donors, rng)[:: rng.choice((-1, 1)), :: rng.choice((-1, 1))]
            gaps = ndimage.zoom(donor, np.divide(known.shape, donor.shape), order=0)
        else:
            gaps = np.any([_depth_mm(map_input, rng) > 0 for _ in range(min(rng.geometric(0.5), 4))], axis=0)
        if 0.002 < gaps[known].mean() < 0.5:
            return np.asarray(gaps & known)


def corrupt(map_input: MapInput, rng: np.random.Generator, count: int) -> np.ndarray:
    """The map with that many artifacts, sharp or blurred. NaN is no data."""
    (x, y), um = map_input.axes_mm, map_input.um
    for _ in range(count):
        depth, reading = _depth_mm(map_input, rng), _choose(_READINGS, rng)
        blur_mm = rng.uniform(0.04, 0.4) * rng.uniform(0.5, 1) if rng.random() < 0.6 else 1e-4
        share = smoothstep(depth / blur_mm + 0.5)
        texture = noise(rng, x * rng.choice((1, 0.2)).item(), y, rng.lognormal(-2.5, 0.9)) * max(
            rng.uniform(-0.6, 1), 0
        )
        if reading == "none":
            wrong, share = np.zeros_like(um), (depth > 0).astype(np.float32)
        elif reading == "shadow":
            wrong, share = np.zeros_like(um), smoothstep(depth / rng.uniform(0.08, 0.4) + 0.5)
        elif reading == "scaled":
            wrong = um * rng.uniform(0.08, 0.62) * np.exp(0.25 * texture)
        elif reading == "flat":
            wrong = np.maximum(rng.uniform(3, 35) + 7 * texture, 1)
            wrong = np.minimum(wrong, um * rng.uniform(0.4, 1)) if rng.random() < 0.5 else wrong
        elif reading == "less":
            wrong = np.maximum(um - rng.uniform(25, 70) + 5 * texture, rng.uniform(1, 10))
        elif reading == "more":
            gain, added = (rng.uniform(1.5, 2.8), 0) if rng.random() < 0.35 else (1, rng.uniform(30, 160))
            wrong = (um * gain + added if rng.random() < 0.85 else rng.uniform(170, 350)) * np.exp(0.15 * texture)
        else:
            wrong = np.abs(um * rng.random() + rng.uniform(15, 60) * noise(rng, x * rng.uniform(0.1, 1), y, 0.02)) + 1
        um = um + share * (wrong - um)
        um = np.where(um > 0, um, np.nan).astype(np.float32)
    return um
