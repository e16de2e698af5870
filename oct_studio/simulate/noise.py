"""Random fields and the small curves that the simulator is made of.

Drawing fresh noise for every pixel would cost more than all the rest, so each kind is made once, as a bank,
and read from a random place.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from oct_studio.core.interpolation import bilinear

#: Samples of a quantity that varies round the disc, and their angles: 0 temporal, 90 superior.
RING = 1440
RING_DEG = ((np.arange(RING) + 0.5) * (360 / RING)).astype(np.float32)

_SHEET = 512
_SHEET_SIGMA = 4.0
_BLOCK = (96, 96, 128)
_GRAINS = 1 << 21
#: The most rows that a column read from a bank may have.
MAX_ROWS = 4096


def smoothstep(x: np.ndarray) -> np.ndarray:
    """0 up to x = 0, 1 from x = 1, and smooth between."""
    x = np.clip(x, 0, 1)
    return x * x * (3 - 2 * x)


def bell(x: np.ndarray) -> np.ndarray:
    """A Gaussian of unit height and SD. Its tail stops short of denormal numbers, which are slow."""
    return np.exp(-0.5 * np.minimum(x * x, 60))


def turn_deg(angle_deg: np.ndarray, centre_deg: float | np.ndarray) -> np.ndarray:
    """The shorter way round from the centre to the angle, -180 to 180."""
    turn = angle_deg - centre_deg
    return turn - 360 * np.rint(turn / 360)


def ring_index(angle_deg: np.ndarray) -> np.ndarray:
    """The sample of a ring at each angle from 0 to 360."""
    return (angle_deg * (RING / 360)).astype(np.intp).clip(0, RING - 1)


@cache
def _ring_gain(sigma_deg: float) -> np.ndarray:
    gain = bell(np.arange(RING // 2 + 1) * np.radians(sigma_deg))
    return gain / np.sqrt((2 * np.sum(gain**2) - 1) / RING)


def ring_noise(rng: np.random.Generator, sigma_deg: float) -> np.ndarray:
    """Noise of unit variance round a ring, smoothed by a Gaussian."""
    return np.fft.irfft(np.fft.rfft(rng.standard_normal(RING)) * _ring_gain(sigma_deg)).astype(np.float32)


def _periodic_noise(seed: int, shape: tuple[int, ...], sigma: float | tuple[float, ...]) -> np.ndarray:
    white = np.random.default_rng(seed).standard_normal(shape, np.float32)
    field = fft.irfftn(ndimage.fourier_gaussian(fft.rfftn(white), sigma, n=shape[-1]), shape)
    return (field / field.std()).astype(np.float32)


@cache
def _sheet() -> np.ndarray:
    return np.pad(_periodic_noise(0, (_SHEET, _SHEET), _SHEET_SIGMA), (0, 1), "wrap")


def smooth_noise(key: int, x: np.ndarray, y: np.ndarray, sigma: float) -> np.ndarray:
    """Noise of unit variance on a plane, smoothed by a Gaussian of `sigma`. A key names one such plane."""
    mixed = (key * 0x9E3779B97F4A7C15 >> 16) % 2**48
    scale = _SHEET_SIGMA / sigma
    rows = y * (scale if mixed & 1 else -scale) + (mixed >> 2) % _SHEET
    columns = x * (scale if mixed & 2 else -scale) + (mixed >> 20) % _SHEET
    return bilinear(_sheet(), *(at - _SHEET * np.floor(at / _SHEET) for at in (rows, columns)))


@cache
def _block(sigma_rows: int, lumens: bool) -> np.ndarray:
    field = _periodic_noise(1 + lumens, _BLOCK, (2.4, 2.4, sigma_rows) if lumens else (1, 1, sigma_rows))
    flat = (smoothstep(0.36 * field + 0.42) if lumens else field + 3 * np.maximum(field - 2.3, 0)).ravel()
    return np.concatenate([flat, flat[:MAX_ROWS]])


def solid_noise(
    cells: np.ndarray, first_row: np.ndarray, rows: int, sigma_rows: float, lumens: bool = False
) -> np.ndarray:
    """Columns `(n, rows)` of a solid texture, at the lateral `cells` `(n, 2)`, from `first_row` `(n,)` down.

    The texture is a fine grain of about unit variance, with bright specks. With `lumens` it is
    blobs of 1 in a ground of 0.
    """
    bank = _block(max(1, round(sigma_rows)), lumens)
    x, y = np.floor(cells).astype(np.intp).T
    start = ((x * _BLOCK[1] + y) * _BLOCK[2] + first_row) % (len(bank) - MAX_ROWS)
    return sliding_window_view(bank, rows)[start]


@cache
def _grains() -> np.ndarray:
    white = np.random.default_rng(3).standard_normal(_GRAINS + 2, np.float32)
    grains = white[1:-1] + 0.45 * (white[2:] + white[:-2])
    return grains / grains.std()


def speckle(rng: np.random.Generator, shape: tuple[int, ...], looks: float) -> np.ndarray:
    """Intensity speckle `(ascan, depth)` of mean 1, averaged over `looks`, a little correlated in depth.

    The gamma distribution is reached from the normal by the Wilson-Hilferty cube.
    """
    root = sliding_window_view(_grains(), shape[1])[rng.integers(_GRAINS - shape[1], size=shape[0])]
    root *= (9 * looks) ** -0.5
    root += 1 - 1 / (9 * looks)
    np.abs(root, out=root)
    root *= root * root
    return root
