"""The paper's digital enhancement: neighbour averaging, compensation with contrast, and CLAHE."""

import numpy as np
from scipy import ndimage
from skimage import exposure

#: Devices display about the fourth root of the intensity, and compensation works on the intensity.
DISPLAY_POWER = 4
CONTRAST_EXPONENT = 2
#: Compensation levels off where the energy left in an A-scan is this share of a whole A-scan's, plus this many
#: times that of an A-scan of background. Past that it would amplify only noise.
ENERGY_FLOOR, NOISE_FLOOR = 1e-3, 5
_CLIP_LIMIT = 2  # times the mean height of a histogram's bins
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.float32) / 8


def average_neighbours(image: np.ndarray) -> np.ndarray:
    return ndimage.correlate(image, _NEIGHBOURS, mode="nearest")


def compensate(image: np.ndarray) -> np.ndarray:
    """Divide each pixel's energy by the energy left below it in its A-scan. In and out are 0 to 1.

    An A-scan without signal stays dark, since the floor is that of the B-scan's mean A-scan.
    """
    energy = image ** (DISPLAY_POWER * CONTRAST_EXPONENT)
    left = np.cumsum(energy[::-1], axis=0)[::-1]
    floor = ENERGY_FLOOR * left[0].mean() + NOISE_FLOOR * len(energy) * np.median(energy[::4, ::4]) + 1e-20
    return (energy / (left + floor)) ** (1 / DISPLAY_POWER)


def enhance_digitally(grey: np.ndarray) -> np.ndarray:
    """One uint8 B-scan `(depth, ascan)`, enhanced."""
    compensated = compensate(average_neighbours(grey.astype(np.float32) / 255))
    if not np.ptp(compensated):
        return np.zeros_like(grey)
    equalised = exposure.equalize_adapthist(compensated.clip(0, 1), clip_limit=_CLIP_LIMIT / 256)
    return np.rint(255 * equalised).astype(np.uint8)
