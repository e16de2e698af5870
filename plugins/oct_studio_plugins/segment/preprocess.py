"""Bring B-scans `(n, depth, ascan)` to the network's grid and brightness, the same way in training and in use."""

import numpy as np
import torch
from torch.nn import functional


def resample(greys: torch.Tensor, depth: int, ascans: int) -> torch.Tensor:
    """uint8 B-scans at another size, averaged rather than skipped where they shrink."""
    if greys.shape[1:] == (depth, ascans):
        return greys
    resized = functional.interpolate(greys[:, None].float(), (depth, ascans), mode="bilinear", antialias=True)
    return resized[:, 0].round_().byte()


def without_padding(bscans: np.ndarray, device: torch.device | str = "cpu") -> torch.Tensor:
    """uint8 B-scans on the device. The white wedges that registration leaves at their top and bottom are black."""
    greys = torch.from_numpy(np.require(bscans, None, ["C", "W"]).ravel()).view(bscans.shape).to(device)
    if bscans[:, [0, -1]].max() < 250:
        return greys
    darker = (greys < 250).byte()
    rows = torch.arange(greys.shape[1], device=greys.device)[:, None]
    first, last = darker.argmax(dim=1, keepdim=True), rows[-1] - darker.flip(1).argmax(dim=1, keepdim=True)
    return greys * ((rows >= first) & (rows <= last) & darker.any(dim=1, keepdim=True))


def normalise(greys: torch.Tensor) -> torch.Tensor:
    """uint8 B-scans as float32, each with its background at 0 and its brightest tissue near 1."""
    sample = greys[:, ::2, ::2].flatten(1).long()
    counts = sample.new_zeros(len(greys), 256).scatter_add_(1, sample, sample.new_ones(1).expand_as(sample))
    counts[:, 0] = counts[:, 0].minimum(counts[:, 1:4].sum(dim=1))  # Black padding is not background.
    below = counts.cumsum(dim=1)
    low, high = ((below < share * below[:, -1:]).sum(dim=1)[:, None, None].float() for share in (0.25, 0.997))
    return greys.float().sub_(low).div_((high - low).clamp(min=16)).clamp_(-0.15, 1.3)
