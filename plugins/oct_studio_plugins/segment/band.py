"""The band of each B-scan that holds its signal, with room to spare. The network is spared the rest."""

import numpy as np
import torch
from torch.nn import functional

#: Signal is looked for in squares of this many pixels.
BLOCK = 8
_ABOVE_UM, _BELOW_UM = 125, 187


def find_band(images: torch.Tensor, axial_um: float, stride: int, may_bend: bool = False) -> tuple[np.ndarray, ...]:
    """The rows `(n, ascan)` at which normalised B-scans' bands start, and their heights, in multiples of `stride`.

    Where it `may_bend`, it follows a tilted or curved retina along a parabola, if that makes it thinner.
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
    if may_bend:
        powers = np.vander((np.arange(columns) + 0.5) / columns - 0.5, 3)
        coarse, weights = powers[BLOCK // 2 :: BLOCK][: lit.shape[1]], np.where(bright, blocks, 0).astype(float) ** 2
        moments = BLOCK * np.arange(blocks.shape[1]) @ weights @ coarse
        normal = np.einsum("nc,ci,cj->nij", weights.sum(axis=1), coarse, coarse) + 1e-6 * np.eye(3)
        fitted = np.linalg.solve(normal, moments[..., None])[..., 0].round()
        first, bent = along(fitted @ coarse.T)
        curves = first[:, None] + fitted @ powers.T
        # Above the picture it would hold a false edge, which the network can take for the ILM.
        thinner = (bent < heights) & (lit.mean(axis=1) > 0.5) & (curves.min(axis=1) >= 0)
        starts[thinner], heights[thinner] = curves[thinner], bent[thinner]
    return starts.astype(np.float32), heights.astype(int)


def cut_band(images: torch.Tensor, starts: torch.Tensor, height: int) -> torch.Tensor:
    """The band as straight pictures. Beyond the B-scan it is black."""
    whole = starts[:, None].floor()
    rows = (torch.arange(1, height + 2, device=images.device)[:, None] + whole.long()).clamp_(0, images.shape[1] + 1)
    cut = functional.pad(images, (0, 0, 1, 1)).gather(1, rows)
    return cut[:, :-1].lerp(cut[:, 1:], starts[:, None] - whole)
