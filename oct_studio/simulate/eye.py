"""A simulated eye: everything that is drawn once, and that all of its views share.

Points given to the simulator are fundus millimetres `(..., 2)` as a device reports them: from the centre of
Bruch's membrane opening (BMO), x to the right, y down. Times `magnification` they are true millimetres, in
which the anatomy below is stated. Angles run from the direction of the fovea (0) through superior (90).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Eye
from oct_studio.core.geometry import Point
from oct_studio.core.limits import check_range
from oct_studio.simulate.choices import check_choice
from oct_studio.simulate.damage import Defect, Hemisphere, draw_survival
from oct_studio.simulate.noise import RING, RING_DEG, bell, ring_noise, smooth_noise, turn_deg
from oct_studio.simulate.vessels import VesselTree, grow_vessels

Health = Literal["healthy", "glaucoma"]
Disease = Literal["cysts", "drusen", "membrane", "schisis"]

REFERENCE_AGE = 52.0
#: The axial length at which a device's millimetres are true, and the offset in Bennett's formula.
NOMINAL_LENGTH_MM = 24.0
_PRINCIPAL_POINT_MM = 1.82
#: Shares lost in a year: 0.21 µm of the RNFL's 93, 0.21 µm of the 81 of GCL+IPL, 1.34 µm of the rim's 336.
RNFL_AGEING = 0.0023
GCC_AGEING = 0.0026
RIM_AGEING = 0.004

#: The RNFL on the 3.46 mm circle is a base plus humps: centre and its SD, width, height in µm and its log SD.
_BASE_UM = 48.5
_ARCUATE = [0, 4]
_HUMPS = np.array(
    [
        (69, 8, 19, 83, 0.11),
        (115, 10, 21, 50, 0.24),
        (172, 14, 36, 12, 0.5),
        (251, 10, 20, 50, 0.26),
        (295, 7, 18, 99, 0.1),
        (0, 10, 30, 7, 0.6),
    ]
)


@dataclass(frozen=True, eq=False)
class Disc:
    """The optic nerve head. Rings are `(RING,)`, by angle; depths are below the BMO plane."""

    radius_mm: np.ndarray
    rim_mm: np.ndarray
    atrophy_mm: np.ndarray  #: How far before the BMO the RPE ends.
    border_mm: np.ndarray  #: How far the sclera reaches inside the BMO, as it does in a tilted disc.
    wall_mm: float
    taper_mm: float
    tilt: float  #: µm of depth per µm towards the fovea.
    lamina_depth_um: float
    lamina_um: float
    prelamina_um: float


@dataclass(frozen=True, eq=False)
class SimulatedEye:
    """Vary one with `dataclasses.replace`. `fibres_um` and `survival` are `(RING,)`, by bundle."""

    seed: int
    side: Eye
    age: float
    tissue_age: float  #: The age that the retina shows. In follow-up it runs at the eye's own pace.
    axial_length_mm: float
    curvature_per_mm: float
    fovea_distance_mm: float
    fovea_angle_deg: float  #: Negative where the fovea is below the disc.
    pit_mm: float
    ganglion_scale: float
    retina_scale: float
    choroid_um: float
    rpe_um: float
    hyaloid_um: float | None  #: How far the back of the vitreous has lifted, where it shows.
    disc: Disc
    fibres_um: np.ndarray  #: The healthy RNFL on the circle at the reference age, without vessels.
    trunks_deg: np.ndarray
    arching_deg: tuple[float, float]  #: How far the superior and inferior bundles stray from the usual paths.
    survival: np.ndarray
    floor_um: float  #: What is left of an arcuate bundle with no axons.
    diseases: tuple[Disease, ...] = ()

    @property
    def health(self) -> Health:
        return "healthy" if self.survival.min() == 1 else "glaucoma"

    @property
    def magnification(self) -> float:
        """True millimetres per reported millimetre."""
        return (self.axial_length_mm - _PRINCIPAL_POINT_MM) / (NOMINAL_LENGTH_MM - _PRINCIPAL_POINT_MM)

    @cached_property
    def axes(self) -> np.ndarray:
        """Rows that turn a fundus point into true mm towards the fovea, and true mm superior of that axis."""
        cos, sin = math.cos(math.radians(self.fovea_angle_deg)), math.sin(math.radians(self.fovea_angle_deg))
        temporal = -1 if self.side == "OD" else 1
        return self.magnification * np.array([[temporal * cos, -sin], [-temporal * sin, -cos]])

    def on_fundus(self, along_mm: np.ndarray, above_mm: np.ndarray) -> np.ndarray:
        """The inverse of `axes`."""
        return np.stack([along_mm, above_mm], axis=-1) @ self.axes / self.magnification**2

    @property
    def fovea_mm(self) -> Point:
        x, y = self.on_fundus(np.array(self.fovea_distance_mm), np.array(0.0)).tolist()
        return x, y

    @cached_property
    def vessels(self) -> VesselTree:
        return grow_vessels(self.rng("vessels"), self.trunks_deg, self.arching_deg)

    def kept(self, yearly_loss: float) -> float:
        """What ageing leaves of a tissue, relative to the reference age."""
        return max(1 - yearly_loss * (self.tissue_age - REFERENCE_AGE), 0.3)

    def rng(self, purpose: str, *more: int) -> np.random.Generator:
        """Random numbers that are the same for this eye at every visit."""
        return np.random.default_rng([self.seed, *purpose.encode(), *more])

    def key(self, purpose: str) -> int:
        return self.seed * 1_000_003 + int.from_bytes(purpose.encode())

    def pattern(self, purpose: str, along: np.ndarray, above: np.ndarray, sigma: float) -> np.ndarray:
        """Smooth noise of unit variance that is fixed to this eye's retina."""
        return smooth_noise(self.key(purpose), along, above, sigma)


