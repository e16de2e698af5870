"""Sector values as devices draw them: wedges round the disc or the fovea, with temporal where it is in this eye."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oct_studio.core.geometry import angles_deg, directions, from_temporal
from oct_studio.figures.limits import MARKS
from oct_studio.figures.sheet import Box, Sheet, Spot
from oct_studio.measure.structure.macula import SECTORS_DEG
from oct_studio.measure.structure.profile import QUADRANTS_DEG, SCHEMES, in_sector
from oct_studio.measure.structure.sectors import Reading, Table
from oct_studio.measure.workup import Workup
from oct_studio_plugins.report import words

_REACH = 1.24


@dataclass(frozen=True)
class Wedge:
    name: str
    reading: Reading
    middle_deg: float
    width_deg: float
    inner: float
    outer: float


@dataclass(frozen=True)
class Pie:
    title: str
    table: Table
    wedges: list[Wedge]


def _pie(title: str, table: Table, arcs: dict[str, tuple[float, float]], mean: Table | None, hole: float = 0.36) -> Pie:
    wedges = [Wedge(name, table.readings[name], *arc, hole, 1) for name, arc in arcs.items()]
    return Pie(title, table, [*wedges, Wedge("mean", mean.readings["G"], 0, 360, 0, hole)] if mean else wedges)


def pies_of(workup: Workup) -> list[Pie]:
    """Those that have a value in any sector."""
    pies = []
    if ring := workup.rnfl:
        pies.append(_pie("RNFL quadrants", ring.quadrants, SCHEMES["quadrants"], ring.mean))
        pies.append(_pie("RNFL clock hours", ring.hours, SCHEMES["hours"], None))
        pies.append(_pie("RNFL sectors", ring.sectors, SCHEMES["sectors"], ring.mean))
    if ring := workup.mrw:
        pies.append(_pie("BMO-MRW", ring.sectors, SCHEMES["sectors"], ring.mean))
    if macula := workup.macula:
        if macula.sectors:
            pies.append(_pie("GCL+IPL", macula.sectors, {n: (deg, 60) for n, deg in SECTORS_DEG.items()}, macula.mean))
        layer, grid = macula.shown_etdrs
        wedges = [
            Wedge(f"{name}{n}", grid.readings[f"{name}{n}"], middle, 90, *band)
            for n, band in ((1, (0.22, 0.61)), (2, (0.61, 1)))
            for name, middle in QUADRANTS_DEG.items()
        ]
        centre = Wedge("centre", grid.readings["C"], 0, 360, 0, 0.22)
        pies.append(Pie(f"ETDRS {words.LAYERS[layer]}", grid, [*wedges, centre]))
    return [pie for pie in pies if any(um is not None for um in pie.table.um.values())]


def draw_row(sheet: Sheet, box: Box, shown: list[Pie]) -> None:
    width = min(box.width, 1.35 * box.height * len(shown))
    row = box.inset(left=(box.width - width) / 2, right=(box.width - width) / 2)
    for place, pie in zip(row.columns([1] * len(shown)), shown, strict=True):
        _draw(sheet, place, pie)


def _draw(sheet: Sheet, box: Box, pie: Pie) -> None:
    """Along the rim of a wedge, a blue arc is the share corrected by hand, and a grey one the share that is missing."""
    from matplotlib import patches
    from matplotlib.collections import PatchCollection

    eye, style = pie.table.measured.eye, sheet.style
    sheet.text(box.x + box.width / 2, box.y + 0.6 * sheet.size, pie.title, ha="center", weight="bold")
    square = box.inset(top=1.4 * sheet.size).fitted(1)
    axes = sheet.axes(square, f"{pie.title} {eye}", lambda x, y: _spot(pie, x, y))
    axes.set(xlim=(-_REACH, _REACH), ylim=(_REACH, -_REACH))
    size = min(sheet.size, square.width / (16 if len(pie.wedges) > 7 else 13))
    shapes = []
    for wedge in pie.wedges:
        reading, is_whole = wedge.reading, wedge.width_deg == 360
        screen_deg = from_temporal(np.array(wedge.middle_deg), eye)
        start = -float(screen_deg) - wedge.width_deg / 2
        look: dict[str, Any] = {
            "facecolor": sheet.fills[reading.colour],
            "edgecolor": style.background,
            "linewidth": 0.9,
        }
        shapes.append(
            patches.Circle((0, 0), wedge.outer, **look)
            if is_whole
            else patches.Wedge(
                (0, 0), wedge.outer, start, start + wedge.width_deg, width=wedge.outer - wedge.inner, **look
            )
        )
        for share, colour in ((reading.corrected, style.accent), (reading.missing, style.muted)):
            if share > 0.005 and not is_whole:
                stop = start + share * wedge.width_deg
                shapes.append(patches.Wedge((0, 0), wedge.outer, start, stop, width=0.07, color=colour, linewidth=0))
            start += share * wedge.width_deg
        radius = 0 if is_whole else 0.75 if wedge.width_deg <= 40 else (wedge.inner + wedge.outer) / 2
        x, y = radius * directions(screen_deg)
        look = {"ha": "center", "color": sheet.ink(reading.colour), "fontsize": size, "va": "center_baseline"}
        axes.text(x, y, words.number(reading.um), weight="bold" if is_whole else "normal", **look)
        if reading.colour in MARKS:
            axes.text(x, y + 2.55 * size / square.width, MARKS[reading.colour], **look)
    axes.add_collection(PatchCollection(shapes, match_original=True), autolim=False)
    measured = pie.table.measured
    for name, angle in QUADRANTS_DEG.items():
        if measured.knows_superior if name in "SI" else measured.knows_temporal:
            x, y = 1.13 * directions(from_temporal(np.array(angle), eye))
            axes.text(x, y, name, ha="center", va="center_baseline", color=style.muted, fontsize=0.8 * sheet.size)


def _spot(pie: Pie, x: float, y: float) -> Spot | None:
    table = pie.table
    angle, radius = from_temporal(angles_deg(np.array([x, y])), table.measured.eye), np.hypot(x, y)
    for wedge in pie.wedges:
        if wedge.inner <= radius <= wedge.outer and in_sector(angle, wedge.middle_deg, wedge.width_deg):
            mirrored = wedge.name.isdigit() and table.measured.eye == "OS"
            name = str(12 - int(wedge.name) or 12) if mirrored else wedge.name
            said = f"{pie.title}, {name}: {wedge.reading.as_text()}"
            return Spot(table.measured, wedge.reading.point, said, table.bscan)
    return None
