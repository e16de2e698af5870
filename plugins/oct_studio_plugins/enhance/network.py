"""The Enhancer: a residual U-Net with dilated convolutions and multi-scale features, and a sigmoid output.

The U-Net sees the whole B-scan at one small size. A few layers then apply its features to the pixels at
their own resolution, so a B-scan of any size keeps its detail.
"""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from oct_studio_plugins.enhance.digital import CONTRAST_EXPONENT, DISPLAY_POWER, ENERGY_FLOOR, NOISE_FLOOR

WIDTHS = (16, 32, 64, 88, 112)
_OVERVIEW = (96, 64)
_INPUTS, _DETAIL = 3, 16


def inputs(images: torch.Tensor) -> torch.Tensor:
    """Beside raw B-scans `(n, 1, depth, ascan)` of 0 to 1, the log of the signal that lies below each pixel.

    No convolution reaches down a whole A-scan, so that sum is given, for two powers of the pixels.
    """
    squared = functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False).square()
    powers = (1, DISPLAY_POWER * CONTRAST_EXPONENT // 2)
    energy = torch.cat([squared**power for power in powers], dim=1)
    left = energy.flip(2).cumsum(dim=2).flip(2)
    noise = energy.shape[2] * energy[:, :, ::4, ::4].flatten(2).median(dim=2).values[..., None, None]
    floor = ENERGY_FLOOR * left[:, :, :1].mean(dim=3, keepdim=True) + NOISE_FLOOR * noise + 1e-12
    return torch.cat([6 * images - 2, (left + floor).log() / 2], dim=1)


class _Residual(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.second(functional.elu(self.first(functional.elu(features))))


def _resize(features: torch.Tensor, size: tuple[int, ...]) -> torch.Tensor:
    return functional.interpolate(features, size, mode="bilinear")


class Enhancer(nn.Module):
    def __init__(self, widths: tuple[int, ...] = WIDTHS) -> None:
        super().__init__()
        self.widths = widths
        self.first = nn.Conv2d(2 * _INPUTS, widths[0], 3, padding=1)
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 3, 2, 1), _Residual(b, 2 if level < 2 else 1))
            for level, (a, b) in enumerate(pairwise(widths))
        )
        self.whole = nn.Linear(2 * widths[-1], widths[-1])
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(_Residual(width, 1) for width in widths[:-1])
        self.scales = nn.ModuleList(nn.Conv2d(width, _DETAIL, 1) for width in widths[:-1])
        self.detail = nn.Conv2d(_INPUTS, _DETAIL, 3, padding=1, padding_mode="replicate")
        self.curve = nn.Sequential(nn.SiLU(), nn.Conv2d(_DETAIL, _DETAIL, 1))
        self.tone = nn.Sequential(nn.SiLU(), nn.Conv2d(_DETAIL, _DETAIL, 1), nn.SiLU(), nn.Conv2d(_DETAIL, 1, 1))

    def overview(self, prepared: torch.Tensor) -> torch.Tensor:
        """Coarse features of whole B-scans, from their `shrink`."""
        skips = [self.first(prepared)]
        for down in self.down:
            skips.append(down(skips[-1]))
        features = skips.pop()
        summary = torch.cat([features.mean(dim=(2, 3)), features.amax(dim=(2, 3))], dim=1)
        features = features + self.whole(summary)[:, :, None, None]
        merged = prepared.new_zeros(())
        for level in reversed(range(len(skips))):
            features = self.up[level](_resize(self.narrow[level](features), skips[level].shape[2:]) + skips[level])
            merged = merged + _resize(self.scales[level](features), _OVERVIEW)
        return merged

    @staticmethod
    def shrink(prepared: torch.Tensor) -> torch.Tensor:
        """The mean and the maximum of `inputs` over each cell of the overview."""
        pooled = [
            functional.adaptive_avg_pool2d(prepared, _OVERVIEW),
            functional.adaptive_max_pool2d(prepared, _OVERVIEW),
        ]
        return torch.cat(pooled, dim=1).contiguous(memory_format=torch.channels_last)

    def finish(self, prepared: torch.Tensor, overview: torch.Tensor) -> torch.Tensor:
        """Enhanced pixels from `inputs` and the overview, both at the same size."""
        detail = self.detail(prepared.contiguous(memory_format=torch.channels_last))
        return self.tone(detail + self.curve(detail) + overview).sigmoid()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        prepared = inputs(images)
        return self.finish(prepared, _resize(self.overview(self.shrink(prepared)), images.shape[2:]))
