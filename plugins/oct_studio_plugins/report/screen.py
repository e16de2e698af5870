"""The layout of the window's work-up."""

from typing import TYPE_CHECKING

from oct_studio.figures.sheet import LINE, Box, Finder, Sheet, draw_row
from oct_studio.figures.style import Style
from oct_studio.measure.structure.profile import Order
from oct_studio_plugins.report import circle, fields, maps, numbers, pies, words
from oct_studio_plugins.report.words import Eye

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw(
    eye: Eye, order: Order, as_field: bool, points: bool, finders: dict[str, Finder], figure: "Figure", style: Style
) -> None:
    """The work-up, filling a wide window."""
    width, height = 72 * figure.get_size_inches()
    sheet, found = Sheet(figure, style, finders), eye.found
    size = sheet.size = sheet.size * min(max(min(width / 920, height / 500), 0.8), 1.15)
    whole = sheet.box.inset(size, 0.6 * size, size, 0.4 * size)
    said = " ".join(
        filter(None, ["A simulated eye." * found.details.simulated, words.layout(found), words.references(found)])
    )
    foot = len(sheet.wrapped(said, whole.width, 0.85, 3)) * LINE * 0.85 * size + 1
    sheet.paragraph(Box(whole.x, whole.bottom - foot, whole.width, foot), said, 0.85, color=style.muted)

    shown = pies.pies_of(found)
    panels = maps.structure_panels(eye, as_field) + maps.probability_panels(found, as_field, points)
    panels += fields.agreement_panels(found) * (points or len(panels) < 4)
    upper, bottom = whole.inset(bottom=foot + 2).rows([1.35 if found.rnfl else 0.8, 1.0 * bool(panels)], size)
    side, top = upper.columns([17.5 * size, max(whole.width - 19 * size, 1)], 1.5 * size)
    numbers.draw_summary(sheet, side, found)
    if found.rnfl:
        across = (len(shown) + 1) // 2
        pie_width = min(across * 0.5 * top.height, 0.46 * top.width)
        left, right = top.columns([top.width - pie_width, pie_width], size)
        circle.draw(sheet, left, found, order)
        for place, part in zip(right.rows([1, 1]), (shown[:across], shown[across:]), strict=True):
            pies.draw_row(sheet, place, part)
    else:
        pies.draw_row(sheet, top, shown)
    draw_row(sheet, bottom, panels)
