"""Train the network on pools of partly labelled examples."""

import zlib
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from oct_studio.core.progress import Progress, quiet
from oct_studio.core.tissues import Tissue
from oct_studio.learn.device import device_of, inferring
from oct_studio.learn.loop import fit
from oct_studio_plugins.segment.crops import CROP, Cropper
from oct_studio_plugins.segment.examples import ANY, Example, Pool, bits
from oct_studio_plugins.segment.network import TISSUES, Design, LayerNet

#: How many crops a step learns from, and their size.
_BATCH, _GPU_BATCH = (8, CROP), (72, (256, 128))
#: What the flags and the pixels count, beside Dice.
FLAG_WEIGHT, _PIXEL_WEIGHT = 0.16, 0.4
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
    found = logits.softmax(dim=1)[:, _LAYERS] * (truth + 1 - members[:, _LAYERS])
    both, true, given = (pixels.sum(dim=(2, 3)) for pixels in (found * truth, truth, found))
    return ((1 - (2 * both + width / 5) / (given + true + width / 5)) * (true > width / 2)).mean()


def train_network(
    pools_at: Callable[[LayerNet, float], list[Pool]],
    steps: int,
    device: torch.device,
    progress: Progress = quiet,
    checkpoint: Path | None = None,
    minutes: float | None = None,
    start: LayerNet | None = None,
) -> LayerNet:
    """A new network, or `start` trained on. `pools_at(network, fraction done)` may add pools as it goes."""
    torch.manual_seed(0)
    network = (start or LayerNet(Design())).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    batch = _GPU_BATCH if device.type == "cuda" else _BATCH
    has_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    cropper: Cropper | None = None
    # A further stage draws other crops than those before it.
    first = zlib.crc32(start.tissue.weight.detach().cpu().numpy().tobytes()) // 2 if start else 0

    def loss_at(step: int, done: float) -> torch.Tensor:
        nonlocal cropper
        pools = pools_at(network, done)
        if cropper is None or len(cropper.pools) != len(pools):
            cropper = Cropper(pools, network.design, device, *batch)
        images, allowed, flags = cropper(first + step)
        with torch.autocast("cuda", torch.bfloat16) if has_bfloat16 else nullcontext():
            logits, found = (part.float() for part in network.train()(images))
        known = flags.isfinite().float()
        flag_loss = functional.binary_cross_entropy_with_logits(found, flags.nan_to_num(), known)
        return dice_loss(logits, allowed) + _PIXEL_WEIGHT * partial_loss(logits, allowed) + FLAG_WEIGHT * flag_loss

    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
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
