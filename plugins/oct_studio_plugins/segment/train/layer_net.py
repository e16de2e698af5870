"""Train the network on pools of partly labelled examples."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from torch.nn import functional

from oct_studio.core.progress import Progress, quiet
from oct_studio.learn.device import mixed_precision
from oct_studio.learn.loop import BatchSize, fit
from oct_studio_plugins.segment.network import Design, LayerNet
from oct_studio_plugins.segment.train.calibration import scale_temperature
from oct_studio_plugins.segment.train.crops import CROP, Cropper
from oct_studio_plugins.segment.train.examples import Pool
from oct_studio_plugins.segment.train.losses import partial_loss, whole_loss

#: How many crops a step learns from, and their size.
_BATCH, _GPU_BATCH = (8, CROP), (72, (256, 128))
#: With this, a network trained on half of the people points out about 5% of the others' right A-scans.
_DOUBT_WEIGHT = 2.5


def train_network(
    pools_at: Callable[[LayerNet, float], list[Pool]],
    steps: int,
    device: torch.device,
    progress: Progress = quiet,
    checkpoint: Path | None = None,
    minutes: float | None = None,
    start: LayerNet | None = None,
    seed: int = 0,
) -> LayerNet:
    """A new network, or `start` trained on. `pools_at(network, fraction done)` may add pools as it goes."""
    torch.manual_seed(seed)
    network = (start or LayerNet(Design())).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    count, size = _GPU_BATCH if device.type == "cuda" else _BATCH
    batch = BatchSize(count)
    cropper: Cropper | None = None
    # A further stage draws other crops than those before it.
    first = zlib.crc32(start.tissue.weight.detach().cpu().numpy().tobytes()) // 2 if start else seed * 10**6

    def batch_at(step: int, done: float = 1) -> list[torch.Tensor]:
        nonlocal cropper
        pools = pools_at(network, done)
        if cropper is None or len(cropper.pools) != len(pools):
            cropper = Cropper(pools, network.design, device, count, size)
        cropper.count = batch.count
        return cropper(first + step)

    def loss_at(step: int, done: float) -> torch.Tensor:
        images, allowed, flags = batch_at(step, done)
        with mixed_precision(device):
            logits, flag_logits = (part.float() for part in network.train()(images))
        known = flags.isfinite().float()
        flag_loss = functional.binary_cross_entropy_with_logits(flag_logits, flags.nan_to_num(), known)
        return whole_loss(logits, allowed, partial_loss(logits, allowed), flag_loss)

    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        fit(network, loss_at, steps, progress, checkpoint, (1.5e-3, 1.5e-3) if start else (4e-3, 4e-3), minutes, batch)
    scale_temperature(network, batch_at)
    network.design = replace(network.design, knows_picture_edges=True, doubt_weight=_DOUBT_WEIGHT)
    return network
