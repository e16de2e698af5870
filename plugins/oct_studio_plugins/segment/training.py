"""Train the network on pools of partly labelled examples."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from oct_studio.core.progress import Progress, quiet
from oct_studio.core.tissues import Tissue
from oct_studio.learn.device import device_of, inferring
from oct_studio.learn.loop import fit
from oct_studio_plugins.segment.augment import crop
from oct_studio_plugins.segment.examples import ANY, Example, Pool, bits
from oct_studio_plugins.segment.network import TISSUES, Design, LayerNet

BATCH = 8
FLAG_WEIGHT = 0.16
#: How much a pixel of each tissue counts. Thin tissues count most, as they do in Dice and in thickness.
_TISSUE_WEIGHTS = np.array([0.7, 2.0, 2.0, 1.5, 3.0, 0.8, 0.7, 0.6], np.float32)
_MEMBERS = (np.arange(256)[:, None] >> np.arange(TISSUES) & 1).astype(np.float32)
_SET_WEIGHTS = _MEMBERS @ _TISSUE_WEIGHTS / np.maximum(_MEMBERS.sum(axis=1), 1)
_SET_WEIGHTS[[0, ANY]] = 0


def members_of(allowed: torch.Tensor) -> torch.Tensor:
    """`(n, 8, depth, ascan)`: 1 where a pixel may be that tissue."""
    return (allowed[:, None] >> torch.arange(TISSUES, dtype=torch.uint8, device=allowed.device)[:, None, None]) & 1


def pixel_weights(allowed: torch.Tensor) -> torch.Tensor:
    weights = torch.from_numpy(_SET_WEIGHTS).to(allowed.device)[allowed.long()]
    # Weights that jumped at a boundary would push it towards the lighter tissue, so they are blurred in depth.
    return functional.avg_pool2d(weights[:, None], (21, 1), 1, (10, 0), count_include_pad=False)[:, 0]


def partial_loss(logits: torch.Tensor, allowed: torch.Tensor) -> torch.Tensor:
    """Minus the log of the probability given to each pixel's allowed tissues, weighted and averaged."""
    likelihood = (logits.softmax(dim=1) * members_of(allowed)).sum(dim=1)
    return -(pixel_weights(allowed) * (likelihood + 1e-7).log()).mean()


def batch_of(pools: list[Pool], design: Design, rng: np.random.Generator, device: torch.device) -> list[torch.Tensor]:
    """A crop from each pool: the network's input, the allowed tissues and the flags."""
    crops = [crop(pool.draw(rng), design, rng) for pool in pools]
    images, allowed, flags = (torch.from_numpy(np.stack(part)).to(device) for part in zip(*crops, strict=True))
    return [images[:, None].contiguous(memory_format=torch.channels_last), allowed, flags]


def _drawn(pools: list[Pool], count: int, rng: np.random.Generator) -> list[Pool]:
    weights = np.array([pool.weight for pool in pools])
    return [pools[i] for i in rng.choice(len(pools), count, p=weights / weights.sum())]


def train_network(
    pools_at: Callable[[LayerNet, float], list[Pool]],
    steps: int,
    device: torch.device,
    progress: Progress = quiet,
    checkpoint: Path | None = None,
    minutes: float | None = None,
    start: LayerNet | None = None,
) -> LayerNet:
    """A new network, or `start` trained on. `pools_at(network, fraction done)` says what each step draws from."""
    seed = int(start is not None)  # A second stage draws other crops than the first.
    torch.manual_seed(seed)
    network = (start or LayerNet(Design())).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def loss_at(step: int, done: float) -> torch.Tensor:
        rng = np.random.default_rng([seed, step])
        images, allowed, flags = batch_of(_drawn(pools_at(network, done), BATCH, rng), network.design, rng, device)
        logits, found = network.train()(images)
        known = flags.isfinite().float()
        flag_loss = functional.binary_cross_entropy_with_logits(found, flags.nan_to_num(), known)
        return partial_loss(logits, allowed) + FLAG_WEIGHT * flag_loss

    fit(network, loss_at, steps, progress, checkpoint, (1.5e-3, 1.5e-3) if start else (4e-3, 4e-3), minutes)
    return network


def calibrate(network: LayerNet, examples: list[Example]) -> None:
    """Lean the network's scores so that, on these examples as they really look, the RNFL has its labelled size.

    The crops that it learned from are distorted and weighted, which leaves the RNFL's floor a little out.
    """
    design, device = network.design, device_of(network)
    margins, labelled = [], 0
    for one in examples:
        size = np.multiply(one.image.shape, (one.axial_um / design.axial_um, one.lateral_um / design.lateral_um))
        size = (size / design.stride).round().clip(1).astype(int) * design.stride
        image = torch.from_numpy(one.image).float()[None, None].to(device)
        with inferring():
            logits = network.eval()(functional.interpolate(image, size.tolist(), mode="bilinear", antialias=True))[0]
            margin = functional.interpolate(logits[:, 1:2] - logits[:, 2:3], one.image.shape, mode="bilinear")
        rnfl, gcc = (one.allowed == bits(tissue) for tissue in (Tissue.RNFL, Tissue.GCC))
        scored = (rnfl | gcc) & gcc.any(axis=0)
        margins.append(margin[0, 0].cpu().numpy()[scored])
        labelled += int(rnfl[scored].sum())
    found = np.concatenate(margins)
    with torch.no_grad():
        network.tissue.bias.view(TISSUES, -1)[: Tissue.RNFL] -= float(np.quantile(found, 1 - labelled / len(found)))  # type: ignore[union-attr]
