"""The choices that a user has. The window imports this, so it must not import torch."""

from dataclasses import dataclass, field
from typing import Literal

from oct_studio.plugin.parameters import ModelChoice

Rule = Literal["failures", "no-data", "under-50"]


@dataclass(frozen=True)
class Parameters(ModelChoice):
    artifacts: Rule = field(
        default="failures",
        metadata={
            "help": "what is filled: every failure found; only missing data; or, as in the paper, all under 50 µm"
        },
    )
    other_visits: tuple[str, ...] = field(
        default=(),
        metadata={
            "help": "the same eye's scans or maps of other days, which show what lies under an artifact",
            "path": True,
            "private": True,
            "window": False,
        },
    )
    write: Literal["filled", "mask", "uncertainty"] = field(
        default="filled",
        metadata={
            "help": "what -o holds: the map; 1 at each artifact; or half the 90 percent interval, in µm",
            "window": False,
        },
    )
