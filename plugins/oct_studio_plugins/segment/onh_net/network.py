"""Three 3D U-Nets of micro-U-Nets that differ in their feature extraction units, and their ensembler.

Tensors are `(n, channel, bscan, depth, ascan)`. The paper's text leaves the number of units and blocks open;
these counts give its numbers of parameters at `FULL_WIDTH`.
"""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

from oct_studio_plugins.segment.network import TISSUES

ONH_NET = "onh-net"
FULL_WIDTH = 48
#: Every side of the input must be a multiple of this.
STRIDE = 16
_LATENT_BLOCKS = 4


def _conv(before: int, after: int, size: int | tuple[int, int, int] = 3) -> nn.Conv3d:
    return nn.Conv3d(before, after, size, padding="same")


def _chain(*layers: nn.Module) -> nn.Sequential:
    """The layers, with an ELU between each two."""
    return nn.Sequential(*[part for layer in layers for part in (nn.ELU(), layer)][1:])


class _Pathways(nn.Module):
    """Types 1 and 2: identity, planar and volumetric pathways, added. Type 2 activates its input first."""

    def __init__(self, width: int, pre_activated: bool) -> None:
        super().__init__()
        self.before = nn.ELU() if pre_activated else nn.Identity()
        self.identity = _conv(width, width, 1)
        self.planar = _chain(*(_conv(width, width, size) for size in ((1, 3, 3), (3, 3, 1), (3, 1, 3))))
        self.volumetric = _chain(*(_conv(width, width) for _ in range(3)))
        self.norm = nn.BatchNorm3d(width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.before(x)
        return functional.elu(self.norm(self.identity(x) + self.planar(x) + self.volumetric(x)))


class _Widening(nn.Module):
    """Type 3: residual blocks of one, two and three widths, then back to one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        sizes = ((width, width), (width, 2 * width), (2 * width, 3 * width))
        self.convolutions = nn.ModuleList(_conv(*size) for size in sizes)
        self.identities = nn.ModuleList(_conv(*size, 1) for size in sizes)
        self.narrow = _conv(3 * width, width, 1)
        self.norm = nn.BatchNorm3d(width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.elu(x)
        for convolution, identity in zip(self.convolutions, self.identities, strict=True):
            x = functional.elu(convolution(x) + identity(x))
        return functional.elu(self.norm(self.narrow(x)))


class _Latent(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(_chain(_conv(width, width), _conv(width, width)) for _ in range(_LATENT_BLOCKS))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for block in self.blocks:
            x = functional.elu(x + block(x) / _LATENT_BLOCKS)
        return x


class _UNet(nn.Module):
    """Two units down, a latent space, and two units up, with skips and multi-scale features."""

    def __init__(self, width: int, unit: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.down = nn.ModuleList(unit() for _ in range(2))
        self.latent = _Latent(width)
        self.enlarge = nn.ModuleList(nn.ConvTranspose3d(width, width, 3, 2, 1, 1) for _ in range(2))
        self.up = nn.ModuleList(unit() for _ in range(2))
        self.scales = nn.ModuleList(_conv(width, width, 1) for _ in range(2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for down in self.down:
            skips.append(down(x))
            x = functional.max_pool3d(skips[-1], 2)
        x, scales = self.latent(x), x.new_zeros(())
        for enlarge, up, scale in zip(self.enlarge, self.up, self.scales, strict=True):
            scales = functional.interpolate(scales + scale(x), scale_factor=2)
            x = up(enlarge(x) + skips.pop())
        return x + scales


def segmentation_cnn(width: int, kind: int) -> nn.Module:
    """The CNN of type 1, 2 or 3: a U-Net whose four units are micro-U-Nets. It gives tissue logits."""

    def unit() -> nn.Module:
        return _Widening(width) if kind == 3 else _Pathways(width, pre_activated=kind == 2)

    return nn.Sequential(_conv(1, width), _UNet(width, lambda: _UNet(width, unit)), _conv(width, TISSUES, 1))


class Ensembler(nn.Module):
    """It starts as the mean of the three CNNs' logits, and learns a correction to that."""

    def __init__(self, width: int) -> None:
        super().__init__()
        dropout = 0.5 * min(width / FULL_WIDTH, 1)  # A narrow network cannot spare half of its features.
        layers: list[nn.Module] = []
        for before, after in ((3 * TISSUES, width), (width, 2 * width), (2 * width, 4 * width)):
            layers += [_conv(before, after), nn.ELU(), _conv(after, after), nn.ELU(), nn.Dropout3d(dropout)]
        last = _conv(64, TISSUES, 1)
        nn.init.zeros_(last.weight)
        self.layers = nn.Sequential(*layers, _conv(4 * width, 64, 1), nn.ELU(), nn.Dropout3d(dropout), last)

    def forward(self, logits: list[torch.Tensor]) -> torch.Tensor:
        return sum(logits) / 3 + self.layers(torch.cat([one.softmax(dim=1) for one in logits], dim=1))


class OnhNet(nn.Module):
    """`spacing_um` is that of the volumes it sees, in axis order, and `flatten` says whether they are flattened."""

    def __init__(self, width: int, spacing_um: tuple[float, float, float], flatten: bool = False) -> None:
        super().__init__()
        self.width, self.spacing_um, self.flatten = width, spacing_um, flatten
        self.members = nn.ModuleList(segmentation_cnn(width, kind) for kind in (1, 2, 3))
        self.ensembler = Ensembler(width)

    @property
    def design(self) -> dict[str, object]:
        """What a card holds to rebuild it."""
        return {"architecture": ONH_NET, "width": self.width, "spacing_um": self.spacing_um, "flatten": self.flatten}

    def forward(self, volumes: torch.Tensor) -> torch.Tensor:
        """The three CNNs are frozen here: they are trained by themselves, before the ensembler."""
        with torch.no_grad():
            logits = [member(volumes) for member in self.members.eval()]
        return self.ensembler(logits)
