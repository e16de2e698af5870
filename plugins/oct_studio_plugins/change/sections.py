"""One place of the eye at the baseline and at a later visit, side by side."""

from typing import TYPE_CHECKING

import numpy as np

from oct_studio.core.exam import Scan
from oct_studio.core.geometry import Point, from_temporal
from oct_studio.figures.style import Style
from oct_studio.measure.anatomy.rigid import Rigid, centres_mm
from oct_studio.measure.progression.scan_summary import MEASURE_NAMES, ScanSummary
from oct_studio.measure.progression.series import ANNULUS_MM, CELL_MM
from oct_studio.measure.structure.sampling import nearest_ascan
from oct_studio.pipeline.study import Input
from oct_studio_plugins.change.pictures import POSSIBLE
from oct_studio_plugins.change.result import Change

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BOUNDARY = "#2fd07a"
#: The last few scans that were shown, by their keys and indexes.
_scans: dict[tuple[str, int], Scan] = {}


def first_place(change: Change) -> Point:
    """Where most was lost, within the region or the annulus. On a circle, x is the angle."""
    series = change.series
    fall = np.nan_to_num(series.stack[0] - series.stack[-1]) if series.used else np.zeros(change.main.cells.shape)
    clear_of_disc = series.polar[0] > np.mean(ANNULUS_MM) if series.polar else False
    row, column = np.unravel_index((fall + 1e3 * clear_of_disc + 1e4 * change.main.cells).argmax(), fall.shape)
    x, y = centres_mm(fall.shape, CELL_MM)[row, column].tolist()
    return ((int(column) + 0.5) * 360 / fall.size, 0) if not series.is_map else (x, y)


def draw_sections(change: Change, now: ScanSummary, place: Point, figure: "Figure", style: Style) -> None:
    """B-scans, with the lines that were measured. Maps have none, so they give their thickness along that row."""
    series = change.series
    visits, rigids = (series.baseline, now), (Rigid(), series.rigids.get(now, Rigid()))
    height = figure.get_figheight()
    if not all(visit.boundaries for visit in visits):
        axes = figure.add_axes((0.08, 0.28 / height, 0.9, 1 - 0.55 / height))
        _thickness_along(axes, visits, rigids, place, style)
        return
    room = {"left": 0.012, "right": 0.988, "bottom": 0.04, "top": 1 - 0.26 / height, "wspace": 0.02}
    pair = figure.subplots(1, 2, gridspec_kw=room)
    for axes, visit, rigid, name in zip(pair, visits, rigids, ("Baseline, ", ""), strict=True):
        axes.set_title(f"{name}{visit.date}: {_bscan(axes, change.history.inputs, visit, rigid, place)}")


def _scan(one: Input, key: str, index: int) -> Scan:
    if (scan := _scans.pop((key, index), None)) is None:
        whole = one.load().scans[index]
        scan = Scan(whole.pixels, whole.geometry)
    _scans[key, index] = scan
    if len(_scans) > 3:
        del _scans[next(iter(_scans))]
    return scan


def _bscan(axes: "Axes", inputs: list[Input], visit: ScanSummary, rigid: Rigid, place: Point) -> str:
    """Returns which B-scan it is, and the thickness at the place."""
    assert visit.boundaries and visit.number is not None
    boundaries, scan = visit.boundaries, _scan(inputs[visit.number], visit.key, visit.boundaries.scan)
    geometry = scan.geometry
    if boundaries.grid:
        x, y = boundaries.grid.to_fundus((rigid(place) / visit.size_mm + 0.5) * visit.shape[::-1])
        bscan, ascan = nearest_ascan(geometry, (x, y))
    else:
        bscan = boundaries.circle or 0
        angles = from_temporal(geometry.circles[bscan].angles_deg(geometry.ascans), visit.details.eye)
        ascan = int(np.abs((angles - place[0] - rigid.turn_deg + 180) % 360 - 180).argmin())
    lines, axial_um = boundaries.rows[bscan], geometry.axial_um or 1
    axes.imshow(scan.grey(bscan), "gray", vmin=0, vmax=255, aspect="auto")
    axes.plot(lines.T - 0.5, color=_BOUNDARY, lw=0.7)
    axes.axvline(ascan, color=POSSIBLE, lw=0.8)
    if np.isfinite(lines[0]).any():  # The same depth of tissue in both.
        top = (lines[0, ascan] if np.isfinite(lines[0, ascan]) else np.nanmedian(lines[0])) - 250 / axial_um
        axes.set_ylim(top + 800 / axial_um, top)
    axes.set_axis_off()
    thickness_um = (lines[1, ascan] - lines[0, ascan]) * axial_um
    return f"B-scan {bscan + 1}, " + (f"{thickness_um:.0f} µm" if np.isfinite(thickness_um) else "not measured")


def _thickness_along(
    axes: "Axes", visits: tuple[ScanSummary, ScanSummary], rigids: tuple[Rigid, Rigid], place: Point, style: Style
) -> None:
    from oct_studio.measure.anatomy.registration import read_at, turned_ring

    is_circle = not visits[0].is_map
    x = np.arange(360) + 0.5 if is_circle else np.linspace(-0.5, 0.5, 200) * visits[0].size_mm[0]
    row = np.stack([x, np.full_like(x, place[1])], axis=-1)
    for visit, rigid, colour in zip(visits, rigids, (style.text, style.accent), strict=True):
        values = (
            turned_ring(visit.thickness_um[0], rigid.turn_deg) if is_circle else read_at(visit.thickness_um, rigid(row))
        )
        axes.plot(x, values, color=colour, lw=1.1, label=visit.date)
    axes.axvline(place[0], color=POSSIBLE, lw=0.8)
    axes.set_title("Round the circle" if is_circle else "Along the chosen row, in mm. A map has no B-scans")
    axes.set(xlim=(x[0], x[-1]), ylim=(0, None), ylabel=f"{MEASURE_NAMES[visits[0].layer]}, µm")
    axes.legend(loc="best", ncols=2, fontsize="small")
