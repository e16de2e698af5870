"""The paper's perceptual loss, on VGG-16 in place of its VGG-19. The weights are only used in training."""

import safetensors.torch
import torch
from torch.nn import functional

from oct_studio.core.errors import UserError, plain

_REPOSITORY = "timm/vgg16.tv_in1k"
#: Each convolution's place in `features`. The paper compares the 2nd, 4th, 6th, 10th and 14th of VGG-19,
#: which are the second of each block.
_BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26))
_MEAN, _SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def rmse(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (functional.mse_loss(a, b) + 1e-12).sqrt()


class PerceptualLoss:
    def __init__(self, device: torch.device) -> None:
        try:
            from huggingface_hub import hf_hub_download

            path = hf_hub_download(_REPOSITORY, "model.safetensors")
        except ImportError as error:
            raise UserError("Training from scratch needs VGG-16: install OCT Studio's train extra.") from error
        except Exception as error:
            raise UserError(f"Cannot download {_REPOSITORY}: {plain(error)}") from error
        with safetensors.safe_open(path, "pt") as file:
            self._blocks = [
                [[file.get_tensor(f"features.{i}.{part}").to(device) for part in ("weight", "bias")] for i in block]
                for block in _BLOCKS
            ]

    def _features(self, images: torch.Tensor) -> list[torch.Tensor]:
        features = (images - images.new_tensor(_MEAN)[:, None, None]) / images.new_tensor(_SD)[:, None, None]
        found = []
        for number, block in enumerate(self._blocks):
            features = functional.max_pool2d(features, 2) if number else features
            for place, (weight, bias) in enumerate(block):
                features = functional.conv2d(features, weight, bias, padding=1).relu()
                if place == 1:
                    found.append(features)
        return found

    def __call__(self, made: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        """The mean RMSE between the features of two batches `(n, 1, rows, columns)`."""
        pairs = zip(self._features(made), self._features(wanted), strict=True)
        return torch.stack([rmse(a, b) for a, b in pairs]).mean()
