"""The layouts of one eye's page and of the both-eyes page."""

from typing import TYPE_CHECKING

from oct_studio import __version__
from oct_studio.figures.sheet import LINE, Box, Panel, Sheet, draw_row
from oct_studio.figures.style import Style
from oct_studio.measure import agreement
from oct_studio.measure.structure.profile import Order
from oct_studio.measure.symmetry import HEALTHY_DIFFERENCE_UM, Symmetry, compare
from oct_studio_plugins.report import circle, fields, maps, numbers, pies, words
from oct_studio_plugins.report.words import Eye

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MARGIN, _GAP = 30, 9
_NOTE_SCALE, _NOTE_INDENT, _NOTE_LINES = 0.85, 50, 4


def _frame(sheet: Sheet, title: str, eyes: list[Eye], notes: dict[str, str]) -> Box:
    """The head, the foot and the notes above the foot. Returns the room between."""
    page, style = sheet.box.inset(_MARGIN, 24, _MARGIN, 20), sheet.style
    details = [eye.found.details for eye in eyes]
    patient = next(filter(None, (one.patient for one in details)), "Patient unknown")
    sheet.text(page.x, page.y + 7, sheet.wrapped(patient, 250, 1.9, 1)[0], 1.7, weight="bold")
    sheet.text(page.right, page.y + 7, title, 1.7, weight="bold", ha="right", color=style.accent)
    sheet.text(page.right, page.y + 23, "Glaucoma OCT report", 1.1, ha="right", color=style.muted)
    said = "   ".join(f"{one.eye}: " * (len(eyes) > 1) + words.exam_line(one) for one in details)
    sheet.paragraph(Box(page.x, page.y + 18, 440, 11), said, 1.0 if len(eyes) == 1 else 0.85)
    if any(one.simulated for one in details):
        badge = Box(page.x + 290, page.y, 70, 14)
        sheet.fill(badge, style.warning)
        sheet.text(badge.x + 35, badge.y + 7, "SIMULATED", ha="center", weight="bold", color=style.background)
    sheet.fill(Box(page.x, page.y + 33, page.width, 1.2), style.text)
    sheet.text(page.x, page.bottom, "For research use only. Not a diagnosis.", 0.8, color=style.muted)
    sheet.text(page.right, page.bottom, f"OCT Studio {__version__}", 0.8, ha="right", color=style.muted)

    body, step = page.inset(top=42, bottom=8), LINE * _NOTE_SCALE * sheet.size
    lines = {
        name: len(sheet.wrapped(text, body.width - _NOTE_INDENT, _NOTE_SCALE, _NOTE_LINES))
        for name, text in notes.items()
    }
    y = top = body.bottom - sum(count * step + 2 for count in lines.values() if count)
    sheet.rule(body, top - 4)
    for name, text in notes.items():
        if lines[name]:
            sheet.text(body.x, y + step / 2, name, _NOTE_SCALE, weight="bold")
            room = Box(body.x, y, body.width, lines[name] * step + 1).inset(left=_NOTE_INDENT)
            sheet.paragraph(room, text, _NOTE_SCALE)
            y += lines[name] * step + 2
    return Box(body.x, body.y, body.width, top - 8 - body.y)


def _rows(box: Box, wanted: list[float]) -> list[Box]:
    """Rows of about these heights, which grow a little or shrink alike to fill the box."""
    return Box(box.x, box.y, box.width, min(box.height, 1.25 * sum(wanted) + _GAP * len(wanted))).rows(wanted, _GAP)


def _map_rows(eye: Eye) -> list[list[Panel]]:
    """Retina view above and field view below. Where there is room, probability is in retina view too."""
    found = eye.found
    retina, field = maps.structure_panels(eye), maps.probability_panels(found, as_field=True, points=True)
    field += fields.grey_scale_panels(found) * (len(field) < 2) + fields.agreement_panels(found)
    for panel in maps.probability_panels(found, as_field=False, points=False):
        if len(retina) < 3:
            retina.append(panel)
        elif len(field) < 2:
            field.insert(0, panel)
    return [row for row in ([retina + field] if len(retina + field) < 3 else [retina, field]) if row]


