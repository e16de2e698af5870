"""Taking a scan of a simulated eye along any paths, with artifacts of acquisition and with true labels."""

from dataclasses import dataclass

import numpy as np

from oct_studio.core import surfaces
from oct_studio.core.exam import Scan
from oct_studio.core.geometry import Geometry, Point, directions
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.tissues import Tissue, top_of
from oct_studio.simulate import optics
from oct_studio.simulate.eye import SimulatedEye
from oct_studio.simulate.looks import Look
from oct_studio.simulate.noise import bell, smooth_noise, smoothstep
from oct_studio.simulate.retina import Retina
from oct_studio.simulate.section import Band, RetinaSection, cut_section

#: The name of the label set that holds a simulated scan's true labels.
TRUTH = "Truth"

#: The band with which each tissue begins, from the RNFL down.
_TISSUE_TOPS = [Band.MEMBRANE, Band.GCL, Band.INL, Band.RPE, Band.CAPILLARIES, Band.LAMINA, Band.SCLERA]
#: An A-scan that has lost this much signal cannot be graded.
_UNGRADABLE_LOSS_DB = 15.0
_BLINK_DB = 45.0


@dataclass(frozen=True)
class Pose:
    """The eye's pose in the device: rotated about its disc (anticlockwise on screen), then shifted on the fundus."""

    shift_mm: Point = (0.0, 0.0)
    rotation_deg: float = 0.0

    def to_eye(self, seen_mm: np.ndarray) -> np.ndarray:
        """The points of the unmoved eye that are seen at these."""
        return (seen_mm - np.array(self.shift_mm, seen_mm.dtype)) @ self._axes.T.astype(seen_mm.dtype)

    def from_eye(self, points_mm: np.ndarray) -> np.ndarray:
        return points_mm @ self._axes + self.shift_mm

    @property
    def _axes(self) -> np.ndarray:
        return directions(np.array([self.rotation_deg, self.rotation_deg - 90]))


@dataclass(frozen=True)
class Flaws:
    """The artifacts of one acquisition. By default there are none."""

    weak_db: float = 0.0
    floaters: int = 0
    blinks: int = 0
    saccades: int = 0
    drift_um: float = 0.0  #: The SD of the eye's movement in depth between B-scans.
    tilt: Point = (0.0, 0.0)  #: Depth per distance in x and y, from an off-centre pupil.
    fold_um: float = 0.0  #: How far the highest retina is pushed past the top of the picture.

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Flaws":
        """Those of an ordinary clinic, where about a third of scans have an artifact."""
        floaters, blinks, saccades, folds, weak = rng.random(5) < (0.14, 0.07, 0.1, 0.05, 0.1)
        return cls(
            weak_db=rng.normal(0, 1) + weak * rng.uniform(3, 7),
            floaters=int(floaters * rng.integers(1, 3)),
            blinks=int(blinks),
            saccades=int(saccades),
            drift_um=rng.uniform(2, 14),
            tilt=(rng.normal(0, 0.03), rng.normal(0, 0.03)),
            fold_um=folds * rng.uniform(60, 300),
        )


def acquire(
    eye: SimulatedEye,
    geometry: Geometry,
    seen_mm: np.ndarray,
    look: Look,
    looks: float,
    flaws: Flaws,
    rng: np.random.Generator,
    speckle_rng: np.random.Generator,
    pose: Pose | None = None,
) -> Scan:
    """The scan whose A-scans are aimed at the fundus points `seen_mm`, `(bscan, ascan, 2)`."""
    points = (pose or Pose()).to_eye(seen_mm)
    for _ in range(flaws.saccades):
        points[rng.integers(len(points)) :] += rng.normal(0, (0.16, 0.05))
    section = cut_section(Retina.at(eye, points))
    step_um = 1000 * np.linalg.norm(seen_mm[:, 1] - seen_mm[:, 0], axis=-1)

    offset_um = _place_in_depth(section, seen_mm, look, flaws, rng, geometry.pattern in ("raster", "radial"))
    bruch_um = section.bruch_um + offset_um
    loss_db = _signal_loss_db(seen_mm, flaws, rng)
    roll_off_db = 2.5 * (bruch_um / (look.depth * look.axial_um) - 0.4)
    slope = np.gradient(bruch_um, axis=1) / step_um[:, None]
    lighting = optics.light(section, look, -loss_db - roll_off_db, slope)

    pixels = np.empty((len(points), look.depth, geometry.ascans), np.uint8)
    for bscan, offset in enumerate(offset_um):
        tops_px = (section.tops_um[bscan] + offset[:, None]) / look.axial_um
        intensity = optics.reflect(section, lighting, bscan, tops_px, look, step_um[bscan])
        pixels[bscan] = optics.develop(speckle_rng, intensity, look, looks)

    edges_px = (_tissue_tops_um(section, lighting) + offset_um[:, None]) / look.axial_um
    labels = LabelSet.of(surfaces.fill(edges_px, look.depth), Source.SIMULATOR, "Simulator")
    labels.confidence[:] = 1
    in_picture = (edges_px[:, 0] >= 1) & (edges_px[:, top_of(Tissue.CHOROID)] < look.depth - 1)
    in_picture |= section.canal & (edges_px[:, 0] >= 1) & (edges_px[:, 0] < look.depth - 1)
    labels.gradable[:] = in_picture & (loss_db < _UNGRADABLE_LOSS_DB)
    _mark_bmo(labels, section.retina.past_bmo_mm, bruch_um / look.axial_um)
    return Scan(pixels, geometry, {TRUTH: labels})


