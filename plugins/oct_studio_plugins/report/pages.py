"""The layouts of one eye's page and of the both-eyes page."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from oct_studio.figures.printout import Heading, draw_frame
from oct_studio.figures.sheet import Box, Panel, Sheet, draw_row
from oct_studio.figures.style import Style
from oct_studio.measure.symmetry import HEALTHY_DIFFERENCE_UM, Symmetry, compare
from oct_studio.measure.workup import Workup
from oct_studio_plugins.report import circle, fields, maps, numbers, pies, radials, words
from oct_studio_plugins.report.parameters import Parameters

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GAP, _SUBTITLE = 9, "Glaucoma OCT report"
#: The shares of the page's width that a profile and what stands beside it take, and the gap between them.
_COLUMNS = [400, 135], 14


class _Row(NamedTuple):
    """A part of one eye's page, and the height in points that it would like."""

    height: float
    draw: Callable[[Box], object]


def _notes(workup: Workup) -> dict[str, str]:
    """By title."""
    return {
        "Quality": words.quality(workup),
        "Assumed": " ".join(workup.assumptions),
        "Labels": words.labels(workup),
        **words.field_tests(workup),
        **words.findings(workup),
    }


def _map_rows(workup: Workup, retina: list[Panel]) -> list[list[Panel]]:
    """Retina view above and field view below. Where there is room, probability is in retina view too."""
    field = maps.probability_panels(workup, as_field=True, points=None)
    if len(field) < 2:
        field += fields.grey_scale_panels(workup)
    field += fields.agreement_panels(workup)
    if workup.fields:
        retina = retina + maps.probability_panels(workup, as_field=False, points=False)[: max(3 - len(retina), 0)]
    return [row for row in ([retina + field] if len(retina + field) < 4 else [retina, field]) if row]


def draw_eye(workup: Workup, parameters: Parameters, figure: "Figure", style: Style) -> None:
    """One A4 page, after Hood's report."""
    sheet, details, order = Sheet(figure, style), workup.details, parameters.order
    heading = Heading(details.patient, words.exam_line(details), words.EYES[details.eye], _SUBTITLE, details.simulated)
    notes = _notes(workup) | {"Layout": words.layout(workup), "Limits": words.limits(workup)}
    body = draw_frame(sheet, heading, notes, parameters)
    shown, retina = pies.pies_of(workup), maps.structure_panels(workup)

    def draw_top(box: Box) -> None:
        left, right = box.columns(*_COLUMNS)
        numbers.draw_summary(sheet, right, workup)
        if workup.rnfl:
            circle.draw(sheet, left, workup, order)
        elif shown:
            pies.draw_row(sheet, left, shown)
        else:
            numbers.draw_reason(sheet, left, workup)

    def draw_radials(beside: list[Panel], box: Box) -> None:
        left, right = box.columns(*_COLUMNS)
        radials.draw(workup, sheet, left if beside else box)
        draw_row(sheet, right, beside)

    rows = [_Row(215 if workup.rnfl and workup.main.scan else 150 if workup.rnfl else 125, draw_top)]
    if workup.rnfl and shown:
        rows.append(_Row(100, partial(pies.draw_row, sheet, shown=shown)))
    if radials.has_radials(workup):
        rows.append(_Row(170, partial(draw_radials, retina[:1])))
        retina = retina[1:]
    if workup.mrw:
        rows.append(_Row(90, partial(circle.draw_profile, sheet, rings=[workup.mrw], order=order)))
    for panels in _map_rows(workup, retina):
        tallest = 120 if radials.has_radials(workup) else 200
        height = min(body.width / sum(panel.aspect for panel in panels) + 20, tallest)
        rows.append(_Row(height, partial(draw_row, sheet, panels=panels)))
    heights = [row.height for row in rows]
    used = replace(body, height=min(body.height, 1.25 * sum(heights) + _GAP * len(rows)))
    top = max(used.rows(heights, _GAP)[0].height, numbers.summary_height(sheet, _COLUMNS[0][1] - 4, workup))
    places = [replace(used, height=top), *used.inset(top=top + _GAP).rows(heights[1:], _GAP)]
    for row, place in zip(rows, places, strict=True):
        row.draw(place)


