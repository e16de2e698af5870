"""Pictures from above, in degrees from the fovea. Retina view has superior up, and field view is its mirror image."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from oct_studio.core.field import FieldPattern
from oct_studio.core.geometry import as_point
from oct_studio.figures.limits import FULL_SCALE_UM
from oct_studio.figures.sheet import PLATE, Box, Panel, Sheet, Spot
from oct_studio.measure import agreement, pictures
from oct_studio.measure.anatomy import landmarks
from oct_studio.measure.structure.macula import ELLIPSE_MM, INNER_SHARE
from oct_studio.measure.structure.probability import LayerMap
from oct_studio.measure.workup import Workup
from oct_studio_plugins.report import fields
from oct_studio_plugins.report.words import LAYERS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PATTERNS: dict[str, FieldPattern] = {"rnfl": "24-2", "gcc": "10-2"}
_MACULA_DEG, _SLAB_BLUR_UM = 10.4, 18
_SIDES = ((0.04, 0.5), (0.96, 0.5), (0.5, 0.95), (0.5, 0.05))
_DEEPEST = "#6e0f14"


@dataclass(frozen=True, eq=False)
class View:
    """A part of a layer's map. `whole_field` widens it to every point of the layer's field test."""

    workup: Workup
    layer_map: LayerMap
    as_field: bool = False
    whole_field: bool = False

    def degrees(self, pixels: Any) -> np.ndarray:
        return np.asarray(np.subtract(pixels, self._origin) * self.layer_map.pixel_deg)

    @property
    def _origin(self) -> Any:
        return self.layer_map.fixation or (0, 0)

    @property
    def extent(self) -> tuple[float, float, float, float]:
        (left, top), (right, bottom) = self.degrees([(0, 0), self.layer_map.thickness_um.shape[::-1]]).tolist()
        return left, right, bottom, top

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """Left, right, and the lower and higher y."""
        layer_map, (left, right, high, low) = self.layer_map, self.extent
        if self.whole_field:
            return fields.bounds_deg(PATTERNS[layer_map.layer], layer_map.measured.eye)
        if layer_map.layer == "gcc" and layer_map.fovea:
            x, y = self.degrees(layer_map.fovea).tolist()
            return x - _MACULA_DEG, x + _MACULA_DEG, y - _MACULA_DEG, y + _MACULA_DEG
        return left, right, low, high

    def panel(self, draw: Callable[["View", Sheet, Box], None]) -> Panel:
        left, right, low, high = self.bounds
        return Panel(min(max((right - left) / (high - low), 0.6), 2), partial(draw, self))

    def begin(self, sheet: Sheet, box: Box, title: str) -> tuple["Axes", Box]:
        """The picture's axes, and the room under it."""
        left, right, low, high = self.bounds
        measured, layer_map = self.layer_map.measured, self.layer_map
        view = "field view" if self.as_field else "retina view" if measured.knows_superior else "up unknown"
        frame = sheet.titled(box, title, view).inset(bottom=2 * sheet.size).fitted((right - left) / (high - low))
        sheet.fill(frame, sheet.fills[None] if not self.whole_field else sheet.style.background, sheet.style.rule)
        axes = sheet.axes(frame, f"{title} {view} {measured.eye}", self._spot)
        axes.set(xlim=(left, right), ylim=(low, high) if self.as_field else (high, low), autoscale_on=False)
        tags = [] if sheet.fits(box, title, view) else [(view, 0.02, 0.95, "left")]
        if layer_map.fixation and not self.whole_field:
            names = ("NT" if measured.eye == "OS" else "TN") + ("IS" if self.as_field else "SI")
            tags += [(name, *place, "center") for name, place in zip(names, _SIDES, strict=True)]
        for tag, x, y, anchor in tags:
            look: dict[str, Any] = {"ha": anchor, "va": "center", "color": "white", "fontsize": 0.75 * sheet.size}
            axes.text(x, y, tag, transform=axes.transAxes, bbox=PLATE, **look)
        return axes, Box(frame.x, frame.bottom + 0.35 * sheet.size, frame.width, 1.6 * sheet.size)

    def show(self, axes: "Axes", picture: np.ndarray, **look: Any) -> None:
        axes.imshow(picture, extent=self.extent, aspect="auto", interpolation="none", **look)

    def _spot(self, x: float, y: float) -> Spot:
        layer_map = self.layer_map
        pixel = np.array([x, y]) / layer_map.pixel_deg + self._origin
        (column, row), (rows, columns) = np.floor(pixel).astype(int), layer_map.thickness_um.shape
        said = "no value"
        if 0 <= row < rows and 0 <= column < columns and np.isfinite(um := layer_map.thickness_um[row, column]):
            rank = np.nan if layer_map.percentile is None else layer_map.percentile[row, column]
            said = f"{um:.0f} µm" + ("" if np.isnan(rank) else f" · percentile {rank:.1f}")
        point = as_point(layer_map.measured.grid.to_fundus(pixel))
        return Spot(layer_map.measured, point, f"{LAYERS[layer_map.layer]}: {said}", on_map=True)


