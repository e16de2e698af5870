"""The shipped feature extractor: a small CNN that reads both layers along the nerve fibre bundles.

Along its bundle, an arcuate defect is a straight line. So the network soon folds the distance from the disc
into channels, and then compares each bundle with its neighbours, its mirror image and the whole eye.
"""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

#: Bundles are named by where they cross the 3.46 mm circle, from the fovea's direction through superior.
BUNDLES, RINGS = 120, 20
#: The network answers for each pair of bundles.
ANSWERS = BUNDLES // 2
#: Thin tissue is measured no more exactly than thick, so ratios are taken above this.
_PEDESTAL_UM = 15.0
_MOST_UM = (200.0, 100.0)  # Printouts saturate here.
#: The share of each layer that a healthy eye loses in a year: 0.21 µm of the RNFL's 93 and of GCL+IPL's 81.
_AGEING = np.array([0.0023, 0.0026], np.float32)[:, None, None]
_REFERENCE_AGE = 52.0


def at_reference_age(thickness_um: np.ndarray, age: float | None) -> np.ndarray:
    """Both layers with normal ageing undone. This is all that age is used for."""
    return thickness_um if age is None else thickness_um / (1 - _AGEING * np.float32(age - _REFERENCE_AGE))


class _CircularConv(nn.Sequential):
    """A convolution that wraps round the disc, which is the last axis."""

    def __init__(self, inputs: int, outputs: int, size: tuple[int, int], stride: tuple[int, int], gap: int = 1) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, size, stride, dilation=(1, gap), bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
        )
        self._reach = (gap * (size[1] - 1) + 1 - stride[1]) // 2

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(torch.cat([x[..., -self._reach :], x, x[..., : self._reach]], dim=-1))


class BundleNet(nn.Module):
    """`points_mm` are where it reads a map, and `healthy_um` is the mean healthy eye there."""

    points_mm: torch.Tensor
    healthy_um: torch.Tensor

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("points_mm", torch.zeros(RINGS, BUNDLES, 2))
        self.register_buffer("healthy_um", torch.ones(2, RINGS, BUNDLES))
        self.along = nn.Sequential(
            _CircularConv(5, width // 3, (2, 5), (2, 1)),
            _CircularConv(width // 3, width // 2, (2, 4), (2, 2)),
            _CircularConv(width // 2, width, (RINGS // 4, 3), (1, 1)),
        )
        self.place = nn.Parameter(torch.zeros(width, 1, ANSWERS))
        self.across = nn.ModuleList(_CircularConv(width, width, (1, 5), (1, 1), gap) for gap in (1, 2, 3, 1))
        self.mirror = nn.ModuleList(nn.Conv2d(width, width, 1) for _ in range(2))
        self.whole = nn.ModuleList(nn.Conv2d(width, width, 1) for _ in range(2))
        self.head = nn.Conv2d(width, 2, 1)

    def departure(self, thickness_um: torch.Tensor) -> torch.Tensor:
        """The log ratio to the healthy mean; NaN stays NaN."""
        most = thickness_um.new_tensor(_MOST_UM)[:, None, None]
        return ((thickness_um.clamp(min=0).minimum(most) + _PEDESTAL_UM) / (self.healthy_um + _PEDESTAL_UM)).log()

    def forward(self, thickness_um: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """From RNFL and GCL+IPL `(n, 2, RINGS, BUNDLES)`, NaN where missing, to two `(n, ANSWERS)`.

        The first is each bundle's evidence of glaucoma, whose log-sum-exp is the eye's log odds. The second is
        the logit of the share of its axons that is lost.
        """
        known, departure = thickness_um.isfinite(), self.departure(thickness_um)
        departure = departure.nan_to_num() * departure.new_tensor((3.0, 6.0))[:, None, None]
        level = thickness_um[:, :1].nan_to_num().clamp(0, _MOST_UM[0]) / 70
        x = self.along(torch.cat([departure, known.float(), level], dim=1)) + self.place
        for number, block in enumerate(self.across):
            context = 0
            if number % 2:
                context = self.mirror[number // 2](x.flip(-1)) + self.whole[number // 2](x.mean(-1, keepdim=True))
            x = x + block(x + context)
        evidence, lost = self.head(x)[:, :, 0].unbind(1)
        return evidence - 5, lost

    def loss(self, thickness_um: torch.Tensor, lost: torch.Tensor) -> torch.Tensor:
        """The eye's diagnosis, and each bundle's true loss, which teaches far more and keeps evidence in place."""
        evidence, guess = self(thickness_um)
        lost = lost.view(-1, ANSWERS, 2).mean(dim=2)
        diagnosis = functional.binary_cross_entropy_with_logits(evidence.logsumexp(1), (lost.amax(1) > 0).float())
        place = -(functional.normalize(lost**4, p=1, dim=1) * evidence.log_softmax(1)).sum(1).mean()
        return diagnosis + 3 * functional.binary_cross_entropy_with_logits(guess, lost) + 0.15 * place
