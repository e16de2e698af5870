"""Thickness maps as a device's software would give them, made without rendering a scan."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy import ndimage

from oct_studio.core.exam import Layer, ThicknessMap
from oct_studio.simulate.acquire import Pose
from oct_studio.simulate.choices import check_choice
from oct_studio.simulate.eye import SimulatedEye
from oct_studio.simulate.noise import bell, smooth_noise, smoothstep
from oct_studio.simulate.patterns import Area
from oct_studio.simulate.retina import Retina
from oct_studio.simulate.truth import layer_um

MapPattern = Literal["disc", "macula", "wide"]
Failure = Literal["blink", "edge", "shadow", "collapse", "spike", "streaks"]
FAILURES: tuple[Failure, ...] = get_args(Failure)

_SHAPES = {"disc": (200, 200), "macula": (200, 200), "wide": (192, 256)}
#: Devices smooth their maps by about this much.
_SMOOTHING_MM = 0.035
#: A measured pixel never reads less, since 0 means no data.
_LEAST_UM = 0.5


@dataclass(frozen=True)
class MapNoise:
    """SDs of one visit's error. With the defaults the global RNFL varies by about 1.67 µm (Mwanza 2010)."""

    shared_um: float = 1.1  #: The same at every pixel.
    gain: float = 0.012  #: The same share of every pixel.
    regional_um: float = 1.6
    regional_mm: float = 0.55
    local_um: float = 1.7
    local_mm: float = 0.07
    bscan_um: float = 1.0  #: Streaks along the rows.

    def times(self, factor: float) -> "MapNoise":
        sizes = {name: factor * size for name, size in vars(self).items() if not name.endswith("_mm")}
        return MapNoise(**(vars(self) | sizes))


@dataclass(frozen=True, eq=False)
class SimulatedMap:
    """`measured` is what the device gives. The others have its shape, or are (x, y) in its pixels."""

    measured: ThicknessMap
    true_um: np.ndarray  #: NaN inside the BMO. Like a device, it leaves out the fibres that turn into it.
    failed: np.ndarray  #: Where a segmentation failure has spoilt `measured`.
    disc_centre: np.ndarray
    fovea: np.ndarray


def map_eye(
    eye: SimulatedEye,
    pattern: MapPattern = "disc",
    layer: Layer = "rnfl",
    *,
    seed: int = 0,
    noise: MapNoise | None = None,
    failures: tuple[Failure, ...] = (),
    pose: Pose | None = None,
    shape: tuple[int, int] | None = None,
) -> SimulatedMap:
    """One visit's thickness map, as a device's software would give it.

    Args:
        eye: From `make_eye` or `follow`.
        pattern: `disc`, `macula` or `wide`.
        layer: `rnfl` or `gcc`.
        seed: Draws the noise and the places of the failures.
        noise: The sizes of the measurement errors.
        failures: Segmentation failures to add, from `FAILURES`.
        pose: The eye's rotation and shift.
        shape: (rows, columns), in place of the pattern's own.

    Returns:
        The measured and the true map in µm, superior up, with NaN on the disc and 0 where there is no data.
    """
    check_choice("pattern of a map", pattern, _SHAPES)
    area, pose, shape = Area.of(eye, pattern), pose or Pose(), shape or _SHAPES[pattern]
    seen_mm = area.points(*shape)
    retina = Retina.at(eye, pose.to_eye(seen_mm))
    true_um, disc = layer_um(retina, layer, as_mapped=True), retina.past_bmo_mm <= 0

    x, y = seen_mm[:1, :, 0] - area.centre_mm[0], seen_mm[:, :1, 1] - area.centre_mm[1]
    values = _with_noise(true_um, x, y, noise or MapNoise(), eye.rng("map " + layer, seed))
    sigma = _SMOOTHING_MM * np.divide(shape, area.size_mm[::-1])
    clean = np.maximum(ndimage.gaussian_filter(values, sigma, truncate=2.5), _LEAST_UM)
    values = clean.copy()
    rng = eye.rng("failures", seed)  # The layers of one visit fail in the same places.
    for failure in failures:
        _add_failure(values, failure, x, y, rng)
    failed = (values != clean) & ~disc
    values[disc] = np.nan
    disc_centre, fovea = area.to_pixels(pose.from_eye(np.array([(0, 0), eye.fovea_mm])), *shape)
    measured = ThicknessMap(values, area.size_mm, layer)
    return SimulatedMap(measured, np.where(disc, np.nan, true_um), failed, disc_centre, fovea)


