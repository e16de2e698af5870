"""The training loop: Muon and AdamW with a warm-up and a linear decay, and checkpoints to resume from."""

import time
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch

from oct_studio.core.progress import Progress
from oct_studio.learn.muon import Muon
from oct_studio.learn.weights import save_tensors

_CHECKPOINT_EVERY = 250
_WARM_UP = 0.02
_WEIGHT_DECAY = 0.05

Optimizers = list[torch.optim.Optimizer]


def fit(
    network: torch.nn.Module,
    loss_at: Callable[[int, float], torch.Tensor],
    steps: int,
    progress: Progress,
    checkpoint: Path | None = None,
    learning_rates: tuple[float, float] = (4e-3, 4e-3),
    minutes: float | None = None,
) -> None:
    """Train until `steps` or `minutes` are used up, going on from `checkpoint` if it exists.

    `loss_at(step, fraction done)` draws one batch. The learning rates are Muon's and AdamW's.
    """
    # Muon suits the inner convolutions. The first, the last and the norms go to AdamW.
    inner = {p: p.ndim > 3 and p.shape[1] > 1 and p.shape[-1] > 1 for p in network.parameters()}
    optimizers: Optimizers = [
        Muon([p for p in inner if inner[p]], learning_rates[0], _WEIGHT_DECAY),
        torch.optim.AdamW([p for p in inner if not inner[p]], learning_rates[1], (0.9, 0.98), weight_decay=0.01),
    ]
    first = _resume(network, optimizers, checkpoint) if checkpoint and checkpoint.exists() else 0
    smoothed, started, step, done = None, time.monotonic(), first, first / steps
    while done < 1:
        loss = loss_at(step, done)
        step += 1
        done = min(max(step / steps, (time.monotonic() - started) / 60 / minutes if minutes else 0), 1)
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimizer, learning_rate in zip(optimizers, learning_rates, strict=True):
            optimizer.param_groups[0]["lr"] = learning_rate * min(done / _WARM_UP, 1.005 - done)
            optimizer.step()
        smoothed = loss.item() if smoothed is None else 0.98 * smoothed + 0.02 * loss.item()
        if checkpoint and step % _CHECKPOINT_EVERY == 0:
            _save(network, optimizers, step, checkpoint)
        progress(done, f"Step {step}, loss {smoothed:.4f}")
    network.eval()


def _save(network: torch.nn.Module, optimizers: Optimizers, step: int, path: Path) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for number, optimizer in enumerate(optimizers):
        for index, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer{number}/{index}/{name}": tensor for name, tensor in moments.items()}
    save_tensors({**tensors, "step": torch.tensor(step)}, path)


def _resume(network: torch.nn.Module, optimizers: Optimizers, path: Path) -> int:
    tensors = safetensors.torch.load(path.read_bytes())
    network.load_state_dict({name: tensors[f"network/{name}"] for name in network.state_dict()})
    for number, optimizer in enumerate(optimizers):
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in tensors.items():
            if key.startswith(f"optimizer{number}/"):
                _, index, name = key.split("/")
                state.setdefault(int(index), {})[name] = tensor
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    return int(tensors["step"])
