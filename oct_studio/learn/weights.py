"""Weights on disk, as safetensors. Nothing is ever unpickled."""

from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from oct_studio.core.errors import UserError
from oct_studio.formats.atomic import replacing


def save_tensors(tensors: dict[str, torch.Tensor], path: Path) -> None:
    with replacing(path) as file:
        file.write(
            safetensors.torch.save({name: t.detach().cpu().contiguous() for name, t in tensors.items()})
        )


def load_weights(network: torch.nn.Module, path: Path) -> None:
    try:
        tensors = safetensors.torch.load(path.read_bytes())
        network.load_state_dict(tensors)
    except (OSError, SafetensorError, RuntimeError) as error:
        raise UserError(f"The weights of the model {path.parent.name} are missing or damaged.") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise UserError(f"The weights of the model {path.parent.name} hold invalid numbers.")
