"""Glaucoma, as the share of each nerve fibre bundle that survives."""

from typing import Literal, get_args

import numpy as np

from oct_studio.simulate.choices import check_choice
from oct_studio.simulate.noise import RING, RING_DEG, bell, ring_noise, turn_deg

Defect = Literal["wedge", "arcuate", "macular", "diffuse"]
Hemisphere = Literal["superior", "inferior"]
DEFECTS: tuple[Defect, ...] = get_args(Defect)

#: The least share that survives: a total deviation of -35 dB.
LEAST_SURVIVAL = 10**-3.5
_DEFECT_ODDS = (0.27, 0.38, 0.10, 0.25)
#: The beta distribution of severity in a clinic: mostly early.
_SEVERITY = (0.55, 0.95)
_INFERIOR_ODDS = 0.65
#: The log SD with which loss favours the temporal or the nasal half.
_LOPSIDED = 0.9
#: Each local defect's centre from the temporal meridian (mean, SD) and its half-width (least, most).
_SHAPES_DEG = {"wedge": (64, 9, 6, 14), "arcuate": (72, 9, 16, 32), "macular": (38, 7, 8, 17)}


def defect_shape(rng: np.random.Generator, defect: Defect, hemisphere: Hemisphere | None = None) -> np.ndarray:
    """How hard a defect strikes each bundle, `(RING,)`, with 1 at its centre."""
    check_choice("defect", defect, DEFECTS)
    check_choice("hemisphere", hemisphere, get_args(Hemisphere))
    if defect == "diffuse":
        return np.ones(RING, np.float32)
    usual = "inferior" if rng.random() < _INFERIOR_ODDS else "superior"
    inferior = (hemisphere or usual) == "inferior"
    mean, sd, narrowest, widest = _SHAPES_DEG[defect]
    centre = rng.normal(mean, sd) * (-1 if inferior else 1)
    distance = turn_deg(RING_DEG, centre) / rng.uniform(narrowest, widest)
    return bell(1.2 * np.abs(distance) ** 1.5)


def draw_survival(
    rng: np.random.Generator,
    severity: float | None = None,
    defect: Defect | None = None,
    hemisphere: Hemisphere | None = None,
) -> np.ndarray:
    """The surviving share of each bundle, `(RING,)`. Severity runs from 0 (earliest) to 1 (at the floor).

    Loss begins as the one defect. As it worsens it spreads to both poles, and last to the bundles that serve
    the fovea and the temporal field.
    """
    drawn_severity, drawn_defect = rng.beta(*_SEVERITY), DEFECTS[rng.choice(len(DEFECTS), p=_DEFECT_ODDS)]
    severity, defect = drawn_severity if severity is None else severity, defect or drawn_defect
    poles = sum(rng.lognormal(0, 0.45) * bell(turn_deg(RING_DEG, centre) / 25) for centre in (66, 294))
    spread_db = (0.7 * severity + 3 * severity**3 + 26 * severity**8) * (0.5 + 1.05 * poles)
    spread_db *= np.exp(rng.normal(0, _LOPSIDED) * np.tanh(2 * np.cos(np.radians(RING_DEG)) - 0.5))
    if defect == "diffuse":
        first_db = (0.5 + 1.5 * severity) * (0.7 + 0.5 * poles)
    else:
        first_db = (2.5 + 34 * severity**1.3) * rng.lognormal(0, 0.25) * defect_shape(rng, defect, hemisphere) ** 2
    uneven = np.exp(0.3 * ring_noise(rng, 22) + 0.2 * ring_noise(rng, 2.5))
    return np.maximum(10 ** (-0.1 * (spread_db + first_db) * uneven), LEAST_SURVIVAL).astype(np.float32)
