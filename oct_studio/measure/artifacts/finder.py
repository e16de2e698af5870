"""Run the U-Net that finds artifacts with blurred edges.

It is small enough for NumPy, so that measuring a map needs no torch. The fill plugin trains it, and its
`model.Finder` is the same network in torch.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

from oct_studio.measure.artifacts.features import MapInput, resized
from oct_studio_resources import MODELS

_PREFIX, _LEVELS = "finder.unet.", 4


@cache
def _weights() -> dict[str, np.ndarray]:
    from safetensors.numpy import load_file

    stored = load_file(MODELS / "fill" / "weights.safetensors")
    return {name.removeprefix(_PREFIX): array.astype(np.float32) for name, array in stored.items() if _PREFIX in name}


def _pointwise(name: str, x: np.ndarray) -> np.ndarray:
    weight, bias = _weights()[f"{name}.weight"], _weights()[f"{name}.bias"]
    return np.asarray(weight.reshape(len(bias), -1) @ x.reshape(len(x), -1) + bias[:, None]).reshape(-1, *x.shape[1:])


def _convolution(name: str, x: np.ndarray, stride: int = 1) -> np.ndarray:
    """3 x 3, with a SiLU."""
    patches = sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))[:, ::stride, ::stride]
    y = _pointwise(f"{name}.0", patches.transpose(0, 3, 4, 1, 2).reshape(-1, *patches.shape[1:3]))
    return np.asarray(y * expit(y))


def artifact_odds(map_input: MapInput) -> np.ndarray:
    """The log odds that each pixel is an artifact, in the map's shape."""
    x, skips = map_input.features(), []
    for level in range(_LEVELS):
        x = _convolution(f"down.{level}", x, 2 if level else 1)
        x = x + _convolution(f"across.{level}", x)
        skips.append(x)
    x = x + _pointwise("whole", x.mean(axis=(1, 2), keepdims=True))
    for level in reversed(range(_LEVELS - 1)):
        x = skips[level] + resized(_pointwise(f"narrow.{level}", x), skips[level].shape[1:])
        x = x + _convolution(f"up.{level}", x)
    rows, columns = x.shape[1:]
    fine = _pointwise("head", x).reshape(2, 2, rows, columns).transpose(2, 0, 3, 1).reshape(2 * rows, 2 * columns)
    return 3 * resized(fine, map_input.um.shape) - 2
