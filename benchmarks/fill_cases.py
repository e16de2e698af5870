"""Artifacts to test filling on. They share no code with the pseudo-artifacts that the networks learn from."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from skimage.draw import polygon2mask

from oct_studio.core.exam import ThicknessMap
from oct_studio.measure.artifacts import find_artifacts
from oct_studio.measure.fundus_map import read_at
from oct_studio.simulate.maps import FAILURES, MapNoise, _add_failure, _with_noise
from oct_studio.simulate.series import draw_pose
from oct_studio_plugins.fill.train.recipe import split_public

#: An inserted artifact is where a pixel has changed by more than both of these.
WRONG_UM, WRONG_SHARE = 5, 0.1


def real_maps(data, tuning=False):
    """The maps of the six people that the shipped model did not learn from, by device. For `tuning`, the others."""
    if tuning:
        return [(eye.exam.details.device, eye.rnfl) for eye in split_public(data)[0]]
    held_out = [(eye.exam.details.device, eye.rnfl) for eye in split_public(data)[1]]
    return [("Cirrus", ThicknessMap(np.load(data / "maps/cirrus_printout_OD.npy"), (6, 6))), *held_out]


def axes_mm(clean):
    y, x = np.indices(clean.values.shape) + 0.5
    return x * clean.unit_um[0] / 1000, y * clean.unit_um[1] / 1000


def shape(clean, rng):
    """A polygon, a brush stroke, an arc or a blink."""
    (x, y), size = axes_mm(clean), np.array(clean.size_mm)
    middle, reach, kind = rng.uniform(0.1, 0.9, 2) * size, rng.uniform(0.12, 0.3) * size.mean(), rng.integers(4)
    if kind == 0:
        turns = np.linspace(0, 2 * np.pi, 7)[1:] + rng.uniform(0, 0.9, 6)
        corners = middle + reach * rng.uniform(0.5, 1.2, (6, 1)) * np.stack([np.cos(turns), np.sin(turns)], 1)
        return polygon2mask(x.shape, (1000 * corners / clean.unit_um)[:, ::-1])
    if kind == 1:
        turns = rng.uniform(0, 7) + rng.normal(0, 0.35, 16).cumsum()
        path = middle + reach / 8 * np.stack([np.cos(turns), np.sin(turns)], 1).cumsum(0)
        return np.min([np.hypot(x - a, y - b) for a, b in path], axis=0) < rng.uniform(0.2, 0.4) * reach
    if kind == 2:
        ring = np.abs(np.hypot(x - middle[0], y - middle[1]) - reach) < rng.uniform(0.15, 0.35) * reach
        return ring & (np.cos(np.arctan2(y - middle[1], x - middle[0]) - rng.uniform(0, 7)) > -0.3)
    return np.abs(y - middle[1]) < rng.uniform(0.02, 0.08) * size[1]


def gap_cases(data, each, tuning=False):
    """(device, the clean map, its landmarks, a gap), `each` for every person in each of three ranges of size."""
    rng = np.random.default_rng(11)
    for device, clean in real_maps(data, tuning):
        own = find_artifacts(clean)
        usable = ~(own.mask | own.spared | own.frame)
        for low, high in [(0.02, 0.1), (0.1, 0.2), (0.2, 0.45)] * each:
            gap = np.zeros_like(usable)
            while not low < (ratio := gap.sum() / (~own.spared).sum()) <= high:
                gap = (gap & (ratio <= low)) | (shape(clean, rng) & usable)
            yield device, clean, own, gap


def earlier_visit(clean, rng):
    """A simulated visit of a real eye: thicker by up to a tenth, moved and turned, with the noise of two visits.

    No real series of maps is public. Both visits share whatever error the real map has.
    """
    (x, y), middle = axes_mm(clean), np.divide(clean.size_mm, 2)
    places = (draw_pose(rng).to_eye(np.stack([x, y], axis=-1) - middle) + middle) * 1000 / clean.unit_um
    um = read_at(clean.measured_um, places) * rng.uniform(1, 1.1)
    noisy = _with_noise(um, x[:1], y[:, :1], MapNoise().times(2**0.5), rng).clip(0.5)
    on_disc = np.isnan(read_at(clean.values, places)) & (read_at(np.ones(x.shape), places) > 0)
    return replace(clean, values=np.where(on_disc, np.nan, np.nan_to_num(noisy)).astype(np.float32))


def _reading(change, blur_mm=0):
    def spoil(clean, rng):
        share = ndimage.gaussian_filter(shape(clean, rng).astype(np.float32), 1000 * blur_mm / clean.unit_um[0])
        return clean.values + share * (change(clean.values, rng) - clean.values)

    return spoil


def _simulated(failure):
    def spoil(clean, rng):
        values, (x, y) = clean.values.copy(), axes_mm(clean)
        _add_failure(values, failure, x[:1] - x.mean(), y[:, :1] - y.mean(), rng)
        return values

    return spoil


SPOILERS = {
    "sharp drop to 20 to 50%": _reading(lambda um, rng: um * rng.uniform(0.2, 0.5)),
    "sharp drop to 5 to 25 µm of noise": _reading(lambda um, rng: rng.uniform(5, 25, um.shape)),
    "sharp rise by 40 to 120 µm": _reading(lambda um, rng: um + rng.uniform(40, 120)),
    "blurred drop to 20 to 50%": _reading(lambda um, rng: um * rng.uniform(0.2, 0.5), 0.06),
    "blurred rise by 40 to 120 µm": _reading(lambda um, rng: um + rng.uniform(40, 120), 0.06),
    **{f"the simulator's {failure}": _simulated(failure) for failure in FAILURES},
}


def spoilt(clean, kind, rng):
    """The map with one artifact of a kind, and where that is."""
    values = np.where(clean.values > 0, SPOILERS[kind](clean, rng), clean.values).astype(np.float32)
    return replace(clean, values=values), np.abs(values - clean.values) > np.maximum(
        WRONG_UM, WRONG_SHARE * clean.values
    )
