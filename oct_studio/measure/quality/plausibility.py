"""The one check that a number could be an eye's. Each function gives the likely cause of a failure, or None.

The limits are wide: every real map and scan of the public data passes, end-stage and myopic ones too. They catch
mistakes of units, scale, layer and eye, not disease.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oct_studio.core.exam import ThicknessMap
from oct_studio.core.tissues import Tissue, top_of
from oct_studio.measure.anatomy import disc, landmarks, laterality
from oct_studio.measure.artifacts import CODE_UM
from oct_studio.measure.fundus_map import FundusMap, Landmark, polar_mm
from oct_studio.measure.structure import profile as profiles
from oct_studio.measure.structure.measured_scan import MeasuredScan

#: What one sector's mean can be, and the mean of them all.
SECTOR_UM = {"rnfl": (3.0, 350.0), "gcc": (5.0, 150.0), "mrw": (5.0, 980.0)}
MEAN_UM = {"rnfl": (20.0, 190.0), "gcc": (20.0, 125.0), "mrw": (30.0, 750.0)}
#: The 99th percentile of a map. A macular RNFL map is the thinnest.
_PEAK_UM = {"rnfl": (12.0, 700.0), "gcc": (25.0, 400.0)}
#: Somewhere every RNFL map is thinner than the first. One that thins outwards gets below the second.
_THINNEST_UM, _THINNEST_FALLING_UM = 160.0, 85.0
#: From the IPL's floor to Bruch's membrane, which glaucoma spares: 112 to 260 µm in the real scans. Only our models'
#: labels are held to this, and only where the scale is not the file's own. The whole retina has the wider limits.
_OUTER_RETINA_UM, _RETINA_UM = (110.0, 270.0), (40.0, 900.0)
_CIRCLE_MM, _LARGEST_DISC_MM2 = (2.0, 8.0), 6.0
#: The most that the RNFL reads on the raphe, 1.3 mm from the fovea, and that the GCL+IPL reads on the circle.
_RAPHE_UM, _GCC_ON_CIRCLE_UM = 32.0, 92.0
#: `ridges_meeting_at` is below 0 at every real fovea, and above this at all but end-stage discs.
_RIDGES_MEET = 0.025
_ANGLES_DEG = np.arange(2.5, 360, 5)
_NAMES = {"rnfl": "RNFL", "gcc": "GCL+IPL", "mrw": "rim width"}
_EYES = {"OD": "right", "OS": "left"}


def is_possible(um: Any, measure: str = "rnfl") -> Any:
    """Whether a sector's mean, or each of an array of them, could be a measurement and not a code such as 0 or 999.

    Args:
        um: In µm. NaN is not possible.
        measure: `rnfl`, `gcc` or `mrw`.
    """
    low, high = SECTOR_UM[measure]
    return (np.asarray(um) >= low) & (np.asarray(um) <= high)


def sectors_problem(values_um: Sequence[float] | np.ndarray, measure: str = "rnfl") -> str | None:
    """Of one eye's sector means, in µm, of the `rnfl`, `gcc` or `mrw`. NaN is unknown, and is left out."""
    known = np.array([um for um in values_um if not np.isnan(um)])
    if len(odd := known[~is_possible(known, measure)]):
        return f"{odd[0]:g} µm is not a possible {_NAMES[measure]}. It may mean a missing value, or be in other units."
    return _mean_problem(float(known.mean()), measure) if len(known) > 3 else None


def _mean_problem(mean_um: float, measure: str) -> str | None:
    low, high = MEAN_UM[measure]
    if low <= mean_um <= high:
        return None
    cause = "the units and the scale" if mean_um < low else "the units, the scale and the layer, and for a swollen disc"
    return f"A mean {_NAMES[measure]} of {mean_um:.3g} µm is not possible in health or glaucoma. Check {cause}."


def scale_problem(measured: MeasuredScan) -> str | None:
    """What shows before any landmark is looked for: units, noise, the axial scale and the size of a circle scan."""
    if measured.maps:
        return next(filter(None, map(values_problem, measured.maps)), None)
    return _circle_problem(measured) or _axial_problem(measured)


def values_problem(thickness_map: ThicknessMap) -> str | None:
    """Whether a map's values, taken together, can be its layer's thickness in µm."""
    um, layer = thickness_map.measured_um, thickness_map.layer
    codes = um >= CODE_UM
    if codes.any() and len(np.unique(um[codes])) <= 3 and (um < CODE_UM).any():  # A thickness would vary.
        um[codes] = np.nan
    if not len(known := um[np.isfinite(um)]):
        return None
    thinnest, peak = np.percentile(known, (2, 99)).tolist()
    said = f"Its values run from {thinnest:.3g} to {peak:.3g}, which no {_NAMES[layer]} map in µm does."
    if peak < _PEAK_UM[layer][0]:
        return f"{said} They may be in {'mm' if peak < 1.5 else 'pixels, or in other units'}."
    if peak > _PEAK_UM[layer][1]:
        return f"{said} Check their units, and the layer."
    if _is_noise(um, known):
        return "Its values look like noise: neighbouring pixels are unrelated. Check that it is a thickness map."
    if layer == "rnfl" and thinnest > _THINNEST_UM:
        return f"{said} It may be a map of the whole retina, or have a constant added."
    if layer == "gcc" and np.percentile(known, 80) > MEAN_UM["gcc"][1]:
        return f"{said} It may be a map of the RNFL, or of both layers together. Check the layer."
    return None


