"""Clean maps to learn from, and fresh views of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from oct_studio.core.exam import Layer
from oct_studio.core.geometry import as_point
from oct_studio.measure.anatomy.landmarks import WIDE_MM
from oct_studio.measure.artifacts.features import MapInput
from oct_studio.simulate import MapNoise, make_eye, map_eye
from oct_studio.simulate.maps import MapPattern
from oct_studio.simulate.noise import smoothstep
from oct_studio_plugins.fill.train.pseudo_artifacts import noise, one_of

Kind = Literal["disc", "wide", "macula", "gcc"]
_PATTERNS: dict[Kind, tuple[MapPattern, Layer]] = {
    "disc": ("disc", "rnfl"),
    "wide": ("wide", "rnfl"),
    "macula": ("macula", "rnfl"),
    "gcc": ("macula", "gcc"),
}
_DISC_MM = 0.9


def simulated(seed: int, kind: Kind) -> MapInput:
    """A simulated right eye, with the streaks and lumps that real maps have and the simulator's lack."""
    rng = np.random.default_rng([seed, 8])
    health = {"health": "glaucoma", "severity": 0.9 * rng.random() ** 1.6} if rng.random() < 0.75 else {}
    eye = make_eye(seed, side="OD", **health)
    made = map_eye(eye, *_PATTERNS[kind], noise=MapNoise().times(rng.uniform(0.2, 0.9)))
    disc_mm = as_point(made.disc_centre * made.measured.unit_um / 1000) if kind in ("disc", "wide") else None
    map_input = MapInput(made.measured.measured_um, made.measured.size_mm, disc_mm)
    x, y = map_input.axes_mm
    lumps = noise(rng, x, y, rng.uniform(0.1, 0.2)) * rng.uniform(0.005, 0.03)
    lumps += noise(rng, x, y, rng.uniform(0.3, 0.7)) * rng.uniform(0.01, 0.07)
    marked = np.isnan(map_input.um)
    nearest = ndimage.distance_transform_edt(marked, return_distances=False, return_indices=True)
    um = ndimage.gaussian_filter(map_input.um[tuple(nearest)], rng.uniform(0, 0.09) / map_input.pitch_mm)
    um += noise(rng, x / 5, y, rng.uniform(0.05, 0.12)) * rng.uniform(0, 0.5 if kind == "disc" else 1.8)
    if disc_mm:
        bent = np.stack([at + 0.12 * noise(rng, x, y, 0.8) for at in (x, y)], axis=-1)
        _, _, radius, cos, sin = np.moveaxis(map_input.anatomy(bent), -1, 0)
        reach = 1.7 + rng.uniform(0.1, 0.25) * radius
        lumps *= 1 + 6 * np.exp(-radius)
        lumps += rng.uniform(0.02, 0.08) * noise(rng, cos * reach, sin * reach, rng.uniform(0.07, 0.16))
        if kind == "wide" and rng.random() < 0.8:  # The disc is unmarked, and its cup reads thin.
            um *= 1 - rng.uniform(0.5, 1) * smoothstep((rng.uniform(0.5, 1.1) - radius) / 0.5)
            marked[:] = False
    return replace(map_input, um=np.where(marked, np.nan, np.maximum(um * np.exp(lumps), 0.5)).astype(np.float32))


def remixed(pool: Sequence[MapInput], rng: np.random.Generator) -> MapInput:
    """A new eye from real ones, since a few maps would otherwise be learned by heart.

    A map is twisted about its disc. A disc map takes some of its sectors from another eye. Some lose a wedge.
    """
    like = one_of(pool, rng)
    centre = like.disc_mm or as_point(np.divide(like.size_mm, 2))
    x, y = (at - middle for at, middle in zip(like.axes_mm, centre, strict=True))
    radius, angle = np.hypot(x, y), np.arctan2(y, x)

    def twisted(source: MapInput, upright: int) -> np.ndarray:
        reach = 1 + 0.15 * radius
        turned = angle + noise(rng, reach * np.cos(angle), reach * np.sin(angle), 0.6) * 0.3 / np.maximum(radius, 2.5)
        at_x, at_y = source.disc_mm or centre
        return _read(source, at_x + radius * np.cos(turned), at_y + upright * radius * np.sin(turned))

    um = twisted(like, 1)
    if max(like.size_mm) < WIDE_MM:
        other = twisted(one_of(pool, rng), rng.choice((1, 1, -1)).item())
        share = smoothstep(0.5 + 0.6 * noise(rng, np.cos(angle), np.sin(angle), 0.6))
        um = np.where(share < 0.02, um, np.where(share > 0.98, other, um + share * (other - um)))
    if like.disc_mm and rng.random() < 0.4:
        bent = np.stack(
            [at + middle + 0.15 * noise(rng, x, y, 1.2) for at, middle in zip((x, y), centre, strict=True)], -1
        )
        *_, cos, sin = np.moveaxis(like.anatomy(bent), -1, 0)
        off_deg = np.abs(np.degrees(np.arctan2(sin, cos)) - rng.choice((-1, 1)).item() * rng.uniform(35, 100))
        lost = rng.uniform(0.5, 1) * smoothstep(0.5 + (rng.uniform(4, 16) - off_deg) / rng.uniform(5, 14))
        um -= lost * np.maximum(um - rng.uniform(15, 35) * (1 + 2 * np.exp(-radius)), 0)
    return replace(like, um=um.astype(np.float32))


