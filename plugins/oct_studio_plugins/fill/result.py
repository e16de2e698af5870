"""What filling gives. The window imports this, so it must not import torch."""

from dataclasses import dataclass

#: The plugin's id, and the name of its finding. That holds a `FillResult` and these arrays:
#: `filled_um`, `mask` and `half_width_um`, in the map's shape; and, if there are sectors, `circle_before_um`,
#: `circle_after_um`, `circle_half_width_um` and `circle_filled`, at each degree from temporal through superior.
FILL = "fill"
NO_MAP = "Filling needs a thickness map, or a raster scan whose scale is known."


@dataclass(frozen=True)
class Sector:
    """The first three are the work-up's own, from measured pixels alone. All are None for a sector with no name."""

    measured_um: float | None = None
    percentile: float | None = None
    colour: str | None = None
    with_filling_um: float | None = None
    filled_share: float | None = None


@dataclass(frozen=True)
class FillResult:
    """`sectors` has `global`, `quadrants` and `clock_hours`; it is None without an RNFL map that holds the disc."""

    artifact_ratio: float
    artifacts: str
    layer: str
    declined: bool
    filled_pixels: int
    mean_half_width_um: float | None
    sectors: dict[str, dict[str, Sector]] | None
    model: str
    model_note: str
    note: str
    other_visits_used: int = 0
