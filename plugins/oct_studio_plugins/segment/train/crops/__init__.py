"""Random crops, augmented with warps, intensity changes and artifacts. Whole batches are made on the device."""

import math
import random
from collections.abc import Sequence

import torch

from oct_studio_plugins.segment.network import Design
from oct_studio_plugins.segment.train.crops.bank import Bank
from oct_studio_plugins.segment.train.crops.intensity import (
    add_artifacts,
    add_noise,
    add_vitreous_cortex,
    erase_texture,
    vary_brightness,
)
from oct_studio_plugins.segment.train.crops.random_params import RandomParams
from oct_studio_plugins.segment.train.crops.warps import warp
from oct_studio_plugins.segment.train.examples import Pool

CROP = (256, 96)
#: What the examples on the device may take: a share of a GPU's memory, and otherwise bytes.
_GPU_SHARE, _MOST_BYTES = 0.125, 2**30
#: Examples that do not all fit take turns. Those of a turn give this many crops each.
_CROPS_EACH = 40


class Cropper:
    """Draws batches of `count` crops. A batch depends only on its step, and is stratified by the pools' weights."""

    def __init__(
        self, pools: Sequence[Pool], design: Design, device: torch.device, count: int, size: tuple[int, int] = CROP
    ) -> None:
        self.pools, self._design, self._device, self.count, self._size = list(pools), design, device, count, size
        examples = [one for pool in pools for one in pool.examples]
        room = _GPU_SHARE * torch.cuda.mem_get_info()[1] if device.type == "cuda" else _MOST_BYTES
        self._share = room / sum(one.image.nbytes + one.allowed.nbytes for one in examples)
        self._turn_steps = math.ceil(_CROPS_EACH * self._share * len(examples) / count)
        self._banks: dict[int, Bank] = {}

    def _bank(self, step: int) -> Bank:
        turn = step // self._turn_steps if self._share < 1 else 0
        if turn not in self._banks:
            self._banks.clear()
            choose, pools = random.Random(turn).sample, []
            for pool in self.pools:
                count = math.ceil(min(self._share, 1) * len(pool.examples))
                pools.append(Pool(pool.weight, choose(pool.examples, count)))
            self._banks[turn] = Bank(pools, self._device)
        return self._banks[turn]

    def __call__(self, step: int) -> list[torch.Tensor]:
        """The network's input `(n, 1, depth, ascan)`, the allowed tissues `(n, depth, ascan)`, and the flags."""
        rand = RandomParams(self.count, self._size, torch.Generator(self._device).manual_seed(step))
        images, allowed, readable, membrane = warp(self._bank(step), self._design, rand)
        images = add_vitreous_cortex(erase_texture(images, allowed, rand), allowed, rand)
        images = add_noise(vary_brightness(images, allowed, rand), rand)
        images, allowed, readable = add_artifacts(images, allowed, readable, rand)
        flags = torch.cat([readable, membrane.where(readable == 1, torch.nan)], dim=1)
        return [images.clamp(-0.15, 1.3)[:, None].contiguous(memory_format=torch.channels_last), allowed, flags]
