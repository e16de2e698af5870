"""The three models. Each gives the mean deviation and then the 52 total deviations, in dB."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from oct_studio_plugins.field.inputs import CIRCLE_BINS, RADII_MM, SPOKES, sector_of_bins
from oct_studio_plugins.field.parameters import METHODS

OUTPUTS = 53
#: The healthy Spectralis sectors, which only set the scale of the inputs.
_USUAL_UM = (70, 128, 112, 81, 110, 149)
#: Thickness times radius changes little with the radius.
_USUAL_UM_MM = 150
_OUTPUT_DB = 10


def tensor(arrays: object, device: torch.device) -> Tensor:
    return torch.as_tensor(np.asarray(arrays, np.float32), device=device)


class SectorNet(nn.Module):
    """An ensemble in which a thinner sector never predicts a better field.

    Each hidden unit is a weighted mean of the six sectors, and costs each point some dB once it is below its knee.
    """

    def __init__(self, members: int = 8, units: int = 12) -> None:
        super().__init__()
        inside = np.eye(len(_USUAL_UM))[sector_of_bins()]
        self.to_sectors: Tensor
        self.register_buffer("to_sectors", torch.tensor(inside / inside.sum(axis=0) / _USUAL_UM).float(), False)
        self.mix = nn.Parameter(1.5 * torch.randn(members, len(_USUAL_UM), units))
        self.knee = nn.Parameter(6 + torch.randn(members, 1, units))
        self.log_cost = nn.Parameter(0.1 * torch.randn(members, units, OUTPUTS) - 0.7)
        self.height = nn.Parameter(torch.full((members, 1, OUTPUTS), -1.5))

    def members(self, sectors: Tensor) -> Tensor:
        return self.height - F.softplus(self.knee - 10 * sectors @ self.mix.softmax(dim=1)) @ self.log_cost.exp()

    def forward(self, circle_um: Tensor) -> Tensor:
        return self.members(circle_um @ self.to_sectors).mean(dim=0)


class _AroundTheDisc(nn.Conv2d):
    """A convolution that wraps around in angle."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=(1, 0))
        nn.init.kaiming_normal_(self.weight)

    def forward(self, maps: Tensor) -> Tensor:
        return F.relu(super().forward(torch.cat([maps[..., -1:], maps, maps[..., :1]], dim=-1)))


class MapNet(nn.Module):
    """VGG's plan, with three blocks, on a polar map and its mask."""

    def __init__(self, width: int = 12, outputs: int = OUTPUTS, scale: float = _OUTPUT_DB) -> None:
        super().__init__()
        self.per_um: Tensor
        self.register_buffer("per_um", torch.tensor(RADII_MM[:, None] / _USUAL_UM_MM).float(), False)
        self.scale = scale
        layers: list[nn.Module] = []
        for inputs, channels, pool in ((2, width, 2), (width, 2 * width, 2), (2 * width, 4 * width, (3, 1))):
            layers += [_AroundTheDisc(inputs, channels), _AroundTheDisc(channels, channels), nn.AvgPool2d(pool)]
        self.blocks = nn.Sequential(*layers, nn.Flatten())
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(width * SPOKES, 8 * width), nn.ReLU())
        self.last = nn.Linear(8 * width, outputs)
        self.start_at(np.zeros(outputs))

    def start_at(self, outputs: np.ndarray) -> None:
        """Before training, give these for every map."""
        bias = torch.tensor(outputs / self.scale)
        self.last.load_state_dict({"weight": torch.zeros_like(self.last.weight), "bias": bias})

    def forward(self, polar_um: Tensor) -> Tensor:
        values = (2 * (polar_um.clamp(0, 250) * self.per_um - 0.8)).nan_to_num()
        features = self.blocks(torch.stack([values, polar_um.isfinite().float()], dim=1))
        return self.scale * self.last(self.head(features))


class FieldModel(nn.Module):
    """`map` adds to `sectors` what the rest of the map shows. `linear` is the paper's model of the circle.

    `limits` set the intervals of each of `METHODS`. `macula` holds the constants of `model.md_of_macula`, if any.
    """

    def __init__(self, width: int = 12, macula: tuple[float, float] | None = None) -> None:
        super().__init__()
        self.macula = macula
        self.sectors, self.map, self.linear = SectorNet(), MapNet(width), nn.Linear(CIRCLE_BINS, OUTPUTS)
        self.limits: Tensor
        self.register_buffer("limits", torch.zeros(len(METHODS), 2, OUTPUTS))

    def forward(self, method: str, circle_um: Tensor, polar_um: Tensor | None = None) -> Tensor:
        if method == "linear":
            return self.linear(circle_um)
        return self.sectors(circle_um) + (self.map(polar_um) if method == "map" else 0)
