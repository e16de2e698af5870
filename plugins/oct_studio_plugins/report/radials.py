"""Radial B-scans through the disc, with an arrow where each rim width is measured."""

from functools import partial

import numpy as np

from oct_studio.core.geometry import angles_deg, as_point, from_temporal
from oct_studio.core.tissues import COLOURS, Tissue, top_of
from oct_studio.figures.sheet import PLATE, Box, Sheet, Spot
from oct_studio.measure.structure.rim_arrow import rim_arrow_tips
from oct_studio.measure.structure.sectors import Ring
from oct_studio.measure.workup import Workup

#: Every 45° round the disc, from temporal through superior.
_DIRECTIONS = ("T", "TS", "S", "NS", "N", "NI", "I", "TI")
#: A picture reaches at least this far beyond the opening, and this far above and below it.
_BESIDE_UM, _ABOVE_UM, _BELOW_UM = 450, 620, 380
_ARROW = "#ffd42e"


def has_radials(workup: Workup) -> bool:
    """Whether the rim was measured on radial B-scans."""
    return workup.mrw is not None and workup.mrw.measured.geometry.pattern == "radial"


def draw(workup: Workup, sheet: Sheet, box: Box, columns: int = 2) -> None:
    """The horizontal and the vertical radial and, in two `columns`, the diagonal ones too."""
    ring = workup.mrw
    assert ring is not None
    geometry = ring.measured.geometry
    box = sheet.titled(box, "Radial B-scans", "arrows: rim width in µm; true to scale")
    spans_um = (geometry.line_ends[:, 1] - geometry.line_ends[:, 0]) * ring.measured.unit_um
    ends_deg = from_temporal(angles_deg(np.stack([-spans_um, spans_um], axis=1)), ring.measured.eye)
    cells = [cell for column in box.columns([1] * columns, 3) for cell in column.rows([1, 1], 3)]
    for cell, wanted_deg in zip(cells, (0, 90, 45, 135), strict=False):
        line = int(np.abs((ends_deg[:, 0] - wanted_deg + 90) % 180 - 90).argmin())
        _draw_radial(sheet, cell, ring, int(geometry.lines[line]), ends_deg[line])


def _spot(ring: Ring, bscan: int, x: float, _: float) -> Spot:
    points = ring.measured.geometry.points[bscan]
    return Spot(ring.measured, as_point(points[int(np.clip(x, 0, len(points) - 1))]), f"B-scan {bscan + 1}", bscan)


def _draw_radial(sheet: Sheet, box: Box, ring: Ring, bscan: int, ends_deg: np.ndarray) -> None:
    measured, geometry = ring.measured, ring.measured.geometry
    assert measured.scan is not None and measured.surfaces is not None and measured.bmo is not None
    pixel_um = np.array([geometry.lateral_um(bscan), geometry.axial_um], float)
    grey, ilm, bmo = measured.scan.grey(bscan), measured.surfaces[bscan, top_of(Tissue.RNFL)], measured.bmo[bscan]
    tips, widths_um = rim_arrow_tips(ilm, bmo, *pixel_um)

    landmarks = bmo if np.isfinite(bmo).all() else measured.bmo[np.isfinite(measured.bmo).all(axis=-1)]
    low = landmarks.min(axis=0) - np.divide((_BESIDE_UM, _ABOVE_UM), pixel_um)
    high = landmarks.max(axis=0) + np.divide((_BESIDE_UM, _BELOW_UM), pixel_um)
    box_points = np.array([box.width, box.height])
    half = ((high - low) * pixel_um / box_points).max() * box_points / pixel_um / 2
    (left, top), (right, bottom) = (low + high) / 2 - half, (low + high) / 2 + half

    sheet.fill(box, "black")
    axes = sheet.axes(box, f"radial {bscan} {measured.eye}", partial(_spot, ring, bscan))
    dark, bright = np.percentile(grey[::4, ::4], (20, 99.8))
    extent = (0, grey.shape[1], grey.shape[0], 0)
    axes.imshow(grey, "gray", vmin=dark, vmax=max(bright, dark + 1), extent=extent, aspect="auto")
    axes.plot(np.arange(len(ilm)) + 0.5, ilm, color=COLOURS[Tissue.RNFL], linewidth=0.6)
    axes.set(xlim=(left, right), ylim=(bottom, top))
    write = partial(axes.text, color="white", fontsize=0.85 * sheet.size, transform=axes.transAxes, bbox=PLATE)
    write(0.5, 0.04, f"B-scan {bscan + 1}", ha="center", va="bottom", fontsize=0.75 * sheet.size)
    for side, (x, anchor) in enumerate(((0.015, "left"), (0.985, "right"))):
        words = [_DIRECTIONS[round(ends_deg[side] / 45) % 8]] if ring.is_named else []
        for end in np.flatnonzero(np.isfinite(widths_um) & ((bmo[:, 0] > (left + right) / 2) == side)):
            if np.isfinite(ring.level.thickness_um[ring.level.nearest(ends_deg[side])]):  # It may be withheld.
                look = {"arrowstyle": "-|>", "color": _ARROW, "lw": 1, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 6}
                axes.annotate("", tuple(tips[end]), tuple(bmo[end]), arrowprops=look)
                words.append(f"{widths_um[end]:.0f}")
            axes.plot(*bmo[end], "o", color=_ARROW, markersize=2.2)
        write(x, 0.04, " ".join(words), ha=anchor, va="bottom", weight="bold")