def _scale(sheet: Sheet, box: Box, colours: np.ndarray, labels: dict[float, str]) -> None:
    """A bar of colours, with labels at shares of its length."""
    bar = Box(box.x, box.y, box.width, 0.45 * sheet.size)
    sheet.axes(bar).imshow(colours[None], aspect="auto", interpolation="none")
    scale = min(0.8, bar.width / len(labels) / max(sheet.width_of(f"{label} ") for label in labels.values()))
    for share, label in labels.items():
        anchor = {0: "left", 1: "right"}.get(share, "center")  # type: ignore[call-overload]
        y = bar.bottom + 0.65 * sheet.size
        sheet.text(bar.x + share * bar.width, y, label, scale, ha=anchor, color=sheet.style.muted)


def _landmarks(view: View, axes: "Axes", colour: str) -> None:
    """The circle, the BMO, the macula's ellipses and the two centres."""
    workup, layer_map = view.workup, view.layer_map
    measured, line = layer_map.measured, dict[str, Any](color=colour, linewidth=0.6)
    for ring, dashes in ((workup.rnfl, (0, (4, 2))), (workup.mrw, "solid")):
        if ring and ring.measured is measured and layer_map.layer == "rnfl":
            axes.plot(*view.degrees(measured.grid.to_pixels(ring.level.points)).T, linestyle=dashes, **line)
    if layer_map.layer == "gcc" and layer_map.fovea:
        turn = np.linspace(0, 2 * np.pi, 90)
        ellipse = 1000 * np.column_stack([np.cos(turn), np.sin(turn)]) * ELLIPSE_MM / layer_map.pixel_um
        for share in (INNER_SHARE, 1):
            axes.plot(*view.degrees(layer_map.fovea + share * ellipse).T, linestyle=(0, (4, 2)), **line)
    for centre in filter(None, (layer_map.disc, layer_map.fovea)):
        axes.plot(*view.degrees(centre), "+", color=colour, markersize=5, markeredgewidth=0.8)


def draw_slab(view: View, sheet: Sheet, box: Box) -> None:
    axes, under = view.begin(sheet, box, "En face slab")
    slab = pictures.slab(view.layer_map.measured)
    if slab is not None and np.isfinite(slab).any():
        slab = landmarks.smooth(slab, _SLAB_BLUR_UM / np.array(view.layer_map.pixel_um[::-1]))
        low, high = np.nanpercentile(slab, (1, 99.7))
        view.show(axes, slab, cmap="gray", vmin=low, vmax=max(high, low + 1))
    sheet.text(
        under.x, under.y + 0.6 * sheet.size, f"{pictures.SLAB_UM} µm under the ILM", 0.8, color=sheet.style.muted
    )


def draw_thickness(view: View, sheet: Sheet, box: Box) -> None:
    from matplotlib import colormaps

    layer = view.layer_map.layer
    axes, under = view.begin(sheet, box, f"{LAYERS[layer]} thickness")
    top = FULL_SCALE_UM[layer]
    view.show(axes, view.layer_map.thickness_um, cmap="turbo", vmin=0, vmax=top)
    _landmarks(view, axes, "white" if layer == "rnfl" else "black")
    _scale(sheet, under, colormaps["turbo"](np.linspace(0, 1, 128)), {0: "0", 0.5: f"{top // 2}", 1: f"{top} µm"})


