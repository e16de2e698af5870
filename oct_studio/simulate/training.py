"""Labelled B-scans for training: a fresh eye each time, and more varied than any clinic."""

from dataclasses import replace
from typing import get_args

import numpy as np

from oct_studio.core.exam import Scan
from oct_studio.core.geometry import Circle, Geometry, Line, ScanPath, directions
from oct_studio.simulate.acquire import Flaws, acquire
from oct_studio.simulate.eye import Disease, SimulatedEye, make_eye
from oct_studio.simulate.looks import LOOKS, Look

_ASCANS = 384
#: The odds of lines at the disc, circles round it, and lines in the macula.
_PATH_ODDS = (0.7, 0.12, 0.18)
_DISEASE_ODDS = 0.09


def training_scan(seed: int, bscans: int = 4) -> Scan:
    """B-scans of one random eye in one random look, with the label set "Truth".

    The paths are all lines or all circles, of one length, so they share a lateral spacing. A unit is 1 mm.
    """
    rng = np.random.default_rng([seed, 1])
    eye, look = _any_eye(rng, seed), _any_look(rng)
    geometry = Geometry(_any_paths(rng, eye, bscans), _ASCANS, look.axial_um, (1000.0, 1000.0), placed=True)
    flaws = replace(
        Flaws.draw(rng),
        saccades=0,
        tilt=(rng.normal(0, 0.09), rng.normal(0, 0.09)),
        fold_um=rng.uniform(30, 450) if rng.random() < 0.14 else 0,
    )
    looks = look.cube_looks if rng.random() < 0.35 else look.line_looks
    looks = max(looks * rng.lognormal(0, 0.35), 1)
    return acquire(eye, geometry, geometry.points, look, looks, flaws, rng, rng)


def _any_eye(rng: np.random.Generator, seed: int) -> SimulatedEye:
    length = rng.uniform(25, 30.5) if rng.random() < 0.45 else None
    diseases = tuple(disease for disease in get_args(Disease) if rng.random() < _DISEASE_ODDS)
    if rng.random() < 0.45:
        eye = make_eye(seed, axial_length_mm=length, diseases=diseases)
    else:
        eye = make_eye(seed, "glaucoma", severity=rng.random(), axial_length_mm=length, diseases=diseases)
    return replace(
        eye,
        choroid_um=eye.choroid_um * rng.lognormal(-0.1, 0.3),
        floor_um=rng.uniform(14, 55),
        retina_scale=eye.retina_scale * rng.uniform(0.88, 1.12),
        curvature_per_mm=eye.curvature_per_mm + rng.normal(0.005, 0.02),
    )


def _any_look(rng: np.random.Generator) -> Look:
    look = list(LOOKS.values())[rng.integers(len(LOOKS))]
    axial_um = max(look.axial_um, 2.6)
    if rng.random() < 0.4:  # exports stretch the contrast
        look = replace(look, black=rng.uniform(0, 35), grey_per_db=rng.uniform(5.5, 8))
    return replace(
        look,
        axial_um=axial_um,
        depth=round(1920 / axial_um),
        black=look.black + rng.normal(0, 5),
        grey_per_db=look.grey_per_db * rng.lognormal(0, 0.09),
        signal_db=look.signal_db + rng.normal(0, 1.3),
        rnfl_db=look.rnfl_db + rng.normal(0, 1),
        ellipsoid_db=look.ellipsoid_db + rng.normal(0, 1.5),
        deep_db=look.deep_db + rng.normal(0, 1.2),
        fade=look.fade * rng.lognormal(0, 0.15),
        blur_um=look.blur_um * rng.lognormal(0, 0.2),
    )


def _any_paths(rng: np.random.Generator, eye: SimulatedEye, count: int) -> tuple[ScanPath, ...]:
    kind = rng.choice(len(_PATH_ODDS), p=_PATH_ODDS)
    if kind == 1:
        radius = rng.uniform(1.6, 2.35)
        centres = rng.normal(0, 0.15, (count, 2)).tolist()
        return tuple(Circle((x, y), radius, rng.uniform(0, 360), rng.random() < 0.5) for x, y in centres)
    reach = rng.uniform(2.2, 4.6) * directions(rng.uniform(0, 360, count))
    scatter = np.where(rng.random((count, 1)) < 0.7, 0.14, 0.9)
    middles = rng.normal(eye.fovea_mm if kind == 2 else (0, 0), scatter, (count, 2))
    ends = np.stack([middles - reach, middles + reach], axis=1).tolist()
    return tuple(Line(tuple(start), tuple(end)) for start, end in ends)
