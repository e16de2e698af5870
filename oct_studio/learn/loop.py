"""The training loop: Muon and AdamW with a warm-up and a linear decay, and checkpoints to resume from."""

import atexit
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from oct_studio.core.errors import Cancelled, UserError, plain
from oct_studio.core.progress import Progress
from oct_studio.learn.cards import LOSSES
from oct_studio.learn.device import device_of, is_main_process
from oct_studio.learn.muon import Muon
from oct_studio.learn.weights import save_tensors

_CHECKPOINT_EVERY_S, _LOG_EVERY_S = 30.0, 0.5
_WARM_UP = 0.02
_WEIGHT_DECAY = 0.05

Optimizers = list[torch.optim.Optimizer]


@dataclass
class BatchSize:
    """How many examples a step draws. `fit` halves it when the GPU's memory runs out."""

    count: int


class _Loss(torch.nn.Module):
    """A network with its loss as the forward pass, which is what `DistributedDataParallel` needs to see."""

    def __init__(self, network: torch.nn.Module, loss_at: Callable[[int, float], torch.Tensor]) -> None:
        super().__init__()
        self.network, self._loss_at = network, loss_at

    def forward(self, step: int, done: float) -> torch.Tensor:
        if distributed.is_initialized():
            step = step * distributed.get_world_size() + distributed.get_rank()
        return self._loss_at(step, done)


def _across_processes(model: _Loss) -> torch.nn.Module:
    """Under `torchrun`, all processes start from the first one's weights and average their gradients."""
    if not distributed.is_torchelastic_launched():
        return model
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if device_of(model).type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)
    return DistributedDataParallel(model, find_unused_parameters=True)


def _shared_clock(seconds: float, device: torch.device) -> float:
    """The first process's time, so that all stop at the same step."""
    if not distributed.is_initialized():
        return seconds
    distributed.broadcast(clock := torch.tensor(seconds, device=device), 0)
    return clock.item()


def _backward(model: torch.nn.Module, step: int, done: float, batch: BatchSize | None) -> torch.Tensor:
    """One step's loss and gradients, from as large a batch as fits in memory."""
    while True:
        model.zero_grad()
        try:
            loss: torch.Tensor = model(step, done)
            loss.backward()
            return loss
        except torch.OutOfMemoryError:
            if batch is None or batch.count == 1:
                raise UserError("The GPU has too little free memory to train. Choose the device cpu.") from None
            batch.count //= 2


def fit(
    network: torch.nn.Module,
    loss_at: Callable[[int, float], torch.Tensor],
    steps: int,
    progress: Progress,
    checkpoint: Path | None = None,
    learning_rates: tuple[float, float] = (4e-3, 4e-3),
    minutes: float | None = None,
    batch: BatchSize | None = None,
) -> None:
    """Train until `steps` or `minutes` are used up, going on from `checkpoint` if it exists.

    Args:
        network: What is trained, on its device. It is left in eval mode.
        loss_at: `(step, fraction done)` draws one batch and gives its loss. Under `torchrun`, each process gets
            other steps.
        steps: The most steps.
        progress: Called after each step. If it raises `Cancelled`, a checkpoint is saved first.
        checkpoint: A safetensors file, written every half minute, with the loss curve beside it.
        learning_rates: Muon's and AdamW's, at their peak.
        minutes: The most time.
        batch: The size that `loss_at` reads at each step, if it can draw smaller batches.
    """
    # Muon suits the inner convolutions. The first, the last and the norms go to AdamW.
    inner = {p: p.ndim > 3 and p.shape[1] > 1 and p.shape[-1] > 1 for p in network.parameters()}
    convolutions, others = [p for p in inner if inner[p]], [p for p in inner if not inner[p]]
    optimizers: Optimizers = [Muon(convolutions, learning_rates[0], _WEIGHT_DECAY)] if convolutions else []
    optimizers.append(torch.optim.AdamW(others, learning_rates[1], (0.9, 0.98), weight_decay=0.01))
    model = _across_processes(_Loss(network, loss_at))
    step, seconds = _resume(network, optimizers, checkpoint) if checkpoint and checkpoint.exists() else (0, 0.0)
    checkpoint = checkpoint if is_main_process() else None
    smoothed, started, saved_at, logged_at = None, time.monotonic() - seconds, seconds, seconds

    def share_done() -> float:
        return min(max(step / steps, seconds / 60 / minutes if minutes else 0), 1)

    while share_done() < 1:
        loss = _backward(model, step, share_done(), batch)
        step, seconds = step + 1, _shared_clock(time.monotonic() - started, loss.device)
        done = share_done()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimizer, learning_rate in zip(optimizers, learning_rates[-len(optimizers) :], strict=True):
            optimizer.param_groups[0]["lr"] = learning_rate * min(done / _WARM_UP, 1.005 - done)
            optimizer.step()
        smoothed = loss.detach() if smoothed is None else smoothed.lerp(loss.detach(), max(0.02, 1 / step))
        if seconds >= logged_at:  # Reading the loss waits for the GPU, so not at every step.
            logged_at, shown = seconds + _LOG_EVERY_S, smoothed.item()
            if not math.isfinite(shown):
                raise UserError("Training diverged: its error is no longer a number. No model was written.")
            if checkpoint:
                _log(checkpoint.with_name(LOSSES), f"{step},{shown:.5f}\n")
        if checkpoint and (seconds > saved_at + _CHECKPOINT_EVERY_S or done == 1):
            saved_at = seconds
            _save(network, optimizers, step, seconds, checkpoint)
        try:
            progress(done, f"Learning: {done:.0%} done, training error {shown:.3f}")
        except (Cancelled, KeyboardInterrupt):
            if checkpoint:
                _save(network, optimizers, step, seconds, checkpoint)
            raise
    network.eval()


def _log(path: Path, line: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(line)
    except OSError as error:
        raise UserError(f"Cannot write in {path.parent}: {plain(error)}.") from error


def _save(network: torch.nn.Module, optimizers: Optimizers, step: int, seconds: float, path: Path) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for number, optimizer in enumerate(optimizers):
        for index, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer{number}/{index}/{name}": tensor for name, tensor in moments.items()}
    save_tensors({**tensors, "step": torch.tensor(step), "seconds": torch.tensor(seconds)}, path)


def _resume(network: torch.nn.Module, optimizers: Optimizers, path: Path) -> tuple[int, float]:
    tensors = safetensors.torch.load(path.read_bytes())
    network.load_state_dict({name: tensors[f"network/{name}"] for name in network.state_dict()})
    for number, optimizer in enumerate(optimizers):
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in tensors.items():
            if key.startswith(f"optimizer{number}/"):
                _, index, name = key.split("/")
                state.setdefault(int(index), {})[name] = tensor
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    return int(tensors["step"]), float(tensors.get("seconds", 0))
