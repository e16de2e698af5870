"""What is known of a simulated eye, to test measurements against.

Points are fundus mm from the disc's centre, as in `eye`. Angles here are those of the rest of the program: 0
is temporal and 90 superior on the fundus, unrotated. Add `eye.fovea_angle_deg` to an angle from the fovea.
"""

from typing import get_args

import numpy as np

from oct_studio.core.exam import Layer
from oct_studio.core.geometry import directions, from_temporal
from oct_studio.measure.anatomy.bundles import CIRCLE_MM
from oct_studio.simulate.choices import check_choice
from oct_studio.simulate.eye import SimulatedEye
from oct_studio.simulate.retina import Retina
from oct_studio.simulate.section import Band, cut_section

#: The middle of each degree.
ANGLES_DEG = np.arange(360) + 0.5
_RIM_STEPS_MM = np.arange(-1.0, 0.4, 0.004)


def layer_um(retina: Retina, layer: Layer, as_mapped: bool = False) -> np.ndarray:
    check_choice("layer", layer, get_args(Layer))
    if layer == "gcc":
        return retina.gcc_um
    return retina.mapped_rnfl_um if as_mapped else retina.rnfl_um


def thickness_um(eye: SimulatedEye, points_mm: np.ndarray, layer: Layer = "rnfl") -> np.ndarray:
    """Along the A-scan at points `(..., 2)`; NaN inside the BMO."""
    retina = Retina.at(eye, points_mm)
    return np.where(retina.past_bmo_mm > 0, layer_um(retina, layer), np.nan).reshape(np.shape(points_mm)[:-1])


def circle_um(
    eye: SimulatedEye,
    diameter_mm: float = 2 * CIRCLE_MM,
    angles_deg: np.ndarray = ANGLES_DEG,
    layer: Layer = "rnfl",
) -> np.ndarray:
    """The profile on a circle round the disc."""
    return thickness_um(eye, diameter_mm / 2 * directions(from_temporal(angles_deg, eye.side)), layer)


def bmo_mm(eye: SimulatedEye, angles_deg: np.ndarray = ANGLES_DEG) -> np.ndarray:
    """Points `(angle, 2)` on Bruch's membrane opening."""
    outward = directions(from_temporal(angles_deg, eye.side))
    return outward * (1 - Retina.at(eye, outward).past_bmo_mm / eye.magnification)[:, None]


def bmo_area_mm2(eye: SimulatedEye) -> float:
    """On the fundus, as a device reports it. Times the square of `eye.magnification`, it is the true area."""
    return float(np.pi * np.mean(np.sum(bmo_mm(eye) ** 2, axis=1)))


def rim_width_um(eye: SimulatedEye, angles_deg: np.ndarray = ANGLES_DEG) -> np.ndarray:
    """BMO-MRW: the shortest way from the BMO to the ILM in each radial's plane, at the device's scale."""
    outward = directions(from_temporal(angles_deg, eye.side))
    section = cut_section(Retina.at(eye, bmo_mm(eye, angles_deg)[:, None] + _RIM_STEPS_MM[:, None] * outward[:, None]))
    height = section.bruch_um[:, [np.abs(_RIM_STEPS_MM).argmin()]] - section.tops_um[..., Band.MEMBRANE]
    return np.hypot(1000 * _RIM_STEPS_MM, height).min(axis=1)
