"""The page of one result: the probability, the regions that drove it, and the conventional criteria."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from oct_studio.core.finding import Finding
from oct_studio.core.geometry import from_temporal
from oct_studio.figures.sheet import Box, Panel, Sheet, draw_row
from oct_studio.figures.style import Style
from oct_studio.measure.structure.profile import SCHEMES
from oct_studio_plugins.classify.result import CRITERIA, CUT, Classification, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Orange raises the probability and blue lowers it, which colour-blind readers can tell apart.
_UP, _DOWN = "#f0762b", "#3d9be9"
_ANSWERS = {True: "▲ Abnormal", False: "Normal", None: "Cannot tell"}
#: Each map's title, and the µm that are white.
_LAYERS = {"rnfl": ("RNFL", 170), "gcc": ("GCL+IPL", 115)}
_RINGS = {"rnfl": "RNFL, µm", "mrw": "Rim width, µm"}
#: What a place on a map and a sector add to the probability when they are fully coloured.
_FULL_PLACE, _FULL_SECTOR = 0.02, 0.15


def draw(finding: Finding, figure: "Figure", style: Style) -> None:
    sheet, result = Sheet(figure, style), finding.read(Classification)
    size = sheet.size = sheet.size * min(max(sheet.box.width / 760, 0.85), 1.15)
    body = _draw_headline(sheet, sheet.box.inset(2 * size, size, 2 * size, size), result).inset(top=1.5 * size)
    left, right = body.columns([1.1, 1], 3 * size)
    _draw_criteria(sheet, left if result.probability is None else right, result)
    if result.probability is None:
        return
    left = _heading(sheet, left, "What drove it", f"Read from the {result.reads}")
    panels = _pictures(finding.arrays, result.eye)
    bars = 1.6 * size * (len(result.regions) + 1)
    height = min(left.height - bars, left.width / sum(panel.aspect for panel in panels) + 3.6 * size)
    draw_row(sheet, Box(left.x, left.y, left.width, height), panels)
    if result.regions:
        _draw_bars(sheet, Box(left.x, left.y + height - size, left.width, bars), result)


def _heading(sheet: Sheet, box: Box, title: str, about: str) -> Box:
    sheet.text(box.x, box.y + 0.6 * sheet.size, title, 1.15, weight="bold")
    return sheet.paragraph(box.inset(top=1.5 * sheet.size), about, color=sheet.style.muted).inset(top=0.6 * sheet.size)


def _draw_headline(sheet: Sheet, box: Box, result: Classification) -> Box:
    """Returns the room under it."""
    size, style = sheet.size, sheet.style
    assumed = f"Assumed: {' '.join(result.assumptions)}" if result.assumptions else ""
    if result.probability is None:
        sheet.text(box.x, box.y + 1.5 * size, "No probability", 2.2, weight="bold")
        return sheet.paragraph(box.inset(top=3.5 * size), f"{result.note}\n{assumed}", color=style.warning)
    colour, gauge = _UP if result.flagged else _DOWN, Box(box.x, box.y + 2 * size, box.width, size).inset(13 * size)
    sheet.text(box.x, box.y + 1.8 * size, percent(result.probability), 3.6, weight="bold", color=colour)
    sheet.text(box.x, box.y + 4.3 * size, "Flagged" if result.flagged else "Not flagged", weight="bold", color=colour)
    title = ", ".join(filter(None, ["Probability of glaucoma", result.interval_text]))
    sheet.text(gauge.x, box.y + 0.8 * size, title, 1.15, weight="bold")
    clinic = f"in a clinic where {result.prevalence:.0%} have it"
    sheet.text(gauge.right, box.y + 0.8 * size, clinic, ha="right", color=style.muted)
    sheet.fill(gauge, style.rule)
    axes = sheet.axes(gauge)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    if result.probability_interval:
        axes.axvspan(*result.probability_interval, color=colour, alpha=0.5, linewidth=0)
    axes.axvline(CUT, color=style.text, linewidth=1)
    axes.plot(result.probability, 0.5, "o", color=colour, markersize=1.3 * size, mec=style.text, clip_on=False)
    for share, words, anchor in ((0, "0", "left"), (CUT, f"cut, {CUT:.0%}", "center"), (1, "100%", "right")):
        sheet.text(gauge.x + share * gauge.width, gauge.bottom + 1.3 * size, words, ha=anchor, color=style.muted)
    under = sheet.paragraph(box.inset(top=5.6 * size), result.cut_accuracy.as_text() if result.cut_accuracy else "")
    return sheet.paragraph(under, f"{result.model}. {result.note}\n{assumed}", color=style.warning)


def _pictures(arrays: dict[str, np.ndarray], eye: str | None) -> list[Panel]:
    layers = [layer for layer in _LAYERS if f"{layer}_um" in arrays]
    maps = [Panel(float(np.divide(*arrays[f"{layer}_size_mm"])), partial(_draw_map, layer, arrays)) for layer in layers]
    return maps or [
        Panel(1, partial(_draw_ring, name, arrays, eye)) for name in _RINGS if f"{name}_sectors_um" in arrays
    ]


def _draw_map(layer: str, arrays: dict[str, np.ndarray], sheet: Sheet, box: Box) -> None:
    """The thickness in grey, tinted along the bundles that raised the probability."""
    from matplotlib.colors import to_rgb

    title, white_um = _LAYERS[layer]
    thickness, moves = (arrays[f"{layer}_{name}"].astype(float) for name in ("um", "moves"))
    grey = (0.1 + 0.9 * thickness / white_um).clip(0, 1)[..., None]
    tint = 0.55 * (moves / max(_FULL_PLACE, moves.max())).clip(0, 1)[..., None]
    axes = sheet.axes(sheet.titled(box, title).inset(bottom=2 * sheet.size))
    axes.imshow(np.nan_to_num(grey * (1 - tint) + tint * to_rgb(_UP)), aspect="auto")


def _draw_ring(measure: str, arrays: dict[str, np.ndarray], eye: str | None, sheet: Sheet, box: Box) -> None:
    """The six sectors as the fundus is seen, round their mean. If any is unknown, the ring is undivided."""
    from matplotlib.colors import to_rgb
    from matplotlib.patches import Wedge

    um, moves, style = arrays[f"{measure}_sectors_um"], arrays[f"{measure}_sector_moves"], sheet.style
    axes = sheet.axes(sheet.titled(box, _RINGS[measure]).inset(bottom=2 * sheet.size))
    axes.set(xlim=(-1.02, 1.02), ylim=(-1.02, 1.02), aspect="equal")
    axes.text(0, 0, f"Mean\n{um[0]:.0f}", ha="center", va="center", weight="bold", size=sheet.size)
    parts = zip(SCHEMES["sectors"].items(), um[1:], moves, strict=True)
    for (name, (middle, width)), value, moved in parts if np.isfinite(um).all() else [(("", (0, 360)), 0, moves.sum())]:
        angle = float(from_temporal(np.array(middle), eye))
        tint = 0.9 * min(abs(moved) / _FULL_SECTOR, 1)
        colour = np.multiply(to_rgb(style.rule), 1 - tint) + np.multiply(to_rgb(_UP if moved > 0 else _DOWN), tint)
        span = angle - width / 2, angle + width / 2
        axes.add_patch(Wedge((0, 0), 1, *span, width=0.6, fc=tuple(colour), ec=style.background, linewidth=2))
        if name:
            x, y = 0.7 * np.cos(np.radians(angle)), 0.7 * np.sin(np.radians(angle))
            axes.text(x, y, f"{name}\n{value:.0f}", ha="center", va="center", size=sheet.size)


def _draw_bars(sheet: Sheet, box: Box, result: Classification) -> None:
    points = 100 * np.array(list(result.regions.values()))
    head, *lines = box.rows([1] * (len(points) + 1))
    sheet.paragraph(head, f"Points that each bundle added to a start of {result.start:.0%}", color=sheet.style.muted)
    low, high, plot = min(points.min(), 0), max(points.max(), 15), box.inset(left=13.5 * sheet.size)
    for line, name, added in zip(lines, result.regions, points, strict=True):
        middle, words = line.y + line.height / 2, f"{added:+.0f}".replace("-", "−") if round(added) else "0"
        sheet.text(line.x, middle, name.capitalize())
        sheet.text(plot.x - sheet.size, middle, words, ha="right")
        start, length = plot.width * np.array([min(added, 0) - low, abs(added)]) / (high - low)
        sheet.fill(Box(plot.x + start, middle - 0.5 * sheet.size, length, sheet.size), _UP if added > 0 else _DOWN)


def _draw_criteria(sheet: Sheet, box: Box, result: Classification) -> None:
    """Each test by a neutral name, with its value and its answer in words."""
    style, size = sheet.style, sheet.size
    about = result.criteria_note if result.criteria else "None can be applied to this exam."
    box = _heading(sheet, box, "Conventional criteria", about)
    step = min(2 * size, box.height / max(len(result.criteria), 1))
    scale = min(1, step / (1.3 * size))
    for number, (key, abnormal) in enumerate(result.criteria.items()):
        y, ink = box.y + (number + 0.5) * step, {True: _UP, False: style.text, None: style.muted}[abnormal]
        sheet.rule(box, y - step / 2)
        sheet.text(box.x, y, CRITERIA[key].label, scale)
        sheet.text(
            box.right - 7.8 * size, y, result.criteria_details.get(key, ""), scale, ha="right", color=style.muted
        )
        sheet.text(box.right, y, _ANSWERS[abnormal], scale, ha="right", color=ink, weight="bold" if abnormal else None)
