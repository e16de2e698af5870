"""Losses for partial labels, in which a pixel may be any of several tissues."""

from functools import cache

import torch
from torch.nn import functional

from oct_studio.core.tissues import Tissue
from oct_studio_plugins.segment.network import TISSUES
from oct_studio_plugins.segment.train.examples import ANY

#: The weights of the flags' and the pixels' cross-entropy, beside Dice.
_FLAG_WEIGHT, _PIXEL_WEIGHT = 0.16, 0.4
#: The channels from the RNFL to the choroid.
_LAYERS = slice(Tissue.RNFL - 1, Tissue.CHOROID)
#: How much a pixel of each tissue counts. Thin tissues count most, as they do in Dice and in thickness.
_TISSUE_WEIGHTS = (0.7, 2.0, 2.0, 1.5, 3.0, 0.8, 0.7, 0.6)


def members_of(allowed: torch.Tensor) -> torch.Tensor:
    """`(n, 8, depth, ascan)`: 1 where a pixel may be that tissue."""
    return (allowed[:, None] >> torch.arange(TISSUES, dtype=torch.uint8, device=allowed.device)[:, None, None]) & 1


@cache
def _set_weights(device: torch.device) -> torch.Tensor:
    """The weight of each set of allowed tissues: the mean of its members'."""
    members = members_of(torch.arange(256, dtype=torch.uint8).view(-1, 1, 1))[..., 0, 0].float()
    weights = members @ torch.tensor(_TISSUE_WEIGHTS) / members.sum(dim=1).clamp(min=1)
    weights[ANY] = 0
    return weights.to(device)


def pixel_weights(allowed: torch.Tensor) -> torch.Tensor:
    weights = _set_weights(allowed.device).take(allowed.long())
    # Weights that jumped at a boundary would push it towards the lighter tissue, so they are blurred in depth.
    return functional.avg_pool2d(weights[:, None], (21, 1), 1, (10, 0), count_include_pad=False)[:, 0]


def partial_loss(logits: torch.Tensor, allowed: torch.Tensor) -> torch.Tensor:
    """Minus the log of the probability given to each pixel's allowed tissues, weighted and averaged."""
    likelihood = (logits.softmax(dim=1) * members_of(allowed)).sum(dim=1)
    return -(pixel_weights(allowed) * (likelihood + 1e-7).log()).mean()


def dice_loss(logits: torch.Tensor, allowed: torch.Tensor) -> torch.Tensor:
    """One minus each layer's soft Dice in each crop, over the pixels that surely are it or surely are not.

    A thin layer counts as much as a thick one, and a wrong label pulls less than it does in `partial_loss`.
    """
    members, width = members_of(allowed), allowed.shape[-1]
    truth = (members[:, _LAYERS] * (members.sum(dim=1, keepdim=True) == 1)).float()
    predicted = logits.softmax(dim=1)[:, _LAYERS] * (truth + 1 - members[:, _LAYERS])
    both, true, given = (pixels.sum(dim=(2, 3)) for pixels in (predicted * truth, truth, predicted))
    return ((1 - (2 * both + width / 5) / (given + true + width / 5)) * (true > width / 2)).mean()


def whole_loss(logits: torch.Tensor, allowed: torch.Tensor, pixels: torch.Tensor, flags: torch.Tensor) -> torch.Tensor:
    """The Dice loss, with those of the pixels and of the flags."""
    return dice_loss(logits, allowed) + _PIXEL_WEIGHT * pixels + _FLAG_WEIGHT * flags