def draw_failures(rng: np.random.Generator, odds: float = 0.3) -> tuple[Failure, ...]:
    """One to three failures, or mostly none: 20 to 46% of clinic scans have one."""
    count = min(rng.geometric(0.65), 3) if rng.random() < odds else 0
    return tuple(FAILURES[index] for index in rng.integers(len(FAILURES), size=count))


def _field(rng: np.random.Generator, x: np.ndarray, y: np.ndarray, sigma_mm: float) -> np.ndarray:
    return smooth_noise(int(rng.integers(2**32)), x, y, sigma_mm)


def _with_noise(
    true_um: np.ndarray, x: np.ndarray, y: np.ndarray, noise: MapNoise, rng: np.random.Generator
) -> np.ndarray:
    """Add measurement noise, which grows with the thickness."""
    uneven = noise.regional_um * _field(rng, x, y, noise.regional_mm)
    uneven += noise.local_um * _field(rng, x, y, noise.local_mm)
    uneven += noise.bscan_um * _field(rng, x / 20, y, 0.03)
    shared, gain = rng.normal(0, noise.shared_um), rng.normal(1, noise.gain)
    return true_um * gain + shared + uneven * (0.6 + true_um / 200)


def _add_failure(values: np.ndarray, failure: Failure, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
    """Add one failure in place. `x` `(1, columns)` and `y` `(rows, 1)` are mm from the middle of the map."""
    check_choice("failure", failure, FAILURES)
    half_width, half_height = float(x.max()), float(y.max())
    centre_x, centre_y = rng.uniform(-0.85, 0.85) * half_width, rng.uniform(-0.85, 0.85) * half_height
    # Segmentation fails B-scan by B-scan, so outlines are ragged from row to row.
    ragged = 0.14 * _field(rng, x, y, 0.3) + 0.06 * _field(rng, x[:, :1], y, 0.025)
    width, height = rng.lognormal(-0.25, 0.4), rng.lognormal(-0.55, 0.4)
    blob = np.sqrt(((x - centre_x) / width) ** 2 + ((y - centre_y) / height) ** 2) + ragged
    inside = smoothstep((1 - blob) / 0.2)
    if failure == "blink":
        values[np.abs(y[:, 0] - centre_y) < rng.uniform(0.08, 0.45)] = 0
    elif failure == "edge":  # The retina left the picture: a cap along one side or corner.
        turn = rng.uniform(0, 2 * np.pi)
        outward = x / half_width * np.cos(turn) + y / half_height * np.sin(turn) + 0.3 * ragged
        values *= smoothstep((outward.max() - rng.uniform(0.25, 0.75) - outward) / 0.04)
    elif failure == "shadow":  # A floater: no data in its core, and too little round it.
        values *= smoothstep((blob - 0.65) / 0.35)
    elif failure == "collapse":  # The lower line has jumped up to the ILM.
        values *= 1 - rng.uniform(0.55, 0.95) * inside
    elif failure == "spike":  # The upper line has followed the hyaloid, or the lower one a deeper layer.
        values += rng.uniform(35, 140) * inside * (1 + 0.2 * _field(rng, x, y, 0.15)).clip(0.4)
    else:  # Single B-scans, wrong over part of their length.
        for _ in range(rng.integers(2, 7)):
            band = bell((y - rng.normal(centre_y, 0.35)) / rng.uniform(0.015, 0.045)) > 0.3
            values[band & (np.abs(x - rng.normal(centre_x, 0.4)) < 2 * width)] *= rng.choice([0.25, 0.45, 1.8])
