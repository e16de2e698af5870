"""Where models run."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import numpy as np
import torch
from torch import distributed

from oct_studio.core.errors import UserError

#: How many input pixels go through a network at once.
_BATCH_PIXELS = {"cpu": 250_000, "cuda": 24_000_000, "mps": 2_000_000}
#: Past this, threads only queue for the interpreter.
_MOST_THREADS = 8


def _has(name: str) -> bool:
    return (
        name == "cpu" or (name == "cuda" and torch.cuda.is_available()) or (name == "mps" and torch.mps.is_available())
    )


def present_devices() -> dict[str, str]:
    """The GPUs that torch lists, whether or not they work: each one's device and its maker's name for it."""
    names = {"cuda": torch.cuda.get_device_name, "mps": lambda: "Apple GPU"}
    return {device: name() for device, name in names.items() if _has(device)}


@cache
def device_problem(name: str) -> str:
    """Why a GPU that is present cannot run models, or an empty string if it can.

    torch lists cards that its build has no kernels for, so a small convolution is tried and compared with the CPU's.
    """
    generator = torch.Generator().manual_seed(0)
    image, kernel = torch.randn(2, 8, 32, 32, generator=generator), torch.randn(8, 8, 3, 3, generator=generator)
    try:
        with inferring():
            on_gpu = torch.conv2d(image.to(name), kernel.to(name)).cpu()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return "" if torch.allclose(on_gpu, torch.conv2d(image, kernel), atol=0.01) else "its results differ from the CPU's"


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def why_not_gpu() -> str:
    """A sentence for the user if `auto` passes over a CUDA GPU that is present, else an empty string."""
    problem = _has("cuda") and device_problem("cuda")
    return f"The GPU cannot run models ({problem}), so the CPU is used." if problem else ""


def choose_device(name: str = "auto") -> torch.device:
    """The device of this name: `cpu`, `cuda`, `mps`, or `auto`, which is CUDA where that works and else the CPU.

    Under `torchrun`, each process gets a GPU of its own. Raises `UserError` if a named device is absent or fails.
    """
    if name in ("auto", "cuda") and _has("cuda") and distributed.is_torchelastic_launched():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    if name == "auto":
        if reason := why_not_gpu():
            _warn_once(reason)
        name = "cuda" if _has("cuda") and not reason else "cpu"
    if not _has(name):
        raise UserError(f"There is no {name} device on this machine. Choose auto or cpu.")
    if name != "cpu" and (problem := device_problem(name)):
        raise UserError(f"The {name} device cannot run models: {problem}. Choose auto or cpu.")
    return torch.device(name)


def is_main_process() -> bool:
    """Whether this process writes the files: under `torchrun` the first does, and otherwise the only one."""
    return not distributed.is_torchelastic_launched() or os.environ["RANK"] == "0"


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


def _on_all_cores(run: Callable[[Sequence[int]], np.ndarray], batches: list[Sequence[int]]) -> Iterator[np.ndarray]:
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
        yield from _on_all_cores(run, [bscans[start : start + size] for start in range(0, len(bscans), size)])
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
