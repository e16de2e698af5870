"""Lay an exam's maps in the common frame, from whatever landmarks and directions are known."""

import math
from dataclasses import dataclass, replace

import numpy as np

from oct_studio.core.exam import ThicknessMap
from oct_studio.core.geometry import Point, as_point, directions
from oct_studio.measure.structure.maps import ABSENT_UM
from oct_studio.measure.structure.probability import LayerMap
from oct_studio.measure.workup import Workup
from oct_studio_plugins.classify.placed import AXIS_DEG, FOVEA_MM, Placed, axes_of
from oct_studio_plugins.classify.verdict import NotAssessable


def _arcs(radii_mm: tuple[float, ...], first_deg: float, last_deg: float) -> np.ndarray:
    """Points above and below the axis."""
    angles = np.arange(first_deg, last_deg, 3)
    return np.array(radii_mm)[:, None, None] * directions(np.concatenate([angles, -angles]))


#: The arcuate bundles keep their height from near the disc to far from it, even when damaged. The nasal ones fall.
_NEAR, _FAR = _arcs((1.4, 1.7), 30, 85), _arcs((2.6, 2.85), 42, 75)
#: The temporal side of the disc's surroundings, where glaucoma shows; and the ring of ganglion cells.
_ROUND_DISC, _ROUND_FOVEA = _arcs((1.5, 1.8, 2.1), 1, 110), np.add(_arcs((1.0, 1.5, 2.0), 1, 180), (FOVEA_MM, 0))
_LEAST_MEASURED = 0.6
#: No retina's median is outside this.
_PLAUSIBLE_UM = (3, 300)
#: Where the temporal bundles keep less than this share of what the nasal ones do, the eye may be the other.
_MIRRORED = 0.9
#: A map reaches this far from the disc only on the side of the macula.
_WIDE_MM = 7.0
#: About three SDs from the usual slope of the fovea-disc axis.
_ODD_AXIS_DEG = 11


@dataclass(frozen=True)
class Layout:
    """Each layer that can be used, with the map that it comes from. `has_disc` and `has_macula` are of any layer."""

    layers: dict[str, tuple[Placed, LayerMap]]
    has_disc: bool
    has_macula: bool
    knows_superior: bool
    knows_temporal: bool
    notes: list[str]


def has_disc_map(work: Workup) -> bool:
    return (rnfl := _raster(work, "rnfl")) is not None and rnfl.disc is not None


def lay_out(work: Workup) -> Layout:
    rnfl, gcc = _raster(work, "rnfl"), _raster(work, "gcc")
    gcc = gcc if gcc and gcc.survey.shows_fovea else None
    if rnfl and rnfl.disc is None and not (gcc and rnfl.survey is gcc.survey):
        rnfl = None
    if (main := rnfl or gcc) is None:
        raise NotAssessable(work.note or "Neither the optic disc nor the fovea was found on a map.")
    survey, notes = main.survey, list[str]()
    first, fovea_mm = _place(main, notes)
    layers = {main.layer: (first, main)}
    if gcc and gcc.survey is survey:
        layers["gcc"] = replace(first, map=_as_map(gcc)), gcc
    elif gcc and gcc.fovea and survey.knows_superior and gcc.survey.knows_superior:
        layers["gcc"] = Placed(_as_map(gcc), _mm(gcc, gcc.fovea) - fovea_mm * first.axes[0], first.axes), gcc

    has_disc = main.layer == "rnfl" and _is_measured(first, _ROUND_DISC)
    in_macula = {layer: _is_measured(placed, _ROUND_FOVEA) for layer, (placed, _) in layers.items()}
    if not in_macula.get("gcc"):
        layers.pop("gcc", None)
    if not has_disc and "gcc" not in layers:
        raise NotAssessable("Too little of the map was measured round the disc or the fovea.")
    return Layout(layers, has_disc, any(in_macula.values()), survey.knows_superior, survey.knows_temporal, notes)


