"""The circle round the disc, unrolled: its B-scan, and the RNFL or the rim against the limits."""

import numpy as np

from oct_studio.core.geometry import as_point
from oct_studio.core.tissues import COLOURS, Tissue, top_of
from oct_studio.figures.limits import BANDS
from oct_studio.figures.sheet import PLATE, Box, Finder, Sheet, Spot
from oct_studio.measure import pictures
from oct_studio.measure.structure.profile import QUADRANTS_DEG, Order, is_named, unrolled_deg
from oct_studio.measure.structure.sectors import Ring
from oct_studio.measure.workup import Workup
from oct_studio_plugins.report import words

_ALONG_DEG = np.linspace(0, 360, 721)
#: Room for the numbers left of a plot, in sizes of the type.
_GUTTER = 2.6
#: The least and the most that a profile's axis reaches.
_TOP_UM = {"rnfl": (250, 600), "mrw": (600, 1200)}
_TITLES = {"rnfl": "RNFL thickness", "mrw": "Rim width (BMO-MRW)"}
_ALPHAS = {"green": 1.0, "yellow": 0.85, "red": 0.6}


def _size_of(ring: Ring) -> str:
    diameter_mm = ring.level.diameter_mm
    return f"{diameter_mm:.2f} mm circle" if diameter_mm else "circle of unknown size"


def _finder(ring: Ring, order: Order) -> Finder:
    def find(x: float, _: float) -> Spot:
        profile = ring.profile
        at = profile.nearest(unrolled_deg(np.array(x), order))
        um = float(profile.thickness_um[at])
        said = f"{_TITLES[ring.name]} at {profile.angles_deg[at]:.0f}°: " + (
            "no value" if np.isnan(um) else f"{um:.0f} µm"
        )
        return Spot(ring.measured, as_point(profile.points[at]), said, profile.bscan)

    return find


def _draw_bscan(sheet: Sheet, box: Box, ring: Ring, order: Order) -> None:
    """Of a ring that comes from a scan."""
    section = pictures.section(ring.measured, ring.profile)
    assert section is not None
    origin = "resampled" if ring.level.bscan is None else f"B-scan {ring.level.bscan + 1}"
    box = sheet.titled(box, "Circle B-scan", f"{_size_of(ring)}, {origin}, flattened").inset(left=_GUTTER * sheet.size)
    axes = sheet.axes(box, f"B-scan {ring.measured.eye}", _finder(ring, order))
    along = unrolled_deg(section.angles_deg, order)
    columns, depth = np.argsort(along), len(section.grey)
    low, high = np.percentile(section.grey[::4, ::4], (8, 99.8))
    look = {"vmin": low, "vmax": max(high, low + 1), "aspect": "auto", "interpolation": "none"}
    axes.imshow(section.grey[:, columns], "gray", extent=(0, 360, depth, 0), **look)
    for tissue in (Tissue.RNFL, Tissue.GCC):
        axes.plot(along[columns], section.surfaces[top_of(tissue), columns], color=COLOURS[tissue], linewidth=0.6)
    axes.plot([3, 3], [depth * 0.96, depth * 0.96 - 100 / section.axial_um], color="white", linewidth=1)
    axes.text(5, depth * 0.96, "100 µm", color="white", fontsize=0.75 * sheet.size, bbox=PLATE)
    axes.set(xlim=(0, 360), ylim=(depth, 0))


def draw_profile(sheet: Sheet, box: Box, rings: list[Ring], order: Order) -> None:
    """Against the limits of the first. A second ring, of the other eye, is dashed."""
    first, style = rings[0], sheet.style
    parts = ["µm", _size_of(first) if first.name == "rnfl" else "", "OD solid, OS dashed" if len(rings) > 1 else ""]
    if first.is_named and first.sectors.limits and not first.limits:
        parts.append("limits are of sector means")
    box = sheet.titled(box, _TITLES[first.name], ", ".join(filter(None, parts)))
    box = box.inset(_GUTTER * sheet.size, 0.3 * sheet.size, 0, 1.4 * sheet.size)
    axes = sheet.axes(box, "profile" if first.name == "rnfl" else "rim profile", _finder(first, order))
    angles = unrolled_deg(_ALONG_DEG, order)
    curves = [ring.profile.at(angles) for ring in rings]
    top = np.clip(50 * np.ceil(np.nan_to_num(curves).max() / 50), *_TOP_UM[first.name])
    for colour, band in BANDS.items():
        low, high = (first.limits_um(angles, percentile) if percentile else 0 for percentile in band)
        axes.fill_between(_ALONG_DEG, low, high, color=sheet.fills[colour], alpha=_ALPHAS[colour], linewidth=0)
    step = next((um for um in (50, 100, 200) if box.height * um / top > 1.4 * sheet.size), 300)
    levels = np.arange(0, top + 1, step)
    axes.hlines(levels, 0, 360, color=style.muted, linewidth=0.4, alpha=0.35)
    axes.vlines([45, 135, 225, 315], 0, top, color=style.muted, linewidth=0.4, alpha=0.35)
    for curve, dashes in zip(curves, ("solid", (0, (3, 1.5))), strict=False):
        axes.plot(_ALONG_DEG, curve, color=style.text, linewidth=1.1, linestyle=dashes)
    axes.set(xlim=(0, 360), ylim=(0, top))
    for um in levels:
        y = box.bottom - box.height * um / top
        sheet.text(box.x - 3, y, words.number(um), 0.85, ha="right", color=style.muted)
    names = {angle: name for name, angle in QUADRANTS_DEG.items()}
    for x in range(0, 361, 90):
        angle = int(unrolled_deg(np.array(x), order))
        name = names[angle] if is_named(angle, first.level.knows_superior, first.level.knows_temporal) else f"{angle}°"
        anchor = {0: "left", 360: "right"}.get(x, "center")
        sheet.text(box.x + box.width * x / 360, box.bottom + 0.9 * sheet.size, name, 0.9, ha=anchor, color=style.muted)


def draw(sheet: Sheet, box: Box, workup: Workup, order: Order) -> None:
    """Of a work-up that has a circle."""
    assert workup.rnfl is not None
    if workup.rnfl.measured.scan:
        above, box = box.rows([1, 1.05], 0.6 * sheet.size)
        _draw_bscan(sheet, above, workup.rnfl, order)
    draw_profile(sheet, box, [workup.rnfl], order)
