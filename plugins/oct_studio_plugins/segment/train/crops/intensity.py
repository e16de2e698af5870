"""Augmentations of intensity: brightness, noise and artifacts."""

import torch
from torch.nn import functional

from oct_studio.core.tissues import Tissue
from oct_studio_plugins.segment.train.crops.random_params import ACROSS, DOWN, RandomParams
from oct_studio_plugins.segment.train.examples import ANY, bits

_SHADOWS, _MARKS = 3, 4


def is_background(allowed: torch.Tensor) -> torch.Tensor:
    return (allowed == bits(Tissue.VITREOUS)) | (allowed == bits(Tissue.NOISE))


def _windows(values: torch.Tensor, size: int, axis: int) -> tuple[torch.Tensor, ...]:
    """The values moved by each offset of a window."""
    reach = size // 2
    padded = functional.pad(values, (reach, reach, 0, 0) if axis == ACROSS else (0, 0, reach, reach), "replicate")
    return padded.unfold(axis, size, 1).unbind(-1)


def running_mean(values: torch.Tensor, size: int, axis: int) -> torch.Tensor:
    return torch.stack(_windows(values, size, axis)).mean(dim=0)


def erase_texture(images: torch.Tensor, allowed: torch.Tensor, rand: RandomParams) -> torch.Tensor:
    """Now and then give each tissue one grey, as in a phantom or a heavily denoised scan."""
    chosen, subset = rand.subset(0.04)
    if subset.count:
        tissues, greys = allowed[chosen].flatten(1).long(), images[chosen].flatten(1)
        means = greys.new_zeros(subset.count, ANY + 1).scatter_reduce(1, tissues, greys, "mean", include_self=False)
        means *= subset.normal(0.2, ANY + 1).exp()
        images[chosen] = means.gather(1, tissues).unflatten(1, rand.size)
    return images


def add_vitreous_cortex(images: torch.Tensor, allowed: torch.Tensor, rand: RandomParams) -> torch.Tensor:
    """Now and then add a reflective sheet on or above the ILM, and a haze, as averaged scans show in the vitreous."""
    chosen, subset = rand.subset(0.2)
    if subset.count:
        vitreous = allowed[chosen] == bits(Tissue.VITREOUS)
        ilm = running_mean(vitreous.sum(dim=DOWN, keepdim=True).float(), 5, ACROSS)
        gap = (subset.uniform(-4, 12) + subset.uniform(0, 8) * subset.wave(ACROSS, 3)).clamp(min=0)
        thickness = subset.log_uniform(1.5, 20) * (0.4 * subset.wave(ACROSS, 3)).exp()
        height = ilm - subset.places(DOWN) - gap
        sheet = (1.5 * height + 1.5).sigmoid() * (thickness - height).sigmoid() * subset.uniform(0.08, 0.42)
        haze = (-height.clamp(min=0) / subset.log_uniform(8, 120)).exp() * subset.uniform(-0.1, 0.2).clamp(min=0)
        speckle = 1 + subset.uniform(0.1, 0.4) * subset.texture(subset.uniform(0.3, 1), subset.uniform(0, 1.5))
        images[chosen] += sheet.maximum(haze) * (0.25 * subset.wave(ACROSS, 4)).exp() * speckle * vitreous
    return images


def vary_brightness(images: torch.Tensor, allowed: torch.Tensor, rand: RandomParams) -> torch.Tensor:
    power = rand.log_uniform(0.6, 1.9).where(rand.happens(0.9), rand.log_uniform(0.45, 3))
    signal = images.clamp(min=1e-6) ** power
    signal *= (0.12 * rand.wave(DOWN, 3)).exp() * (0.12 * rand.wave(ACROSS, 4)).exp() * rand.uniform(0.7, 1.2)
    damage = rand.uniform(0, 0.2) * rand.happens(0.25)  # A damaged RNFL reflects less.
    signal *= 1 - damage * running_mean(1.0 * (allowed == bits(Tissue.RNFL)), 3, DOWN)
    away = (rand.places(ACROSS) - rand.uniform(0, rand.size[1], _SHADOWS, 1)) / rand.uniform(1, 4, _SHADOWS, 1)
    depths = rand.uniform(0.3, 0.8, _SHADOWS, 1) * (rand.uniform(0, _SHADOWS, _SHADOWS, 1) < 1)
    shadows = (depths * (-(away**4)).exp()).amax(dim=1, keepdim=True)
    signal *= 1 - shadows * running_mean(1.0 * (allowed & bits(Tissue.VITREOUS, Tissue.RNFL) == 0), 7, DOWN)
    return signal + images.clamp(max=0) + rand.normal(0.03)