def _is_noise(um: np.ndarray, known: np.ndarray) -> bool:
    """Whether neighbours along both axes differ nearly as much as any two pixels do."""
    spread_um = float(np.abs(known - np.median(known)).mean())
    steps = (np.abs(np.diff(um, axis=axis)) for axis in (0, 1))
    steps_um = [float(step[np.isfinite(step)].mean()) for step in steps if np.isfinite(step).any()]
    return min(steps_um, default=0) > max(spread_um, 4.0)


def _circle_problem(measured: MeasuredScan) -> str | None:
    geometry = measured.geometry
    diameter_mm = profiles.diameter_of(geometry, profiles.nearest_circle(geometry)) if geometry.circles else None
    if diameter_mm is None or _CIRCLE_MM[0] <= diameter_mm <= _CIRCLE_MM[1]:
        return None
    return (
        f"Its circle would be {diameter_mm:.3g} mm across, where devices scan about 3.5 mm. Check the lateral spacing."
    )


def _axial_problem(measured: MeasuredScan) -> str | None:
    surfaces, axial_um = measured.surfaces, measured.geometry.axial_um
    if surfaces is None or axial_um is None:
        return None
    retina_um = measured.thickness_um["retina"]
    outer_um = (surfaces[:, top_of(Tissue.CHOROID)] - surfaces[:, top_of(Tissue.RETINA)]) * axial_um
    checks = [(retina_um, _RETINA_UM)]
    if measured.is_segmented and measured.geometry.origins.get("axial_um") != "read":
        checks.append((np.where(np.isfinite(retina_um), outer_um, np.nan), _OUTER_RETINA_UM))
    for um, (low, high) in checks:
        # Oedema thickens a part of the scan, and atrophy thins a part. A wrong scale changes all of it.
        thin, thick = np.nanpercentile(um, (25, 75)) if np.isfinite(um).mean() > 0.3 else (low, high)
        if thick < low or thin > high:
            return (
                f"At {axial_um:.3g} µm a pixel, the retina would be {np.nanmedian(retina_um):.0f} µm thick, where "
                "about 300 is usual. Check the axial spacing."
            )
    return None


def anatomy_problem(measured: MeasuredScan) -> str | None:
    """What shows once the artifacts are masked and the landmarks found: the layer, the size, and the circle's mean."""
    if measured.scan and measured.geometry.origins.get("axial_um") == "read":
        return None  # Labels on the file's own scale are taken at their word, so that a swollen disc can be measured.
    layer = "rnfl" if "rnfl" in measured.thickness_um else "gcc"
    if measured.maps and layer == "rnfl" and (problem := _layer_problem(measured) or _size_problem(measured)):
        return problem
    if measured.maps and layer == "gcc" and _looks_like_rnfl(measured.fundus_map("gcc")):
        return "It looks like a map of the RNFL, not the GCL+IPL with its ring round the fovea. Check the layer."
    try:
        circle_um = profiles.round_disc(measured, layer).thickness_um
    except profiles.NoProfile:
        return None
    if np.isfinite(circle_um).mean() < 0.5:  # Values that are far too large are mostly taken for artifacts.
        circle_um = profiles.round_disc(replace(measured, thickness_um=measured.unmasked_um), layer).thickness_um
        circle_um = np.where(circle_um > MEAN_UM[layer][0], circle_um, np.nan)
    if len(known := circle_um[np.isfinite(circle_um)]) < len(circle_um) / 2:
        return None
    if layer == "gcc":
        is_rnfl = np.percentile(known, 95) > _GCC_ON_CIRCLE_UM
        return "It is too thick round the disc for a map of the GCL+IPL. Check the layer." if is_rnfl else None
    # The scale of a scan has been checked on its outer retina, so its RNFL may be as thin as it likes.
    return _mean_problem(float(known.mean()), layer) if measured.maps or known.mean() > MEAN_UM[layer][1] else None