def draw_eye(eye: Eye, order: Order, figure: "Figure", style: Style) -> None:
    """One A4 page, after Hood's report."""
    sheet, found = Sheet(figure, style), eye.found
    notes = {"Quality": words.quality(found), "Labels": eye.labels, "Layout": words.layout(found)}
    notes |= {"Limits": words.limits(found), **eye.findings}
    body = _frame(sheet, words.EYES[found.details.eye], [eye], notes)
    shown, map_rows = pies.pies_of(found), _map_rows(eye)
    heights = [max(min(body.width / sum(panel.aspect for panel in row) + 20, 215), 150) for row in map_rows]
    first = 215 if found.rnfl and found.main.scan else 150 if found.rnfl else 125
    top, *rest = _rows(body, [first, *[100] * bool(found.rnfl and shown), *heights])
    left, right = top.columns([400, 135], 14)
    numbers.draw_summary(sheet, right, found)
    if found.rnfl:
        circle.draw(sheet, left, found, order)
    if shown:
        pies.draw_row(sheet, rest.pop(0) if found.rnfl else left, shown)
    for place, row in zip(rest, map_rows, strict=True):
        draw_row(sheet, place, row)


def _draw_pair(sheet: Sheet, box: Box, symmetry: Symmetry) -> None:
    """The main values of both eyes, and their difference."""
    right, left = ({row.title: row for row in numbers.rows_of(found)} for found in (symmetry.right, symmetry.left))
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


def draw_both(one: Eye, other: Eye, order: Order, figure: "Figure", style: Style) -> None:
    """One A4 page with the right eye on the left, as the examiner faces them."""
    symmetry, sheet = compare(one.found, other.found), Sheet(figure, style)
    eyes = sorted((one, other), key=lambda eye: eye.found is not symmetry.right)
    notes = {}
    for eye in eyes:
        findings = [f"{title}: {text}" for title, text in eye.findings.items()]
        notes[str(eye.found.details.eye)] = " ".join([words.quality(eye.found), eye.labels])
        tests = [f"{pattern}: {words.field(agreed)}." for pattern, agreed in agreement.of_fields(eye.found).items()]
        notes[f"{eye.found.details.eye} field"] = " ".join(tests)
        notes[f"{eye.found.details.eye} models"] = " ".join(findings)
    limits = [words.limits(eye.found) for eye in eyes]
    notes |= {"Limits": limits[0]} if limits[0] == limits[1] else {"OD limits": limits[0], "OS limits": limits[1]}
    if any(eye.found.fields for eye in eyes):
        notes["Points"] = "Filled where the field is low, and a diamond where the retina that serves it is thin."
    top, rest = _frame(sheet, "Both eyes", eyes, notes).rows([150, 500], _GAP)
    left, right = top.columns([320, 215], 14)
    _draw_pair(sheet, right, symmetry)
    rings = [eye.found.rnfl for eye in eyes if eye.found.rnfl and eye.found.rnfl.is_named]
    if len(rings) == 2:
        circle.draw_profile(sheet, left, rings, order)
    else:
        sheet.paragraph(left, "The profiles are compared only where both eyes have one.", color=style.muted)
    sheet.fill(Box(rest.x + rest.width / 2, rest.y, 0.5, rest.height), style.rule)
    for half, eye in zip(rest.columns([1, 1], 18), eyes, strict=True):
        found, shown = eye.found, pies.pies_of(eye.found)
        sheet.rule(half, half.y)
        sheet.text(half.x, half.y + 10, words.EYES[found.details.eye], 1.3, weight="bold", color=style.accent)
        upper, middle, lower = half.inset(top=22).rows([140, 105 * (1 + (len(shown) > 3)), 140], 6)
        retina = maps.structure_panels(eye)[-2:]
        draw_row(sheet, upper, retina)
        per_row = len(shown) if len(shown) < 4 else (len(shown) + 1) // 2
        for number, place in enumerate(middle.rows([1] * (1 + (len(shown) > 3)))):
            pies.draw_row(sheet, place, shown[number * per_row :][:per_row])
        draw_row(sheet, lower, maps.probability_panels(found, as_field=True, points=True))