def add_noise(images: torch.Tensor, rand: RandomParams) -> torch.Tensor:
    blurred = rand.happens(0.3)
    for axis in (DOWN, ACROSS):
        before, _, after = _windows(images, 3, axis)
        images = images.lerp((before + after) / 2, rand.uniform(0, 0.65) * blurred)
    coarse = rand.happens(0.15)  # Few rows, as in a resized export.
    images = images.lerp(running_mean(images, 3, DOWN), 1.0 * coarse)
    strength = rand.uniform(0, 0.09) + rand.uniform(0, 0.12) * images.clamp(0, 1)
    strength *= rand.happens(0.55) * (1.0 + rand.happens(0.1))
    images = images + strength * rand.texture(rand.uniform(0, 0.7) + 0.4 * coarse, rand.uniform(0, 0.7))
    return images.maximum(-1.0 * rand.happens(0.7))


def add_artifacts(
    images: torch.Tensor, allowed: torch.Tensor, readable: torch.Tensor, rand: RandomParams
) -> list[torch.Tensor]:
    """Now and then add burnt-in marks, or make A-scans unreadable: a blink, a fold, or no OCT at all."""
    (rows, columns), y, x = rand.size, rand.places(DOWN), rand.places(ACROSS)
    chosen, subset = rand.subset(0.12)
    for _ in range(_MARKS if subset.count else 0):
        flat = subset.happens(0.5)
        height, width = subset.uniform(1, 4).where(flat, subset.uniform(5, 70)), subset.uniform(3, 30).where(flat, 1)
        box = ((y - subset.uniform(0, rows)).abs() < height / 2) & ((x - subset.uniform(0, columns)).abs() < width / 2)
        images[chosen] = subset.uniform(0.4, 1.3).where(box & is_background(allowed[chosen]), images[chosen])

    chosen, subset = rand.subset(0.15)
    if subset.count:  # Flattening brings the picture's own edge into view, with black beyond a hazy background.
        edge = subset.uniform(0, 0.4 * rows) + subset.normal(0.7) * (x - columns / 2)
        beyond = (y < edge).where(subset.happens(0.7), rows - y < edge) & is_background(allowed[chosen])
        images[chosen] = images[chosen].lerp(images.new_ones(1), subset.uniform(0, 0.15)).masked_fill(beyond, 0)

    chosen, subset = rand.subset(0.07)
    if subset.count:
        kind, start = subset.uniform(), subset.uniform(-columns / 2, columns - 4)
        span = (kind > 0.5) | ((x >= start) & (x < (start + subset.uniform(8, 2 * columns)).clamp(min=4)))
        texture = sum(
            subset.texture(sigma, sigma) for sigma in (subset.log_uniform(0.3, 14), subset.log_uniform(0.3, 14))
        )
        instead = subset.uniform(0.1, 0.7) + subset.uniform(0.03, 0.3) * texture
        instead = instead.where(kind > 0.72, images[chosen].flip(DOWN))
        instead = instead.where(kind > 0.5, subset.uniform(0, 0.1) * subset.normal(1, rows, columns))
        images[chosen] = instead.where(span, images[chosen])
        allowed[chosen], readable[chosen] = (
            allowed[chosen].masked_fill(span, ANY),
            readable[chosen].masked_fill(span, 0),
        )
    return [images, allowed, readable]
