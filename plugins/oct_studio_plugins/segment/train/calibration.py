"""Temperature scaling and RNFL bias correction, which follow training."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from oct_studio.core.tissues import Tissue
from oct_studio.learn.device import device_of, inferring
from oct_studio_plugins.segment.network import TISSUES, LayerNet
from oct_studio_plugins.segment.train.examples import LabelledBscan, bits
from oct_studio_plugins.segment.train.losses import members_of

_SCALES = np.geomspace(1, 0.3, 30).tolist()
_BATCHES, _EVERY_ASCAN = 12, 8


def scale_temperature(network: LayerNet, batch_at: Callable[[int], list[torch.Tensor]]) -> None:
    """Scale the logits until the mean confidence equals the accuracy, in the retina of these crops.

    The Dice loss leaves a network overconfident. A-scans with only a few lines label mostly borders, and do not count.
    """
    right, sure = 0.0, np.zeros(len(_SCALES))
    with torch.no_grad():
        for step in range(_BATCHES):
            images, allowed, _ = batch_at(step)
            logits, allowed = (part[..., ::_EVERY_ASCAN] for part in (network.eval()(images)[0], allowed))
            members = members_of(allowed)
            known = (members.sum(dim=1) == 1) & (allowed >= bits(Tissue.RNFL)) & (allowed <= bits(Tissue.RPE))
            for inner in (Tissue.GCC, Tissue.RETINA):
                known &= (allowed == bits(inner)).any(dim=1, keepdim=True)
            scores, truth = (part.transpose(0, 1)[:, known] for part in (logits, members))
            right += truth.gather(0, scores.argmax(dim=0, keepdim=True)).sum().item()
            sure += [(scale * scores).softmax(dim=0).amax(dim=0).sum().item() for scale in _SCALES]
        for weights in network.tissue.parameters():
            weights.mul_(_SCALES[np.abs(sure - right).argmin()])


def correct_rnfl_bias(network: LayerNet, examples: list[LabelledBscan]) -> None:
    """Shift the RNFL's logit so that it has its labelled area in these examples, without augmentation.

    Augmentation and the loss's weights bias the RNFL's floor a little.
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
    pooled = np.concatenate(margins)
    with torch.no_grad():
        network.tissue.bias.view(TISSUES, -1)[: Tissue.RNFL] -= float(np.quantile(pooled, 1 - labelled / len(pooled)))  # type: ignore[union-attr]
