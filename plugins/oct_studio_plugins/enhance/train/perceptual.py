"""The paper's perceptual loss, on VGG-16 in place of its VGG-19. The weights are only used in training."""

from itertools import islice

import torch
from torch.nn import functional

from oct_studio.learn.vgg import DOWNLOAD, Vgg, weights_file


def rmse(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (functional.mse_loss(a, b) + 1e-12).sqrt()


class PerceptualLoss:
    def __init__(self, device: torch.device) -> None:
        self._vgg = Vgg(weights_file(DOWNLOAD), device)

    def _features(self, images: torch.Tensor) -> list[torch.Tensor]:
        """The paper compares the 2nd, 4th, 6th, 10th and 14th convolutions, which are the second of each block."""
        return list(islice((features for place, features in self._vgg.convolved(images) if place == 1), 5))

    def __call__(self, made: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        """The mean RMSE between the features of two batches `(n, 1, rows, columns)`."""
        pairs = zip(self._features(made), self._features(wanted), strict=True)
        return torch.stack([rmse(a, b) for a, b in pairs]).mean()
