"""The trends of a change, for the window and the report."""

import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from oct_studio.figures.style import Style
from oct_studio.measure.progression.scan_summary import MEASURE_NAMES
from oct_studio.measure.progression.series import years_between
from oct_studio.measure.progression.wording import rate_text
from oct_studio_plugins.change.pictures import LOSS
from oct_studio_plugins.change.result import Change, Course

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.gridspec import SubplotSpec

#: A projection reaches no further ahead than the follow-up reaches back, nor than this.
_AHEAD_YEARS = 5.0
#: A chart spans at least this, so that noise does not look like a slope.
_LEAST_SPAN = {"µm": 16, "dB": 6, "mmHg": 12}


def projection(course: Course) -> tuple[np.ndarray, np.ndarray] | None:
    """The years and thickness at both ends of a falling trend's continuation, which stops at the floor."""
    trend = course.trend
    if trend is None or course.floor_um is None or trend.slope >= 0:
        return None
    last = trend.years[-1:]
    to_floor = (course.floor_um - trend.at(last)[0][0]) / trend.slope
    years = last + np.array([0, min(np.ptp(trend.years), _AHEAD_YEARS, to_floor)])
    return (years, trend.at(years)[0]) if to_floor > 0 else None


def draw_trends(figure: "Figure", place: "SubplotSpec", change: Change, style: Style, both: bool = False) -> None:
    """Thickness, the field and the pressure on one time axis. With `both`, the disc's under the region's."""
    from matplotlib import dates

    series, notes = change.series, change.notes
    courses = [change.main, change.annulus][: 1 + (both and change.main is not change.annulus)]
    logs = {
        name: sorted(
            {
                (years_between(series.baseline.date, note.date), getattr(note, field))
                for note in notes
                if getattr(note, field) is not None
            }
        )
        for name, field in (("MD, dB", "md_db"), ("IOP, mmHg", "iop_mmhg"))
    }
    logs = {name: log for name, log in logs.items() if log}
    heights = [3.2, 2][: len(courses)] + [1.1] * len(logs)
    rows = place.subgridspec(len(heights), 1, height_ratios=heights, hspace=0.42 if len(courses) > 1 else 0.14)
    stack = [figure.add_subplot(rows[0])]
    stack += [figure.add_subplot(rows[n], sharex=stack[0]) for n in range(1, len(heights))]
    for axes, course in zip(stack, courses, strict=False):
        _course(axes, change, course, style, axes is stack[0])
    for axes, (name, log) in zip(stack[len(courses) :], logs.items(), strict=True):
        axes.plot(*zip(*log, strict=True), "o-", color=style.text, ms=3, lw=0.8)
        axes.set_ylabel(name.replace(", ", "\n"))
        _widen(axes, name.split()[-1])
        axes.locator_params("y", nbins=3, integer=True)
    for note in (note for note in notes if note.treatment or note.surgery):
        for axes in stack:
            axes.axvline(years_between(series.baseline.date, note.date), color=style.warning, lw=0.8, ls=":")
        where: dict[str, Any] = {
            "xycoords": stack[0].get_xaxis_transform(),
            "xytext": (-2, 0),
            "textcoords": "offset points",
        }
        words = note.surgery or note.treatment
        stack[0].annotate(
            words if len(words) < 20 else words[:18] + "…",
            (years_between(series.baseline.date, note.date), 0.02),
            rotation=90,
            ha="right",
            color=style.warning,
            size="small",
            **where,
        )

    start = dates.date2num(datetime.date.fromisoformat(series.baseline.date))
    first, last = stack[0].get_xlim()
    first, last = min(first, -0.1), max(last, 0.1)
    days = dates.AutoDateLocator(minticks=2, maxticks=6).tick_values(
        *dates.num2date(start + 365.25 * np.array([first, last]))
    )
    form = "%Y" if np.diff(days).min() > 360 else "%b %Y" if np.diff(days).min() > 27 else "%d %b %y"
    stack[-1].set_xticks((days - start) / 365.25, [day.strftime(form) for day in dates.num2date(days)])
    stack[-1].set_xlim(first, last)
    for axes in stack[:-1]:
        axes.tick_params(labelbottom=False)
    figure.align_ylabels(stack)


def _course(axes: "Axes", change: Change, course: Course, style: Style, keyed: bool) -> None:
    trend, years = course.trend, change.series.years
    colour = LOSS if change.progressing and course is change.main else style.accent
    axes.set_title(course.title + (f": {rate_text(trend)}" if trend else ""))
    axes.set_ylabel(f"{MEASURE_NAMES[change.series.baseline.layer]}, µm")
    axes.plot(years, course.values_um, "o", color=style.text, ms=4, zorder=3)
    if trend:
        along = np.linspace(trend.years[0], trend.years[-1], 30)
        line, reach = trend.at(along)
        axes.fill_between(along, line - reach, line + reach, color=colour, alpha=0.2, lw=0)
        axes.plot(along, line, color=colour, lw=1.6)
        band = change.assessment.stable.band_um_per_year(change.series.baseline.layer)
        fastest, slowest = (line[0] + rate * (along - along[0]) for rate in band)
        axes.fill_between(along, fastest, slowest, color=style.muted, alpha=0.3, lw=0, label="Healthy ageing")
    if change.progressing and (ahead := projection(course)):
        axes.plot(*ahead, color=colour, lw=1.1, ls="--", label="Projection")
    _widen(axes, "µm")
    axes.locator_params("y", nbins=5, integer=True)
    if course.floor_um is not None and course.floor_um > axes.get_ylim()[0] - 3:
        axes.axhline(course.floor_um, color=style.muted, lw=0.8, ls="-.", label="Floor")
        axes.set_ylim(min(course.floor_um - 3, axes.get_ylim()[0]), max(course.floor_um + 3, axes.get_ylim()[1]))
    if keyed and axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper right", fontsize="small", handlelength=1.6, borderaxespad=0, labelspacing=0.25)


def _widen(axes: "Axes", unit: str) -> None:
    low, high = axes.get_ylim()
    more = max(_LEAST_SPAN[unit] - (high - low), 0.15 * (high - low)) / 2
    axes.set_ylim(low - more, high + more)
