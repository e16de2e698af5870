"""The printed report of both eyes: their overview on one page, and then the values of every visit."""

import textwrap
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from oct_studio.figures.limits import VERDICT_MARKS
from oct_studio.figures.printout import Heading, Printout, draw_frame
from oct_studio.figures.sheet import LINE, Box, Sheet
from oct_studio.figures.style import Drawing, Style, pdf_of
from oct_studio_plugins.patient.figure import charts, tiles, words
from oct_studio_plugins.patient.figure.charts import Chart
from oct_studio_plugins.patient.result import SCALES, EyeOverview, VisitSummary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INKS = {"progressing": "#b3211a", "possible": "#a85d00", "none-found": "#17684a", "cannot-tell": "#5b6573"}
_TREATMENT = "#7a4fc0"
_GAP, _TILES_IN_A_ROW, _STRIP_HEIGHT, _TALLEST_CHART = 14, 7, 45, 130
#: The table has this many lines on a page, and notes that are longer than this go under it.
_TABLE_LINES, _LONGEST_NOTE = 52, 420
_TABLE_COLUMNS = {"Date": 62, **dict.fromkeys(words.SHORT_NAMES.values(), 42), "Treatment, and what is left out": 0}
_LETTERS_IN_A_CELL, _LETTERS_IN_A_LINE = 58, 120


def pdf_of_eyes(eyes: Sequence[EyeOverview], printout: Printout) -> bytes:
    return pdf_of(pages_of(eyes, printout))


def pages_of(eyes: Sequence[EyeOverview], printout: Printout) -> list[Drawing]:
    eyes = sorted(eyes, key=lambda eye: eye.eye or "unknown")
    lines = _table_lines(eyes)
    parts = [lines[start : start + _TABLE_LINES] for start in range(0, len(lines), _TABLE_LINES)]
    bodies = [partial(_draw_overview, eyes), *(partial(_draw_table, part) for part in parts)]

    def draw(number: int, figure: "Figure", style: Style) -> None:
        title = "Both eyes" if len(eyes) > 1 else words.EYE_NAMES[eyes[0].eye]
        subtitle, simulated = f"Progression, page {number + 1} of {len(bodies)}", any(eye.simulated for eye in eyes)
        heading, sheet = Heading(eyes[0].patient, words.about(eyes), title, subtitle, simulated), Sheet(figure, style)
        bodies[number](sheet, draw_frame(sheet, heading, {} if number else _notes(eyes), printout))

    return [partial(draw, number) for number in range(len(bodies))]


def _notes(eyes: Sequence[EyeOverview]) -> dict[str, str]:
    notes = {words.EYE_NAMES[eye.eye]: " ".join(words.provenance(eye)) for eye in eyes}
    notes = {
        title: text if len(text) <= _LONGEST_NOTE else "See the cautions that follow." for title, text in notes.items()
    }
    return notes | {"Key": f"{charts.KEY} {tiles.KEY} A date in brackets is not used."}


def _draw_overview(eyes: Sequence[EyeOverview], sheet: Sheet, box: Box) -> None:
    columns, strips = box.columns([1] * len(eyes), _GAP), [tiles.strips_of(eye) for eye in eyes]
    top = max(_draw_headline(sheet, column, eye) for column, eye in zip(columns, eyes, strict=True)) + 6
    strips_height = _STRIP_HEIGHT * max(map(len, strips))
    for column, own, own_strips in zip(columns, charts.charts_of(eyes), strips, strict=True):
        height = min(box.bottom - strips_height - top, _TALLEST_CHART * len(own))
        for chart, place in zip(own, Box(column.x, top, column.width, height).rows([1] * len(own), 2), strict=True):
            _draw_chart(
                sheet, place, chart, names_treatments=chart is next((one for one in own[::-1] if one.is_dated), None)
            )
        for number, (title, row) in enumerate(own_strips.items()):
            _draw_strip(
                sheet, Box(column.x, top + height + number * _STRIP_HEIGHT, column.width, _STRIP_HEIGHT), title, row
            )


def _draw_headline(sheet: Sheet, box: Box, eye: EyeOverview) -> float:
    """Returns where it ends."""
    ink, inner = _INKS[eye.verdict], box.inset(left=8)
    inner = sheet.paragraph(inner, words.EYE_NAMES[eye.eye].upper(), 0.9, weight="bold", color=sheet.style.muted)
    inner = sheet.paragraph(inner, f"{VERDICT_MARKS[eye.verdict]} {eye.headline}", 1.8, weight="bold", color=ink)
    if eye.where:
        inner = sheet.paragraph(inner, words.finding(eye))
    inner = sheet.paragraph(inner.inset(top=2), "\n".join(words.reasons(eye)), 0.85, color=sheet.style.muted)
    sheet.fill(Box(box.x, box.y, 3, inner.y - box.y), ink)
    return inner.y


