"""Bruch's membrane opening (BMO), the minimum rim width, the cup and the lamina, from radials or a disc cube."""

from dataclasses import dataclass

import numpy as np

from oct_studio.core.exam import ThicknessMap
from oct_studio.core.geometry import angles_deg, directions, from_temporal
from oct_studio.core.tissues import Tissue, top_of
from oct_studio.measure.anatomy import disc
from oct_studio.measure.structure import sampling
from oct_studio.measure.structure.measured_scan import MeasuredScan
from oct_studio.measure.structure.profile import ANGLES_DEG, Profile
from oct_studio.measure.structure.rim_arrow import shortest_way_um

#: The cup is where the ILM lies lower than this far in front of the BMO's plane.
CUP_PLANE_UM = 150
CUP_PLANE, LAMINA_PLANE = f"{CUP_PLANE_UM} µm above the BMO plane", "BMO plane"
_ILM, _BRUCH, _LAMINA = top_of(Tissue.RNFL), top_of(Tissue.CHOROID), top_of(Tissue.LAMINA)
_RADIUS_UM = (250, 2200)
_MAX_GAP_DEG = 70
#: One lost end of 24 radials leaves four fifths of the narrowest sector.
_LEAST_MEASURED = 0.7
#: A cube is cut into 24 radials, and the ILM is searched this far inside and outside the BMO.
_SPOKES_DEG = (np.arange(48) + 0.5) * 7.5
_REACH_UM = np.arange(-1000, 400, 10.0)
_HARMONICS = 8


@dataclass(frozen=True, eq=False)
class Rim:
    """`width` is the BMO-MRW, whose `points` are the outline of the BMO.

    Cup-to-disc ratios are the root of the ratio of areas, and the ratio of heights. The lamina's depth is its front's
    mean below the BMO's plane, in the central half of the opening.
    """

    measured: MeasuredScan
    width: Profile
    bmo_area_mm2: float
    cup_disc_ratio: float | None
    vertical_cup_disc_ratio: float | None
    lamina_depth_um: float | None


def of_scan(measured: MeasuredScan) -> Rim | None:
    """None unless the scale is known and BMO landmarks go round the disc."""
    geometry = measured.geometry
    if (
        measured.bmo is None
        or measured.surfaces is None
        or not (measured.has_area and measured.disc and geometry.axial_um)
    ):
        return None
    places_um = (disc.opening(geometry, measured.bmo) - measured.disc) * measured.unit_um
    radii_um = np.linalg.norm(places_um, axis=-1)
    seen = (radii_um > _RADIUS_UM[0]) & (radii_um < _RADIUS_UM[1])
    angles = np.sort(angles_deg(places_um[seen]))
    if len(angles) < 8 or np.diff(angles, append=angles[0] + 360).max() > _MAX_GAP_DEG:
        return None
    depths_um = measured.surfaces * geometry.axial_um
    bmo_um = np.where(seen, measured.bmo[geometry.lines, :, 1] * geometry.axial_um, np.nan)
    measure = _on_radials if geometry.pattern == "radial" else _in_cube
    screen_deg, radius_um, width_um, plane_um = measure(measured, places_um, bmo_um, depths_um)

    wanted_deg = from_temporal(ANGLES_DEG, measured.eye)
    known = np.isfinite(radius_um)
    radius_um = np.interp(wanted_deg, screen_deg[known], radius_um[known], period=360)
    outline_um = radius_um[:, None] * directions(wanted_deg)
    points = measured.disc + outline_um / measured.unit_um
    corrected = sampling.over_area(geometry, points)(measured.corrected)
    sides = measured.knows_superior, measured.knows_temporal
    width = Profile(
        ANGLES_DEG, _round(wanted_deg, screen_deg, width_um), points, None, *sides, None, corrected, _LEAST_MEASURED
    )
    area_mm2 = float(np.pi * np.mean(np.sum(outline_um**2, axis=1)) / 1e6)
    return Rim(measured, width, area_mm2, *_inside(measured, outline_um[1::3], depths_um - plane_um[:, None]))