def make_eye(
    seed: int,
    health: Health = "healthy",
    *,
    side: Eye | None = None,
    age: float | None = None,
    axial_length_mm: float | None = None,
    severity: float | None = None,
    defect: Defect | None = None,
    hemisphere: Hemisphere | None = None,
    diseases: tuple[Disease, ...] = (),
) -> SimulatedEye:
    """Draw a random eye.

    What is not given comes from the seed, and giving one thing leaves the other draws alone. So the glaucoma eye of
    a seed is that seed's healthy eye, damaged.

    Args:
        seed: Zero or more.
        health: `healthy` or `glaucoma`.
        side: `OD` or `OS`.
        age: In years.
        axial_length_mm: From 19 to 34.
        severity: Of glaucoma, from 0 (earliest) to 1 (at the floor).
        defect: `wedge`, `arcuate`, `macular` or `diffuse`.
        hemisphere: The half of the retina that has the defect.
        diseases: Any of `cysts`, `drusen`, `membrane` and `schisis`.
    """
    if seed < 0:
        raise UserError("The seed must not be negative.")
    check_choice("health", health, get_args(Health))
    check_choice("eye", side, get_args(Eye))
    for disease in diseases:
        check_choice("disease", disease, get_args(Disease))
    if health == "healthy" and (severity, defect, hemisphere) != (None, None, None):
        raise UserError("Only a glaucoma eye has a severity or a defect.")
    check_range("severity", severity, 0, 1)
    check_range("age in years", age, 0, 125)
    check_range("axial length in mm", axial_length_mm, 19, 34)

    rng = np.random.default_rng(seed)
    drawn_side: Eye = "OD" if rng.random() < 0.5 else "OS"
    youngest, oldest = (20, 84) if health == "healthy" else (42, 88)
    drawn_age, drawn_length = rng.uniform(youngest, oldest), 22.2 + rng.gamma(4, 0.45)
    age = round(drawn_age, 1) if age is None else age
    length = round(drawn_length, 2) if axial_length_mm is None else axial_length_mm
    myopia = max(length - NOMINAL_LENGTH_MM, 0)
    area_mm2 = 1.8 * rng.lognormal(0, 0.19)
    fibres_um, trunks_deg = _draw_fibres(rng, length - NOMINAL_LENGTH_MM)
    richness = rng.normal()
    hyaloid_um, hyaloid_shows = rng.lognormal(4.2, 0.9), rng.random() < 0.45
    eye = SimulatedEye(
        seed=seed,
        side=side or drawn_side,
        age=age,
        tissue_age=age,
        axial_length_mm=length,
        curvature_per_mm=rng.normal(0.025, 0.015) + 0.014 * myopia,
        fovea_distance_mm=rng.normal(4.5, 0.22) + 0.1 * myopia,
        fovea_angle_deg=rng.normal(-6.7, 3.3),
        pit_mm=0.5 * rng.lognormal(0, 0.13),
        ganglion_scale=1 + 0.055 * richness + rng.normal(0, 0.055),
        retina_scale=rng.normal(1, 0.05) - 0.022 * myopia,
        choroid_um=245 * rng.lognormal(0, 0.27) * math.exp(-0.21 * myopia - 0.007 * (age - REFERENCE_AGE)),
        rpe_um=rng.normal(24, 2.6),
        hyaloid_um=hyaloid_um if hyaloid_shows else None,
        disc=_draw_disc(rng, area_mm2 * (1 + 0.05 * myopia), myopia, richness),
        fibres_um=fibres_um * np.float32((1 + 0.068 * richness) * (area_mm2 / 1.8) ** 0.12),
        trunks_deg=trunks_deg,
        arching_deg=(rng.normal(-2, 5), rng.normal(6, 5)),
        survival=np.ones(RING, np.float32),
        floor_um=float(np.clip(rng.normal(45.5, 8), 30, 63)),
        diseases=diseases,
    )
    if health == "healthy":
        return eye
    return replace(eye, survival=draw_survival(eye.rng("glaucoma"), severity, defect, hemisphere))


