"""Weights on disk, as safetensors. Nothing is ever unpickled."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from safetensors import SafetensorError

from oct_studio.core.errors import UserError
from oct_studio.core.header import with_tuples
from oct_studio.formats.store.atomic import replacing
from oct_studio.formats.store.document import stamp
from oct_studio.learn.cards import CARD, WEIGHTS, Card, model_folder, read_card, write_card
from oct_studio.learn.device import is_main_process

_REMEDY = "Choose another model, or install this one again."
Network = TypeVar("Network", bound=torch.nn.Module)


def save_tensors(tensors: dict[str, torch.Tensor], path: Path) -> None:
    with replacing(path) as file:
        file.write(safetensors.torch.save({name: t.detach().cpu().contiguous() for name, t in tensors.items()}))


def load_network(task: str, chosen: str | Path, build: Callable[..., Network]) -> tuple[Network, Card]:
    """The chosen or shipped model, on the CPU and ready for use. `build` takes its card's `network`."""
    folder = model_folder(task, chosen)
    card = read_card(folder)
    if card.task != task:
        raise UserError(f"The model {card.name} is for {card.task}, not for {task}.")
    try:
        network = build(**with_tuples(card.network))
    except (TypeError, ValueError, RuntimeError, IndexError, AttributeError) as error:
        raise UserError(f"The card of the model {card.name} describes an unknown network.") from error
    _load_weights(network, folder / WEIGHTS)
    return network.eval(), card


def kept_network(
    task: str,
    chosen: str | Path,
    build: Callable[..., Network],
    device: torch.device,
    prepare: Callable[[Network], object] | None = None,
) -> tuple[Network, Card]:
    """As `load_network`, on a device. It is kept for as long as its files stay the same, so do not train it."""
    folder = model_folder(task, chosen).absolute()
    return _kept(task, folder, build, device, prepare, stamp(folder / CARD), stamp(folder / WEIGHTS))


@lru_cache(4)
def _kept(task: str, folder: Path, build: Any, device: torch.device, prepare: Any, *stamps: str) -> tuple[Any, Card]:
    network, card = load_network(task, folder, build)
    if prepare:
        prepare(network)
    return network.to(device), card


def save_model(network: torch.nn.Module, card: Card, folder: Path) -> None:
    if is_main_process():
        save_tensors(network.state_dict(), folder / WEIGHTS)
        write_card(card, folder)


def _load_weights(network: torch.nn.Module, path: Path) -> None:
    try:
        tensors = safetensors.torch.load(path.read_bytes())
        network.load_state_dict(tensors)
    except (OSError, SafetensorError, RuntimeError) as error:
        raise UserError(f"The weights of the model {path.parent.name} are missing or damaged. {_REMEDY}") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise UserError(f"The weights of the model {path.parent.name} hold invalid numbers. {_REMEDY}")
