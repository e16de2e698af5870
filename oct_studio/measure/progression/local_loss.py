"""Look for local loss in every place and shape that glaucoma takes, and say how surprising the best find is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage, special

from oct_studio.core.geometry import directions, from_temporal
from oct_studio.measure.progression.series import CELL_MM, RING, Series
from oct_studio.measure.statistics.trends import along, any_one, rotation_p
from oct_studio.measure.structure.profile import DIAMETER_MM

#: Bundles cross the 3.46 mm circle at each of these angles, with each of these SDs.
_ANGLES_DEG, _WIDTHS_DEG = (np.arange(RING) + 0.5) * 360 / RING, (3, 7, 14)
#: How they bend towards the macula at the poles, in degrees per mm; and how, if it is not known on which side that is.
_BENDS_DEG, _EITHER_WAY_DEG = (0, 10, 22), (0, 14, -14)
_ZONES_MM = [np.arange(inner, outer, CELL_MM) for inner, outer in ((0.85, 1.6), (1.69, 2.4), (2.41, 3.5))]
#: Loss is likeliest at the upper and lower poles.
_ODDS = np.exp(2.2 * np.exp(-0.5 * ((180 - np.abs(_ANGLES_DEG - 180) - 70) / 45) ** 2))
#: Round patches of these SDs stand for any other shape. Each size has the weight of one family of bundles.
_PATCHES_MM = (0.25, 0.5)
#: A candidate's noise is judged by its own scatter, and by that of its family with the weight of so many visits.
_BORROWED = 16
#: The loss that the evidence is tuned to, in SDs.
_EFFECT = 3.0
#: In a stable eye the mean likelihood ratio passes any large value with about this chance over that value.
_TAIL = 0.1
#: The pooled noise may lower the rotation test's p-value, which assumes less, by at most this factor.
_MOST_GAIN = 6


@dataclass(frozen=True, eq=False)
class _Family:
    """Candidates of one shape: `(visits, candidates)` values and measured shares, odds, and each one's cells."""

    values: np.ndarray
    measured: np.ndarray
    odds: np.ndarray
    mask_of: Callable[[int], np.ndarray]

    @property
    def scores(self) -> np.ndarray:
        """The scale is blind to the order of the visits."""
        squares, count = np.sum(self.values**2, axis=0), len(self.values) - 1
        variance = (squares + _BORROWED * squares.mean() / count) / (count + _BORROWED)
        return np.asarray(_EFFECT * self.values / np.sqrt(variance + 1e-12))

    def falls_sd(self, years: np.ndarray) -> np.ndarray:
        """Each one's fall as a normal score, by the scatter about its own line and about those of its family."""
        coverage, freedom = self.coverage, len(years) - 2
        apart = years[:, None] - years @ coverage / coverage.sum(axis=0)
        spread = np.sum(coverage * apart**2, axis=0)
        slopes = np.sum(apart * self.values, axis=0) / spread
        squares = np.sum((self.values - coverage * apart * slopes) ** 2, axis=0)
        variance = (squares + _BORROWED * squares.mean() / freedom) / (freedom + _BORROWED) + 1e-12
        chance = special.stdtr(freedom + _BORROWED, slopes * np.sqrt(spread / variance))
        return np.asarray(-special.ndtri(chance.clip(1e-15, 1 - 1e-15)))

    @property
    def coverage(self) -> np.ndarray:
        return np.asarray(((self.measured + 1e-6) / (self.measured.max(axis=0) + 1e-6)).clip(0.05))


def search(series: Series, rest: np.ndarray) -> tuple[float, np.ndarray]:
    """The p-value of local loss in a stack without offsets and gains, and the cells that show it best."""
    fields = np.stack([np.nan_to_num(rest), np.isfinite(rest)])
    families = [*_bundles(series, fields), *_patches(series, fields), *_sectors(series, fields)]
    scores, coverage = (np.hstack([getattr(family, name) for family in families]) for name in ("scores", "coverage"))
    weights, fall = np.hstack([family.odds / family.odds.sum() for family in families]), -series.years
    best = int(np.argmax(along(fall[None], scores, coverage) + np.log(weights)))
    for family in families:
        if best < len(family.odds):
            break
        best -= len(family.odds)
    p_value = rotation_p(fall, scores, coverage, any_one(weights))
    if series.is_map:  # Its thousands of cells tell how noisy the eye is, which the rotation test cannot use.
        falls = np.hstack([each.falls_sd(series.years) for each in families])
        ratio = np.average(np.exp(_EFFECT * falls - _EFFECT**2 / 2), weights=weights)
        p_value = float(np.clip(_TAIL / ratio, p_value / _MOST_GAIN, 1))
    return p_value, family.mask_of(best)


