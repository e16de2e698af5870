"""Training in several processes, as `torchrun` starts them. Each draws its own batches, and all share the gradients."""

import atexit
import os

import torch
from torch import distributed


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if count() > 1 else 0


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def join(network: torch.nn.Module) -> None:
    """Meet the other processes, and take over the first one's weights."""
    if count() > 1:
        if not distributed.is_initialized():
            distributed.init_process_group("nccl" if next(network.parameters()).is_cuda else "gloo")
            atexit.register(distributed.destroy_process_group)
        for tensor in network.state_dict().values():
            shared = tensor.contiguous()
            distributed.broadcast(shared, 0)
            tensor.copy_(shared)


def share(network: torch.nn.Module, seconds: float) -> float:
    """Average the gradients over the processes, and likewise the time used, so that all stop at the same step."""
    if count() == 1:
        return seconds
    gradients = [parameter.grad for parameter in network.parameters() if parameter.grad is not None]
    flat = torch.cat([*(gradient.reshape(-1) for gradient in gradients), gradients[0].new_tensor([seconds])])
    distributed.all_reduce(flat)
    *means, clock = (flat / count()).split([*(gradient.numel() for gradient in gradients), 1])
    for gradient, mean in zip(gradients, means, strict=True):
        gradient.copy_(mean.view(gradient.shape))
    return float(clock)