def round_the_disc(wide: MapInput) -> MapInput:
    """The 6 x 6 mm of a wide map that a disc cube would cover, with the disc marked."""
    assert wide.disc_mm is not None
    x, y = (at - centre for at, centre in zip(wide.axes_mm, wide.disc_mm, strict=True))
    marked = replace(wide, um=np.where(np.hypot(x, y) < _DISC_MM, np.nan, wide.um))
    frame = MapInput(np.empty((200, 200)), (6.0, 6.0), (3.0, 3.0))
    x, y = (at - 3 + centre for at, centre in zip(frame.axes_mm, wide.disc_mm, strict=True))
    return replace(frame, um=_read(marked, *np.broadcast_arrays(x, y)))


def _read(map_input: MapInput, x_mm: np.ndarray, y_mm: np.ndarray) -> np.ndarray:
    """The map at points. It is NaN next to a NaN, and off the map."""
    where = np.stack([2 * x_mm / map_input.size_mm[0] - 1, 2 * y_mm / map_input.size_mm[1] - 1], axis=-1).astype(
        np.float32
    )
    source = torch.from_numpy(np.ascontiguousarray(map_input.um))[None, None]
    um = functional.grid_sample(source, torch.from_numpy(where)[None], "bicubic", "border", False)[0, 0].numpy()
    um[(np.abs(where[..., 0]) > 1.03) | (np.abs(where[..., 1]) > 1.03)] = np.nan
    return np.maximum(um, 0.5)


def view(map_input: MapInput, rng: np.random.Generator, like: MapInput, intensity_rng: np.random.Generator) -> MapInput:
    """The map shifted, turned and bent, in the shape of `like`. `intensity_rng` draws its thickness scale and noise."""
    x, y = (at - side / 2 for at, side in zip(like.axes_mm, like.size_mm, strict=True))
    turn, zoom = rng.normal(0, 0.07), rng.uniform(0.86, 1.03, 2)
    matrix = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) * zoom
    matrix[:, 1] *= -1 if intensity_rng.random() < 0.25 else 1
    matrix[:, 0] *= (
        -1 if intensity_rng.random() < (0.03 if map_input.disc_mm else 0.5) else 1
    )  # The eye may be mistaken.
    middle = np.divide(map_input.size_mm, 2) + rng.normal(0, 0.12, 2)
    source_x, source_y = (
        a * x + b * y + centre + 0.08 * noise(rng, x, y, 1.0)
        for (a, b), centre in zip(matrix.tolist(), middle.tolist(), strict=True)
    )
    um = (
        60
        * (_read(map_input, source_x, source_y) / 60) ** intensity_rng.lognormal(0, 0.1)
        * intensity_rng.lognormal(0, 0.12)
    )
    um += intensity_rng.uniform(-5, 8)
    if intensity_rng.random() < 0.15:  # A map that no one has smoothed.
        grain = noise(rng, x * intensity_rng.uniform(0.3, 1), y, intensity_rng.uniform(0.012, 0.04))
        um += intensity_rng.uniform(0.3, 3.5) * grain * (0.5 + um / 120)
    if intensity_rng.random() < 0.3:
        step = intensity_rng.choice((0.7, 0.7, 1.0, 2.0, 3.9)).item()
        um = np.rint(um / step) * step
    disc_mm = None
    if map_input.disc_mm and intensity_rng.random() > 0.03:
        moved = np.linalg.solve(matrix, map_input.disc_mm - middle) + np.divide(like.size_mm, 2)
        disc_mm = as_point(moved + rng.normal(0, 0.05 if max(like.size_mm) < WIDE_MM else 0.15, 2))
    return MapInput(np.maximum(um, 0.5).astype(np.float32), like.size_mm, disc_mm)


def with_rim(map_input: MapInput, rng: np.random.Generator) -> MapInput:
    """Now and then, with the thick rim that a map from a scan has, where the fibres turn down into the disc."""
    if map_input.disc_mm is None or rng.random() > 0.3:
        return map_input
    x, y = map_input.axes_mm
    marked = np.isnan(map_input.um) & (np.hypot(x - map_input.disc_mm[0], y - map_input.disc_mm[1]) < 1.4)
    if not marked.any():
        return map_input
    nearness = np.exp(-ndimage.distance_transform_edt(~marked, map_input.pitch_mm) / rng.uniform(0.05, 0.2))
    rim_um = rng.uniform(40, 300) * np.exp(0.3 * noise(rng, x, y, 0.5))
    return replace(map_input, um=(map_input.um + nearness * rim_um).astype(np.float32))
