"""The choices that a user has. The window imports this, so it must not import torch."""

from dataclasses import dataclass, field
from typing import Literal

from oct_studio.plugin.parameters import ModelChoice


@dataclass(frozen=True)
class Parameters(ModelChoice):
    method: Literal["network", "digital"] = field(
        default="network", metadata={"help": "the Enhancer network, or the filters that it learned from"}
    )
