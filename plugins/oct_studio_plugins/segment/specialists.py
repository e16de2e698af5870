"""A model that keeps a fine-tuned network for each kind of scan that it was retrained on.

Every other scan goes to the network that it started from, so retraining cannot make it forget another device.
"""

import math
from collections.abc import Sequence
from typing import Any

from torch import nn

from oct_studio.core.exam import Scan
from oct_studio_plugins.segment.network import Design, LayerNet

#: A scan's axial spacing in µm, if known, and its depth in pixels. A device's scans have these in common.
Kind = Sequence[float | None]
_SAME_SPACING = 0.03


def kind_of(scan: Scan) -> tuple[float | None, int]:
    return scan.geometry.axial_um and round(scan.geometry.axial_um, 2), scan.shape[1]


def covers(kinds: Sequence[Kind], kind: Kind) -> bool:
    """By spacing where both have one, else by depth. Bare pictures of several depths are crops, and cover all."""
    axial_um, depth = kind
    if not axial_um and len({rows for um, rows in kinds if not um}) > 1:
        return True
    return any(
        math.isclose(um, axial_um, rel_tol=_SAME_SPACING) if um and axial_um else rows == depth for um, rows in kinds
    )


def describe(kinds: Sequence[Kind]) -> str:
    return ", ".join(dict.fromkeys(f"{um:g} µm a pixel in depth" if um else f"{rows} rows" for um, rows in kinds))


class Specialists(nn.Module):
    """`kinds` has a list for each of the `tuned` networks, the newest first."""

    def __init__(self, design: Design, kinds: Sequence[Sequence[Kind]]) -> None:
        super().__init__()
        self.kinds = [[(um and float(um), rows and int(rows)) for um, rows in own] for own in kinds]
        self.general = LayerNet(design)
        self.tuned = nn.ModuleList(LayerNet(design) for _ in kinds)

    @classmethod
    def adding(cls, model: "LayerNet | Specialists", tuned: LayerNet, kinds: Sequence[Kind]) -> "Specialists":
        """`model` with another network, which replaces those that it leaves nothing to do."""
        earlier = list(zip(model.tuned, model.kinds, strict=True)) if isinstance(model, Specialists) else []
        kept = [(network, own) for network, own in earlier if not all(covers(kinds, kind) for kind in own)]
        made = cls(tuned.design, [kinds, *(own for _, own in kept)])
        made.general = model.general if isinstance(model, Specialists) else model
        made.tuned = nn.ModuleList([tuned, *(network for network, _ in kept)])
        return made


def network_for(model: nn.Module, scan: Scan) -> Any:
    """The network of any segmentation model that labels this scan."""
    if not isinstance(model, Specialists):
        return model
    pairs = zip(model.tuned, model.kinds, strict=True)
    return next((network for network, kinds in pairs if covers(kinds, kind_of(scan))), model.general)
