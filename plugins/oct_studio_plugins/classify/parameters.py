"""The choices that a user has. The window imports this, so it must stay light."""

from dataclasses import dataclass, field
from typing import Literal

from oct_studio.plugin.parameters import ModelChoice

TASK = "classify"
#: What the shipped network reads. The other inputs are the paper's six pictures, which VGG-16 reads.
BUNDLE_INPUT = "bundles"
PICTURES = {
    "rnfl-thickness": "RNFL thickness",
    "gcc-thickness": "GCL+IPL thickness",
    "rnfl-probability": "RNFL probability",
    "gcc-probability": "GCL+IPL probability",
    "en-face": "en face slab",
    "combined": "combined picture",
}
AREAS = ("wide", "disc")
#: The paper repeats its evaluation this often, since each forest differs.
REPEATS = 50
BACKBONE_HELP = 'for a model of the paper\'s pictures: the folder of VGG-16, or "download"'


@dataclass(frozen=True)
class Parameters(ModelChoice):
    method: Literal["auto", "maps", "sectors"] = field(
        default="auto", metadata={"help": "auto reads maps and cubes as maps, and circles and radials by sector"}
    )
    backbone: str = field(default="", metadata={"help": BACKBONE_HELP})


@dataclass(frozen=True)
class Inputs:
    """What a map classifier reads: `BUNDLE_INPUT`, or one of `PICTURES` over one of `AREAS`."""

    name: str = BUNDLE_INPUT
    area: str = "wide"

    @property
    def title(self) -> str:
        return "Maps, BundleNet" if self.name == BUNDLE_INPUT else f"{PICTURES[self.name]}, VGG-16"