def _draw_fibres(rng: np.random.Generator, elongation_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """The RNFL profile and the centres of its humps. In a long eye they lie nearer the fovea."""
    centre, centre_sd, width, height, height_sd = _HUMPS.T
    together = np.sin(np.radians(centre)) * (rng.normal(0, 4) - 2.2 * elongation_mm)
    centre = rng.normal(centre + together, centre_sd)
    width = width * rng.lognormal(0, 0.12, len(width))
    height = height * rng.lognormal(0, height_sd)
    height[_ARCUATE] *= rng.lognormal(0, 0.09)
    humps = height @ bell(turn_deg(RING_DEG, centre[:, None]) / width[:, None])
    # Real eyes share their fibres out unevenly between the temporal and the nasal half.
    lopsided = np.exp(rng.normal(0, 0.095) * np.tanh(2 * np.cos(np.radians(RING_DEG - 5)) - 0.1))
    ripple = 1 + 0.05 * ring_noise(rng, 9) + 0.025 * ring_noise(rng, 2)
    return ((_BASE_UM + humps) * lopsided * ripple).astype(np.float32), centre


def _draw_disc(rng: np.random.Generator, area_mm2: float, myopia: float, richness: float) -> Disc:
    angle = np.radians(RING_DEG)
    ovality = rng.normal(0.045, 0.04) * np.cos(2 * (angle - rng.normal(0, 0.35)))
    radius = 1 - ovality + 0.018 * ring_noise(rng, 14) + 0.008 * ring_noise(rng, 4)
    radius *= math.sqrt(area_mm2 / math.pi / np.mean(radius**2))
    rim = 1 - 0.3 * np.cos(angle) - 0.07 * np.cos(2 * angle) - 0.05 * np.sin(angle) + 0.08 * ring_noise(rng, 20)
    rim *= 0.52 * rng.lognormal(0.08 * richness, 0.29) * (area_mm2 / 1.8) ** -0.3
    crescent = bell(turn_deg(RING_DEG, rng.normal(-10, 25)) / rng.uniform(40, 80))
    atrophy = max(rng.normal(0.03, 0.13) + 0.05 * myopia, 0) * (0.1 + crescent)
    border = (rng.uniform(0, 0.15) + 0.09 * myopia * rng.random()) * crescent
    return Disc(
        radius_mm=radius.astype(np.float32),
        rim_mm=rim.astype(np.float32),
        atrophy_mm=atrophy * (1 + 0.15 * ring_noise(rng, 8)),
        border_mm=np.minimum(border, 0.7 * radius).astype(np.float32),
        wall_mm=0.1 * rng.lognormal(0, 0.2),
        taper_mm=rng.uniform(0.2, 0.48),
        tilt=rng.normal(0.015, 0.025) + 0.015 * myopia,
        lamina_depth_um=float(np.clip(rng.normal(390, 85), 200, 650)),
        lamina_um=rng.uniform(170, 280),
        prelamina_um=min(150 * rng.lognormal(0, 0.6), 450),
    )
