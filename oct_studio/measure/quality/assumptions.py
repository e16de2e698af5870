"""What a work-up took for granted, in a clinic's words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oct_studio.core.exam import Details
from oct_studio.measure.anatomy import disc
from oct_studio.measure.structure.central import CentralThickness
from oct_studio.measure.structure.measured_scan import MeasuredScan
from oct_studio.measure.structure.sectors import Ring, Table

_SIDES = {"t": "temporal", "s": "superior", "n": "nasal", "i": "inferior"}
_PATTERNS = {"raster": "parallel lines", "radial": "radial lines", "circle": "circles round the disc"}


@dataclass(frozen=True, eq=False)
class Assumption:
    """`bears_on` says which of that scan's numbers rest on it: all, those of named sectors, those that count
    their angles from the fovea, or the mean on the circle."""

    text: str
    measured: MeasuredScan
    bears_on: Literal["all", "sectors", "axis", "mean"] = "all"

    def underlies(self, part: Table | MeasuredScan) -> bool:
        """Whether a table, or the maps of a scan, rest on it."""
        measured, key = (part.measured, part.key) if isinstance(part, Table) else (part, "")
        if self.bears_on == "axis":
            return key.endswith("/fovea")
        if self.bears_on == "mean":
            return key.startswith("rnfl/") and key.endswith("/global")
        return measured is self.measured and (self.bears_on == "all" or not key.endswith("/global"))


def of_scans(
    scans: Sequence[MeasuredScan], details: Details, rnfl: Ring | None, central: CentralThickness | None
) -> list[Assumption]:
    """All that a work-up assumes, given its RNFL's circle and its central thickness."""
    assumed = [each for one in scans if one.thickness_um for each in _of_scan(one, details)]
    if rnfl and rnfl.turned and (axis := rnfl.anatomy.axis) and axis[1] == "assumed":
        text = f"The fovea was not scanned, so it is assumed to lie {-axis[0]:g}° below the disc."
        assumed.append(Assumption(text, rnfl.measured, "axis"))
    if rnfl and rnfl.level.global_um is not None and rnfl.level.sector_um(180, 90) is None:
        text = "Part of the nasal quadrant is missing. The mean takes it to be like the rest of it, and has no colour."
        assumed.append(Assumption(text, rnfl.measured, "mean"))
    if central and central.is_assumed:
        text = "No foveal pit was found, so the fovea is assumed to be in the middle of the scan."
        assumed.append(Assumption(text, central.measured))
    return assumed


def _of_scan(measured: MeasuredScan, details: Details) -> Iterator[Assumption]:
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
    if measured.disc and not geometry.disc_centre and (of_disc := _disc_centre(measured)):
        yield Assumption(of_disc, measured)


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
