"""Fine-tune a network on a few reviewed B-scans, with distillation from the old network elsewhere."""

import copy
from pathlib import Path

import torch
from torch.nn import functional

from oct_studio.core.progress import Progress
from oct_studio.learn.device import device_of
from oct_studio.learn.loop import fit
from oct_studio_plugins.segment.network import LayerNet
from oct_studio_plugins.segment.train.calibration import scale_temperature
from oct_studio_plugins.segment.train.crops import Cropper
from oct_studio_plugins.segment.train.examples import ANY, LabelledBscan, Pool
from oct_studio_plugins.segment.train.losses import members_of, pixel_weights, whole_loss

_OWN, _REHEARSED = 5, 1
_LEARNING_RATES = (4e-4, 4e-4)
_UNLABELLED_WEIGHT = 0.7


def fine_tune(
    start: LayerNet,
    own: list[LabelledBscan],
    rehearsed: list[LabelledBscan],
    steps: int,
    minutes: float | None,
    progress: Progress,
    checkpoint: Path | None = None,
) -> LayerNet:
    """A tuned copy of `start`.

    Where labels allow several tissues, and all over the `rehearsed` scans, it is held to what `start` answers.
    """
    network, device = copy.deepcopy(start).eval(), device_of(start)  # Too few scans to renew the batch norms from.
    cropper = Cropper([Pool(_OWN, own), Pool(_REHEARSED, rehearsed)], network.design, device, _OWN + _REHEARSED)

    def batch_at(step: int) -> list[torch.Tensor]:
        images, allowed, flags = cropper(step)
        allowed[_OWN:], flags[_OWN:] = ANY, torch.nan
        return [images, allowed, flags]

    def loss_at(step: int, done: float) -> torch.Tensor:
        images, allowed, flags = batch_at(step)
        with torch.no_grad():
            old_logits, old_flags = start(images)
            wanted = old_logits.masked_fill(members_of(allowed) == 0, -1e4).softmax(dim=1)
        logits, flag_logits = network(images)
        weights = pixel_weights(allowed).clamp(min=_UNLABELLED_WEIGHT)
        apart = functional.kl_div(logits.log_softmax(dim=1), wanted, reduction="none").sum(dim=1)
        flag_loss = functional.binary_cross_entropy_with_logits(
            flag_logits, flags.where(flags.isfinite(), old_flags.sigmoid())
        )
        return whole_loss(logits, allowed, (weights * apart).mean(), flag_loss)

    fit(network, loss_at, steps, progress, checkpoint, _LEARNING_RATES, minutes)
    scale_temperature(network, batch_at)
    return network
