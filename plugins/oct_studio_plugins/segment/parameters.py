"""The choices that a user has. The window imports this, so it must not import torch."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Parameters:
    model: str = field(
        default="", metadata={"help": "a model's folder; the shipped model if empty", "model": True}
    )
    device: Literal["auto", "cpu", "cuda", "mps"] = field(
        default="auto", metadata={"help": "where the model runs"}
    )
