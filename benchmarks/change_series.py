"""Follow-up built on one real map, with a known course and with noise that the change model never saw."""

import datetime
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, stats

from oct_studio.core.exam import Details, Exam, ThicknessMap

SIDE_MM = 6.0
FLOOR_UM = 10.0


@dataclass(frozen=True)
class Noise:
    """SDs of one visit's error. `uneven` is the log SD of a factor on all of them, drawn for each visit."""

    white_um: float = 3.0
    smooth_um: float = 2.0
    smooth_mm: float = 0.3
    offset_um: float = 1.2
    gain: float = 0.012
    uneven: float = 0.0


NOISES = {
    "mixed": Noise(),
    "white": Noise(5, 0, offset_um=0, gain=0),
    "fine": Noise(2, 4, 0.12, 1.67, 0),
    "coarse": Noise(2, 3, 0.8, 0.5, 0),
    "gain": Noise(3, 1.5, 0.2, 0.5, 0.018),
    "uneven": Noise(uneven=0.4),
}


def _smooth(rng, shape, sigma_px):
    gains = [np.exp(-2 * (np.pi * sigma_px * np.fft.fftfreq(side)) ** 2) for side in shape]
    gain = np.outer(*gains)
    field = np.fft.irfft2(np.fft.rfft2(rng.standard_normal(shape)) * gain[:, : shape[1] // 2 + 1], shape)
    return field / np.sqrt(np.mean(gain**2))


def _polar(base):
    """mm from the disc's centre, and degrees from temporal, in a right eye."""
    y, x = (np.indices(base.shape) - np.argwhere(np.isnan(base)).mean(axis=0)[:, None, None]) * SIDE_MM / len(base)
    return np.hypot(x, y), np.degrees(np.arctan2(-y, -x))


def _wedge(rng, radius, angle):
    """1 along its centre. It is straight or bends towards the macula, and is 15° to 45° wide at half height."""
    side = rng.choice((-1, 1))
    centre = side * (rng.uniform(40, 100) - rng.choice((0, rng.uniform(5, 15))) * (radius - 1.73))
    return 0.5 ** ((((angle - centre + 180) % 360 - 180) / rng.uniform(7.5, 22.5)) ** 2)


def _seen(rng, values, disc):
    """Shifted and turned, with 0 where the map was left, and in a third of visits a dropout."""
    turn, middle = np.radians(rng.normal(0, 2.5)), (np.array(values.shape) - 1) / 2
    matrix = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    offset = middle - matrix @ middle + rng.normal(0, 0.12 * len(values) / SIDE_MM, 2)
    moved = ndimage.affine_transform(values, matrix, offset, order=1)
    y, x = np.indices(values.shape) / len(values) - rng.random(2)[:, None, None]
    if rng.random() < 1 / 3:
        moved[np.hypot(y, x * rng.choice((0, 0.6, 1))) < rng.uniform(0.03, 0.12)] = 0
    moved[ndimage.affine_transform(disc, matrix, offset, order=0)] = np.nan
    return moved


def series_on(base, seed, noise, course="stable", rate=0.0, visits=6, years=3.0, times=1.0, ageing=None):
    """Exams of one eye. `rate` is µm a year beyond ageing: at a `wedge`'s centre, or `diffuse` on the annulus.

    A `step` is a wedge of `rate` µm in the last two visits.
    Ageing and diffuse loss are each the same everywhere, or in proportion to thickness, at even odds.
    """
    rng = np.random.default_rng(seed)
    disc, (radius, angle) = np.isnan(base), _polar(base)
    whole = base[tuple(ndimage.distance_transform_edt(disc, return_distances=False, return_indices=True))]
    share = whole / whole[(radius > 1.11) & (radius < 1.725) & ~disc].mean()
    loss = (rng.uniform(0.2, 0.8) if ageing is None else ageing) * (share if rng.random() < 0.5 else 1)
    step = rate * _wedge(rng, radius, angle) if course == "step" else 0
    if course in ("wedge", "diffuse"):
        loss = loss + rate * (_wedge(rng, radius, angle) if course == "wedge" else share if rng.random() < 0.5 else 1)
    eye, exams = rng.choice(("OD", "OS")), []
    for number, elapsed in enumerate(np.linspace(0, years, visits)):
        lost = elapsed * loss + (step if number >= visits - 2 else 0)
        size = times * rng.lognormal(0, noise.uneven)
        true = _seen(rng, np.maximum(whole - lost, np.minimum(whole, FLOOR_UM)), disc)
        error = noise.white_um * rng.standard_normal(base.shape) + rng.normal(0, noise.offset_um)
        error += noise.smooth_um * _smooth(rng, base.shape, noise.smooth_mm * len(base) / SIDE_MM)
        values = np.where(true > 0, np.maximum(true + size * (error + true * rng.normal(0, noise.gain)), 1), true)
        date = datetime.date(2020, 1, 1) + datetime.timedelta(days=round(365.25 * elapsed))
        measured = ThicknessMap(values[:, :: 1 if eye == "OD" else -1].astype(np.float32), (SIDE_MM, SIDE_MM))
        exams.append(Exam(details=Details(str(eye), "P1", date=date.isoformat()), maps=[measured]))
    return exams


def share_text(flags):
    """The share that is true, with Wilson's 95% interval and the count."""
    low, high = stats.binomtest(int(np.sum(flags)), len(flags)).proportion_ci(method="wilson")
    return f"{np.mean(flags):.3f} ({low:.3f} to {high:.3f}, of {len(flags)})"
