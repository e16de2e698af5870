"""What a work-up took for granted, in a clinic's words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oct_studio.core.exam import Details
from oct_studio.measure.anatomy import disc
from oct_studio.measure.structure.measured_scan import MeasuredScan

_SIDES = {"t": "temporal", "s": "superior", "n": "nasal", "i": "inferior"}
_PATTERNS = {"raster": "parallel lines", "radial": "radial lines", "circle": "circles round the disc"}


@dataclass(frozen=True, eq=False)
class Assumption:
    """`bears_on` says which of that scan's numbers rest on it: all, those of named sectors, or those that count
    their angles from the fovea."""

    text: str
    measured: MeasuredScan
    bears_on: Literal["all", "sectors", "axis"] = "all"


def of_scan(measured: MeasuredScan, details: Details) -> Iterator[Assumption]:
    """Those of its scale, its pattern, its directions and its disc."""
    geometry = measured.geometry
    assumed = {name for name, origin in (geometry.origins | details.origins).items() if origin == "assumed"}
    if "axial_um" in assumed and geometry.axial_um:
        yield Assumption(f"The depth scale is assumed to be {geometry.axial_um:.3g} µm a pixel.", measured)
    if assumed & {"lateral_um", "bscan_um"}:
        yield Assumption("The scan's size on the retina is assumed: it is the nominal one, not this eye's.", measured)
    if "pattern" in assumed and geometry.pattern in _PATTERNS:
        yield Assumption(f"The B-scans are assumed to be {_PATTERNS[geometry.pattern]}.", measured)
    if "direction" in assumed and measured.knows_superior:
        yield Assumption(f"{_direction(measured)} If not, superior and inferior are swapped.", measured, "sectors")
    if "eye" in assumed and details.eye:
        text = f"The eye is assumed to be {details.eye}. If not, temporal and nasal are swapped."
        yield Assumption(text, measured, "sectors")
    if "age" in assumed and details.age is not None:
        yield Assumption(f"The colours rest on an assumed age of {details.age:.0f}.", measured)
    if measured.disc and not geometry.disc_centre and (text := _disc_centre(measured)):
        yield Assumption(text, measured)


def _direction(measured: MeasuredScan) -> str:
    geometry = measured.geometry
    if geometry.pattern == "circle" and geometry.direction:
        return f"The circle is assumed to run {', '.join(_SIDES[side] for side in geometry.direction[:4])}."
    if geometry.pattern == "raster" and geometry.direction:
        return f"The first B-scan is assumed to be the {geometry.direction} one."
    return "The direction of the scan is assumed."


def _disc_centre(measured: MeasuredScan) -> str | None:
    if measured.maps:
        is_marked = disc.island(~(measured.maps[0].values >= 0), *measured.maps[0].unit_um) is not None
        return None if is_marked else "The map does not mark the disc, so its centre is estimated from the map's shape."
    if measured.geometry.pattern == "radial" and np.allclose(
        measured.disc or 0, measured.geometry.line_ends.mean((0, 1))
    ):
        return "The disc's centre is assumed to be where the radial lines cross."
    return None
