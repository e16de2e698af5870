"""Teach the Enhancer to reproduce the digital enhancement of some B-scans."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from skimage.metrics import structural_similarity
from torch.nn import functional

from oct_studio.core.exam import Scan
from oct_studio.learn.device import device_of
from oct_studio.learn.loop import BatchSize
from oct_studio_plugins.enhance.digital import enhance_digitally
from oct_studio_plugins.enhance.job import enhance_bscans
from oct_studio_plugins.enhance.network import Enhancer, inputs
from oct_studio_plugins.enhance.train.perceptual import rmse

BATCH = 4
_STRIP = 32
_PERCEPTUAL_WEIGHT, _PERCEPTUAL_SIDE = 0.01, 32
#: VGG costs more than the Enhancer, so it judges only every so-manyth step, with that much more weight.
_PERCEPTUAL_EVERY = 3
#: Each step replaces one of this many prepared pairs, since preparing one costs as much as learning from it.
_KEPT = 160


@dataclass(frozen=True)
class Pair:
    prepared: torch.Tensor
    small: torch.Tensor
    wanted: torch.Tensor

    @classmethod
    def of(cls, grey: np.ndarray) -> "Pair":
        prepared = inputs(torch.tensor(grey)[None, None] / 255)
        return cls(prepared, Enhancer.shrink(prepared), torch.from_numpy(enhance_digitally(grey))[None, None])


def vary(grey: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A B-scan mirrored, cropped, resized and gamma-adjusted, as another device or export might give it."""
    depth, ascans = grey.shape
    top, bottom, left, right = (rng.random(4) ** 2 * (0.12, 0.35, 0.2, 0.2) * (depth, depth, ascans, ascans)).astype(
        int
    )
    grey = grey[top : depth - bottom, left : ascans - right][:, :: rng.choice((-1, 1))]
    size = np.rint(np.array(grey.shape[::-1]) * rng.uniform((0.3, 0.6), (1, 1.2))).clip(_STRIP, (640, 1024))
    method = rng.choice((Image.Resampling.NEAREST, Image.Resampling.BILINEAR))
    image = np.asarray(Image.fromarray(np.ascontiguousarray(grey)).resize(size.astype(int).tolist(), method)) / 255
    if rng.random() < 0.6:
        image = image ** rng.lognormal(0, 0.2) * rng.lognormal(0, 0.12) + rng.normal(0, 0.03)
    return np.rint(255 * image.clip(0, 1)).astype(np.uint8)


def make_loss(
    network: Enhancer,
    draw: Callable[[np.random.Generator], np.ndarray],
    perceptual: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] | None,
    batch_size: BatchSize,
) -> Callable[[int, float], torch.Tensor]:
    """The paper's loss on B-scans from `draw`. The overview sees each whole, and the loss a few strips of it."""
    pairs: list[Pair] = []
    device = device_of(network)

    def loss_at(step: int, done: float) -> torch.Tensor:
        rng = np.random.default_rng(step)
        pairs.append(Pair.of(draw(rng)))
        del pairs[:-_KEPT]
        batch = [pairs[i] for i in rng.integers(len(pairs), size=batch_size.count)]
        overviews = network.train().overview(torch.cat([pair.small for pair in batch]).to(device))
        made, wanted = [], []
        for pair, overview in zip(batch, overviews, strict=True):
            depth, ascans = pair.wanted.shape[2:]
            wide = functional.interpolate(overview[None], (overview.shape[1], ascans), mode="bilinear")
            start = rng.integers(max(ascans - _STRIP, 0) + 1)
            strip = np.s_[..., start : start + _STRIP]
            tall = functional.interpolate(wide[strip], (depth, min(_STRIP, ascans)), mode="bilinear")
            made.append(network.finish(pair.prepared[strip].to(device), tall))
            wanted.append(pair.wanted[strip].to(device) / 255)
        # A strip's outer columns lack their neighbours.
        loss = rmse(*(torch.cat([strip[..., 1:-1].flatten() for strip in strips]) for strips in (made, wanted)))
        if perceptual and step % _PERCEPTUAL_EVERY == 0:
            row = int(wanted[0].mean(dim=3).argmax().clamp(max=wanted[0].shape[2] - _PERCEPTUAL_SIDE))
            patch = np.s_[:, :, row : row + _PERCEPTUAL_SIDE]
            loss = loss + _PERCEPTUAL_EVERY * _PERCEPTUAL_WEIGHT * perceptual(made[0][patch], wanted[0][patch])
        return loss

    return loss_at


def mean_ssim(network: Enhancer, greys: list[np.ndarray]) -> float:
    """Against the digital result, with Wang et al.'s Gaussian window and the paper's constants."""
    scores = [
        structural_similarity(
            next(enhance_bscans(network.eval(), Scan.bare(grey[None]))),
            enhance_digitally(grey),
            data_range=255,
            gaussian_weights=True,
            use_sample_covariance=False,
        )
        for grey in greys
    ]
    return float(np.mean(scores))
