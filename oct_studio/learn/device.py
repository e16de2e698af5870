"""Where models run."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import torch

from oct_studio.core.errors import UserError
from oct_studio.learn import ranks

#: How many input pixels go through a network at once.
_BATCH_PIXELS = {"cpu": 250_000, "cuda": 24_000_000, "mps": 2_000_000}
#: Past this, threads only queue for the interpreter.
_MOST_THREADS = 8


def _has(name: str) -> bool:
    return (
        name == "cpu" or (name == "cuda" and torch.cuda.is_available()) or (name == "mps" and torch.mps.is_available())
    )


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA where there is one, else the CPU. Under `torchrun`, each process has a GPU of its own."""
    if name == "auto":
        name = "cuda" if _has("cuda") else "cpu"
    if not _has(name):
        raise UserError(f"There is no {name} device on this machine. Choose auto or cpu.")
    if name == "cuda" and ranks.count() > 1:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """A context in which convolutions run in bfloat16, if the hardware has it."""
    return torch.autocast(device.type, torch.bfloat16) if has_bfloat16(device) else nullcontext()


def device_of(network: torch.nn.Module) -> torch.device:
    return next(network.parameters()).device


@contextmanager
def inferring() -> Iterator[None]:
    """No gradients, and no TF32, which would make a GPU's labels differ from the CPU's."""
    with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def _side_by_side(run: Callable[[Sequence[int]], np.ndarray], batches: list[Sequence[int]]) -> Iterator[np.ndarray]:
    """A batch on each core, which keeps them busier than sharing every small operation among them does."""

    def alone(batch: Sequence[int]) -> np.ndarray:
        with torch.inference_mode():
            return run(batch)

    cores = torch.get_num_threads()
    pool = ThreadPoolExecutor(
        min(cores, _MOST_THREADS), initializer=torch.set_num_threads, initargs=(-(-cores // _MOST_THREADS),)
    )
    try:
        for results in pool.map(alone, batches):
            yield from results
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def in_batches(
    run: Callable[[Sequence[int]], np.ndarray], bscans: Sequence[int], pixels_each: int, device: torch.device
) -> Iterator[np.ndarray]:
    """Each B-scan's result, computed in batches. Running out of the device's memory halves the batch."""
    size, done = max(1, _BATCH_PIXELS[device.type] // pixels_each), 0
    if device.type == "cpu" and len(bscans) >= size * torch.get_num_threads() > size:
        yield from _side_by_side(run, [bscans[start : start + size] for start in range(0, len(bscans), size)])
        return
    while batch := bscans[done : done + size]:
        try:
            with inferring():
                results = run(batch)
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise UserError("The GPU has too little free memory. Choose the device cpu.") from None
            size = len(batch) // 2
        else:
            done += len(batch)
            yield from results
