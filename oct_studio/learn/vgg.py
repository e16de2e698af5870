"""VGG-16 with its ImageNet weights. They are not ours, so they are fetched on request or read from a folder."""

from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch.nn import functional

from oct_studio.core.errors import UserError, plain

REPOSITORY, FILE = "timm/vgg16.tv_in1k", "model.safetensors"
#: The source that asks for a download.
DOWNLOAD = "download"
#: The side of the pictures that the fully connected layer takes, and of the last convolution's pooled output.
SIDE, CELLS = 224, 7

#: Each convolution's place in `features`, by block.
_BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
_MEAN, _SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def weights_file(source: str | Path = "") -> Path:
    """The weights in a folder, or those downloaded now (`DOWNLOAD`), or by default those downloaded before."""
    if source and source != DOWNLOAD:
        path = Path(source) / FILE if Path(source).is_dir() else Path(source)
        if not path.is_file():
            raise UserError(f"There is no {FILE} of {REPOSITORY} in {source}.")
        return path
    try:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(REPOSITORY, FILE, local_files_only=not source))
    except Exception as error:
        if not source:
            raise UserError(
                f'This needs {REPOSITORY} (530 MB). Set the backbone to its folder, or to "download".'
            ) from error
        if isinstance(error, ImportError):
            raise UserError("Downloading VGG-16 needs huggingface_hub: install OCT Studio's train extra.") from error
        raise UserError(f"Cannot download {REPOSITORY}: {plain(error)}") from error


class Vgg:
    def __init__(self, path: Path, device: torch.device) -> None:
        self._path, self.device = path, device
        self._blocks = [[self.layer(f"features.{place}") for place in block] for block in _BLOCKS]

    def layer(self, name: str) -> list[torch.Tensor]:
        """A layer's weight and bias. The first fully connected one is `pre_logits.fc1`."""
        try:
            with safe_open(self._path, "pt") as file:
                return [file.get_tensor(f"{name}.{part}").float().to(self.device) for part in ("weight", "bias")]
        except (OSError, SafetensorError) as error:
            raise UserError(f"{self._path} does not hold the weights of {REPOSITORY}.") from error

    def convolved(self, images: torch.Tensor) -> Iterator[tuple[int, torch.Tensor]]:
        """Each convolution's place in its block and its output, for grey or RGB pictures from 0 to 1."""
        features = (images - images.new_tensor(_MEAN)[:, None, None]) / images.new_tensor(_SD)[:, None, None]
        for number, block in enumerate(self._blocks):
            features = functional.max_pool2d(features, 2) if number else features
            for place, (weight, bias) in enumerate(block):
                features = functional.conv2d(features, weight, bias, padding=1).relu()
                yield place, features