def _draw_pair(sheet: Sheet, box: Box, symmetry: Symmetry) -> None:
    """The main values of both eyes, and their difference."""
    right, left = ({row.title: row for row in numbers.rows_of(workup)} for workup in (symmetry.right, symmetry.left))
    titles = list({**right, **left})[:7]
    step, shares = 1.7 * sheet.size, [2.6, 1, 1, 1.1]
    for place, name in zip(box.columns(shares, 2)[1:], ("OD", "OS", "OD − OS"), strict=True):
        sheet.text(place.x + place.width / 2, box.y + 0.6 * sheet.size, name, ha="center", weight="bold")
    for number, title in enumerate(titles, 1):
        line = Box(box.x, box.y + number * step, box.width, step)
        sheet.rule(line, line.y)
        sheet.text(line.x, line.y + step / 2, title)
        cells, pair = line.inset(top=1.5, bottom=1).columns(shares, 2)[1:], [right.get(title), left.get(title)]
        for cell, row in zip(cells, pair, strict=False):
            sheet.chip(cell, words.number(row.value, row.digits) if row else "–", row.colour if row else None)
        od, os = pair
        difference = od.value - os.value if od and os and od.value is not None and os.value is not None else None
        difference, colour = (symmetry.rnfl_um, symmetry.colour) if title == numbers.RNFL_MEAN else (difference, None)
        sheet.chip(cells[2], words.number(difference, od.digits if od else 0, "+"), colour)
    low, high = (words.number(um, 1, "+") for um in HEALTHY_DIFFERENCE_UM)
    said = f"In 95% of healthy people the RNFL means differ by {low} to {high} µm (Cirrus)."
    if symmetry.correlation is not None:
        said += f" The two profiles correlate at {words.number(symmetry.correlation, 2)}."
    under = sheet.paragraph(box.inset(top=(len(titles) + 1) * step + 2), said, 0.8, color=sheet.style.muted)
    numbers.draw_key(sheet, under.inset(top=3))


def draw_both(one: Workup, other: Workup, parameters: Parameters, figure: "Figure", style: Style) -> None:
    """One A4 page with the right eye on the left, as the examiner faces them."""
    symmetry, sheet = compare(one, other), Sheet(figure, style)
    eyes = {"OD": symmetry.right, "OS": symmetry.left}
    of_right, of_left = (_notes(eye) | {"Limits": words.limits(eye)} for eye in eyes.values())
    notes: dict[str, str] = {}
    for title in of_right | of_left:
        texts = {f"{title}, OD": of_right.get(title, ""), f"{title}, OS": of_left.get(title, "")}
        notes |= texts if len(set(texts.values())) > 1 else {f"{title}, both": of_right.get(title, "")}
    if one.fields or other.fields:
        notes["Points"] = "Filled where the field is low, and a diamond where the retina that serves it is thin."
    details = "   ".join(f"{side}: {words.exam_line(eye.details)}" for side, eye in eyes.items())
    patient, simulated = one.details.patient or other.details.patient, one.details.simulated or other.details.simulated
    body = draw_frame(sheet, Heading(patient, details, "Both eyes", _SUBTITLE, simulated), notes, parameters)
    top, rest = body.rows([150, max(body.height - 150 - _GAP, 1)], _GAP)
    left, right = top.columns([320, 215], 14)
    _draw_pair(sheet, right, symmetry)
    rings = [eye.rnfl for eye in eyes.values() if eye.rnfl and eye.rnfl.is_named]
    if len(rings) == 2:
        circle.draw_profile(sheet, left, rings, parameters.order)
    else:
        sheet.paragraph(left, "The profiles are compared only where both eyes have one.", color=style.muted)
    sheet.fill(Box(rest.x + rest.width / 2, rest.y, 0.5, rest.height), style.rule)
    for half, workup in zip(rest.columns([1, 1], 18), eyes.values(), strict=True):
        shown = pies.pies_of(workup)
        sheet.rule(half, half.y)
        sheet.text(half.x, half.y + 10, words.EYES[workup.details.eye], 1.3, weight="bold", color=style.accent)
        upper, middle, lower = half.inset(top=22).rows([140, 105 * (1 + (len(shown) > 3)), 140], 6)
        retina = maps.structure_panels(workup)[-2:]
        draw_row(sheet, upper, retina)
        per_row = len(shown) if len(shown) < 4 else (len(shown) + 1) // 2
        for number, place in enumerate(middle.rows([1] * (1 + (len(shown) > 3)))):
            pies.draw_row(sheet, place, shown[number * per_row :][:per_row])
        panels = maps.probability_panels(workup, as_field=True, points=None)
        if workup.mrw and radials.has_radials(workup):
            panels.append(Panel(1.8, partial(circle.draw_profile, rings=[workup.mrw], order=parameters.order)))
        draw_row(sheet, lower, panels)