def _raster(work: Workup, layer: str) -> LayerMap | None:
    found = work.layer_map(layer)
    return found if found and found.survey.geometry.pattern == "raster" else None


def _as_map(found: LayerMap) -> ThicknessMap:
    size_mm = _mm(found, as_point(np.array(found.thickness_um.shape[::-1], float)))
    layer = "gcc" if found.layer == "gcc" else "rnfl"
    return ThicknessMap(np.maximum(found.thickness_um, ABSENT_UM), as_point(size_mm), layer)  # type: ignore[arg-type]


def _mm(found: LayerMap, pixel: Point) -> np.ndarray:
    return np.asarray(np.multiply(pixel, found.pixel_um) / 1000)


def _place(found: LayerMap, notes: list[str]) -> tuple[Placed, float]:
    """The placed map, and the distance from its disc to the fovea."""
    values, survey, disc, fovea = _as_map(found), found.survey, found.disc, found.fovea
    if disc and fovea and disc != fovea:
        x, y = _mm(found, fovea) - _mm(found, disc)
        slope_deg = math.degrees(math.atan2(-y, abs(x)))
        if survey.knows_superior and abs(slope_deg - AXIS_DEG) > _ODD_AXIS_DEG:
            notes.append("The line from the disc to the fovea has an unusual slope: check where both were put.")
        return Placed(values, _mm(found, disc), axes_of(slope_deg, x < 0)), math.hypot(x, y)
    axis_deg, is_right = AXIS_DEG if survey.knows_superior else 0, survey.eye != "OS"
    axes, other_axes = axes_of(axis_deg, is_right), axes_of(axis_deg, not is_right)
    if disc:
        given, mirrored = (Placed(values, _mm(found, disc), each) for each in (axes, other_axes))
        return _temporal_side(given, mirrored, survey.knows_temporal, notes), FOVEA_MM
    if fovea is None or not survey.knows_temporal:
        raise NotAssessable("The eye is unknown, and a scan of the macula alone does not show it.")
    return Placed(values, _mm(found, fovea) - FOVEA_MM * axes[0], axes), FOVEA_MM


def _temporal_side(given: Placed, mirrored: Placed, knows_eye: bool, notes: list[str]) -> Placed:
    """Of a map in which no fovea was found. Only a wide map, whose side is beyond doubt, overrules the eye."""
    reaches = [placed.points[..., 0].max() > _WIDE_MM for placed in (given, mirrored)]
    if reaches == [True, False]:
        return given
    if reaches == [False, True]:
        notes += ["The map lies as the other eye's does, and was read so: check the eye."] * knows_eye
        return mirrored
    ratio = _advantage(given, mirrored, _FAR) / _advantage(given, mirrored, _NEAR)
    if knows_eye:
        notes += ["The bundles reach further on the nasal side: check the eye."] * (ratio < _MIRRORED)
        return given
    if math.isnan(ratio):
        raise NotAssessable("The eye is unknown, and the map is too small to show it.")
    notes.append("The eye is unknown, so the side where the bundles reach further was taken as temporal.")
    return given if ratio >= 1 else mirrored


def _advantage(one: Placed, other: Placed, points_mm: np.ndarray) -> float:
    """The ratio of two thicknesses, over the points that both have."""
    values = np.stack([one.thickness_um(points_mm), other.thickness_um(points_mm)])
    first, second = values[:, np.isfinite(values).all(axis=0)].sum(axis=1).tolist()
    return first / second if second else math.nan


def _is_measured(placed: Placed, points_mm: np.ndarray) -> bool:
    values = placed.thickness_um(points_mm)
    if np.isfinite(values).mean() < _LEAST_MEASURED:
        return False
    if not _PLAUSIBLE_UM[0] < (median := np.nanmedian(values)) < _PLAUSIBLE_UM[1]:
        raise NotAssessable(f"A thickness of {median:.3g} µm is not that of a retinal layer. Check the scale.")
    return True
