"""Random augmentation parameters. All broadcast against `(crop, depth, ascan)`, and none synchronises the GPU."""

import math
from dataclasses import dataclass, replace

import torch

DOWN, ACROSS = 1, 2


@dataclass(frozen=True)
class RandomParams:
    count: int
    size: tuple[int, int]
    generator: torch.Generator

    def _empty(self, *shape: int) -> torch.Tensor:
        return torch.empty(self.count, *(shape or (1, 1)), device=self.generator.device)

    def places(self, axis: int) -> torch.Tensor:
        """The number of each row, or of each column."""
        numbers = torch.arange(self.size[axis - 1], dtype=torch.float32, device=self.generator.device)
        return numbers[None, :, None] if axis == DOWN else numbers[None, None]

    def uniform(self, low: float = 0, high: float = 1, *shape: int) -> torch.Tensor:
        return self._empty(*shape).uniform_(low, high, generator=self.generator)

    def log_uniform(self, low: float, high: float) -> torch.Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def normal(self, sd: float, *shape: int) -> torch.Tensor:
        return self._empty(*shape).normal_(0, sd, generator=self.generator)

    def happens(self, odds: float) -> torch.Tensor:
        return self.uniform() < odds

    def subset(self, odds: float) -> tuple[torch.Tensor, "RandomParams"]:
        """A random share of the crops, for a costly augmentation: their indexes, and parameters for those alone."""
        dither = torch.rand(
            (), generator=torch.Generator().manual_seed(self.generator.initial_seed() + int(1e3 * odds))
        )
        count = int(self.count * odds + dither)
        return self.uniform().flatten().argsort()[:count], replace(self, count=count)

    def wave(self, axis: int, knots: int) -> torch.Tensor:
        """A smooth curve of about unit size."""
        along = self.places(axis)[..., None] * (math.pi / self.size[axis - 1])
        orders = torch.arange(1, knots + 1, device=along.device)
        phases = self.uniform(0, 2 * math.pi, 1, 1, knots)
        return ((along * orders + phases).cos() * self.normal(1, 1, 1, knots) / orders).sum(dim=-1)

    def texture(self, down: torch.Tensor, across: torch.Tensor) -> torch.Tensor:
        """White noise under a Gaussian blur of these sigmas, with a standard deviation of 1."""
        rows, columns = self.size
        fy, fx = torch.fft.fftfreq(rows, device=down.device), torch.fft.rfftfreq(columns, device=down.device)
        gain = (-2 * (math.pi * down * fy[:, None]) ** 2).exp() * (-2 * (math.pi * across * fx) ** 2).exp()
        made = torch.fft.irfft2(torch.view_as_complex(self.normal(1, rows, len(fx), 2)) * gain, self.size)
        return made / made.std(dim=(1, 2), keepdim=True)