def _round(wanted_deg: np.ndarray, spokes_deg: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolate between spokes. What is nearest to a spoke without a value has none."""
    known = np.isfinite(values)
    if not known.any():
        return np.full(len(wanted_deg), np.nan)
    near_known = np.interp(wanted_deg, spokes_deg, known, period=360) > 0.5
    return np.where(near_known, np.interp(wanted_deg, spokes_deg[known], values[known], period=360), np.nan)


def _on_radials(
    measured: MeasuredScan, places_um: np.ndarray, bmo_um: np.ndarray, depths_um: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Each end's angle, radius and rim width, and the depth of the line between the ends at each A-scan."""
    geometry, lines = measured.geometry, measured.geometry.lines
    assert measured.bmo is not None
    lateral_um = np.array([geometry.lateral_um(bscan) for bscan in lines], float)[:, None, None]
    along_um = (np.arange(geometry.ascans) + 0.5 - measured.bmo[lines, :, :1]) * lateral_um
    width_um = np.linalg.norm(shortest_way_um(along_um, depths_um[lines, _ILM][:, None] - bmo_um[..., None]), axis=-1)
    plane_um = np.full(depths_um[:, 0].shape, np.nan)
    across = along_um[:, 0] / (along_um[:, 0] - along_um[:, 1])
    plane_um[lines] = bmo_um[:, :1] + across * (bmo_um[:, 1:] - bmo_um[:, :1])
    seen = np.isfinite(bmo_um)
    spokes = np.where(seen[..., None], places_um, geometry.line_ends - geometry.line_ends.mean(axis=1, keepdims=True))
    radius_um = np.where(seen, np.linalg.norm(places_um, axis=-1), np.nan)
    return angles_deg(spokes).ravel(), radius_um.ravel(), width_um.ravel(), plane_um


def _in_cube(
    measured: MeasuredScan, places_um: np.ndarray, bmo_um: np.ndarray, depths_um: np.ndarray
) -> tuple[np.ndarray, ...]:
    """As `_on_radials`, on spokes that are cut from the cube to a smooth curve through its landmarks."""
    geometry = measured.geometry
    motion_um = np.zeros((len(depths_um), 1))
    motion_um[geometry.lines, 0] = _motion_um(depths_um[geometry.lines, _BRUCH])
    seen = np.isfinite(bmo_um)
    places_um, level_um = places_um[seen], (bmo_um - motion_um[geometry.lines])[seen]
    radius_um = _ring_fit(angles_deg(places_um), np.linalg.norm(places_um, axis=-1))
    level_um = _ring_fit(angles_deg(places_um), level_um)
    outward = directions(_SPOKES_DEG)
    cuts = measured.disc + (radius_um[:, None] + _REACH_UM)[..., None] * outward[:, None] / measured.unit_um
    ilm_um = sampling.over_area(geometry, cuts)(depths_um[:, _ILM] - motion_um)
    ways_um = shortest_way_um(np.broadcast_to(_REACH_UM, ilm_um.shape), ilm_um - level_um[:, None])
    width_um = np.linalg.norm(ways_um, axis=-1)
    terms = np.column_stack([radius_um[:, None] * outward, np.ones(len(outward))])
    *slopes, level = np.linalg.lstsq(terms, level_um)[0]
    plane_um = ((geometry.points - measured.disc) * measured.unit_um) @ slopes + level + motion_um
    return _SPOKES_DEG, radius_um, width_um, plane_um


def _motion_um(bruch_um: np.ndarray) -> np.ndarray:
    """How far the eye had moved in depth at each B-scan: what a smooth wall does not explain."""
    usable = np.flatnonzero(np.isfinite(bruch_um).mean(axis=1) > 0.5)
    if len(usable) < 8:
        return np.zeros(len(bruch_um))
    # The ends of the B-scans are clear of the disc.
    ends = np.abs(np.linspace(-1, 1, bruch_um.shape[1])) > 0.55
    rises = np.diff(bruch_um[usable][:, ends], axis=0)
    steps = np.nansum(rises, axis=1) / np.maximum(np.isfinite(rises).sum(axis=1), 1)
    path = np.concatenate([[0], np.cumsum(steps)])
    return np.interp(np.arange(len(bruch_um)), usable, path - np.polynomial.Polynomial.fit(usable, path, 2)(usable))


def _ring_fit(at_deg: np.ndarray, values_um: np.ndarray) -> np.ndarray:
    """A smooth closed curve through the values, read at the spokes. Stray landmarks lose their weight."""
    orders = np.arange(1, _HARMONICS + 1)

    def waves(degrees: np.ndarray) -> np.ndarray:
        phases = np.radians(degrees)[:, None] * orders
        return np.column_stack([np.ones(len(degrees)), np.cos(phases), np.sin(phases)])

    design, stiffness = waves(at_deg), np.diag([0, *(0.004 * orders**4.0), *(0.004 * orders**4.0)])
    errors = values_um - np.median(values_um)
    for _ in range(6):
        weights = 1 / (1 + (errors / max(3 * np.median(np.abs(errors)), 10)) ** 2) ** 2
        fitted = np.linalg.solve(design.T * weights @ design + stiffness, design.T @ (weights * values_um))
        errors = values_um - design @ fitted
    return np.asarray(waves(_SPOKES_DEG) @ fitted)


def _inside(measured: MeasuredScan, outline_um: np.ndarray, below_um: np.ndarray) -> tuple[float | None, ...]:
    """The two cup-to-disc ratios and the lamina's depth, from the surfaces' depths below the BMO's plane."""
    shares = (np.arange(50) + 0.5) / 50
    places_um = outline_um[:, None] * shares[:, None]
    areas = np.sum(outline_um**2, axis=1)[:, None] * shares
    read = sampling.over_area(measured.geometry, measured.disc + places_um / measured.unit_um)
    ilm_um = read(below_um[:, _ILM])
    ratio = vertical = depth_um = None
    if (seen := areas[np.isfinite(ilm_um)].sum()) >= _LEAST_MEASURED * areas.sum():
        cup = ilm_um > -CUP_PLANE_UM
        ratio = float(np.sqrt(areas[cup].sum() / seen))
        vertical = float(np.ptp(places_um[cup, 1]) / np.ptp(places_um[..., 1])) if cup.any() else 0.0
    lamina_um = read(np.where(below_um[:, _LAMINA + 1] > below_um[:, _LAMINA], below_um[:, _LAMINA], np.nan))
    visible = np.isfinite(lamina_um) & (shares < 0.5)
    if areas[visible].sum() >= 0.3 * areas[:, shares < 0.5].sum():
        depth_um = float(np.average(lamina_um[visible], weights=areas[visible]))
    return ratio, vertical, depth_um


def marked_cup(thickness_map: ThicknessMap) -> tuple[float, float] | None:
    """The two cup-to-disc ratios of a map in which the device has marked the rim -1 and the cup -2."""
    cup = thickness_map.values == -2
    if not cup.any() or (whole := disc.island(thickness_map.values < 0, *thickness_map.unit_um)) is None:
        return None
    cup &= whole
    return float(np.sqrt(cup.sum() / whole.sum())), float(cup.any(axis=1).sum() / whole.any(axis=1).sum())
