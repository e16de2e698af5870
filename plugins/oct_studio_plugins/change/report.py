"""The one-page progression report, and the command's text."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from oct_studio.core.progress import Progress, quiet
from oct_studio.exports import write_pdf
from oct_studio.figures.printout import Heading, Printout, draw_frame
from oct_studio.figures.sheet import Box, Sheet
from oct_studio.figures.style import Style, pdf_of
from oct_studio.measure.progression.scan_summary import MEASURE_NAMES
from oct_studio.measure.progression.wording import rate_text, signed
from oct_studio.measure.statistics.trends import Trend
from oct_studio_plugins.change.figure import draw_trends
from oct_studio_plugins.change.pictures import LOSS, draw_place, draw_thumbnail, views_of
from oct_studio_plugins.change.result import Change

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from matplotlib.gridspec import SubplotSpec

_THUMBNAILS = 10
_MEAN_TITLES = {"rnfl": "Mean RNFL", "mrw": "Rim width", "gcc": "Mean GCL+IPL"}
_READING = (
    "Rates are against no change, and healthy eyes thin too. A thinning area is chosen because it fell, so its rate "
    "overstates the loss. The verdict allows for both."
)


def pdf(change: Change, printout: Printout | None = None) -> bytes:
    """The report as a PDF. `printout` adds a comment, a sign-off and a name."""
    return pdf_of(partial(draw, change, printout or Printout()))


def write(change: Change, path: Path, printout: Printout | None = None, progress: Progress = quiet) -> Path:
    """Write `pdf` to a file, and return its path."""
    return write_pdf(pdf(change, printout), Path(path))


def trends_of(change: Change) -> list[tuple[str, Trend, str]]:
    """Each place and mean that has a trend: its title, the trend, and its event or an empty text."""
    courses = dict.fromkeys([change.main, change.annulus, *change.sectors])
    events = change.sector_events
    rows = [(course.title, course.trend, events.get(course.name, "").replace("none", "")) for course in courses]
    lines = (line for line in change.lines if line.measure != "rnfl" or change.series.is_map)
    rows += [(_MEAN_TITLES[line.measure], line.trend, "") for line in lines]
    return [(title, trend, event) for title, trend, event in rows if trend]


def table_of(change: Change) -> list[tuple[str, str, str, str]]:
    """`trends_of` as cells, under their headings."""
    rows = [(title, signed(t.slope), " to ".join(map(signed, t.interval)), e) for title, t, e in trends_of(change)]
    return [("", "µm/year", "95% interval", "Loss"), *rows] if rows else []


def as_text(change: Change, name: str) -> str:
    """`name` stands for an eye that has no patient's code."""
    history, series = change.history, change.series
    lines = [f"{' '.join(filter(None, (history.patient or name, history.eye)))}: {change.headline}", change.evidence]
    lines += [f"{title}: {rate_text(trend)}" for title, trend, _ in trends_of(change)]
    lines += [f"{len(series.used)} of {len(series.visits)} exams are used.", *change.cautions, _models(change)]
    return "\n  ".join(lines)


def _models(change: Change) -> str:
    return f"Boundaries by {change.labeller}. {change.model}" if change.labeller else change.model


def draw(change: Change, printout: Printout, figure: "Figure", style: Style) -> None:
    sheet, series = Sheet(figure, style), change.series
    details = series.baseline.details
    about = [f"{len(series.used)} visits over {series.years.max(initial=0):.1f} years", details.device]
    about.append(None if details.age is None else f"aged {details.age:.0f} at baseline")
    subtitle = f"{MEASURE_NAMES[series.baseline.layer]} progression"
    heading = Heading(details.patient, ", ".join(filter(None, about)), details.eye or "", subtitle, details.simulated)
    treated = [f"{note.date}: {words}." for note in change.notes for words in (note.treatment, note.surgery) if words]
    notes = {"Treatment": " ".join(treated), "Cautions": " ".join(change.nameless_cautions), "Rates": _READING}
    body = draw_frame(sheet, heading, notes | {"Models": _models(change)}, printout)
    colour = LOSS if change.progressing else style.warning if change.level == "possible" else style.text
    sheet.text(body.x, body.y + 6, change.headline, 1.6, weight="bold", color=colour)
    body = sheet.paragraph(body.inset(top=17), change.evidence, 1.1).inset(top=8)
    visits, maps, below = body.rows([1, 2.1, 2.7], 12)
    _visits(change, sheet, visits)
    for view, box in zip(views_of(change), maps.columns([1, 1, 1], 10), strict=False):
        axes = sheet.axes(box.inset(0, 14, 0, 24) if series.is_map else box.inset(30, 14, 0, 40))
        axes.set_axis_on()
        draw_place(axes, change, view, style)
    chart, table = below.columns([1.3, 1], 18)
    if series.used:
        draw_trends(figure, _grid(sheet, chart.inset(34, 14, 0, 14)), change, style, both=True)
    for number, cells in enumerate(table_of(change)):
        for share, cell in zip((0, 0.5, 0.81, 1), cells, strict=True):
            x, y, ink = table.x + share * table.width, table.y + 6 + 15 * number, style.text if number else style.muted
            sheet.text(x, y, cell, ha="right" if share else "left", color=ink)


def _grid(sheet: Sheet, box: Box) -> "SubplotSpec":
    width, height = sheet.box.width, sheet.box.height
    sides = {"left": box.x / width, "right": box.right / width, "top": 1 - box.y / height}
    return sheet.figure.add_gridspec(1, 1, bottom=1 - box.bottom / height, **sides)[0]


def _visits(change: Change, sheet: Sheet, box: Box) -> None:
    """The first two and the last of many."""
    series, style = change.series, sheet.style
    shown = series.visits if len(series.visits) <= _THUMBNAILS else series.visits[:2] + series.visits[2 - _THUMBNAILS :]
    more = len(series.visits) - len(shown)
    box = sheet.titled(box, "Visits", f"{more} more, {len(series.left_out)} left out in all" if more else "")
    for visit, place in zip(shown, box.columns([1] * max(len(shown), 6), 5), strict=False):
        picture, reason = place.inset(bottom=26).fitted(1), series.left_out.get(visit)
        draw_thumbnail(sheet.axes(picture), visit, style)
        state = reason or ("Baseline" if visit is series.baseline else "")
        words = f"{visit.date}\nQuality {change.layer.quality(visit):.0%}\n{state}"
        colour = style.warning if reason else style.text
        sheet.text(place.x + place.width / 2, picture.bottom + 3, words, 0.75, ha="center", va="top", color=colour)
