"""The circle and its sectors as the work-up gives them, beside the same with filling."""

from dataclasses import replace

import numpy as np

from oct_studio.measure.fundus_map import read_at
from oct_studio.measure.structure.sectors import Ring, Table
from oct_studio_plugins.fill.correct import Filled
from oct_studio_plugins.fill.result import Sector


def _tables(ring: Ring) -> dict[str, Table]:
    return {"global": ring.mean, "quadrants": ring.quadrants, "clock_hours": ring.hours}


def circle_of(ring: Ring, filled: Filled) -> tuple[dict[str, dict[str, Sector]], dict[str, np.ndarray]]:
    """The sectors of the work-up's RNFL circle on the filled map, and the finding's arrays of that circle."""
    measured, profile = ring.measured, ring.level
    pixels = measured.grid.to_pixels(profile.points)
    half_width_um = read_at(np.nan_to_num(filled.half_width_um), pixels)
    after_um = np.where(
        half_width_um > 0, read_at(np.where(filled.values > 0, filled.values, np.nan), pixels), profile.thickness_um
    )
    is_filled = (half_width_um > 0) & np.isfinite(after_um)
    # A table gives the share of each sector that was corrected, which here is by filling.
    after = _tables(replace(ring, level=replace(profile, thickness_um=after_um, corrected=1.0 * is_filled)))
    whole = _tables(replace(ring, level=replace(profile, thickness_um=np.ones_like(after_um))))
    sectors: dict[str, dict[str, Sector]] = {scheme: {} for scheme in after}
    for scheme, table in _tables(ring).items():
        for name, reading in table.readings.items():
            with_filling = after[scheme].readings[name]
            sector = Sector(reading.um, reading.percentile, reading.colour, with_filling.um, with_filling.corrected)
            sectors[scheme][name] = Sector() if whole[scheme].um[name] is None else sector
    return sectors, {
        "circle_before_um": read_at(measured.picture(measured.unmasked_um["rnfl"]), pixels),
        "circle_after_um": after_um,
        "circle_filled": is_filled,
        "circle_half_width_um": half_width_um,
    }
