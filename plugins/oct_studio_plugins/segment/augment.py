"""Random crops of examples, changed to look like other eyes and other devices."""

import numpy as np
import torch
from scipy import ndimage

from oct_studio.core.tissues import Tissue
from oct_studio_plugins.segment.examples import ANY, Example, bits
from oct_studio_plugins.segment.network import Design

CROP = (256, 96)
Rng = np.random.Generator


def crop(example: Example, design: Design, rng: Rng) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An image and its allowed tissues, both of size `CROP`, and the flags of its A-scans."""
    image, allowed, flags = _warp(example, design, rng)
    image = _relight(image, allowed, rng)
    image = _add_noise(image, rng)
    _spoil(image, allowed, flags[0], rng)
    flags[1, flags[0] != 1] = np.nan
    return image.clip(-0.15, 1.3).astype(np.float32), allowed, flags


def _wave(rng: Rng, size: int, knots: int) -> np.ndarray:
    """A smooth random curve of about unit size."""
    x = np.linspace(0, np.pi, size)[:, None]
    orders = np.arange(1, knots + 1)
    return np.cos(x * orders + rng.uniform(0, 2 * np.pi, knots)) @ (rng.normal(size=knots) / orders)


def _log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _warp(example: Example, design: Design, rng: Rng) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scale, mirror, flatten, tilt and bend, by moving whole A-scans."""
    depth, ascans = example.image.shape
    rows, columns = CROP
    row_step = design.axial_um / example.axial_um * _log_uniform(rng, 0.78, 1.28)
    column_step = design.lateral_um / example.lateral_um * _log_uniform(rng, 0.55, 1.6)
    column_step = min(column_step, (ascans - 1) / columns)
    half = column_step * columns / 2
    middle = np.clip(rng.uniform(0, ascans - 1), half, ascans - 1 - half)
    across = np.arange(columns) - (columns - 1) / 2
    x = middle + across * column_step * rng.choice((-1, 1))
    picked = np.rint(x).astype(int)
    columns_allowed = example.allowed[:, picked]

    trend = np.polyval(np.polyfit(across, example.centre[picked], 1), across)
    centre = trend.mean() + (trend - trend.mean()) * (rng.random() < 0.4 or rng.random())
    far = rng.random() < 0.1  # Mostly vitreous or sclera, as much of a whole B-scan is.
    shift = rng.normal(0, 170 if far else 32) + rng.normal(0, 0.4) * across + rng.uniform(0, 7) * _wave(rng, columns, 4)
    y = centre + (np.arange(rows)[:, None] - rows / 2 + shift) * row_step
    swollen = rng.random() < 0.08
    if swollen:
        y = _resize(
            Tissue.RETINA, 1 + rng.uniform(0.3, 2) * np.abs(_wave(rng, columns, 2)).clip(max=1), y, columns_allowed
        )
    elif rng.random() < 0.15:
        y = _resize(Tissue.GCC, np.full(columns, rng.uniform(0.5, 1)), y, columns_allowed)
    if rng.random() < 0.4:
        factor = _log_uniform(rng, 0.12, 1.6) * np.exp(0.3 * _wave(rng, columns, 3))
        y = _resize(Tissue.RNFL, factor, y, columns_allowed, _log_uniform(rng, 1, 20))

    grid = np.stack(np.broadcast_arrays((2 * x + 1) / ascans - 1, (2 * y + 1) / depth - 1), axis=-1)
    source, where = torch.from_numpy(example.image).float(), torch.from_numpy(grid).float()
    image = torch.nn.functional.grid_sample(source[None, None], where[None], align_corners=False)[0, 0].numpy()
    inside = (y > -0.5) & (y < depth - 0.5)
    allowed = example.allowed[np.rint(y).astype(int).clip(0, depth - 1), picked]
    outer = (allowed == bits(Tissue.VITREOUS)) | (allowed == bits(Tissue.NOISE))
    allowed[~inside & ~outer] = ANY

    flags = example.flags[:, picked]
    readable = flags[0]
    in_view = (allowed[0] & bits(Tissue.VITREOUS) > 0) & (allowed[-1] >= bits(Tissue.CHOROID))
    in_view &= (allowed[0] < bits(Tissue.CHOROID)) & (allowed[-1] & bits(Tissue.VITREOUS, Tissue.RNFL) == 0)
    readable[(readable == 1) & ~in_view] = np.nan
    readable[(allowed == bits(Tissue.VITREOUS)).all(axis=0) | (allowed == bits(Tissue.NOISE)).all(axis=0)] = 0
    return _add_cysts(image, allowed, rng) if swollen else image, allowed, flags


