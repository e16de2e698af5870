"""Where models run."""

import torch

from oct_studio.core.errors import UserError


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA where there is one, else the CPU."""
    present = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if name == "auto":
        return torch.device("cuda" if present["cuda"] else "cpu")
    if not present.get(name):
        raise UserError(f"There is no {name} device on this machine. Choose auto or cpu.")
    return torch.device(name)
