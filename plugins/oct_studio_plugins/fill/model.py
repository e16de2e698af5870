"""RNFLTCorrect: one U-Net that fills gaps, and one that finds the artifacts which have no sharp edge.

The filler does not paint the gap itself. It predicts the grain, stiffness and rest shape of a thin plate, which is
then clamped to the measured pixels. So a defect on one side of a gap reaches the other.
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from oct_studio.learn.cards import Card
from oct_studio.learn.device import choose_device, device_of
from oct_studio.learn.weights import kept_network
from oct_studio.measure.artifacts.features import CHANNELS, FIBRES, RIDGES, MapInput
from oct_studio_plugins.fill.result import FILL

#: The plate's six weights before any training, and the scale of its six rest values.
_WEIGHTS, _REST = (1.5, 1.7, 0.65, 0.75, 0.25, 0.05), (0.1, 0.1, 0.2, 0.1, 0.15, 1.0)


def _convolution(before: int, after: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, 3, stride, 1)
    nn.init.kaiming_normal_(convolution.weight, 0.5)
    return nn.Sequential(convolution, nn.SiLU())


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        steps = list(zip((CHANNELS, *widths), widths, strict=False))
        self.down = nn.ModuleList(_convolution(a, b, 2 if level else 1) for level, (a, b) in enumerate(steps))
        self.across = nn.ModuleList(_convolution(width, width) for width in widths)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in steps[1:])
        self.up = nn.ModuleList(_convolution(width, width) for width in widths[:-1])
        self.whole = nn.Linear(widths[-1], widths[-1])
        self.head = nn.Conv2d(widths[0], outputs, 1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, pictures: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The outputs for each cell, and a summary of each whole picture."""
        x, skips = pictures.contiguous(memory_format=torch.channels_last), []
        for down, across in zip(self.down, self.across, strict=True):
            x = down(x)
            x = x + across(x)
            skips.append(x)
        summary = skips.pop().mean((2, 3))
        x = x + self.whole(summary)[..., None, None]
        for narrow, up, skip in reversed(list(zip(self.narrow, self.up, skips, strict=True))):
            x = skip + functional.interpolate(narrow(x), skip.shape[2:], mode="bilinear")
            x = x + up(x)
        return self.head(x), summary


class Filler(nn.Module):
    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.unet = UNet(widths, 19)
        #: Only the contrastive loss uses it.
        self.projection = nn.Sequential(nn.Linear(widths[-1], 64), nn.SiLU(), nn.Linear(64, 32))

    def forward(self, inputs: list[MapInput]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """For inputs of one shape: the plate's properties and the spread in each cell, and a code of each."""
        pictures = _pictures(inputs, self)
        out, summaries = self.unet(pictures)
        weights, rest, trust, turn, spread = out.split((6, 6, 2, 3, 2), 1)
        # The grain is the usual fibres' direction, turned towards the ridges that this map shows.
        ridges = (pictures[:, RIDGES].unflatten(1, (2, 2)) * (trust[:, :, None] + 0.7)).sum(1)
        angle = torch.atan2(ridges[:, 1] + turn[:, 0], functional.softplus(ridges[:, 0] + turn[:, 1] + 0.7) + 0.1) / 2
        angle = angle + 0.3 * turn[:, 2]
        (x, y), cos, sin = pictures[:, FIBRES].unbind(1), angle.cos(), angle.sin()
        grain = torch.stack([x * cos - y * sin, y * cos + x * sin], 1)
        weights = (4 * torch.tanh(weights / 4)).exp() * out.new_tensor(_WEIGHTS)[:, None, None]
        rest = rest * out.new_tensor(_REST)[:, None, None]
        return torch.cat([grain, weights, rest], 1), spread, functional.normalize(self.projection(summaries))


class Finder(nn.Module):
    """For training. Every work-up runs the shipped one, by `measure.artifacts.finder`."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.unet = UNet(widths, 4)

    def forward(self, inputs: list[MapInput]) -> torch.Tensor:
        """`(map, rows, columns)`: the log odds that each pixel is an artifact. The inputs are of one shape."""
        fine = functional.pixel_shuffle(self.unet(_pictures(inputs, self))[0], 2)
        return 3 * functional.interpolate(fine, inputs[0].um.shape, mode="bilinear")[:, 0] - 2


class RNFLTCorrect(nn.Module):
    def __init__(
        self, widths: tuple[int, ...] = (32, 48, 64, 80), finder_widths: tuple[int, ...] = (28, 40, 56, 64)
    ) -> None:
        super().__init__()
        self.design = {"widths": widths, "finder_widths": finder_widths}
        self.filler, self.finder = Filler(widths), Finder(finder_widths)


def load_model(model: str | Path = "", device: str = "auto") -> tuple[RNFLTCorrect, Card]:
    """The shipped model, or the one of this name or in this folder, with its card."""
    return kept_network(FILL, model, RNFLTCorrect, choose_device(device))


def _pictures(inputs: list[MapInput], network: nn.Module) -> torch.Tensor:
    return torch.from_numpy(np.stack([map_input.features() for map_input in inputs])).to(device_of(network))
