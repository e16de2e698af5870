"""The page of one result: the probability, the regions that drove it, and the conventional criteria."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Wedge

from oct_studio.core.finding import Finding
from oct_studio.core.geometry import from_temporal
from oct_studio.figures.style import Style
from oct_studio.measure.structure.profile import SCHEMES
from oct_studio_plugins.classify.words import percent

#: Orange raises the probability and blue lowers it, which colour-blind readers can tell apart.
_UP, _DOWN = "#f0762b", "#3d9be9"
_MARKS = {True: ("▲", "abnormal"), False: ("●", "normal"), None: ("?", "cannot be told")}
#: Each map's title, and the µm that are white.
_LAYERS = {"rnfl": ("RNFL", 170), "gcc": ("GCL+IPL", 115)}
_RINGS = {"rnfl": "RNFL, µm", "mrw": "Rim width, µm"}
#: What a place on a map and a sector add to the probability when they are fully coloured.
_FULL_PLACE, _FULL_SECTOR = 0.025, 0.15
_LEFT, _SPLIT, _RIGHT = 0.03, 0.57, 0.975


def draw(finding: Finding, figure: Figure, style: Style) -> None:
    values = finding.values
    _headline(values, figure, style)
    _criteria(values, figure, style)
    if values["probability"] is None:
        return
    _heading(figure, style, _LEFT, 0.745, "What drove it", f"Read from the {values['reads']}")
    has_bars = bool(values["regions"])
    bottom = 0.3 if has_bars else 0.06
    _pictures(finding, figure, style, bottom, 0.665 - bottom)
    if has_bars:
        height = 0.034 * len(values["regions"])
        left = _LEFT + _share(figure, 8.8 * style.font_size)
        _bars(values, figure.add_axes((left, 0.27 - height, _SPLIT - 0.04 - left, height)), style)


def _share(figure: Figure, points: float) -> float:
    """A length as a share of the figure's width."""
    return points / 72 / figure.get_figwidth()


def _fill(text: str, figure: Figure, style: Style, share: float) -> str:
    """Wrapped to a share of the figure's width."""
    return textwrap.fill(text, max(int(share / _share(figure, 0.55 * style.font_size)), 20))


def _heading(figure: Figure, style: Style, x: float, y: float, title: str, about: str) -> None:
    figure.text(x, y, title, weight="bold", size=1.15 * style.font_size)
    figure.text(x, y - 0.012, about, color=style.muted, va="top")


def _headline(values: dict[str, Any], figure: Figure, style: Style) -> None:
    probability = values["probability"]
    note = _fill(
        f"{values['model']}. {values['note']}" if probability is not None else values["note"],
        figure,
        style,
        _RIGHT - _LEFT,
    )
    figure.text(_LEFT, 0.855, note, color=style.warning, va="top", linespacing=1.35)
    if probability is None:
        figure.text(_LEFT, 0.925, "No probability", size=2.2 * style.font_size, weight="bold", va="center")
        return
    colour = _UP if values["flagged"] else _DOWN
    figure.text(
        _LEFT, 0.925, percent(probability), size=3.6 * style.font_size, weight="bold", color=colour, va="center"
    )
    left = _LEFT + _share(figure, 13 * style.font_size)
    figure.text(left, 0.955, "Probability of glaucoma", weight="bold", size=1.15 * style.font_size)
    about = f"in a clinic where {values['prevalence']:.0%} have it"
    figure.text(_RIGHT, 0.955, about, color=style.muted, ha="right")
    gauge = figure.add_axes(
        (left, 0.915, _RIGHT - left, 0.022), xlim=(0, 1), ylim=(0, 1), yticks=[], facecolor=style.rule
    )
    gauge.spines[:].set_visible(False)
    gauge.set_xticks((0, 0.5, 1), ("0", "50%", "100%"))
    gauge.get_xticklabels()[-1].set_horizontalalignment("right")
    gauge.tick_params(length=0)
    gauge.axvspan(0, probability, color=colour, linewidth=0)
    gauge.axvline(0.5, color=style.text, linewidth=1)


