"""A work-up as plain data, for `--json` and tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from oct_studio.measure.structure import macula, rim
from oct_studio.measure.structure.profile import SCHEMES, Order, unrolled_deg
from oct_studio.measure.structure.sectors import Ring, Table
from oct_studio.measure.workup import Workup

_PROFILE_POINTS = 180


def _um(part: Ring | macula.Macula | None, scheme: str, names: Iterable[str] = ()) -> dict[str, float | None]:
    table = getattr(part, scheme, None)
    return table.um if table else dict.fromkeys(names or SCHEMES[scheme])


def _mean_um(part: Ring | macula.Macula | None) -> float | None:
    return part.mean.um["G"] if part and part.mean else None


def _all_um(ring: Ring) -> dict[str, Any]:
    by_sector = {"quadrants": ring.quadrants.um, "clock_hours": ring.hours.um, "sectors": ring.sectors.um}
    return {"global": _mean_um(ring), **by_sector}


def _profile_um(ring: Ring | None, order: Order) -> list[float | None] | None:
    if ring is None or not ring.is_named:
        return None
    angles = unrolled_deg((np.arange(_PROFILE_POINTS) + 0.5) * 360 / _PROFILE_POINTS, order)
    return [None if np.isnan(um) else round(um, 1) for um in ring.profile.at(angles).tolist()]


def values_of(found: Workup, profile: Order | None = None) -> dict[str, Any]:
    """Unknown values are None. With `profile`, the thickness every 2° is included, in that order."""
    rnfl, gcc, mrw, fovea = found.rnfl, found.circle(found.circle_mm, "gcc"), found.mrw, found.macula
    tables, (axis_deg, axis_origin) = found.tables, found.axis or (None, None)
    judged = {name: table for name, table in tables.items() if table.limits}

    def each(chosen: dict[str, Table], fact: str) -> dict[str, Any]:
        """A table of one reading gives a number, not a list of one."""
        facts = {name: {key: getattr(r, fact) for key, r in table.readings.items()} for name, table in chosen.items()}
        return {name: by_sector.get("G", by_sector) for name, by_sector in facts.items()}

    profiles = (
        {"rnfl_profile_um": _profile_um(rnfl, profile), "gcc_profile_um": _profile_um(gcc, profile)} if profile else {}
    )
    return {
        **{name: getattr(found.details, name) for name in ("patient", "eye", "date", "simulated")},
        "gradable": found.gradable,
        "rnfl_global_um": found.rnfl_global_um,
        "rnfl_quadrants_um": found.rnfl_quadrants_um,
        "rnfl_clock_hours_um": found.rnfl_clock_hours_um,
        "rnfl_sectors_um": _um(rnfl, "sectors"),
        "bmo_area_mm2": found.bmo_area_mm2,
        "mrw_global_um": found.mrw_global_um,
        "mrw_sectors_um": _um(mrw, "sectors"),
        **dict(zip(("cup_disc_ratio", "vertical_cup_disc_ratio"), found.cup_disc_ratios, strict=True)),
        "cup_plane": found.cup_plane,
        "lamina_depth_um": found.lamina_depth_um,
        "lamina_plane": None if found.lamina_depth_um is None else rim.LAMINA_PLANE,
        "gcc_global_um": _mean_um(fovea),
        "gcc_sectors_um": _um(fovea, "sectors", macula.SECTORS_DEG),
        "etdrs_um": {layer: table.um for layer, table in fovea.etdrs.items()} if fovea else {},
        "gcc_circle_um": _all_um(gcc) if gcc else {},
        "circle_diameter_mm": found.profile and found.profile.diameter_mm,
        "circles": [
            {"bscan": circle.bscan, "diameter_mm": circle.diameter_mm, "rnfl_global_um": circle.global_um}
            for circle in found.circles
        ],
        "standard_circles": [
            {
                "diameter_mm": ring.level.diameter_mm,
                "rnfl_global_um": ring.level.global_um,
                "rnfl_sectors_um": ring.sectors.um,
                "gcc_global_um": _mean_um(found.circle(ring.level.diameter_mm or found.circle_mm, "gcc")),
            }
            for ring in found.standard_circles()
        ],
        "axis_deg": axis_deg,
        "axis_origin": axis_origin,
        "magnification": found.magnification,
        "percentiles": each(judged, "percentile"),
        "colours": each(judged, "colour"),
        "reference": found.reference.name,
        "reference_sources": {name: found.cite(table.limits.source) for name, table in tables.items() if table.limits},
        "reference_note": found.reference_note,
        "corrected_share": each(tables, "corrected"),
        "missing_share": each(tables, "missing"),
        **profiles,
        "label_set": found.label_set,
        "labelled_by": found.labelled_by,
        "note": found.note,
    }
