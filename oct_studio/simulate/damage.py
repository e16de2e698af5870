"""Glaucoma, as the share of each nerve fibre bundle that survives."""

from typing import Literal, get_args

import numpy as np

from oct_studio.simulate.noise import RING, RING_DEG, bell, ring_noise, turn_deg

Defect = Literal["wedge", "arcuate", "macular", "diffuse"]
Hemisphere = Literal["superior", "inferior"]
DEFECTS: tuple[Defect, ...] = get_args(Defect)

#: The least share that survives: a total deviation of -35 dB.
LEAST_SURVIVAL = 10**-3.5
_DEFECT_ODDS = (0.27, 0.38, 0.10, 0.25)
_INFERIOR_ODDS = 0.65
#: Each local defect's centre from the temporal meridian (mean, SD) and its half-width (least, most).
_SHAPES_DEG = {"wedge": (64, 9, 5, 12), "arcuate": (72, 9, 16, 32), "macular": (38, 7, 8, 17)}


def defect_shape(
    rng: np.random.Generator, defect: Defect, hemisphere: Hemisphere | None = None
) -> np.ndarray:
    """How hard a defect strikes each bundle, `(RING,)`, with 1 at its centre."""
    if defect == "diffuse":
        return np.ones(RING, np.float32)
    inferior = rng.random() < _INFERIOR_ODDS if hemisphere is None else hemisphere == "inferior"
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
    severity = float(rng.beta(0.55, 0.95)) if severity is None else severity
    defect = defect or DEFECTS[rng.choice(len(DEFECTS), p=_DEFECT_ODDS)]
    poles = sum(rng.lognormal(0, 0.6) * bell(turn_deg(RING_DEG, centre) / 28) for centre in (75, 285))
    spread_db = (0.8 * severity + 3 * severity**3 + 26 * severity**8) * (0.55 + 0.8 * poles)
    if defect == "diffuse":
        first_db = (0.5 + 1.5 * severity) * (0.7 + 0.5 * poles)
    else:
        first_db = (
            (2.5 + 24 * severity**1.5) * rng.lognormal(0, 0.25) * defect_shape(rng, defect, hemisphere) ** 2
        )
    uneven = np.exp(0.3 * ring_noise(rng, 22) + 0.2 * ring_noise(rng, 2.5))
    return np.maximum(10 ** (-0.1 * (spread_db + first_db) * uneven), LEAST_SURVIVAL).astype(np.float32)
