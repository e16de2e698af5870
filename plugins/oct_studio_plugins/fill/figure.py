"""The circle before and after filling, above the table of its sectors."""

from typing import TYPE_CHECKING, Any

import numpy as np

from oct_studio.core.finding import Finding
from oct_studio.figures import limits
from oct_studio.figures.style import SCREEN, Style
from oct_studio.measure.structure.profile import ANGLES_DEG, MIN_MEASURED
from oct_studio_plugins.fill.result import FillResult, Sector

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_HATCH = "////"
#: The width of the table's row titles, in cells.
_TITLES = 2.3


def draw_circle(finding: Finding, figure: "Figure", style: Style) -> None:
    """The finding must have sectors."""
    figure.set_layout_engine("constrained", h_pad=0.08, w_pad=0.1)
    rows = figure.add_gridspec(2, height_ratios=(3, 2))
    sectors = finding.read(FillResult).sectors or {}
    _draw_profile(figure.add_subfigure(rows[0]).subplots(), finding, sectors["quadrants"], style)
    _draw_table(figure.add_subfigure(rows[1]).subplots(), sectors, style)


def _draw_profile(axes: "Axes", finding: Finding, quadrants: dict[str, Sector], style: Style) -> None:
    before, after, half_width, filled = (
        finding.arrays[f"circle_{name}"] for name in ("before_um", "after_um", "half_width_um", "filled")
    )
    joined = filled | np.roll(filled, 1) | np.roll(filled, -1)
    axes.plot(ANGLES_DEG, np.where(filled, np.nan, after), color=style.text, lw=1.6, label="Measured")
    axes.plot(ANGLES_DEG, np.where(joined, before, np.nan), color=style.warning, lw=1.2, label="Before")
    axes.plot(ANGLES_DEG, np.where(joined, after, np.nan), color=style.accent, lw=1.6, ls="--", label="Filled")
    band: dict[str, Any] = {"facecolor": "none", "edgecolor": style.accent, "hatch": _HATCH, "lw": 0, "alpha": 0.6}
    axes.fill_between(ANGLES_DEG, after - half_width, after + half_width, where=joined, label="90% interval", **band)
    names = [name if quadrants[name].filled_share is not None else "" for name in "TSNIT"]
    axes.set_xticks(range(0, 361, 90), names)
    axes.set(xlim=(0, 360), ylim=(0, None), ylabel="µm", title="RNFL on the circle")
    axes.grid(axis="y", lw=0.5)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=4, borderpad=0, columnspacing=1.2, handlelength=1.6)


def _draw_table(axes: "Axes", sectors: dict[str, dict[str, Sector]], style: Style) -> None:
    from matplotlib.patches import Rectangle

    fills = limits.SCREEN_FILLS if style is SCREEN else limits.PAPER_FILLS

    def write(x: float, y: float, words: str, colour: str, **more: Any) -> None:
        axes.text(x, y, words, color=colour, va="center", **{"ha": "center", **more})

    left = 0.0
    for table in sectors.values():
        for name, sector in table.items():
            measured, with_filling, share = sector.measured_um, sector.with_filling_um, sector.filled_share
            colour, middle = sector.colour, left + 0.5
            axes.add_patch(Rectangle((left + 0.04, 0.56), 0.92, 0.88, facecolor=fills[colour]))
            write(middle, 0, name, style.muted)
            words = "–" if measured is None else f"{measured:.0f}{limits.MARKS.get(colour or '', '')}"
            write(middle, 1, words, limits.INKS.get(colour or "", style.text))
            if share:
                hatched = Rectangle(
                    (left + 0.04, 1.56), 0.92, 0.88, fill=False, hatch=_HATCH, lw=0, ec=style.accent, alpha=0.3
                )
                axes.add_patch(hatched)
                write(middle, 2, "–" if with_filling is None else f"{with_filling:.0f}", style.text)
                write(middle, 3, f"{max(share, 0.01):.0%}", style.muted)
            left += 1
        left += 0.3
    for row, title in enumerate(("Sector, hour", "Measured", "With filling", "Filled share")):
        write(-_TITLES, row, title, style.muted, ha="left")
    note = f"µm. A sector under {MIN_MEASURED:.0%} measured has no colour, nor, but for the mean, a measured value."
    note += " Hours are a right eye's: 9 is temporal."
    if sectors["quadrants"]["T"].filled_share is None or sectors["quadrants"]["S"].filled_share is None:
        note = "µm. The eye or the scan's direction is unknown, so some sectors have no name."
    write(-_TITLES, 4, note, style.muted, ha="left", size="small")
    axes.set(xlim=(-_TITLES, left - 0.3), ylim=(4.4, -0.5))
    axes.set_axis_off()