def _layer_problem(measured: MeasuredScan) -> str | None:
    fundus = measured.fundus_map("rnfl")
    has_disc = fundus.shows(fundus.disc)
    if not (has_disc or fundus.shows(fundus.fovea)):
        return None
    frame = fundus.frame("disc" if has_disc else "fovea")
    rings = fundus.sample(polar_mm(np.array([[0.25], [0.7], [1.2], [2.6]]), _ANGLES_DEG), frame)
    pit_um, wall_um, ring_um, far_um = (_median(ring) for ring in rings)
    if has_disc:
        is_gcc = far_um < 0.93 * ring_um and not pit_um > 0.9 * ring_um and _is_ganglion_ring(fundus, rings[2], wall_um)
    else:  # On the raphe, beside the fovea, the RNFL is always thin.
        sides = [polar_mm(np.array([[1.0], [1.3], [1.6]]), np.arange(-20, 21, 5) + middle) for middle in (0, 180)]
        is_gcc = all(_median(fundus.sample(side, frame)) > _RAPHE_UM for side in sides)
    if is_gcc:
        return "It looks like a map of the GCL+IPL, with its even ring round the fovea, not the RNFL. Check the layer."
    if far_um < ring_um - 10 and (thinnest := np.nanpercentile(fundus.thickness_um, 2)) > _THINNEST_FALLING_UM:
        return f"It is nowhere thinner than {thinnest:.0f} µm, which no RNFL map is. Check the units and the layer."
    return None


def _looks_like_rnfl(fundus: FundusMap) -> bool:
    """Whether a map has bundles that run out of a disc, or thickens outwards from its pit."""
    um, pixel_um = fundus.thickness_um, fundus.pixel_um
    centre = landmarks.unmarked_disc(um, pixel_um)
    is_fovea = centre and fundus.shows(fundus.fovea) and np.hypot(*fundus.frame("fovea").to_mm(centre)) < 0.5
    if centre and not is_fovea and landmarks.ridges_meeting_at(um, pixel_um, centre) > _RIDGES_MEET:
        collar_um = replace(fundus, disc=Landmark(centre)).sample(polar_mm(1.3, _ANGLES_DEG))
        if _median(collar_um) > 1.5 * np.nanmedian(um):
            return True
    rings = fundus.sample(polar_mm(np.array([[1.2], [2.6]]), _ANGLES_DEG), fundus.frame("fovea"))
    return fundus.shows(fundus.fovea) and _median(rings[1]) > 1.15 * _median(rings[0])


def _size_problem(measured: MeasuredScan) -> str | None:
    stored = measured.maps[0]
    marked = disc.island(~(stored.values >= 0), *stored.unit_um)
    area_mm2 = 0 if marked is None else marked.sum() * np.prod(measured.unit_um) / 1e6
    if area_mm2 <= _LARGEST_DISC_MM2:
        return None
    return f"Its disc would cover {area_mm2:.1f} mm², where about 2 is usual. Check the map's size."


def _median(values: np.ndarray) -> float:
    return float(np.nanmedian(values)) if np.isfinite(values).mean() > 0.5 else np.nan


def _is_ganglion_ring(fundus: FundusMap, ring_um: np.ndarray, wall_um: float) -> bool:
    """It is near its full height 0.7 mm out, is even in at least one hemifield, and no bundles run out of it."""
    if not wall_um > 0.72 * _median(ring_um):
        return False
    halves = [half[np.isfinite(half)] for half in np.split(ring_um, 2)]
    is_even = any(len(half) > 20 and half.std() < 0.1 * half.mean() for half in halves)
    assert fundus.disc is not None
    return (
        is_even and landmarks.ridges_meeting_at(fundus.thickness_um, fundus.pixel_um, fundus.disc.pixel) < _RIDGES_MEET
    )


def eye_problem(measured: MeasuredScan) -> str | None:
    """Whether the anatomy is clearly the other eye's. Where it cannot tell, as at the end stage, the eye stands."""
    if measured.eye is None or not measured.knows_temporal or not (evidence := _other_eye_evidence(measured)):
        return None
    stated, other = _EYES[measured.eye], _EYES["OS" if measured.eye == "OD" else "OD"]
    if not measured.geometry.placed and measured.geometry.pattern == "circle":
        return f"Temporal and nasal seem to be swapped: {evidence}. Check which way the circle runs."
    return f"The anatomy is a {other} eye's, but the exam says {stated} ({measured.eye}): {evidence}. Check the eye."


def _other_eye_evidence(measured: MeasuredScan) -> str | None:
    layers = measured.thickness_um
    if measured.is_raster and "rnfl" in layers:
        fundus = measured.fundus_map("rnfl")
        disc, fovea = (
            mark.pixel if mark and mark.origin != "assumed" else None for mark in (fundus.disc, fundus.fovea)
        )
        if side := laterality.by_landmarks(disc, fovea, fundus.shape, fundus.pixel_um):
            return None if side == measured.eye else "the macula lies on the nasal side of the disc"
        if disc and laterality.bundles_run_nasally(fundus):
            return "the arcuate bundles run to the nasal side"
        if fovea and not disc and laterality.fibres_gather_temporally(fundus):
            return "the RNFL is much thicker on the temporal side of the fovea"
    if "gcc" in layers and measured.goes_round_disc and (measured.has_area or measured.geometry.circles):
        circle = profiles.round_disc(measured, "gcc")
        if laterality.ganglion_cells_lie_nasally([circle.sector_um(middle, 60) for middle in (0, 90, 180, 270)]):
            return "the ganglion cell layer is thickest on the nasal side of the disc"
    return None
