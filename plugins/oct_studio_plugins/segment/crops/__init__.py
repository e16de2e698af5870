"""Random crops of examples, changed to look like other eyes and other devices. Whole batches are made on the device."""

import torch

from oct_studio_plugins.segment.crops.bank import Bank
from oct_studio_plugins.segment.crops.chance import Chance
from oct_studio_plugins.segment.crops.looks import add_noise, relight, spoil
from oct_studio_plugins.segment.crops.shapes import warp
from oct_studio_plugins.segment.network import Design

CROP = (256, 96)


def crops(bank: Bank, design: Design, count: int, seed: int, size: tuple[int, int] = CROP) -> list[torch.Tensor]:
    """The network's input `(n, 1, depth, ascan)`, the allowed tissues `(n, depth, ascan)` and flags `(n, 2, ascan)`."""
    chance = Chance(count, size, torch.Generator(bank.device).manual_seed(seed))
    images, allowed, readable, membrane = warp(bank, design, chance)
    images = add_noise(relight(images, allowed, chance), chance)
    images, allowed, readable = spoil(images, allowed, readable, chance)
    flags = torch.cat([readable, membrane.where(readable == 1, torch.nan)], dim=1)
    return [images.clamp(-0.15, 1.3)[:, None].contiguous(memory_format=torch.channels_last), allowed, flags]
