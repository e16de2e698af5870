"""The chart of one eye's series of fields, with its progression criteria."""

from typing import TYPE_CHECKING, Any

import numpy as np

from oct_studio.core.exam import Details
from oct_studio.core.field import VisualField
from oct_studio.figures import field as plots
from oct_studio.figures.style import Style
from oct_studio_plugins.field import words
from oct_studio_plugins.field.progression import CRITERIA, progression_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_series(fields: list[VisualField], about: Details, figure: "Figure", style: Style) -> None:
    found = progression_of(fields)
    figure.set_layout_engine("constrained", w_pad=0.15, h_pad=0.12)
    figure.suptitle(words.whose(about), x=0.015, ha="left", color=style.muted, fontsize=style.font_size)
    axes = figure.subplot_mosaic([["md", "vfi"], ["points", "criteria"]])
    for column, (name, unit, least) in enumerate((("md", "dB", 3), ("vfi", "%", 10))):
        values, slope, chart = found.series[:, column], found.slopes[column], axes[name]
        chart.plot(found.years, values, "o", color=style.text, markersize=4)
        chart.plot(found.years, values.mean() + slope * (found.years - found.years.mean()), color=style.accent)
        chance = "p < 0.001" if found.p_values[column] < 0.001 else f"p = {found.p_values[column]:.3f}"
        chart.set_title(f"{name.upper()}: {slope:+z.2f} {unit} a year, {chance}")
        low, high = chart.get_ylim()
        chart.set(xlabel="Years", ylabel=unit, ylim=(min(low, values.mean() - least), max(high, values.mean() + least)))
    points = axes["points"]
    places = plots.seen_deg("24-2", about.eye)
    for (x, y), slope, falls in zip(places, found.slopes[2:], found.falling_points, strict=True):
        if np.isfinite(slope):
            look: dict[str, Any] = {"color": style.warning, "weight": "bold"} if falls else {"color": style.muted}
            points.text(x, y, f"{slope:z.1f}", ha="center", va="center", **look)
    plots.draw_frame(points, "24-2", style.rule)
    points.set_aspect("auto")
    points.set_title("Each point, dB a year; bold ones are falling")
    criteria = axes["criteria"]
    criteria.set_axis_off()
    criteria.set_title("Progression, each at p < 0.05")
    for row, (name, met) in enumerate(found.labels.items()):
        y, colour = 0.86 - 0.12 * row, style.warning if met else style.muted
        criteria.text(0, y, "YES" if met else "no", color=colour, weight="bold")
        criteria.text(0.13, y, CRITERIA[name])
    counted = f"{len(found.years)} fields over {found.years[-1]:.1f} years; {found.left_out} left out."
    criteria.text(0, 0.32, counted, color=style.muted)
