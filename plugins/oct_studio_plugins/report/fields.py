"""The visual field on a report: its points over the retina, and how far the two agree."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from oct_studio.core.field import SCORED, FieldPattern, VisualField
from oct_studio.figures.field import draw_grey_scale
from oct_studio.figures.sheet import Box, Panel, Sheet
from oct_studio.measure import agreement
from oct_studio.measure.workup import Workup

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A right eye's field: left, right, and how far up and down.
_FIELDS_DEG = {"24-2": (-30, 27, 24), "10-2": (-11.5, 11.5, 11.5)}
_KINDS = {"both": "Both low", "field_only": "Field only", "retina_only": "Retina only", "neither": "Neither"}
#: Each kind of point: its marker, whether it is filled, and its size.
_MARKERS = {
    "both": ("D", True, 1.0),
    "field_only": ("o", True, 0.8),
    "retina_only": ("D", False, 0.7),
    "neither": ("o", False, 0.45),
}


def bounds_deg(pattern: FieldPattern, eye: str | None) -> tuple[float, float, float, float]:
    """Left, right, bottom and top of a plot that holds every point."""
    left, right, reach = _FIELDS_DEG[pattern]
    return (-right, -left, -reach, reach) if eye == "OS" else (left, right, -reach, reach)


def _marker(sheet: Sheet, kind: str) -> dict[str, Any]:
    """Filled where the field is low, and a diamond where the retina is thin."""
    shape, filled, size = _MARKERS[kind]
    face, edge = (sheet.style.text, sheet.style.background)[:: 1 if filled else -1]
    look = {"markerfacecolor": face, "markeredgecolor": edge, "markeredgewidth": 0.5}
    return {"marker": shape, "markersize": 0.68 * size * sheet.size, "linestyle": "none", **look}


def draw_points(sheet: Sheet, axes: "Axes", workup: Workup, pattern: FieldPattern) -> None:
    """The field's points where their ganglion cells lie. Without a field, only their places."""
    places, agreed = agreement.cells_deg(pattern, workup.details.eye), agreement.of_fields(workup).get(pattern)
    axes.axhline(0, color=sheet.style.muted, linewidth=0.3)
    axes.axvline(0, color=sheet.style.muted, linewidth=0.3)
    if agreed is None:
        axes.plot(*places[SCORED[pattern]].T, "+", color=sheet.style.text, markersize=2.5, markeredgewidth=0.5)
        look: dict[str, Any] = {"color": sheet.style.muted, "fontsize": 0.8 * sheet.size, "transform": axes.transAxes}
        axes.text(0.02, 0.02, "no field test", bbox={"facecolor": sheet.style.background, "pad": 1, "lw": 0}, **look)
        return
    low, thin, known = agreed.field_is_low, agreed.retina_is_thin, np.isfinite(agreed.analysis.total_p)
    for kind, chosen in zip(_MARKERS, (low & thin, low & ~thin, thin & ~low, known & ~low & ~thin), strict=True):
        axes.plot(*places[chosen].T, **_marker(sheet, kind))


def draw_alone(workup: Workup, sheet: Sheet, box: Box) -> None:
    """For a scan that has a circle and no map."""
    left, right, low, high = bounds_deg("24-2", workup.details.eye)
    frame = sheet.titled(box, "24-2 and circle" if workup.rnfl else "24-2 points", "field view").inset(
        bottom=2 * sheet.size
    )
    sheet.fill(frame, sheet.fills[None], sheet.style.rule)
    axes = sheet.axes(frame)
    axes.set(xlim=(left, right), ylim=(low, high))
    draw_points(sheet, axes, workup, "24-2")


def grey_scale_panels(workup: Workup) -> list[Panel]:
    """One, if the exam has a 24-2 with thresholds."""

    def draw(test: VisualField, sheet: Sheet, box: Box) -> None:
        axes = sheet.axes(sheet.titled(box, "24-2 thresholds").inset(bottom=2 * sheet.size))
        draw_grey_scale(axes, test.pattern, test.threshold_db, workup.details.eye, sheet.style)

    tests = [test for test in workup.fields if test.pattern == "24-2" and np.isfinite(test.threshold_db).any()]
    return [Panel(1.19, partial(draw, test)) for test in tests]


def agreement_panels(workup: Workup) -> list[Panel]:
    """One, if a field's points can be compared with the retina."""
    counted = {pattern: agreed.counts for pattern, agreed in agreement.of_fields(workup).items()}
    compared = {pattern: counts for pattern, counts in counted.items() if any(counts.values())}

    def draw(sheet: Sheet, box: Box) -> None:
        size, muted = sheet.size, sheet.style.muted
        box = sheet.titled(box, "Field and retina")
        table = Box(box.x, box.y, box.width, 6.6 * size)
        axes = sheet.axes(Box(box.x, box.y, size, table.height))
        axes.set(xlim=(-1, 1), ylim=(4.5, -0.5))
        head, *lines = table.rows([1] * 5)
        sheet.text(box.x, head.y + 0.6 * size, "Points", 0.9, color=muted)
        for number, (line, (kind, name)) in enumerate(zip(lines, _KINDS.items(), strict=True), 1):
            axes.plot(0, number, **_marker(sheet, kind))
            sheet.text(box.x + 1.4 * size, line.y + line.height / 2, name, 0.9)
        for column, (pattern, counts) in enumerate(reversed(compared.items())):
            x = box.right - 2.8 * size * column
            sheet.text(x, head.y + 0.6 * size, pattern, 0.9, ha="right", color=muted)
            for line, kind in zip(lines, _KINDS, strict=True):
                sheet.text(x, line.y + line.height / 2, str(counts[kind]), 0.9, ha="right")

    return [Panel(0.95, draw)] if compared else []
