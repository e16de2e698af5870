"""The thickness of the inner retina at any point: what maps show, and what scans are built on."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oct_studio.measure.anatomy.bundles import CIRCLE_MM, bundle_at
from oct_studio.simulate.eye import GCC_AGEING, RIM_AGEING, RNFL_AGEING, SimulatedEye
from oct_studio.simulate.noise import RING, RING_DEG, bell, ring_index, smoothstep, turn_deg
from oct_studio.simulate.vessels import arching

#: Over a base of glia, each bundle thins as a power of the distance from the disc. The arcuate ones keep
#: their height longest, as on the three circles of the Spectralis table of Parra-Blesa et al. (2020).
_GLIA_UM = 24.0
_FALLOFF = np.interp(np.abs(turn_deg(RING_DEG, 0)), (0, 40, 66, 95, 125, 180), (0.9, 0.8, 0.6, 1.3, 1.3, 1.15))
_FALLOFF = _FALLOFF.astype(np.float32)
_PERIPHERY_MM = 3.6  #: The scale over which all bundles then dwindle.
#: The healthy thickness to which an eye's `floor_um` belongs.
_ARCUATE_UM = 130.0
#: Beside the disc: the layers from GCL to ONL, into whose place the fibres turn; the photoreceptors; the RPE.
_DISPLACED_UM = 132.0
_RECEPTORS_UM = 43.0
_RPE_UM = 18.0
#: GCL+IPL away from the macula, what the ring adds to it, and the share of each that outlasts the cells.
_OUTER_GCC_UM = 44.0
_RING_UM = 55.0
_OUTER_GCC_FLOOR = 0.78
_RING_FLOOR = 0.2


def blur_ring(ring: np.ndarray, width_deg: float) -> np.ndarray:
    """The running mean round a ring."""
    half = round(width_deg * RING / 720)
    total = np.cumsum(np.concatenate([ring[-half - 1 :], ring, ring[:half]]), dtype=float)
    return ((total[2 * half + 1 :] - total[:RING]) / (2 * half + 1)).astype(np.float32)


def floor_of(eye: SimulatedEye, healthy_um: np.ndarray) -> np.ndarray:
    """The glia that remain of an RNFL with no axons. Thin tissue keeps more of itself than thick."""
    return np.minimum(eye.floor_um * np.sqrt(healthy_um / _ARCUATE_UM), 0.72 * healthy_um)


@dataclass(frozen=True, eq=False)
class Retina:
    """An eye at some points, in true mm along and above the axis from disc to fovea. It computes lazily."""

    eye: SimulatedEye
    along: np.ndarray
    above: np.ndarray

    @classmethod
    def at(cls, eye: SimulatedEye, points_mm: np.ndarray) -> "Retina":
        """At fundus points `(..., 2)`."""
        x, y = np.moveaxis(np.atleast_2d(np.asarray(points_mm, np.float32)), -1, 0)
        (a, b), (c, d) = eye.axes.tolist()
        return cls(eye, a * x + b * y, c * x + d * y)

    def pattern(self, purpose: str, sigma_mm: float) -> np.ndarray:
        return self.eye.pattern(purpose, self.along, self.above, sigma_mm)

    @cached_property
    def radius_mm(self) -> np.ndarray:
        return np.sqrt(self.along**2 + self.above**2 + 1e-9)

    @cached_property
    def _above_raphe(self) -> np.ndarray:
        """Past the fovea the raphe leaves the axis, and runs level."""
        slope = math.tan(math.radians(self.eye.fovea_angle_deg))
        return self.above + slope * np.maximum(self.along - self.eye.fovea_distance_mm, 0)

    @cached_property
    def _angle_deg(self) -> np.ndarray:
        return 180 - np.arctan2(self._above_raphe, -self.along) * (180 / math.pi)

    @cached_property
    def _sector(self) -> np.ndarray:
        return ring_index(self._angle_deg)

    def round_disc(self, ring: np.ndarray) -> np.ndarray:
        """A ring's value at each point's angle. At the centre, which has no angle, it is the mean."""
        mean = float(ring.mean())
        return mean + (ring.take(self._sector) - mean) * self._off_centre

    @cached_property
    def _off_centre(self) -> np.ndarray:
        return smoothstep(self.radius_mm / 0.45)

    @cached_property
    def bundle(self) -> np.ndarray:
        """The ring index of the bundle that passes each point."""
        stray = arching(self.eye.arching_deg, self.radius_mm, self._above_raphe / self.radius_mm)
        return ring_index(bundle_at(self.radius_mm, self._angle_deg + stray))

    @cached_property
    def survival(self) -> np.ndarray:
        return self.eye.survival.take(self.bundle)

    @cached_property
    def stripes(self) -> np.ndarray:
        """Noise of unit variance that runs along the bundles."""
        return self.eye.pattern("stripes", self.bundle.astype(np.float32), 4 * self.radius_mm, 2.0)

    @cached_property
    def _mingled_survival(self) -> np.ndarray:
        """By angle, `(RING,)`: at the disc, neighbouring bundles mingle."""
        return blur_ring(blur_ring(self.eye.survival, 30), 30)

    @cached_property
    def rim_survival(self) -> np.ndarray:
        """By angle, `(RING,)`. The rim thins sooner than the RNFL, and all round as the canal gives way."""
        return self._mingled_survival * float(self._mingled_survival.mean()) ** 1.5

    @cached_property
    def past_bmo_mm(self) -> np.ndarray:
        """Negative inside the opening."""
        return self.radius_mm - self.round_disc(self.eye.disc.radius_mm)

    @cached_property
    def from_fovea_mm(self) -> np.ndarray:
        """The macula is wider than it is tall, so this counts vertical distance a little more."""
        return np.sqrt((self.along - self.eye.fovea_distance_mm) ** 2 + (1.14 * self.above) ** 2)

    @cached_property
    def outside_pit(self) -> np.ndarray:
        """0 in the fovea, where the inner layers are pushed aside, and 1 away from it."""
        return 1 - bell(self.from_fovea_mm * (1.414 / self.eye.pit_mm))

    @cached_property
    def past_rpe_mm(self) -> np.ndarray:
        """How far outside the end of the RPE, which atrophy sets back from the BMO."""
        return self.past_bmo_mm - self.round_disc(self.eye.disc.atrophy_mm)

    @cached_property
    def pigmented(self) -> np.ndarray:
        return smoothstep(self.past_rpe_mm / 0.04)

    @cached_property
    def receptors(self) -> np.ndarray:
        return smoothstep(self.past_rpe_mm / 0.1)

    @cached_property
    def settled_um(self) -> np.ndarray:
        """The RPE and photoreceptors end abruptly, but the retina sinks gently. This is the difference."""
        gentle = (_RECEPTORS_UM + _RPE_UM) * smoothstep(self.past_rpe_mm / 0.7 + 0.6)
        return gentle - _RECEPTORS_UM * self.receptors - _RPE_UM * self.pigmented

    @cached_property
    def _closeness(self) -> np.ndarray:
        """0 until the layers begin to taper, 1 at the BMO, and more inside it."""
        return np.maximum(1 - self.past_bmo_mm / self.eye.disc.taper_mm, 0) ** 2

    @cached_property
    def taper(self) -> np.ndarray:
        """The share of the layers under the RNFL that is left as they end at the disc."""
        return np.maximum(1 - self._closeness, 0)

    @cached_property
    def cup(self) -> np.ndarray:
        """0 on the rim, and 1 on the floor of the cup."""
        disc = self.eye.disc
        rim_mm = self.round_disc(disc.rim_mm * self.eye.kept(RIM_AGEING) * (0.25 + 0.75 * self.rim_survival))
        wall_mm = disc.wall_mm * (0.6 + 0.4 * float(self.rim_survival.mean()))
        rounding = np.sqrt(self.radius_mm**2 + 0.06) - self.radius_mm - 0.05  # No cup comes to a point.
        inward = (-self.past_bmo_mm - rim_mm - rounding) / wall_mm
        return (0.5 + 0.5 * np.tanh(0.5 * inward)) * smoothstep(-self.past_bmo_mm / (0.1 + 0.6 * rim_mm))

    @cached_property
    def healthy_fibres_um(self) -> np.ndarray:
        """The RNFL that this eye would have at its age without glaucoma, less its vessels."""
        eye, radius = self.eye, self.radius_mm
        # Near the disc the bundles mingle, and the layer stops rising.
        mingled = self.round_disc(blur_ring(eye.fibres_um, 70))
        own = smoothstep((radius - 0.35) / 1.2)
        height = mingled + (eye.fibres_um.take(self.bundle) - mingled) * own
        nearness = np.log((CIRCLE_MM**4 + 0.9) / ((radius * radius) ** 2 + 0.9)) / 4
        height = _GLIA_UM + (height - _GLIA_UM) * np.exp(_FALLOFF.take(self.bundle) * nearness)
        height *= 0.47 + 0.53 * bell((radius / _PERIPHERY_MM) ** 2)
        # Bundles begin at the fovea and the raphe.
        beyond = np.minimum(self.along - eye.fovea_distance_mm, 0)
        from_source = np.sqrt(beyond**2 + self._above_raphe**2)
        height *= 1 - 0.3 * bell(from_source / 0.8) - 0.2 * bell(from_source / 1.9)
        lumps = (0.055 + 0.1 * bell(radius / 1.1)) * self.pattern("fibres", 0.15)
        height *= self.outside_pit * (1 + lumps)
        return height * eye.kept(RNFL_AGEING)

    @cached_property
    def vessels_um(self) -> np.ndarray:
        """What vessels add to the RNFL. Where they crowd, they lie side by side."""
        ridges = self.eye.vessels.ridge_um(self.along, self.above) * (0.3 + 0.7 * self._off_centre)
        return 55 * np.tanh(ridges / 55)

    @cached_property
    def mapped_rnfl_um(self) -> np.ndarray:
        """The RNFL with its vessels, as devices map it: its floor runs straight on to the disc."""
        healthy = self.healthy_fibres_um
        floor = floor_of(self.eye, healthy)
        rim = self.round_disc(self._mingled_survival)
        survival = rim + (self.survival - rim) * smoothstep(self.past_bmo_mm / 0.4 + 0.5)
        return floor + (healthy - floor) * survival + self.vessels_um

    @cached_property
    def rnfl_um(self) -> np.ndarray:
        """With the fibres that turn down into the disc. Inside the BMO, as if there were no cup."""
        sag = self.round_disc(np.minimum(1.5 - 4.2 * self.eye.disc.rim_mm * self.rim_survival, 1))
        turning = (_DISPLACED_UM * self.eye.retina_scale + self.settled_um) * (1 - self.taper)
        turning -= _DISPLACED_UM * sag * self._closeness / (1 + self._closeness)
        return self.mapped_rnfl_um + turning

    @cached_property
    def ring(self) -> np.ndarray:
        """The ganglion cell ring's profile before the pit is cut from it: about 1 at its crest."""
        nasal = np.tanh(self.eye.fovea_distance_mm - self.along)
        return (1 + 0.05 * nasal) * np.exp(-((self.from_fovea_mm / (2.5 + 0.14 * nasal)) ** 3))

    @cached_property
    def gcc_um(self) -> np.ndarray:
        """GCL+IPL. Each cell is lost with the bundle that passes over it."""
        eye = self.eye
        # Round the fovea, where all the temporal bundles begin, no sharp edge can show.
        pooled = float(eye.survival[np.abs(turn_deg(RING_DEG, 0)) < 30].mean())
        survival = pooled + (self.survival - pooled) * self.outside_pit
        outer = _OUTER_GCC_UM * (_OUTER_GCC_FLOOR + (1 - _OUTER_GCC_FLOOR) * survival)
        ring = _RING_UM * self.ring * (_RING_FLOOR + (1 - _RING_FLOOR) * survival)
        uneven = eye.ganglion_scale * (1 + 0.03 * self.pattern("ganglion", 0.3))
        return (outer + ring) * (0.14 + 0.86 * self.outside_pit) * eye.kept(GCC_AGEING) * uneven * self.taper
