"""HEYEX picture exports: a square localizer with the B-scan to its right, and perhaps a footer under both."""

import numpy as np

#: The height of a Spectralis B-scan, to which the localizer is scaled.
_SIDE = 496
_MIN_ASCANS = 384


def bscan_panel(pixels: np.ndarray) -> np.ndarray:
    """The B-scans of a stack of exported pictures, or the stack as it is if they are not such pictures.

    The localizer is dropped with the footer: the scan's place on it is only drawn, and the footer may name the
    patient. The seam runs the picture's whole height, as no edge in a B-scan does.
    """
    picture = pixels[0]
    if picture.shape[0] < _SIDE or picture.shape[1] < _SIDE + _MIN_ASCANS or picture.dtype != np.uint8:
        return pixels
    top = picture[:_SIDE].astype(np.float32)
    steps = np.median(np.abs(np.diff(top[:, _SIDE - 40 : _SIDE + 40], axis=1)), axis=0)
    fundus, scan = np.percentile(top[:, 40 : _SIDE - 40], 25), np.percentile(top[:, _SIDE + 40 :], 25)
    is_export = steps[39] > 15 and steps[39] > 2.5 * np.median(steps) and fundus > scan + 12
    return np.ascontiguousarray(pixels[:, :_SIDE, _SIDE:]) if is_export else pixels
