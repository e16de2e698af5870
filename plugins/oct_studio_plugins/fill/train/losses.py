"""The training losses of the filler and the finder."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn import functional

from oct_studio.learn.device import device_of
from oct_studio_plugins.fill.inpaint import half_width_um, settled_um
from oct_studio_plugins.fill.model import Filler, Finder
from oct_studio_plugins.fill.train.dataset import TrainingSet
from oct_studio_plugins.fill.train.examples import with_rim
from oct_studio_plugins.fill.train.pseudo_artifacts import corrupt, draw_gaps

LossAt = Callable[[int, float], torch.Tensor]

_BATCH_MM2 = 150
_COVERAGE = 0.9
_TEMPERATURE, _REMEMBERED = 0.2, 64


@dataclass(frozen=True)
class LossWeights:
    """Of the paper's two further losses, beside the correction loss."""

    contrast: float = 0.02
    consistency: float = 0.1


def filler_loss(network: Filler, training_set: TrainingSet, weights: LossWeights) -> LossAt:
    """Each map is seen twice, moved and under other gaps. The two views are the contrastive loss's positive pair."""
    device = device_of(network)
    others = torch.empty((0, 32), device=device)

    def loss_at(step: int, done: float) -> torch.Tensor:
        nonlocal others
        rng = np.random.default_rng([0, step])
        clean = training_set.batch(rng, _BATCH_MM2, views=2)
        masks = [draw_gaps(map_input, rng, training_set.donors) for map_input in clean]
        inputs = [replace(s, um=np.where(gaps, np.nan, s.um)) for s, gaps in zip(clean, masks, strict=True)]
        plates, spreads, codes = network(inputs)
        loss = torch.zeros(())
        for truth, map_input, gaps, plate, spread in zip(clean, inputs, masks, plates, spreads, strict=True):
            um, true_um = settled_um(map_input, gaps, plate), torch.from_numpy(truth.um[gaps])
            errors = (um - true_um).abs()
            # Two samples have the same distribution if they are equal once sorted (Wasserstein's distance).
            consistency = (um[::7].sort().values - true_um[::7].sort().values).abs().mean()
            outside = errors.detach() - half_width_um(map_input, gaps, um.detach(), spread)
            interval = torch.maximum(_COVERAGE * outside, (_COVERAGE - 1) * outside).mean()
            # Small gaps have small errors, and would otherwise teach nothing.
            scale = (errors.mean().detach() + 1).sqrt()
            loss += (errors.mean() + weights.consistency * consistency + 0.5 * interval) / scale
        alike = codes @ torch.cat([codes, others]).T / _TEMPERATURE
        partners = torch.arange(len(codes), device=device) ^ 1
        contrast = functional.cross_entropy(alike - 1e4 * torch.eye(*alike.shape, device=device), partners)
        others = torch.cat([codes.detach()[::2], others])[:_REMEMBERED]
        return loss / len(inputs) + weights.contrast * contrast

    return loss_at


def finder_loss(network: Finder, training_set: TrainingSet) -> LossAt:
    """A pixel is an artifact if it is clearly wrong, and tissue if it is all but unchanged. The rest teach nothing."""
    device = device_of(network)

    def loss_at(step: int, done: float) -> torch.Tensor:
        rng = np.random.default_rng([0, step])
        clean = [with_rim(map_input, rng) for map_input in training_set.batch(rng, _BATCH_MM2, views=1)]
        corrupted = [
            replace(map_input, um=corrupt(map_input, rng, rng.choice(4, p=(0.1, 0.4, 0.3, 0.2)))) for map_input in clean
        ]
        truth, seen = (torch.from_numpy(np.stack([s.um for s in inputs])).to(device) for inputs in (clean, corrupted))
        change = (seen - truth).abs() / (truth + 15)
        wrong, right = change > 0.1, change < 0.02
        losses = functional.binary_cross_entropy_with_logits(network(corrupted), wrong.float(), reduction="none")
        return 5 * (losses * (wrong | right)).mean()

    return loss_at