def _pictures(finding: Finding, figure: Figure, style: Style, bottom: float, height: float) -> None:
    arrays = finding.arrays
    aspects = {layer: float(np.divide(*arrays[f"{layer}_size_mm"])) for layer in _LAYERS if f"{layer}_um" in arrays}
    rings = [measure for measure in _RINGS if f"{measure}_sectors_um" in arrays]
    box = {"left": _LEFT, "right": _SPLIT - 0.03, "bottom": bottom, "top": bottom + height, "wspace": 0.04}
    grid = figure.add_gridspec(1, len(aspects or rings), width_ratios=list(aspects.values()) or None, **box)
    for place, name in enumerate(aspects or rings):
        axes = figure.add_subplot(grid[place], anchor="N")
        axes.set_axis_off()
        axes.set_title(_LAYERS[name][0] if aspects else _RINGS[name], loc="center", weight="normal", pad=4)
        if aspects:
            _map(axes, name, arrays)
        else:
            _ring(axes, arrays[f"{name}_sectors_um"], arrays[f"{name}_sector_moves"], finding.values["eye"], style)


def _map(axes: Axes, layer: str, arrays: dict[str, np.ndarray]) -> None:
    """The thickness in grey, tinted along the bundles that raised the probability."""
    thickness, moves = (arrays[f"{layer}_{name}"].astype(float) for name in ("um", "moves"))
    grey = (0.1 + 0.9 * thickness / _LAYERS[layer][1]).clip(0, 1)[..., None]
    tint = 0.55 * (moves / max(_FULL_PLACE, moves.max())).clip(0, 1)[..., None]
    width_mm, height_mm = arrays[f"{layer}_size_mm"]
    axes.imshow(np.nan_to_num(grey * (1 - tint) + tint * to_rgb(_UP)), extent=(0, width_mm, height_mm, 0))


def _ring(axes: Axes, um: np.ndarray, moves: np.ndarray, eye: str | None, style: Style) -> None:
    """The six sectors as the fundus is seen, round their mean. Unknown sectors are not drawn."""
    axes.set(xlim=(-1.02, 1.02), ylim=(-1.02, 1.02), aspect="equal")
    axes.text(0, 0, f"Mean\n{um[0]:.0f}", ha="center", va="center", weight="bold")
    is_divided = np.isfinite(um).all()
    parts = zip(SCHEMES["sectors"].items(), um[1:], moves, strict=True)
    for (name, (middle, width)), value, moved in parts if is_divided else [(("", (0, 360)), 0, moves.sum())]:
        angle = float(from_temporal(np.array(middle), eye))
        tint = 0.9 * min(abs(moved) / _FULL_SECTOR, 1)
        colour = np.multiply(to_rgb(style.rule), 1 - tint) + np.multiply(to_rgb(_UP if moved > 0 else _DOWN), tint)
        span = angle - width / 2, angle + width / 2
        axes.add_patch(
            Wedge((0, 0), 1, *span, width=0.6, facecolor=tuple(colour), edgecolor=style.background, linewidth=2)
        )
        if name:
            x, y = 0.7 * np.cos(np.radians(angle)), 0.7 * np.sin(np.radians(angle))
            axes.text(x, y, f"{name}\n{value:.0f}", ha="center", va="center")


def _bars(values: dict[str, Any], axes: Axes, style: Style) -> None:
    names, points = [name.capitalize() for name in values["regions"]], 100 * np.array(list(values["regions"].values()))
    bars = axes.barh(names, points, 0.7, color=[_UP if moved > 0 else _DOWN for moved in points])
    axes.bar_label(bars, [f"{round(moved):+d}".replace("-", "−").replace("+0", "0") for moved in points], padding=3)
    axes.set(xlim=(min(points.min(), 0) - 6, max(points.max(), 15) + 6), ylim=(len(names) - 0.5, -0.5), xticks=[])
    axes.set_xlabel(f"Points added to a start of {values['start']:.0%}, by bundle", loc="right")
    axes.axvline(0, color=style.rule)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelcolor=style.text)


def _criteria(values: dict[str, Any], figure: Figure, style: Style) -> None:
    rows, colours = values["criteria_rows"], {True: _UP, False: _DOWN, None: style.muted}
    key = "   ".join(" ".join(mark) for mark in _MARKS.values())
    _heading(
        figure, style, _SPLIT, 0.745, "Conventional criteria", key if rows else "None can be applied to this exam."
    )
    step = min(0.042, 0.56 / max(len(rows), 1))
    for number, (title, abnormal, detail) in enumerate(rows):
        y = 0.675 - step * number
        figure.text(_SPLIT + 0.008, y, _MARKS[abnormal][0], color=colours[abnormal], ha="center", va="center")
        figure.text(_SPLIT + 0.027, y, title, color=style.muted if abnormal is None else style.text, va="center")
        figure.text(_RIGHT, y, detail, color=style.muted, ha="right", va="center")
    if rows:
        note = _fill(values["criteria_note"], figure, style, _RIGHT - _SPLIT)
        figure.text(_SPLIT, 0.675 - step * len(rows), note, color=style.muted, va="top")