def _resize(tissue: Tissue, factor: np.ndarray, y: np.ndarray, allowed: np.ndarray, focus: float = 1) -> np.ndarray:
    """Source rows at which a tissue comes out thinner or thicker, so that its usual share is no clue.

    Thinning takes from the middle `1 / focus` of the tissue, which leaves its edges as blurred as they were.
    The change fades out towards the disc and unlabelled A-scans.
    """
    inside = allowed == bits(tissue)
    layered = inside.any(axis=0) & (allowed == bits(Tissue.GCC)).any(axis=0)
    factor = 1 + (factor - 1) * ndimage.uniform_filter1d(ndimage.minimum_filter1d(1.0 * layered, 15), 13)
    top = ndimage.uniform_filter1d(inside.argmax(axis=0).astype(float), 7)
    thickness = ndimage.uniform_filter1d(inside.sum(axis=0).clip(1).astype(float), 7)
    if tissue == Tissue.RETINA:  # Swelling spares the photoreceptors' bands.
        thickness *= 0.7
    resized = np.maximum(thickness * factor, np.minimum(thickness, 3))
    from_middle = ((y - top - thickness) / resized + 0.5) * np.where(factor < 1, focus, 1)
    return y - (resized - thickness) * (from_middle - 0.5).clip(-1, 0)


def _add_cysts(image: np.ndarray, allowed: np.ndarray, rng: Rng) -> np.ndarray:
    """Dark spaces within the retina, as in oedema and schisis."""
    retina = allowed == bits(Tissue.RETINA)
    share = retina.cumsum(axis=0) / np.maximum(retina.sum(axis=0), 1)
    blobs = ndimage.gaussian_filter(rng.standard_normal(CROP, np.float32), (rng.uniform(4, 25), rng.uniform(0.6, 5)))
    room = 2.5 * (1 - np.abs(share - 0.45) / 0.35).clip(max=0.5) + _wave(rng, CROP[1], 2)
    cysts = ndimage.uniform_filter((retina & (share < 0.85) & (blobs / blobs.std() + room > 1)) * 1.0, (3, 1))
    return image * (1 - rng.uniform(0.6, 1) * cysts)


def _relight(image: np.ndarray, allowed: np.ndarray, rng: Rng) -> np.ndarray:
    rows, columns = CROP
    signal = np.maximum(image, 0)
    floor = image - signal
    signal = signal ** _log_uniform(rng, 0.6, 1.9)
    signal *= np.exp(0.12 * _wave(rng, rows, 3)[:, None] + 0.12 * _wave(rng, columns, 4))
    if rng.random() < 0.25:  # A damaged RNFL reflects less.
        signal *= 1 - rng.uniform(0, 0.2) * ndimage.uniform_filter1d((allowed == bits(Tissue.RNFL)) * 1.0, 3, 0)
    below_rnfl = ndimage.uniform_filter1d((allowed & bits(Tissue.VITREOUS, Tissue.RNFL) == 0) * np.float32(1), 7, 0)
    for _ in range(rng.poisson(1)):  # Vessel shadows.
        profile = np.exp(-(((np.arange(columns) - rng.uniform(0, columns)) / rng.uniform(1, 4)) ** 4))
        signal *= 1 - rng.uniform(0.3, 0.8) * profile * below_rnfl
    return (signal * rng.uniform(0.7, 1.2) + floor + rng.normal(0, 0.03)).astype(np.float32)


def _add_noise(image: np.ndarray, rng: Rng) -> np.ndarray:
    if rng.random() < 0.3:
        image = ndimage.gaussian_filter(image, rng.uniform(0.2, 1, 2))
    if rng.random() < 0.55:
        grain = ndimage.gaussian_filter(rng.standard_normal(CROP, np.float32), rng.uniform(0, 0.8, 2))
        strength = rng.uniform(0, 0.09) + rng.uniform(0, 0.12) * image.clip(0, 1)
        image = image + grain / grain.std() * strength
    return np.maximum(image, 0) if rng.random() < 0.3 else image


def _spoil(image: np.ndarray, allowed: np.ndarray, readable: np.ndarray, rng: Rng) -> None:
    """Now and then add a burnt-in mark, or make A-scans unreadable: a blink, a fold, or no OCT at all."""
    rows, columns = CROP
    for _ in range(rng.integers(2, 7) if rng.random() < 0.12 else 0):
        row, column = rng.integers(rows), rng.integers(columns)
        height, width = (rng.integers(1, 4), rng.integers(3, 30)) if rng.random() < 0.5 else (rng.integers(5, 70), 1)
        box = np.s_[row : row + height, column : column + width]
        image[box][np.isin(allowed[box], (bits(Tissue.VITREOUS), bits(Tissue.NOISE)))] = rng.uniform(0.4, 1.3)
    chance = rng.random()
    if chance > 0.07:
        return
    start = rng.integers(-columns // 2, columns - 4)
    span = np.s_[max(start, 0) : max(start + rng.integers(8, 2 * columns), 4)] if chance < 0.035 else np.s_[:]
    if chance < 0.035:
        image[:, span] = rng.normal(0, rng.uniform(0, 0.1), CROP)[:, span]
    elif chance < 0.05:
        image[:] = image[::-1].copy()
    else:
        texture = sum(ndimage.gaussian_filter(rng.normal(size=CROP), _log_uniform(rng, 0.3, 14)) for _ in range(2))
        image[:] = rng.uniform(0.1, 0.7) + rng.uniform(0.05, 0.4) * texture / np.std(texture)
    allowed[:, span], readable[span] = ANY, 0
