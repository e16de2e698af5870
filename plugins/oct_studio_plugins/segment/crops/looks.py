"""Give crops the brightness, the noise and the flaws of other devices."""

import torch
from torch.nn import functional

from oct_studio.core.tissues import Tissue
from oct_studio_plugins.segment.crops.chance import ACROSS, DOWN, Chance
from oct_studio_plugins.segment.examples import ANY, bits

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


def relight(images: torch.Tensor, allowed: torch.Tensor, chance: Chance) -> torch.Tensor:
    power = chance.log_uniform(0.6, 1.9).where(chance.happens(0.9), chance.log_uniform(0.45, 3))
    signal = images.clamp(min=1e-6) ** power
    signal *= (0.12 * chance.wave(DOWN, 3)).exp() * (0.12 * chance.wave(ACROSS, 4)).exp() * chance.uniform(0.7, 1.2)
    damage = chance.uniform(0, 0.2) * chance.happens(0.25)  # A damaged RNFL reflects less.
    signal *= 1 - damage * running_mean(1.0 * (allowed == bits(Tissue.RNFL)), 3, DOWN)
    away = (chance.places(ACROSS) - chance.uniform(0, chance.size[1], _SHADOWS, 1)) / chance.uniform(1, 4, _SHADOWS, 1)
    depths = chance.uniform(0.3, 0.8, _SHADOWS, 1) * (chance.uniform(0, _SHADOWS, _SHADOWS, 1) < 1)
    shadows = (depths * (-(away**4)).exp()).amax(dim=1, keepdim=True)
    signal *= 1 - shadows * running_mean(1.0 * (allowed & bits(Tissue.VITREOUS, Tissue.RNFL) == 0), 7, DOWN)
    return signal + images.clamp(max=0) + chance.normal(0.03)


def add_noise(images: torch.Tensor, chance: Chance) -> torch.Tensor:
    blurred = chance.happens(0.3)
    for axis in (DOWN, ACROSS):
        before, _, after = _windows(images, 3, axis)
        images = images.lerp((before + after) / 2, chance.uniform(0, 0.65) * blurred)
    coarse = chance.happens(0.15)  # Few rows, as in a resized export.
    images = images.lerp(running_mean(images, 3, DOWN), 1.0 * coarse)
    strength = chance.uniform(0, 0.09) + chance.uniform(0, 0.12) * images.clamp(0, 1)
    strength *= chance.happens(0.55) * (1.0 + chance.happens(0.1))
    images = images + strength * chance.texture(chance.uniform(0, 0.7) + 0.4 * coarse, chance.uniform(0, 0.7))
    return images.maximum(-1.0 * chance.happens(0.7))


def spoil(images: torch.Tensor, allowed: torch.Tensor, readable: torch.Tensor, chance: Chance) -> list[torch.Tensor]:
    """Now and then add burnt-in marks, or make A-scans unreadable: a blink, a fold, or no OCT at all."""
    (rows, columns), y, x = chance.size, chance.places(DOWN), chance.places(ACROSS)
    some, rare = chance.some(0.12)
    for _ in range(_MARKS if rare.count else 0):
        flat = rare.happens(0.5)
        height, width = rare.uniform(1, 4).where(flat, rare.uniform(5, 70)), rare.uniform(3, 30).where(flat, 1)
        box = ((y - rare.uniform(0, rows)).abs() < height / 2) & ((x - rare.uniform(0, columns)).abs() < width / 2)
        images[some] = rare.uniform(0.4, 1.3).where(box & is_background(allowed[some]), images[some])

    some, rare = chance.some(0.15)
    if rare.count:  # Flattening brings the picture's own edge into view, with black beyond a hazy background.
        edge = rare.uniform(0, 0.4 * rows) + rare.normal(0.7) * (x - columns / 2)
        beyond = (y < edge).where(rare.happens(0.7), rows - y < edge) & is_background(allowed[some])
        images[some] = images[some].lerp(images.new_ones(1), rare.uniform(0, 0.15)).masked_fill(beyond, 0)

    some, rare = chance.some(0.07)
    if rare.count:
        kind, start = rare.uniform(), rare.uniform(-columns / 2, columns - 4)
        span = (kind > 0.5) | ((x >= start) & (x < (start + rare.uniform(8, 2 * columns)).clamp(min=4)))
        texture = sum(rare.texture(sigma, sigma) for sigma in (rare.log_uniform(0.3, 14), rare.log_uniform(0.3, 14)))
        instead = rare.uniform(0.1, 0.7) + rare.uniform(0.03, 0.3) * texture
        instead = instead.where(kind > 0.72, images[some].flip(DOWN))
        instead = instead.where(kind > 0.5, rare.uniform(0, 0.1) * rare.normal(1, rows, columns))
        images[some] = instead.where(span, images[some])
        allowed[some], readable[some] = allowed[some].masked_fill(span, ANY), readable[some].masked_fill(span, 0)
    return [images, allowed, readable]
