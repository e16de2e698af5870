"""The choices that a user has. The window imports this, so it must not import torch."""

from dataclasses import dataclass, field
from typing import Literal

from oct_studio.plugin.parameters import ModelChoice


@dataclass(frozen=True)
class Parameters(ModelChoice):
    layer: Literal["auto", "rnfl", "gcc"] = field(
        default="auto", metadata={"help": "auto follows the RNFL round a disc, and GCL+IPL in a macular cube"}
    )
    visits: str = field(default="", metadata={"help": "a folder or a manifest that holds this eye's other exams"})

    @property
    def chosen_layer(self) -> Literal["rnfl", "gcc"] | None:
        return None if self.layer == "auto" else self.layer