def _bundles(series: Series, fields: np.ndarray) -> Iterator[_Family]:
    """Matched filters round the disc. Each zone and harmonic counts for less, the noisier it is in this eye."""
    if series.polar is None or series.baseline.kind == "sectors":
        return
    radius, angle = series.polar

    def mask_of(bend: float, width: float, number: int) -> np.ndarray:
        apart = angle - _path_deg(_ANGLES_DEG[number], bend, radius)
        return np.asarray((np.abs((apart + 180) % 360 - 180) < 1.2 * width + 2) & (radius < _ZONES_MM[-1][-1]))

    bends = (0,) if not series.is_map else _BENDS_DEG if series.baseline.details.eye else _EITHER_WAY_DEG
    zones = [fields] if not series.is_map else [_zones(series, fields, bend) for bend in bends]
    spectra, measured = np.fft.rfft(np.stack(zones, axis=1))
    power = np.mean(np.abs(spectra) ** 2, axis=(0, 1))
    power[:, 0] = power[:, 1]
    power = ndimage.gaussian_filter1d(power, 2, mode="mirror")
    whitened = np.sum(spectra / (power + 0.05 * power.max(axis=1, keepdims=True) + 1e-6), axis=2)
    for width in _WIDTHS_DEG:
        shape = np.exp(-0.5 * (np.arange(RING // 2 + 1) * np.radians(width)) ** 2)
        rings, shares = np.fft.irfft(np.stack([whitened, measured.sum(axis=2)]) * shape)
        for bend, ring, share in zip(bends, rings, shares, strict=True):
            yield _Family(ring, share.clip(0), _ODDS, partial(mask_of, bend, width))


def _path_deg(crossing_deg: np.ndarray, bend: float, radius_mm: np.ndarray) -> np.ndarray:
    return np.asarray(crossing_deg - bend * np.sin(np.radians(crossing_deg)) * (radius_mm - DIAMETER_MM / 2))


def _zones(series: Series, fields: np.ndarray, bend: float) -> np.ndarray:
    """`(..., zones, RING)`: the mean along each path."""
    padded, last = np.pad(fields, ((0, 0), (0, 0), (1, 1), (1, 1))), np.array(fields.shape[:1:-1]) + 1
    means = []
    for radii in _ZONES_MM:
        angles = from_temporal(_path_deg(_ANGLES_DEG, bend, radii[:, None]), series.baseline.details.eye)
        points = radii[:, None, None] * directions(angles) + series.disc_mm
        x, y = np.rint(points / CELL_MM + last / 2).clip(0, last).astype(np.intp).T
        means.append(padded[..., y, x].mean(axis=-1))
    return np.stack(means, axis=-2)


def _patches(series: Series, fields: np.ndarray) -> Iterator[_Family]:
    if not series.is_map:
        return
    cells = np.indices(fields.shape[2:])

    def mask_of(sigma: float, step: int, number: int) -> np.ndarray:
        middle = cells[:, ::step, ::step].reshape(2, -1)[:, number]
        return np.asarray(np.hypot(*(cells - middle[:, None, None])) < 1.5 * sigma)

    for sigma in np.divide(_PATCHES_MM, CELL_MM):
        step = round(1.3 * sigma)
        blurred = ndimage.gaussian_filter(fields, sigma, mode="constant", truncate=3, axes=(2, 3))
        means, shares = blurred[..., ::step, ::step].reshape(*fields.shape[:2], -1)
        yield _Family(means, shares, np.ones(means.shape[1]), partial(mask_of, sigma, step))


def _sectors(series: Series, fields: np.ndarray) -> Iterator[_Family]:
    if series.baseline.kind == "sectors" and series.polar:
        odds = np.interp(series.polar[1][0], _ANGLES_DEG, _ODDS)
        yield _Family(fields[0, :, 0], fields[1, :, 0], odds, lambda number: np.eye(len(odds), dtype=bool)[[number]])
