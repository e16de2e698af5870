"""A perimeter's plots, drawn into given axes.

Values are by point in right-eye order. A left eye is drawn mirrored, as its perimeter prints it. Data
coordinates are degrees of the field as the patient sees it.
"""

from typing import TYPE_CHECKING

import numpy as np

from oct_studio.core.field import BLIND_SPOT, POINTS_DEG, FieldPattern
from oct_studio.figures.style import PAPER, Style
from oct_studio.measure.perimetry.field_normals import LEVELS, NORMAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The distance between points, and the plot's reach, in degrees.
_GRID_DEG = {"24-2": (6, 30), "10-2": (2, 10)}
#: Each level's square: its side as a share of the distance between points, and its opacity.
_SYMBOLS = {5.0: (0.42, 0.3), 2.0: (0.54, 0.5), 1.0: (0.66, 0.72), 0.5: (0.8, 1.0)}
_BRIGHTEST_DB = 35
_CARD = "#dcdcdc"


def seen_deg(pattern: FieldPattern, eye: str | None) -> np.ndarray:
    """Where the points lie for this eye. An unknown eye is drawn as a right one."""
    return POINTS_DEG[pattern] * (-1 if eye == "OS" else 1, 1)


def draw_frame(axes: "Axes", pattern: FieldPattern, colour: str) -> None:
    """The two meridians, on axes that just hold the pattern."""
    reach = _GRID_DEG[pattern][1]
    height = 0.84 * reach if pattern == "24-2" else reach
    axes.plot([-reach, reach, np.nan, 0, 0], [0, 0, np.nan, -height, height], color=colour, linewidth=0.6, zorder=3)
    axes.set(xlim=(-reach, reach), ylim=(-height, height), aspect="equal")
    axes.set_axis_off()


def draw_grey_scale(
    axes: "Axes", pattern: FieldPattern, threshold_db: np.ndarray, eye: str | None, style: Style
) -> None:
    """Thresholds, interpolated and in steps: black is blind, on screen as on paper."""
    step, reach = _GRID_DEG[pattern]
    known = np.isfinite(threshold_db)
    if known.any():
        if pattern == "24-2":  # Where the blind spot was left out, it is drawn as it usually is.
            threshold_db = threshold_db.copy()
            threshold_db[BLIND_SPOT] = np.where(
                known[BLIND_SPOT], threshold_db[BLIND_SPOT], (np.nanmedian(threshold_db), 0)
            )
            known[BLIND_SPOT] = True
        line = (np.arange(120) + 0.5) / 60 * reach - reach
        across, up = ((line[:, None] - centres) / step for centres in seen_deg(pattern, eye)[known].T)
        weights_x, weights_y = np.exp(-((across / 0.62) ** 2)), np.exp(-((up / 0.62) ** 2))
        smooth = (weights_y * threshold_db[known].clip(-1)) @ weights_x.T / (weights_y @ weights_x.T + 1e-30)
        tested = (np.abs(up) <= 0.5).astype(float) @ (np.abs(across) <= 0.5).T > 0
        greys = np.where(tested, 2.5 * np.ceil(smooth / 2.5), np.nan)
        extent = (-reach, reach, -reach, reach)
        axes.imshow(greys, "gray", vmin=-2, vmax=_BRIGHTEST_DB + 2, origin="lower", extent=extent, interpolation="none")
    draw_frame(axes, pattern, style.muted)


def draw_numbers(
    axes: "Axes",
    pattern: FieldPattern,
    values_db: np.ndarray,
    eye: str | None,
    style: Style,
    size: float | None = None,
    thresholds: bool = False,
) -> None:
    """Whole dB, in type of `size` points. Among `thresholds`, a negative one is printed as <0."""
    for (x, y), value in zip(seen_deg(pattern, eye), values_db, strict=True):
        if np.isfinite(value):
            text = "<0" if thresholds and value < 0 else str(round(float(value)))
            axes.text(x, y, text, ha="center", va="center_baseline", fontsize=size or 0.8 * style.font_size)
    draw_frame(axes, pattern, style.rule)


def _symbols(axes: "Axes", points: np.ndarray, levels: np.ndarray, step: float, style: Style) -> None:
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import to_rgba

    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * step / 2
    if style is not PAPER:  # Darker is worse on any background, as on a printout.
        cells = list(points[:, None] + corners)
        axes.add_collection(PolyCollection(cells, facecolors=_CARD, edgecolors=_CARD, linewidths=0.5))
    for level, (side, opacity) in {**_SYMBOLS, NORMAL: (0.1, 0.8)}.items():
        squares = list(points[levels == level, None] + side * corners)
        axes.add_collection(PolyCollection(squares, facecolors=[to_rgba(PAPER.text, opacity)], linewidths=0))


def draw_probabilities(
    axes: "Axes",
    pattern: FieldPattern,
    levels: np.ndarray,
    eye: str | None,
    style: Style,
    ringed: np.ndarray | None = None,
) -> None:
    """A dot within normal limits, and a larger, stronger square at each lower level. `ringed` marks points."""
    from matplotlib.collections import PatchCollection
    from matplotlib.patches import Rectangle

    points, step = seen_deg(pattern, eye), _GRID_DEG[pattern][0]
    _symbols(axes, points, levels, step, style)
    if ringed is not None:
        boxes = [Rectangle(corner, 0.94 * step, 0.94 * step) for corner in points[ringed] - 0.47 * step]
        axes.add_collection(PatchCollection(boxes, facecolors="none", edgecolors=PAPER.warning, linewidths=0.7))
    draw_frame(axes, pattern, style.rule)


def draw_key(axes: "Axes", style: Style, size: float) -> None:
    """The probability symbols in a row, in type of `size` points, for axes about 14 times as wide as high."""
    levels, places = np.array(LEVELS[::-1]), np.column_stack([3.5 * np.arange(4), np.zeros(4)])
    _symbols(axes, places, levels, 1, style)
    for (x, y), level in zip(places, levels, strict=True):
        axes.text(x + 0.6, y, f"< {level:g}%", va="center_baseline", color=style.muted, fontsize=size)
    axes.set(xlim=(-0.5, 13.5), ylim=(-0.5, 0.5), aspect="equal")
    axes.set_axis_off()
