"""The layout of the window's work-up."""

from functools import partial
from typing import TYPE_CHECKING

from oct_studio.figures.sheet import Finder, Panel, Sheet, draw_row
from oct_studio.figures.style import Style
from oct_studio.measure.structure.profile import Order
from oct_studio.measure.workup import Workup
from oct_studio_plugins.report import circle, fields, maps, numbers, pies, radials, words

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw(
    workup: Workup,
    order: Order,
    as_field: bool,
    points: bool,
    finders: dict[str, Finder],
    figure: "Figure",
    style: Style,
) -> None:
    """The work-up, filling a wide window."""
    width, height = 72 * figure.get_size_inches()
    sheet = Sheet(figure, style, finders)
    size = sheet.size = sheet.size * min(max(min(width / 920, height / 500), 0.8), 1.15)
    whole = sheet.box.inset(size, 0.6 * size, size, 0.4 * size)
    simulated = "A simulated eye." if workup.details.simulated else ""
    tests = [f"{pattern}: {text}" for pattern, text in words.field_tests(workup).items()]
    said = " ".join(
        filter(None, [simulated, words.quality_score(workup), *tests, words.layout(workup), words.references(workup)])
    )
    assumed = f"Assumed: {' '.join(getattr(workup, 'assumptions', []))}" if workup.assumptions else ""
    foot = sheet.height_of(assumed, whole.width, 0.9) + sheet.height_of(said, whole.width, 0.85)
    under = sheet.paragraph(whole.inset(top=whole.height - foot), assumed, 0.9, color=style.warning)
    sheet.paragraph(under, said, 0.85, color=style.muted)

    shown = pies.pies_of(workup)
    panels = maps.structure_panels(workup, as_field) + maps.probability_panels(workup, as_field, points)
    if workup.mrw and radials.has_radials(workup):
        panels.append(Panel(1.6, partial(radials.draw, workup, columns=1)))
        panels.append(Panel(1.9, partial(circle.draw_profile, rings=[workup.mrw], order=order)))
    if points or len(panels) < 4:
        panels += fields.agreement_panels(workup)
    body = whole.inset(bottom=foot + 2)
    share = (0.57 if workup.rnfl else 0.44) if panels else 1
    height = max(share * body.height, min(numbers.summary_height(sheet, 17.5 * size, workup), 0.7 * body.height))
    upper, bottom = body.inset(bottom=body.height - height), body.inset(top=height + size)
    side, top = upper.columns([17.5 * size, max(whole.width - 19 * size, 1)], 1.5 * size)
    numbers.draw_summary(sheet, side, workup)
    if workup.rnfl:
        across = (len(shown) + 1) // 2
        pie_width = min(across * 0.5 * top.height, 0.46 * top.width)
        left, right = top.columns([top.width - pie_width, pie_width], size)
        circle.draw(sheet, left, workup, order)
        for place, part in zip(right.rows([1, 1]), (shown[:across], shown[across:]), strict=True):
            pies.draw_row(sheet, place, part)
    elif shown:
        pies.draw_row(sheet, top, shown)
    else:
        numbers.draw_reason(sheet, top, workup)
    draw_row(sheet, bottom, panels)
