"""The one-page progression report."""

import textwrap
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from oct_studio import __version__
from oct_studio.core.progress import Progress, quiet
from oct_studio.exports import write_pdf
from oct_studio.figures.style import Style, pdf_of
from oct_studio_plugins.change.charts import draw_trends
from oct_studio_plugins.change.pictures import LOSS, View, draw_place, draw_thumbnail
from oct_studio_plugins.change.result import LAYERS, Change, p_text, rate_text, signed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEFT, _RIGHT = 0.07, 0.95
_THUMBNAILS = 10
_FOOTNOTE = (
    "Green is this eye's own region, and dashed rings are the annulus. A region is chosen because it fell, so its "
    "slope overstates the loss; the p-value at the top allows for that. Those in the table are against no change, "
    "and allow for neither ageing nor their number."
)


def pdf(change: Change) -> bytes:
    return pdf_of(partial(_draw, change))


def write(change: Change, path: Path, progress: Progress = quiet) -> Path:
    return write_pdf(pdf(change), path)


def whose(change: Change) -> str:
    details = change.series.baseline.details
    return " ".join(filter(None, (details.patient, details.eye)))


def table_of(change: Change) -> list[tuple[str, str, str, str, str]]:
    """For each place that has a trend: its name, slope, interval, p-value and event."""
    return [
        (
            course.name if course in change.sectors else course.name.capitalize(),
            signed(course.trend.slope),
            " to ".join(map(signed, course.trend.interval)),
            "" if course is change.region else p_text(course.trend.p_value)[2:].replace("= ", ""),
            change.sector_events.get(course.name, "none").replace("none", ""),
        )
        for course in (change.region if change.is_local else None, change.annulus, *change.sectors)
        if course and course.trend
    ]


def _draw(change: Change, figure: "Figure", style: Style) -> None:
    _heading(change, figure, style)
    _visits(change, figure, style)
    views = get_args(View)[: 1 if change.p_value is None else None]
    gap, bottom = (0.3, 0.545) if change.series.is_circle else (0.08, 0.5)
    maps = figure.add_gridspec(1, 3, left=_LEFT, right=_RIGHT, top=0.705, bottom=bottom, wspace=gap)
    for number, view in enumerate(views):
        draw_place(figure.add_subplot(maps[number]), change, view, style)
    if change.series.used:
        place = figure.add_gridspec(1, 1, left=_LEFT + 0.04, right=0.56, top=0.435, bottom=0.125)[0]
        draw_trends(figure, place, change, style, both=True)
    _table(change, figure, style)
    small = f"{_FOOTNOTE} {change.model}. {change.model_note} OCT Studio {__version__}."
    figure.text(_LEFT, 0.08, textwrap.fill(small, 150), color=style.muted, va="top", size="small", linespacing=1.5)


def _heading(change: Change, figure: "Figure", style: Style) -> None:
    series, trend = change.series, change.main.trend
    details = series.baseline.details
    figure.text(_LEFT, 0.955, f"{LAYERS[series.baseline.kind]} progression", size=15, weight="bold")
    figure.text(_RIGHT, 0.955, textwrap.shorten(whose(change), 40, placeholder="…"), size=12, weight="bold", ha="right")
    about = [f"{len(series.used)} visits over {series.years.max(initial=0):.1f} years", details.device]
    about += [(details.age is not None and f"aged {details.age:.0f} at baseline") or None]
    figure.text(_LEFT, 0.937, ", ".join(filter(None, about)), color=style.muted)
    figure.text(_RIGHT, 0.937, "SIMULATED EYE" * details.simulated, color=style.warning, weight="bold", ha="right")
    figure.text(_LEFT, 0.902, change.headline, size=12, weight="bold", color=LOSS if change.progressing else style.text)
    lines = [change.evidence + (f" {change.main.name.capitalize()}: {rate_text(trend)}." if trend else "")]
    figure.text(_LEFT, 0.892, "\n".join(lines + change.cautions[-2:]), va="top", linespacing=1.5)


def _visits(change: Change, figure: "Figure", style: Style) -> None:
    """The first two and the last of many."""
    series = change.series
    shown = series.visits if len(series.visits) <= _THUMBNAILS else series.visits[:2] + series.visits[2 - _THUMBNAILS :]
    places = figure.add_gridspec(1, max(len(shown), 6), left=_LEFT, right=_RIGHT, top=0.845, bottom=0.77, wspace=0.12)
    for number, visit in enumerate(shown):
        axes, reason = figure.add_subplot(places[number]), series.left_out.get(visit)
        draw_thumbnail(axes, visit, style)
        state = reason or "Baseline" * (visit is series.baseline)
        words = f"{visit.date}\n{visit.quality:.0%} measured\n{state}"
        colour = style.warning if reason else style.text
        axes.text(0.5, -0.06, words, transform=axes.transAxes, ha="center", va="top", size="x-small", color=colour)
    more = len(series.visits) - len(shown)
    figure.text(
        _LEFT, 0.851, "Visits" + f" ({more} more, {len(series.left_out)} left out in all)" * bool(more), weight="bold"
    )


def _table(change: Change, figure: "Figure", style: Style) -> None:
    rows, top = table_of(change), 0.441
    for number, cells in enumerate([("", "µm/year", "95% interval", "p", "Event"), *rows] if rows else []):
        for x, cell in zip((0.6, 0.69, 0.81, 0.88, _RIGHT), cells, strict=True):
            colour = style.text if number else style.muted
            figure.text(x, top - 0.0195 * number, cell, ha="right" if x > 0.6 else "left", color=colour)
    lines = [f"Loss against two baselines: {change.event}."] if change.event else []
    for course in (change.main, change.annulus)[: 1 + (change.main is not change.annulus)]:
        if course.trend and course.healthy_slope is not None:
            lines.append(f"Healthy limit (5%), {course.name}: {signed(course.healthy_slope)} µm/year.")
    treated = sorted({(note.date, note.treatment) for note in change.notes if note.treatment})
    lines += [textwrap.shorten(f"{date}: {words}", 48, placeholder="…") for date, words in treated[-5:]]
    words = "\n".join(textwrap.fill(line, 52) for line in lines)
    figure.text(0.6, top - 0.0195 * (len(rows) + 1), words, va="top", linespacing=1.6)
