"""A work-up as a typed record, for `--json` and tables."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oct_studio.measure.structure import macula, rim
from oct_studio.measure.structure.central import CENTRAL_LAYERS
from oct_studio.measure.structure.profile import SCHEMES, Order, unrolled_deg
from oct_studio.measure.structure.sectors import Ring, Table
from oct_studio.measure.workup import Workup

_PROFILE_POINTS = 180
#: Thickness in µm by the name of a sector or a layer.
Means = dict[str, float | None]
#: By table: one value for a global mean, else one for each sector.
ByTable = dict[str, Any]


@dataclass(frozen=True)
class CircleScan:
    bscan: int | None
    diameter_mm: float | None
    rnfl_global_um: float | None


@dataclass(frozen=True)
class StandardCircle:
    diameter_mm: float | None
    rnfl_global_um: float | None
    rnfl_sectors_um: Means
    gcc_global_um: float | None


@dataclass(frozen=True)
class WorkupRecord:
    """What `measure --json` prints; docs/reference/commands.md explains each key. What is unknown is None or empty."""

    patient: str | None
    eye: str | None
    date: str | None
    age: float | None
    simulated: bool
    device: str | None
    pattern: str
    gradable: bool
    quality_score: int | None
    quality_reasons: list[str]
    device_quality: float | None
    device_quality_scale: str | None
    artifact_ratio: float | None
    rnfl_global_um: float | None
    rnfl_quadrants_um: Means
    rnfl_clock_hours_um: dict[int, float | None]
    rnfl_sectors_um: Means
    bmo_area_mm2: float | None
    mrw_global_um: float | None
    mrw_sectors_um: Means
    cup_disc_ratio: float | None
    vertical_cup_disc_ratio: float | None
    cup_plane: str | None
    lamina_depth_um: float | None
    lamina_plane: str | None
    gcc_global_um: float | None
    gcc_sectors_um: Means
    central_um: Means
    foveal_um: Means
    scan_mean_um: Means
    etdrs_um: dict[str, Means]
    gcc_circle_um: dict[str, float | Means | None]
    circle_diameter_mm: float | None
    circles: list[CircleScan]
    standard_circles: list[StandardCircle]
    axis_deg: float | None
    axis_origin: str | None
    magnification: float | None
    percentiles: ByTable
    colours: ByTable
    reference: str
    reference_sources: dict[str, str]
    reference_note: str | None
    corrected_share: ByTable
    missing_share: ByTable
    rnfl_profile_um: list[float | None] | None
    gcc_profile_um: list[float | None] | None
    label_set: str | None
    labelled_by: str | None
    labeller_version: str | None
    assumptions: list[str]
    note: str | None


def _um(part: Ring | macula.Macula | None, scheme: str, names: Iterable[str] = ()) -> Means:
    table = getattr(part, scheme, None)
    return table.um if table else dict.fromkeys(names or SCHEMES[scheme])


def _mean_um(part: Ring | macula.Macula | None) -> float | None:
    return part.mean.um["G"] if part and part.mean else None


def _all_um(ring: Ring) -> dict[str, float | Means | None]:
    by_sector = {"quadrants": ring.quadrants.um, "clock_hours": ring.hours.um, "sectors": ring.sectors.um}
    return {"global": _mean_um(ring), **by_sector}


def _profile_um(ring: Ring | None, order: Order | None) -> list[float | None] | None:
    if ring is None or order is None or not ring.is_named:
        return None
    angles = unrolled_deg((np.arange(_PROFILE_POINTS) + 0.5) * 360 / _PROFILE_POINTS, order)
    return [None if np.isnan(um) else round(um, 1) for um in ring.profile.at(angles).tolist()]


def _by_table(tables: dict[str, Table], attribute: str) -> ByTable:
    values = {name: {key: getattr(r, attribute) for key, r in table.readings.items()} for name, table in tables.items()}
    return {name: by_sector.get("G", by_sector) for name, by_sector in values.items()}


def _standard_circle(workup: Workup, ring: Ring) -> StandardCircle:
    gcc = workup.circle(ring.level.diameter_mm or workup.circle_mm, "gcc")
    return StandardCircle(ring.level.diameter_mm, ring.level.global_um, ring.sectors.um, _mean_um(gcc))


def _pattern(workup: Workup) -> str:
    geometry = workup.main.geometry
    if workup.main.maps:
        return "map"
    return f"{geometry.pattern} and circle" if geometry.circles and geometry.lines else geometry.pattern


def record_of(workup: Workup, profile: Order | None = None) -> WorkupRecord:
    """Everything in a work-up that is a number or a word.

    Args:
        profile: `tsnit` or `nstin`, to include the thickness every 2° in that order.
    """
    details, quality, central, fovea = workup.details, workup.quality, workup.central, workup.macula
    rnfl, gcc, tables = workup.rnfl, workup.circle(workup.circle_mm, "gcc"), workup.tables
    compared = {name: table for name, table in tables.items() if table.limits}
    axis_deg, axis_origin = workup.axis or (None, None)
    return WorkupRecord(
        patient=details.patient,
        eye=details.eye,
        date=details.date,
        age=details.age,
        simulated=details.simulated,
        device=details.device,
        pattern=_pattern(workup),
        gradable=workup.gradable,
        quality_score=quality.score if quality else None,
        quality_reasons=quality.reasons if quality else [],
        device_quality=details.device_quality,
        device_quality_scale=details.device_quality_scale,
        artifact_ratio=workup.artifact_ratio,
        rnfl_global_um=workup.rnfl_global_um,
        rnfl_quadrants_um=workup.rnfl_quadrants_um,
        rnfl_clock_hours_um=workup.rnfl_clock_hours_um,
        rnfl_sectors_um=_um(rnfl, "sectors"),
        bmo_area_mm2=workup.bmo_area_mm2,
        mrw_global_um=workup.mrw_global_um,
        mrw_sectors_um=_um(workup.mrw, "sectors"),
        cup_disc_ratio=workup.cup_disc_ratios[0],
        vertical_cup_disc_ratio=workup.cup_disc_ratios[1],
        cup_plane=workup.cup_plane,
        lamina_depth_um=workup.lamina_depth_um,
        lamina_plane=None if workup.lamina_depth_um is None else rim.LAMINA_PLANE,
        gcc_global_um=_mean_um(fovea),
        gcc_sectors_um=_um(fovea, "sectors", macula.SECTORS_DEG),
        central_um=central.mean_um if central else dict.fromkeys(CENTRAL_LAYERS),
        foveal_um=central.foveal_um if central else dict.fromkeys(CENTRAL_LAYERS),
        scan_mean_um=central.scan_mean_um if central else dict.fromkeys(CENTRAL_LAYERS),
        etdrs_um={layer: table.um for layer, table in fovea.etdrs.items()} if fovea else {},
        gcc_circle_um=_all_um(gcc) if gcc else {},
        circle_diameter_mm=workup.profile.diameter_mm if workup.profile else None,
        circles=[CircleScan(circle.bscan, circle.diameter_mm, circle.global_um) for circle in workup.circles],
        standard_circles=[_standard_circle(workup, ring) for ring in workup.standard_circles()],
        axis_deg=axis_deg,
        axis_origin=axis_origin,
        magnification=workup.magnification,
        percentiles=_by_table(compared, "percentile"),
        colours=_by_table(compared, "colour"),
        reference=workup.reference.name,
        reference_sources={name: workup.cite(table.limits.source) for name, table in tables.items() if table.limits},
        reference_note=workup.reference_note,
        corrected_share=_by_table(tables, "corrected"),
        missing_share=_by_table(tables, "missing"),
        rnfl_profile_um=_profile_um(rnfl, profile),
        gcc_profile_um=_profile_um(gcc, profile),
        label_set=workup.label_set,
        labelled_by=workup.labelled_by,
        labeller_version=workup.labeller_version,
        assumptions=workup.assumptions,
        note=workup.note,
    )