def _draw_chart(sheet: Sheet, box: Box, chart: Chart, names_treatments: bool) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    style, (last, *rest) = sheet.style, chart.caption
    sheet.rule(box, box.y)
    sheet.text(box.x, box.y + 7, f"{SCALES[chart.quantity].title}  {last}".strip(), weight="bold")
    rate, *ranges = rest or [""]
    sheet.text(box.right, box.y + 7, rate, weight="bold", ha="right", color=style.accent)
    sheet.text(box.right, box.y + 15, "; ".join(ranges), 0.8, ha="right", color=style.muted)
    axes = sheet.axes(plot := box.inset(18, 19, 2, 10))
    axes.set_axis_on()
    axes.patch.set_alpha(0)
    colours = {"followed": style.accent, "other": style.muted, "healthy": "#2f9e6e"}
    for role, x, y, top, symbol in chart.shapes():
        if symbol:
            is_followed = role == "followed"
            look: dict[str, Any] = {
                "color": style.text if is_followed else style.muted,
                "fillstyle": "full" if is_followed else "none",
            }
            axes.plot(x, y, symbol, markersize=2.6, markeredgewidth=0.6, **look)
        elif top is None:
            axes.plot(x, y, color=colours[role], linewidth=0.9)
        else:
            axes.fill_between(x, y, top, color=colours[role], alpha=0.25, linewidth=0)
    for day in chart.treatments:
        axes.axvline(day, color=_TREATMENT, linewidth=0.6, linestyle="--")

    def x_of(day: float) -> float:
        return float(np.interp(day, chart.days, (plot.x, plot.right)))

    for start, room, name in chart.treatment_places(x_of, plot.right, partial(sheet.width_of, scale=0.8)):
        if names_treatments:
            line = plot.bottom - 4 if chart.is_high else plot.y + 4
            sheet.text(start + 1, line, sheet.wrapped(name, room, 0.8, most=1)[0], 0.8, color=_TREATMENT)
    if chart.is_dated:
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
    else:
        axes.set_xticks(list(chart.year_ticks), list(chart.year_ticks.values()))
    axes.set(yticks=chart.ticks, xlim=chart.days, ylim=chart.limits)
    axes.tick_params(labelsize=0.75 * sheet.size, length=1.5, pad=1)
    axes.grid(axis="y", linewidth=0.3)


def _draw_strip(sheet: Sheet, box: Box, title: str, row: list[tiles.Tile]) -> None:
    muted = sheet.style.muted
    sheet.text(box.x + 4, box.y + box.height / 2, title, 0.8, rotation=90, ha="center", va="center", color=muted)
    places = box.inset(12, 3).columns([1] * _TILES_IN_A_ROW, 2)
    for tile, place in zip(tiles.some_of(row, _TILES_IN_A_ROW), places, strict=False):
        square, month = place.inset(bottom=9).fitted(1), words.month(tile.visit)
        sheet.axes(square).imshow(tile.picture, interpolation="none")
        middle, width = square.x + square.width / 2, sheet.width_of(month, 0.75)
        sheet.text(middle, square.bottom + 4, month if tile.is_used else f"({month})", 0.75, ha="center", color=muted)
        if tile.is_baseline:
            sheet.fill(Box(middle - width / 2, square.bottom + 7, width, 0.7), sheet.style.text)


#: A line of the table: its cells, and whether it is a heading.
_TableLine = tuple[list[str], bool]


def _table_lines(eyes: Sequence[EyeOverview]) -> list[_TableLine]:
    def paragraphs(title: str, texts: list[str]) -> list[_TableLine]:
        wrapped = [line for text in texts for line in textwrap.wrap(text, _LETTERS_IN_A_LINE)]
        return [([title], True), *(([line], False) for line in wrapped), ([], False)] if texts else []

    lines: list[_TableLine] = []
    for eye in eyes:
        name = words.EYE_NAMES[eye.eye]
        lines += [([f"{name}: µm, dB and mmHg. A value in brackets is not in the verdict."], True)]
        lines += [
            (list(_TABLE_COLUMNS), True),
            *(line for visit in eye.visits for line in _visit_lines(visit)),
            ([], False),
        ]
        if len(" ".join(words.provenance(eye))) > _LONGEST_NOTE:
            lines += paragraphs(f"{name}: cautions", words.provenance(eye))
    return lines + paragraphs("Comments in the record", [words.comment_text(one) for one in words.comments_of(eyes)])


def _visit_lines(visit: VisitSummary) -> list[_TableLine]:
    cells = [words.when(visit)]
    for quantity in SCALES:
        value, why = words.measured(visit, quantity)
        text = "" if value is None else words.value_text(quantity, value)
        cells.append(f"({text})" if why else text)
    remarks = ". ".join(filter(None, (words.treatments(visit), words.left_out(visit))))
    first, *more = textwrap.wrap(remarks, _LETTERS_IN_A_CELL) or [""]
    return [([*cells, first], False), *(([""] * len(cells) + [line], False) for line in more)]


def _draw_table(lines: list[_TableLine], sheet: Sheet, box: Box) -> None:
    step, starts = min(box.height / _TABLE_LINES, 1.2 * LINE * sheet.size), np.cumsum([0, *_TABLE_COLUMNS.values()])
    for number, (cells, is_heading) in enumerate(lines):
        y = box.y + (number + 0.5) * step
        for start, text in zip(starts, cells, strict=False):
            if text:
                sheet.text(box.x + start, y, text, weight="bold" if is_heading else "normal")
        if len(cells) > 1 and cells[0] and not is_heading:
            sheet.rule(box, y - step / 2)