def _place_in_depth(
    section: RetinaSection, seen_mm: np.ndarray, look: Look, flaws: Flaws, rng: np.random.Generator, as_one: bool
) -> np.ndarray:
    """What to add to the eye's depths to get the picture's, `(bscan, ascan)`, as an operator frames it."""
    order = np.arange(len(seen_mm), dtype=np.float32)
    drift = smooth_noise(int(rng.integers(2**32)), order, 0 * order, 5.0) + rng.normal(0, 0.12, len(order))
    offset = 1000 * seen_mm @ flaws.tilt + flaws.drift_um * drift[:, None]
    axis = None if as_one else 1
    highest = (section.tops_um[..., Band.RNFL] + offset).min(axis=axis, keepdims=True)
    deepest = (section.tops_um[..., Band.SCLERA] + offset).max(axis=axis, keepdims=True)
    room = look.depth * look.axial_um - (deepest - highest)
    headroom = np.maximum(room * rng.uniform(0.25, 0.5), 30)
    return (offset - highest + (-flaws.fold_um if flaws.fold_um else headroom)).astype(np.float32)


def _signal_loss_db(seen_mm: np.ndarray, flaws: Flaws, rng: np.random.Generator) -> np.ndarray:
    """`(bscan, ascan)`: the signal in dB that is lost to the media, floaters and lids."""
    bscans, ascans, _ = seen_mm.shape
    loss = flaws.weak_db + 0.6 * smooth_noise(int(rng.integers(2**32)), seen_mm[..., 0], seen_mm[..., 1], 0.8)
    for _ in range(flaws.floaters):
        offset = (seen_mm - seen_mm[rng.integers(bscans), rng.integers(ascans)]) / rng.uniform(0.12, 0.45, 2)
        loss += rng.uniform(7, 24) * bell((offset**2).sum(axis=-1))
    time = np.arange(bscans * ascans).reshape(bscans, ascans) / ascans
    for _ in range(flaws.blinks):
        half = max(bscans * rng.uniform(0.012, 0.035), rng.uniform(0.08, 0.25))
        loss += _BLINK_DB * smoothstep((half - np.abs(time - rng.uniform(0, bscans))) / (0.3 * half))
    return loss


def _tissue_tops_um(section: RetinaSection, lighting: optics.Lighting) -> np.ndarray:
    """The seven surfaces `(bscan, 7, ascan)`."""
    tops = section.tops_um[..., _TISSUE_TOPS]
    prelamina, lamina = optics.visible_floors_um(section, lighting)
    tops[section.canal, 1:-1] = prelamina[section.canal, None]
    tops[section.canal, -1] = lamina[section.canal]
    # Bruch's membrane alone is no RPE: where the RPE has gone, it counts with the choroid.
    bare = section.bare > 0.99
    tops[bare, top_of(Tissue.CHOROID)] = tops[bare, top_of(Tissue.RPE)]
    return np.moveaxis(tops, -1, 1)


def _mark_bmo(labels: LabelSet, past_bmo_mm: np.ndarray, bruch_px: np.ndarray) -> None:
    """Where each B-scan enters and leaves the opening. A-scan i spans i to i + 1."""
    inside = past_bmo_mm <= 0
    for bscan, ascan in zip(*np.nonzero(inside[:, 1:] != inside[:, :-1]), strict=True):
        here, there = past_bmo_mm[bscan, ascan : ascan + 2]
        leaving = int(inside[bscan, ascan])
        depth = bruch_px[bscan, ascan]
        if 0 <= depth < labels.volume.shape[1] and (leaving or np.isnan(labels.bmo[bscan, 0, 0])):
            labels.bmo[bscan, leaving] = ascan + 0.5 + here / (here - there), depth