def draw_probability(view: View, sheet: Sheet, box: Box, points: bool = True) -> None:
    from matplotlib.colors import to_rgba_array

    layer_map, pattern = view.layer_map, PATTERNS[view.layer_map.layer]
    axes, under = view.begin(sheet, box, LAYERS[layer_map.layer] + (f" p, {pattern}" if points else " probability"))
    colours = to_rgba_array([_DEEPEST, *(sheet.fills[name] for name in ("red", "yellow", "green")), "none"])
    if (percentile := layer_map.percentile) is not None:
        view.show(axes, colours[np.where(np.isnan(percentile), 4, np.searchsorted([0.1, 1, 5], percentile))])
        _scale(sheet, under, colours[3::-1], {0.125: "≥ 5%", 0.375: "< 5%", 0.625: "< 1%", 0.875: "< 0.1%"})
    if (shade := pictures.vessels(layer_map.measured)) is not None:
        view.show(axes, np.dstack([np.full((*shade.shape, 3), 0.45), 0.85 * shade]))
    if points:
        fields.draw_points(sheet, axes, view.workup, pattern)
    else:
        _landmarks(view, axes, sheet.style.text)


def _draw_localizer(workup: Workup, localizer: np.ndarray, sheet: Sheet, box: Box) -> None:
    rows, columns = localizer.shape
    frame = sheet.titled(box, "Fundus").inset(bottom=2 * sheet.size).fitted(columns / rows)
    axes = sheet.axes(frame, f"fundus {workup.details.eye}", lambda x, y: Spot(workup.main, (x, y), "", on_map=True))
    step = max(1, max(rows, columns) // 600)
    axes.imshow(localizer[::step, ::step], "gray", extent=(0, columns, rows, 0), aspect="auto", interpolation="none")
    axes.set_autoscale_on(False)
    geometry = workup.main.geometry
    outlines = [workup.profile.points] if workup.profile else list(geometry.points[[0, -1]])
    for points in outlines + ([workup.rim.width.points] if workup.rim else []):
        axes.plot(*points.T, color="#5df2a6", linewidth=0.7)
    if geometry.fovea:
        axes.plot(*geometry.fovea, "+", color="#5df2a6")


def _shown(workup: Workup) -> list[LayerMap]:
    """The GCL+IPL is left out of a scan of the disc alone."""
    layer_maps = filter(None, map(workup.layer_map, PATTERNS))
    return [m for m in layer_maps if m.layer == "rnfl" or m.measured.shows_fovea or not workup.layer_map("rnfl")]


def structure_panels(workup: Workup, as_field: bool = False) -> list[Panel]:
    """The fundus where there is no slab to stand for it, the slab, and the thickness maps.

    Between radials a picture is mostly interpolated, and too smeared for a slab or for each pixel's probability.
    """
    localizer, geometry, shown, panels = workup.exam.localizer, workup.main.geometry, _shown(workup), []
    if localizer is not None and geometry.placed and geometry.pattern != "raster":
        panels.append(Panel(localizer.shape[1] / localizer.shape[0], partial(_draw_localizer, workup, localizer)))
        shown = [m for m in shown if m.measured.is_raster or m.measured.shows_fovea]
    views = [View(workup, m, as_field and m.fixation is not None) for m in shown]
    if views and views[0].layer_map.measured.scan and views[0].layer_map.measured.is_raster:
        panels.append(views[0].panel(draw_slab))
    return panels + [view.panel(draw_thickness) for view in views]


def probability_panels(workup: Workup, as_field: bool, points: bool | None) -> list[Panel]:
    """With `points`, each is widened to its whole field test. None shows them for the tests that the exam has."""
    judged, tested = (
        [m for m in _shown(workup) if m.z is not None and m.measured.is_raster],
        agreement.of_fields(workup),
    )
    panels = []
    for layer_map in judged:
        widened = PATTERNS[layer_map.layer] in tested if points is None else points
        panels.append(View(workup, layer_map, as_field, widened).panel(partial(draw_probability, points=widened)))
    if points is not False and not any(m.layer == "rnfl" for m in judged) and "24-2" in tested:
        panels.insert(0, Panel(57 / 48, partial(fields.draw_alone, workup)))
    return panels
