"""The simulated eyes that the shipped map classifier learns from.

Thickness is linear in the share of axons that survive. So each eye is mapped just twice, whole and with none,
and is then given new damage whenever it is drawn. No anatomy belongs to a diagnosis, and neither does any age.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage

from oct_studio.core.progress import Progress
from oct_studio.measure.anatomy.bundles import angle_of
from oct_studio.measure.fundus_map import Frame, FundusMap, polar_mm
from oct_studio.simulate import MapNoise, SimulatedEye, draw_failures, make_eye, map_eye
from oct_studio.simulate.damage import draw_survival
from oct_studio.simulate.noise import RING
from oct_studio.simulate.retina import Retina
from oct_studio_plugins.classify.aligned_maps import AlignedMap, Sampling
from oct_studio_plugins.classify.network import BUNDLES, RINGS, at_reference_age

#: How the maps are read, which the card records; and the slope of the axis where a map shows no fovea.
SAMPLING, AXIS_DEG = Sampling(), -6.7
#: Seeds of eyes start here, clear of those that the `simulate` command and the benchmarks use.
_FIRST_SEED = 2**41
_SHAPE = (90, 120)
_RADII_MM = np.geomspace(1.25 + 2, 6.8 + 2, RINGS) - 2
_DAMAGES_PER_EYE = 3
#: Damage is kept by the degree, and blurred as a map blurs it.
DEGREES, _BLUR_DEG = 360, 1.6


def bundle_points() -> np.ndarray:
    """`(RINGS, BUNDLES, 2)`. A bundle that has ended at the raphe goes on along it."""
    bundles, radii = np.meshgrid((np.arange(BUNDLES) + 0.5) * 360 / BUNDLES, _RADII_MM)
    angles = np.radians(angle_of(bundles, radii).clip(1, 359))
    return (radii[..., None] * np.stack([np.cos(angles), np.sin(angles)], axis=-1)).astype(np.float32)


@dataclass(frozen=True)
class SyntheticEyes:
    """Each eye's maps `(2, RINGS, BUNDLES)`, healthy and at their floor, and the bundle over each point.

    `damages` are many more: the share of axons that is lost at each of the `DEGREES`.
    """

    healthy_um: torch.Tensor
    floor_um: torch.Tensor
    bundle: torch.Tensor
    damages: torch.Tensor


def simulate(numbers: range, progress: Progress) -> SyntheticEyes:
    points, eyes = bundle_points(), []
    for done, number in enumerate(numbers):
        eyes.append(_simulate_eye(number, points))
        progress(done / len(numbers), f"Simulating eye {done + 1} of {len(numbers)}")
    rng = np.random.default_rng([numbers.start, len(numbers)])
    survival = [draw_survival(rng).reshape(DEGREES, -1).mean(axis=1) for _ in range(_DAMAGES_PER_EYE * len(eyes))]
    damages = ndimage.gaussian_filter1d(1 - np.array(survival), _BLUR_DEG, mode="wrap")
    return SyntheticEyes(*(torch.from_numpy(np.array(part)) for part in (*zip(*eyes, strict=True), damages)))


def _simulate_eye(number: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(number)
    eye = make_eye(_FIRST_SEED + number, side="OD", age=rng.uniform(20, 88))
    failures, noise = draw_failures(rng, 0.35), MapNoise().times(rng.uniform(0.6, 1.5))
    # Landmarks are found with some error, a disc map shows no fovea, and an age may not be given.
    error_mm = rng.normal(0, rng.choice((0.03, 0.15), p=(0.65, 0.35)), 2)
    axis_deg = AXIS_DEG if rng.random() < 0.4 else rng.normal(eye.fovea_angle_deg, 1.5)
    axes = -polar_mm(1, axis_deg + np.array([0, 90]))  # A right eye's map has temporal left and superior up.
    age = eye.age if rng.random() < 0.7 else None

    def mapped(state: SimulatedEye) -> np.ndarray:
        layers = []
        for layer in ("rnfl", "gcc"):
            made = map_eye(state, "wide", layer, noise=noise, failures=failures, shape=_SHAPE)
            pixel_mm = np.divide(made.measured.unit_um, 1000)
            frame = Frame(made.disc_centre + error_mm / pixel_mm, axes / pixel_mm)
            layers.append(AlignedMap(FundusMap.from_map(made.measured, "OD"), frame, SAMPLING).read(points))
        return at_reference_age(np.stack(layers), age)

    healthy, floor = mapped(eye), mapped(replace(eye, survival=np.zeros(RING, np.float32)))
    bundle = Retina.at(eye, error_mm + points @ axes).bundle * DEGREES // RING
    return healthy, floor, bundle.astype(np.int16)
