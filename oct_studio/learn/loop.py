"""The training loop: AdamW with a warm-up and a cosine decay, and checkpoints to resume from."""

import math
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch

from oct_studio.core.progress import Progress
from oct_studio.learn.weights import save_tensors

_CHECKPOINT_EVERY = 250
_WARM_UP = 0.03


def fit(
    network: torch.nn.Module,
    loss_at: Callable[[int], torch.Tensor],
    steps: int,
    progress: Progress,
    checkpoint: Path | None = None,
    learning_rate: float = 4e-3,
) -> None:
    """Train for `steps` steps, going on from `checkpoint` if it exists. `loss_at(step)` draws one batch."""
    optimizer = torch.optim.AdamW(network.parameters(), learning_rate, betas=(0.9, 0.98), weight_decay=0.02)
    first = _resume(network, optimizer, checkpoint) if checkpoint and checkpoint.exists() else 0
    smoothed = None
    for step in range(first, steps):
        done = (step + 1) / steps
        for group in optimizer.param_groups:
            group["lr"] = learning_rate * min(done / _WARM_UP, 0.005 + (1 + math.cos(math.pi * done)) / 2)
        loss = loss_at(step)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimizer.step()
        smoothed = loss.item() if smoothed is None else 0.98 * smoothed + 0.02 * loss.item()
        if checkpoint and (step + 1) % _CHECKPOINT_EVERY == 0:
            _save(network, optimizer, step + 1, checkpoint)
        progress(done, f"Step {step + 1} of {steps}, loss {smoothed:.4f}")
    network.eval()


def _save(network: torch.nn.Module, optimizer: torch.optim.Optimizer, step: int, path: Path) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in moments.items()}
    save_tensors({**tensors, "step": torch.tensor(step)}, path)


def _resume(network: torch.nn.Module, optimizer: torch.optim.Optimizer, path: Path) -> int:
    tensors = safetensors.torch.load(path.read_bytes())
    network.load_state_dict({name: tensors[f"network/{name}"] for name in network.state_dict()})
    state: dict[int, dict[str, torch.Tensor]] = {}
    for key, tensor in tensors.items():
        if key.startswith("optimizer/"):
            _, index, name = key.split("/")
            state.setdefault(int(index), {})[name] = tensor
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    return int(tensors["step"])
