"""Flatten each B-scan along its retina, and crop it to the band that has signal.

The network then sees the same picture however the eye was tilted, and is spared the empty rows.
"""

from typing import Literal

import numpy as np
import torch
from torch.nn import functional

#: Signal is looked for in squares of this many pixels.
BLOCK = 8
_ABOVE_UM, _BELOW_UM = 125, 187
#: Flattening is given up if it makes the band this many times higher, as a folded retina does.
_MOST_GROWTH = 1.15

#: The curve that a band follows: none, a parabola, or for a circle scan two harmonics.
Curve = Literal["level", "line", "circle"]


def _basis(columns: int, curve: Curve) -> np.ndarray:
    """`(columns, terms)`."""
    along = (np.arange(columns) + 0.5) / columns - 0.5
    if curve == "line":
        return np.vander(along, 3)
    angles = 2 * np.pi * along[:, None] * (1, 2)
    return np.column_stack([np.cos(angles), np.sin(angles), np.ones(columns)])


def find_band(
    images: torch.Tensor, axial_um: float, stride: int, curve: Curve = "level", past_top: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Where each B-scan's band lies.

    Args:
        images: Normalised B-scans `(n, depth, ascan)`.
        axial_um: Their spacing in depth.
        stride: Heights are multiples of this.
        curve: What is fitted to the bright tissue, by least squares.
        past_top: Whether a band may reach above the picture. If not, such a B-scan is only cropped.

    Returns:
        The row at which the band starts in each A-scan, `(n, ascan)`, and each band's height.
    """
    _, rows, columns = images.shape
    blocks = functional.avg_pool2d(images, BLOCK).cpu().numpy()
    bright = blocks > np.maximum(0.3 * blocks.max(axis=1, keepdims=True), 0.1)
    lit = bright.any(axis=1)
    tops, floors = BLOCK * bright.argmax(axis=1), BLOCK * (bright.shape[1] - bright[:, ::-1].argmax(axis=1))
    tops, floors = np.maximum(tops - round(_ABOVE_UM / axial_um), 0), floors + round(_BELOW_UM / axial_um)

    def along(bend: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first = np.min(tops - bend, axis=1, where=lit, initial=np.inf)
        last = np.max(np.minimum(floors, rows) - bend, axis=1, where=lit, initial=-np.inf)
        first, last = np.where(lit.any(axis=1), (np.floor(first), last), [[0], [rows]])
        return first, stride * np.ceil((last - first) / stride)

    first, heights = along(np.zeros(lit.shape))
    starts = np.minimum(first, rows - heights).clip(0)[:, None].repeat(columns, axis=1)
    if curve != "level":
        basis = _basis(columns, curve)
        coarse, weights = basis[BLOCK // 2 :: BLOCK][: lit.shape[1]], np.where(bright, blocks, 0).astype(float) ** 2
        moments = BLOCK * np.arange(blocks.shape[1]) @ weights @ coarse
        normal = np.einsum("nc,ci,cj->nij", weights.sum(axis=1), coarse, coarse) + 1e-6 * np.eye(basis.shape[1])
        fitted = np.linalg.solve(normal, moments[..., None])[..., 0].round()
        first, flat_heights = along(fitted @ coarse.T)
        curves = first[:, None] + fitted @ basis.T
        flattened = (flat_heights <= _MOST_GROWTH * heights) & (lit.mean(axis=1) > 0.5)
        flattened &= past_top | (curves.min(axis=1) >= 0)
        starts[flattened], heights[flattened] = curves[flattened], flat_heights[flattened]
    return starts.astype(np.float32), heights.astype(int)


def cut_band(images: torch.Tensor, starts: torch.Tensor, height: int) -> torch.Tensor:
    """The bands `(n, height, ascan)` as flat pictures. Beyond the B-scan they are black."""
    whole = starts[:, None].floor()
    rows = (torch.arange(1, height + 2, device=images.device)[:, None] + whole.long()).clamp_(0, images.shape[1] + 1)
    cut = functional.pad(images, (0, 0, 1, 1)).gather(1, rows)
    return cut[:, :-1].lerp(cut[:, 1:], starts[:, None] - whole)
