"""The auto-encoder that learns how stable eyes differ between visits, and the healthy slopes that travel with it."""

import itertools
from pathlib import Path

import numpy as np
import torch
from torch import nn

from oct_studio.learn.cards import Card
from oct_studio.learn.device import choose_device, device_of, inferring
from oct_studio.learn.weights import kept_network
from oct_studio.pipeline.series import CHANGE_MODEL

#: The side of the healthy eyes' maps, in cells. They are centred on the disc, and laid out as right eyes.
REFERENCE_SIDE = 49
_SCALE_UM = 10.0


class AutoEncoder(nn.Module):
    """Five dense layers over square patches of a difference map, in µm.

    `healthy_slopes` are in µm a year, where `healthy_measured`. `ageing_um` is their mean loss in the annulus.
    The verdict reads that, and `site_sd_um`, from the card.
    """

    healthy_slopes: torch.Tensor
    healthy_measured: torch.Tensor

    def __init__(
        self,
        healthy: int,
        ageing_um: float,
        patch: int = 32,
        widths: tuple[int, int] = (48, 3),
        site_sd_um: object = None,
    ) -> None:
        super().__init__()
        self.patch, self.ageing_um = patch, ageing_um
        sizes = (patch**2, *widths, widths[0], patch**2)
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(sizes))
        for name, values in self.layers.named_parameters():
            (nn.init.xavier_uniform_ if name.endswith("weight") else nn.init.zeros_)(values)
        self.register_buffer("healthy_slopes", torch.zeros(healthy, *[REFERENCE_SIDE] * 2, dtype=torch.float16))
        self.register_buffer("healthy_measured", torch.zeros(self.healthy_slopes.shape, dtype=torch.bool))

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        """`(count, patch, patch)`, with 0 where they are missing."""
        values = patches.flatten(1) / _SCALE_UM
        for number, layer in enumerate(self.layers):
            values = layer(torch.tanh(values) if number else values)
        return _SCALE_UM * values.view_as(patches)

    def error(self, differences: np.ndarray) -> np.ndarray:
        """What it fails to reproduce of `(pairs, rows, columns)`. Overlapping patches are blended."""
        side, (_, rows, columns) = self.patch, differences.shape
        padded = np.pad(np.nan_to_num(differences), ((0, 0), (0, max(side - rows, 0)), (0, max(side - columns, 0))))
        starts = [np.linspace(0, n - side, 1 - 3 * (side - n) // side).astype(int) for n in padded.shape[1:]]
        padded = padded.astype(np.float32)
        made, weight = np.zeros_like(padded), np.zeros(padded.shape[1:], np.float32)
        window = np.outer(*[np.hanning(side + 2)[1:-1]] * 2).astype(np.float32)
        with inferring():
            given = torch.from_numpy(padded).to(device_of(self))
            for top, left in itertools.product(*starts):
                place = np.s_[..., top : top + side, left : left + side]
                made[place] += window * self(given[place]).cpu().numpy()
                weight[place] += window
        return np.asarray(differences - (made / weight)[:, :rows, :columns])

    @property
    def healthy(self) -> np.ndarray:
        """`(eyes, side, side)` slopes, with NaN where an eye has none."""
        return np.where(self.healthy_measured.cpu().numpy(), self.healthy_slopes.float().cpu().numpy(), np.nan)


def load_model(model: str | Path = "", device: str = "auto") -> tuple[AutoEncoder, Card]:
    return kept_network(CHANGE_MODEL, model, AutoEncoder, choose_device(device))
