"""What the filler and the finder are taught."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn import functional

from oct_studio.learn.device import device_of
from oct_studio_plugins.fill.examples import with_rim
from oct_studio_plugins.fill.inpaint import half_width_um, settled_um
from oct_studio_plugins.fill.library import Library
from oct_studio_plugins.fill.network import Filler, Finder
from oct_studio_plugins.fill.pseudo import draw_gaps, spoil

LossAt = Callable[[int, float], torch.Tensor]

_BATCH_MM2 = 150
_COVERAGE = 0.9
_TEMPERATURE, _REMEMBERED = 0.2, 64


@dataclass(frozen=True)
class LossWeights:
    """Of the paper's two further losses, beside the correction loss."""

    contrast: float = 0.02
    consistency: float = 0.1


def filler_loss(network: Filler, library: Library, weights: LossWeights) -> LossAt:
    """Each map is seen twice, moved and under other gaps. The two views are the contrastive loss's positive pair."""
    device = device_of(network)
    others = torch.empty((0, 32), device=device)

    def loss_at(step: int, done: float) -> torch.Tensor:
        nonlocal others
        rng = np.random.default_rng([0, step])
        clean = library.batch(rng, _BATCH_MM2, views=2)
        masks = [draw_gaps(sheet, rng, library.donors) for sheet in clean]
        sheets = [replace(s, um=np.where(gaps, np.nan, s.um)) for s, gaps in zip(clean, masks, strict=True)]
        plates, doubts, codes = network(sheets)
        loss = torch.zeros(())
        for truth, sheet, gaps, plate, doubt in zip(clean, sheets, masks, plates, doubts, strict=True):
            um, true_um = settled_um(sheet, gaps, plate), torch.from_numpy(truth.um[gaps])
            errors = (um - true_um).abs()
            # Two samples have the same distribution if they are equal once sorted (Wasserstein's distance).
            consistency = (um[::7].sort().values - true_um[::7].sort().values).abs().mean()
            outside = errors.detach() - half_width_um(sheet, gaps, um.detach(), doubt)
            interval = torch.maximum(_COVERAGE * outside, (_COVERAGE - 1) * outside).mean()
            # Small gaps have small errors, and would otherwise teach nothing.
            scale = (errors.mean().detach() + 1).sqrt()
            loss += (errors.mean() + weights.consistency * consistency + 0.5 * interval) / scale
        alike = codes @ torch.cat([codes, others]).T / _TEMPERATURE
        partners = torch.arange(len(codes), device=device) ^ 1
        contrast = functional.cross_entropy(alike - 1e4 * torch.eye(*alike.shape, device=device), partners)
        others = torch.cat([codes.detach()[::2], others])[:_REMEMBERED]
        return loss / len(sheets) + weights.contrast * contrast

    return loss_at


def finder_loss(network: Finder, library: Library) -> LossAt:
    """A pixel is an artifact if it is clearly wrong, and sound if it is all but unchanged. The rest teach nothing."""
    device = device_of(network)

    def loss_at(step: int, done: float) -> torch.Tensor:
        rng = np.random.default_rng([0, step])
        clean = [with_rim(sheet, rng) for sheet in library.batch(rng, _BATCH_MM2, views=1)]
        spoilt = [replace(sheet, um=spoil(sheet, rng, rng.choice(4, p=(0.1, 0.4, 0.3, 0.2)))) for sheet in clean]
        truth, seen = (torch.from_numpy(np.stack([s.um for s in sheets])).to(device) for sheets in (clean, spoilt))
        change = (seen - truth).abs() / (truth + 15)
        wrong, sound = change > 0.1, change < 0.02
        losses = functional.binary_cross_entropy_with_logits(network(spoilt), wrong.float(), reduction="none")
        return 5 * (losses * (wrong | sound)).mean()

    return loss_at
