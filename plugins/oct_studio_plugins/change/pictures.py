"""The maps and profiles of a change, for the window and the report. They import matplotlib only as they draw."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from oct_studio.figures.style import Style
from oct_studio.measure.progression import events
from oct_studio.measure.progression.scan_summary import MEASURE_NAMES, ScanSummary
from oct_studio.measure.progression.series import ANNULUS_MM, CELL_MM
from oct_studio_plugins.change.result import THICKENING, THINNING, Change

if TYPE_CHECKING:
    from matplotlib.axes import Axes

View = Literal["change", "regions", "events"]

LOSS, GAIN, POSSIBLE = "#e5372e", "#2f8fe8", "#f5c518"
#: The colour scales are fixed, so that one colour means one thing in every eye.
FULL_CHANGE_UM, FULL_THICKNESS_UM = 25, 250
#: The label of the axes in which a click chooses a place.
PLACE = "place"
_OUTLINE = "#ffe9e6"
#: The names of the views on the screen.
VIEWS: dict[View, str] = {
    "change": "Change map",
    "regions": "Areas of change",
    "events": "Last visit against baselines",
}


def views_of(change: Change) -> list[View]:
    """The paper's areas are not tested, so they are shown only where the verdict bears them out."""
    if change.classes is None:
        return ["change"]
    return ["change", "events"] if change.level == "none-found" else list(VIEWS)


def _marks(change: Change, view: View) -> dict[tuple[str, str], np.ndarray]:
    """Masks, by their colour and their words."""
    if view == "regions" and change.classes is not None:
        thinning = (LOSS, "Thinning") if change.progressing else (POSSIBLE, "Possibly thinning")
        return {thinning: change.classes == THINNING, (GAIN, "Thickening"): change.classes == THICKENING}
    if view == "events" and change.layer.events is not None:
        codes = change.shown(change.layer.events[-1])
        return {(POSSIBLE, "Possible loss"): codes == events.POSSIBLE, (LOSS, "Likely loss"): codes == events.LIKELY}
    return {}


def extent(visit: ScanSummary) -> tuple[float, float, float, float]:
    width, height = visit.size_mm
    return -width / 2, width / 2, height / 2, -height / 2


def draw_place(axes: "Axes", change: Change, view: View, style: Style) -> None:
    """The change, the paper's classes or the last visit's events: over the fundus, or round a circle."""
    used = change.series.used
    span = f"{used[0].date} to {used[-1].date}" if len(used) > 1 else ""
    title = f"{'Difference' if change.classes is None else 'Change'}, {span}" if span else "Only one visit"
    axes.set_title(title if view == "change" else VIEWS[view])
    axes.set_label(PLACE)
    (_map if change.series.is_map else _profiles)(axes, change, _marks(change, view), style)


def _key(axes: "Axes", marks: dict[tuple[str, str], np.ndarray], below: float) -> None:
    from matplotlib.patches import Patch

    handles = [Patch(color=colour, label=words) for colour, words in marks]
    place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, below), "borderaxespad": 0}
    axes.legend(
        handles=handles,
        ncols=len(handles),
        fontsize="small" if len(handles) > 2 else None,
        handlelength=1,
        columnspacing=1,
        handletextpad=0.5,
        **place,
    )


