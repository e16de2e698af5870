"""Thickness at the fovea, from a line scan, from macular radials or from a cube."""

from dataclasses import dataclass

import numpy as np

from oct_studio.core.geometry import Point, as_point
from oct_studio.measure.anatomy.landmarks import smooth
from oct_studio.measure.structure import sampling
from oct_studio.measure.structure.macula import ETDRS_RADII_MM, Macula
from oct_studio.measure.structure.measured_scan import MeasuredScan
from oct_studio.measure.structure.profile import MIN_MEASURED, mean_um
from oct_studio.measure.structure.thickness import in_disc

CENTRAL_LAYERS = ("retina", "rnfl", "gcc", "choroid")
#: The value at the fovea is the mean within this of it.
_FOVEAL_MM = 0.05
#: A line of unknown scale is taken to be this long while its pit is looked for. A shorter one than the second has none.
_USUAL_LINE_MM, _SHORTEST_MM = 6.0, 2.0
#: A raster of no more B-scans than this is a set of lines.
_FEW_LINES = 9
#: The inner layers at a pit are thinner than on both its walls, which lie this far off, by this much.
_WALL_MM, _LEAST_PIT_UM = 0.8, 25.0
#: Inner layers thicker than this are a dip between two bundles, or beside the fovea.
_THICKEST_PIT_UM = 60.0


@dataclass(frozen=True, eq=False)
class CentralThickness:
    """Each dict is by layer: `retina` (ILM to Bruch's membrane), `rnfl`, `gcc` and `choroid`. None is unknown.

    Attributes:
        mean_um: In the central 1 mm circle. A line's values are weighted by their distance from the fovea, as the
            circle's area is.
        foveal_um: At the fovea itself.
        scan_mean_um: Over the whole scan, outside the disc.
        fovea: In the units of the scan's geometry. None for a line that crosses the disc and shows no pit.
        is_assumed: No pit was found, so the middle of the scan stands for the fovea.
    """

    measured: MeasuredScan
    mean_um: dict[str, float | None]
    foveal_um: dict[str, float | None]
    scan_mean_um: dict[str, float | None]
    fovea: Point | None
    is_assumed: bool = False


def _by_layer(measured: MeasuredScan, weights: np.ndarray | None) -> dict[str, float | None]:
    """Weighted means of the A-scans, for each layer that is measured in most of them."""
    means: dict[str, float | None] = dict.fromkeys(CENTRAL_LAYERS)
    if weights is not None:
        for layer in means.keys() & measured.thickness_um.keys():
            um, share = measured.with_foveola(layer)[weights > 0], weights[weights > 0]
            if mean_um(um, MIN_MEASURED) is not None:
                means[layer] = float(np.average(um[np.isfinite(um)], weights=share[np.isfinite(um)]))
    return means


def _scan_means(measured: MeasuredScan) -> dict[str, float | None]:
    weights = np.ones(measured.gradable.shape) if measured.surfaces is None else 1.0 * ~in_disc(measured.surfaces)
    weights[list(measured.geometry.circles)] = 0
    return _by_layer(measured, weights)


def of_macula(macula: Macula) -> CentralThickness:
    """Of a scan that covers the macula. The central mean is its ETDRS grid's."""
    measured = macula.measured
    read = sampling.over_area(measured.geometry, np.array([measured.fovea]))
    means, foveal = dict.fromkeys(CENTRAL_LAYERS), dict.fromkeys(CENTRAL_LAYERS)
    for layer, table in macula.etdrs.items():
        means[layer], foveal[layer] = table.um["C"], mean_um(read(measured.with_foveola(layer)))
    return CentralThickness(measured, means, foveal, _scan_means(measured), measured.fovea)


def of_lines(measured: MeasuredScan) -> CentralThickness | None:
    """Of one line, a few, or radials in which no area shows the fovea. None for other scans, and those of the disc."""
    geometry = measured.geometry
    is_cube = geometry.pattern == "raster" and len(geometry.lines) > _FEW_LINES
    if "retina" not in measured.thickness_um or measured.surfaces is None or measured.goes_round_disc or is_cube:
        return None
    lateral_um = geometry.lateral_um()
    step_mm = lateral_um / 1000 if lateral_um else _USUAL_LINE_MM / geometry.ascans
    if step_mm * geometry.ascans < _SHORTEST_MM:
        return None
    at = sampling.nearest_ascan(geometry, geometry.fovea) if geometry.fovea else _deepest_pit(measured, step_mm)
    is_assumed = at is None and in_disc(measured.surfaces).mean() * step_mm * geometry.ascans < 0.3
    if is_assumed:
        at = len(geometry.paths) // 2, geometry.ascans // 2
    if at is None:
        unknown = _by_layer(measured, None)
        return CentralThickness(measured, unknown, unknown, _scan_means(measured), None)
    fovea = geometry.points[at]
    away_mm = np.full(measured.gradable.shape, np.inf)
    away_mm[at[0]] = np.abs(np.arange(geometry.ascans) - at[1]) * step_mm
    if None not in geometry.unit_um:
        away_mm = np.linalg.norm((geometry.points - fovea) * measured.unit_um, axis=-1) / 1000
    subfield = np.where(away_mm < ETDRS_RADII_MM[0], away_mm + step_mm / 4, 0) if lateral_um else None
    means, foveal = _by_layer(measured, subfield), _by_layer(measured, 1.0 * (away_mm < _FOVEAL_MM))
    return CentralThickness(measured, means, foveal, _scan_means(measured), as_point(fovea), bool(is_assumed))


def _deepest_pit(measured: MeasuredScan, step_mm: float) -> tuple[int, int] | None:
    """The (B-scan, A-scan) where the inner layers are thinnest against both sides; the whole retina, without those."""
    layers = measured.thickness_um
    inner_um = layers["rnfl"] + layers["gcc"]
    has_inner = np.isfinite(inner_um).mean() > 0.5
    um = smooth(inner_um if has_inner else layers["retina"], np.array([0, 0.08 / step_mm]))
    reach = max(round(_WALL_MM / step_mm), 1)
    padded = np.pad(um, ((0, 0), (reach, reach)), constant_values=np.nan)
    walls = np.minimum(padded[:, : -2 * reach], padded[:, 2 * reach :])
    depth_um = np.where(has_inner & (um > _THICKEST_PIT_UM), 0, np.nan_to_num(walls - um))
    if depth_um.max() < _LEAST_PIT_UM:
        return None
    # Walls of unequal height would pull the deepest point aside, so the thinnest point near it is taken.
    bscan, ascan = np.unravel_index(np.where(depth_um > 0.7 * depth_um.max(), um, np.inf).argmin(), um.shape)
    return int(bscan), int(ascan)
