"""The choices that a user has. The window imports this, so it must not import torch."""

from dataclasses import dataclass, field
from typing import Literal

from oct_studio.core.errors import UserError
from oct_studio.core.limits import check_range
from oct_studio.plugin.parameters import ModelChoice as Parameters

__all__ = ["Parameters", "TrainingOptions"]


@dataclass(frozen=True)
class TrainingOptions:
    """What `oct-studio train segment` takes, beside the flags of every trainer."""

    from_scratch: bool = field(default=False, metadata={"help": "start from no model"})
    architecture: Literal["layer-net", "onh-net"] = field(default="layer-net", metadata={"help": "the kind of network"})
    width: int = field(default=0, metadata={"help": "ONH-Net's channels; 48 is the paper's size"})
    average: bool = field(default=False, metadata={"help": "with --data and --model, average the old and new weights"})

    def __post_init__(self) -> None:
        check_range("width", self.width or None, 1, 256)
        if self.width and self.architecture != "onh-net":
            raise UserError("--width is only for ONH-Net.")
