"""A small 2D U-Net that sees B-scans on a fixed grid."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

TISSUES = 8  # Channel `i` is tissue `i + 1`.


@dataclass(frozen=True)
class Design:
    """What a trained network is, as stored in its card. A card that lacks a field was made with its default.

    Attributes:
        widths: The channels at each level of the U-Net.
        axial_um: The spacing in depth at which it sees B-scans.
        lateral_um: The spacing between A-scans at which it sees them.
        coarsest_lateral_um: It has learned A-scans up to this far apart, so these are not resampled.
        knows_picture_edges: Whether it has learned not to take the top of a flattened picture for the ILM.
        doubt_weight: How much the expected error of the inner surfaces lowers an A-scan's confidence.
    """

    widths: tuple[int, ...] = (24, 40, 64, 80, 96)
    axial_um: float = 3.9
    lateral_um: float = 20.0
    coarsest_lateral_um: float = 30.4
    knows_picture_edges: bool = False
    doubt_weight: float = 2.0

    @property
    def stride(self) -> int:
        """Both sides of the input must be multiples of this."""
        return 2 ** len(self.widths)


def _conv(before: int, after: int, stride: int = 1, size: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class LayerNet(nn.Module):
    """No feature map has the input's full size: each cell of the finest one predicts 2 x 2 pixels."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        widths = design.widths
        self.down = nn.ModuleList(
            nn.Sequential(_conv(before, after, 2, 6 if before == 1 else 4), _conv(after, after))
            for before, after in pairwise((1, *widths))
        )
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1, bias=False) for a, b in pairwise(widths))
        self.up = nn.ModuleList(_conv(width, width) for width in widths[:-1])
        self.tissue = nn.Conv2d(widths[0], 4 * TISSUES, 1)
        self.flags = nn.Conv2d(widths[0], 4, 1)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """From `(n, 1, depth, ascan)`: tissue logits `(n, 8, depth, ascan)`, and for each A-scan the logits
        `(n, 2, ascan)` that it holds upright, readable tissue and that it crosses Bruch's membrane."""
        skips = []
        features = images.to(self.flags.weight.dtype).contiguous(memory_format=torch.channels_last)
        for down in self.down:
            features = down(features)
            skips.append(features)
        for level in reversed(range(len(self.up))):
            features = functional.interpolate(self.narrow[level](features), scale_factor=2, mode="bilinear")
            features = self.up[level](features + skips[level])
        flags = self.flags(features).float().permute(0, 2, 3, 1).amax(dim=1).unflatten(2, (2, 2))
        # A pixel shuffle that leaves depth contiguous for the decoder. Even and odd rows copy faster apart.
        cells = self.tissue(features).unflatten(1, (TISSUES, 2, 2)).permute(0, 1, 5, 3, 4, 2)
        logits = images.new_empty(cells.shape)
        logits[..., 0], logits[..., 1] = cells[..., 0], cells[..., 1]
        return logits.flatten(4).flatten(2, 3).transpose(2, 3), flags.transpose(1, 2).flatten(2)

    def fuse(self) -> None:
        """Fold each batch norm into its convolution. The network can no longer be trained."""
        for block in list(self.modules()):
            if isinstance(block, nn.Sequential) and isinstance(block[-1], nn.ReLU):
                block[0] = nn.utils.fuse_conv_bn_eval(block[0], block[1])  # type: ignore[type-var,arg-type]
                del block[1]