def _map(axes: "Axes", change: Change, marks: dict[tuple[str, str], np.ndarray], style: Style) -> None:
    from matplotlib import colormaps, colors, patches

    baseline = change.series.baseline
    ground = baseline.thickness_um if baseline.fundus is None else baseline.fundus
    low, high = np.nanpercentile(ground, (1, 99.5)) if np.isfinite(ground).any() else (0, 1)
    grey = colormaps["gray"].with_extremes(bad="#000000")
    axes.imshow(ground, grey, extent=extent(baseline), vmin=low - 0.45 * (high - low), vmax=high + 0.3 * (high - low))
    rows, columns = np.array(change.annulus.cells.shape) * CELL_MM / 2
    cells = (-columns, columns, rows, -rows)
    for (colour, _), mask in marks.items():
        axes.imshow(np.array(colors.to_rgba(colour, 0.8)) * mask[..., None], extent=cells, interpolation="nearest")
    if marks:
        _key(axes, marks, -0.02)
    else:
        stops = [
            ("#8f0d12", 0.95),
            (LOSS, 0.85),
            ("#ff9a3c", 0.55),
            ("#ffffff", 0),
            ("#8fd0ff", 0.4),
            (GAIN, 0.8),
            ("#0b3d91", 0.95),
        ]
        scale = colors.LinearSegmentedColormap.from_list("change", [colors.to_rgba(*stop) for stop in stops])
        shown = axes.imshow(change.map_um, scale, extent=extent(baseline), vmin=-FULL_CHANGE_UM, vmax=FULL_CHANGE_UM)
        bar = axes.figure.colorbar(shown, axes.inset_axes((0.2, -0.055, 0.6, 0.035)), orientation="horizontal")
        bar.set_ticks(
            [-FULL_CHANGE_UM, 0, FULL_CHANGE_UM], labels=[f"−{FULL_CHANGE_UM} µm", "0", f"+{FULL_CHANGE_UM} µm"]
        )
        if np.isfinite(change.map_um).any() and np.isnan(change.map_um).any():
            missing = np.isnan(change.map_um)[..., None] * np.array([0, 0, 0, 0.55])
            axes.imshow(missing, extent=extent(baseline))
        if change.main is change.region:
            axes.contour(
                np.pad(change.main.cells, 1),
                [0.5],
                colors=_OUTLINE,
                linewidths=1.3,
                origin="upper",
                extent=_grown(cells),
            )
    for radius in ANNULUS_MM if change.series.disc_mm else ():
        axes.add_patch(
            patches.Circle(
                change.series.disc_mm or (0, 0), radius, fill=False, color="white", lw=0.6, ls=(0, (4, 4)), alpha=0.7
            )
        )
    if baseline.oriented:
        left, right = "NT" if baseline.details.eye == "OS" else "TN"
        for letter, x, y in ((left, 0.035, 0.5), (right, 0.965, 0.5), ("S", 0.5, 0.96), ("I", 0.5, 0.035)):
            axes.text(x, y, letter, transform=axes.transAxes, color="white", ha="center", va="center", weight="bold")
    axes.set(xlim=extent(baseline)[:2], ylim=extent(baseline)[2:], xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def _grown(cells: tuple[float, ...]) -> tuple[float, ...]:
    """A contour's extent, which runs upwards, with one more cell on each side."""
    left, right, bottom, top = cells
    return left - CELL_MM, right + CELL_MM, bottom + CELL_MM, top - CELL_MM


def _profiles(axes: "Axes", change: Change, marks: dict[tuple[str, str], np.ndarray], style: Style) -> None:
    series = change.series
    assert series.polar
    angles = series.polar[1][0]
    for visit, (profile,) in zip(series.used, series.stack, strict=True):
        colour = style.text if visit is series.baseline else style.accent if visit is series.used[-1] else None
        axes.plot(angles, profile, color=colour or style.rule, lw=1.2 if colour else 0.7, zorder=3 if colour else 2)
    if not marks:
        marks = {(style.text, "Baseline"): np.zeros(1), (style.accent, "Last visit"): np.zeros(1)}
        marks |= {(LOSS, "Thinning area"): change.main.cells} if change.main is change.region else {}
    for (colour, _), mask in marks.items():
        axes.fill_between(
            angles,
            0,
            1,
            np.broadcast_to(mask, (1, len(angles)))[0],
            color=colour,
            alpha=0.25,
            lw=0,
            transform=axes.get_xaxis_transform(),
        )
    _key(axes, marks, -0.13)
    names = list("TSNIT") if series.baseline.oriented else [f"{angle}°" for angle in range(0, 361, 90)]
    axes.set_xticks(range(0, 361, 90), names)
    axes.set(xlim=(0, 360), ylim=(0, None), ylabel=f"{MEASURE_NAMES[series.baseline.layer]}, µm")


def draw_thumbnail(axes: "Axes", visit: ScanSummary, style: Style) -> None:
    if not visit.is_map:
        axes.plot(visit.thickness_um[0], color=style.accent, lw=0.8)
        axes.set(ylim=(0, FULL_THICKNESS_UM), box_aspect=1)
    else:
        axes.imshow(visit.thickness_um, "turbo", vmin=0, vmax=FULL_THICKNESS_UM)
    axes.set_axis_off()
