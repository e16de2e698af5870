"""A series of fields, drawn into given axes: its trends on fixed scales, and each test's flagged points."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from oct_studio.figures.field import draw_frame, draw_grey_scale, seen_deg
from oct_studio.figures.sheet import Box, Sheet
from oct_studio.figures.style import Style
from oct_studio.measure.perimetry import Analysis
from oct_studio.measure.perimetry.events import BASELINES, FieldEvents, Flag
from oct_studio.measure.perimetry.field_normals import normals
from oct_studio.measure.perimetry.series import FieldSeries

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Each flag's marker, how it is filled, and its meaning. They are the Humphrey's, so colour is not needed.
_MARKS: dict[Flag, tuple[str, Literal["none", "left", "full"], str]] = {
    Flag.WORSE: ("^", "none", "worse than baseline"),
    Flag.WORSE_TWICE: ("^", "left", "on 2 tests running"),
    Flag.WORSE_THRICE: ("^", "full", "on 3 or more"),
    Flag.OUT_OF_RANGE: ("x", "none", "out of range"),
}
#: Each index's unit and whole scale. A chart spans the fewest years, too, so that a slow fall looks slow.
_SCALES, _FEWEST_YEARS = {"md": ("dB", -33, 4), "vfi": ("%", -3, 105)}, 5


def draw_trend(axes: "Axes", series: FieldSeries, index: Literal["md", "vfi"], style: Style) -> None:
    """The index against age, or else years, with its line and 95% band, which are dashed where they project."""
    (unit, low, high), trend = _SCALES[index], series.md_trend if index == "md" else series.vfi_trend
    start, title = series.first_age or 0, index.upper()
    values = np.array([test.md_db if index == "md" else test.vfi for test in series.tests], float)
    last = series.years.max(initial=0)
    end = last + (series.projection.years_ahead if series.projection else 0)
    if index == "md":
        axes.axhspan(normals("24-2").md_limits_db[-1], high, color=style.rule, alpha=0.45, linewidth=0)
        axes.text(0.99, 0.97, "Healthy", transform=axes.transAxes, ha="right", va="top", color=style.muted)
    if trend:
        for first, final, dashes in ((0, last, "-"), (last, end, "--")):
            years = np.linspace(first, final, 20)
            line, reach = trend.at(years)
            axes.fill_between(start + years, line - reach, line + reach, color=style.accent, alpha=0.18, linewidth=0)
            axes.plot(start + years, line, dashes, color=style.accent, linewidth=1.2)
        fastest, slowest = trend.interval
        title += f" {trend.slope:+z.2f} {unit} a year (95% CI {fastest:+z.2f} to {slowest:+z.2f})"
    x = start + series.years
    axes.plot(x[:BASELINES], values[:BASELINES], "s", color=style.text, markersize=4, fillstyle="none")
    axes.plot(x[BASELINES:], values[BASELINES:], "o", color=style.text, markersize=3.5)
    axes.set(xlim=(start - 0.3, start + max(end, _FEWEST_YEARS) + 0.3), ylim=(low, high), ylabel=unit, title=title)
    axes.locator_params("x", integer=True)
    axes.set_xlabel("Years from the first test" if series.first_age is None else "Age", labelpad=1)


def _mark(axes: "Axes", places: np.ndarray, flag: Flag, size: float, style: Style) -> None:
    marker, fill, _ = _MARKS[flag]
    colour = {Flag.OUT_OF_RANGE: style.muted, Flag.WORSE: style.text}.get(flag, style.warning)
    size *= 0.65 if flag == Flag.OUT_OF_RANGE else 1
    axes.plot(*places.T, marker, color=colour, fillstyle=fill, markersize=size, markeredgewidth=0.7, clip_on=False)


def draw_events(axes: "Axes", events: FieldEvents, eye: str | None, style: Style, size: float = 6) -> None:
    """A test's flagged points, with marks of `size` points. A left eye is drawn as its perimeter prints it."""
    places = seen_deg("24-2", eye)
    unchanged = places[(events.flags == Flag.NONE) & np.isfinite(events.change_db)]
    axes.plot(*unchanged.T, ".", color=style.muted, markersize=size / 4)
    for flag in _MARKS:
        _mark(axes, places[events.flags == flag], flag, size, style)
    draw_frame(axes, "24-2", style.rule)


def draw_events_key(sheet: Sheet, box: Box) -> None:
    """The marks and their meanings, in one line."""
    x = box.x
    for flag, (_, _, meaning) in _MARKS.items():
        _mark(sheet.axes(Box(x, box.y, sheet.size, box.height)), np.zeros((1, 2)), flag, 0.8 * sheet.size, sheet.style)
        sheet.text(x + 1.3 * sheet.size, box.y + box.height / 2, meaning, 0.9, color=sheet.style.muted)
        x += sheet.width_of(meaning, 0.9) + 2.6 * sheet.size


def thresholds_db(test: Analysis) -> np.ndarray:
    """The test's own or, where it gave only deviations, those of a person aged 60."""
    known = np.isfinite(test.field.threshold_db).any()
    return test.field.threshold_db if known else normals(test.field.pattern).at_reference_db + test.total_db


def draw_strip(sheet: Sheet, box: Box, series: FieldSeries, eye: str | None, most: int = 8) -> None:
    """The two baselines and the latest tests, `most` in all, each with its time, grey scale, MD and flagged points."""
    numbers = list(range(len(series.tests)))
    shown = numbers[:BASELINES] + numbers[BASELINES:][-(most - BASELINES) :]
    style, line = sheet.style, 1.4 * sheet.size
    for number, column in zip(shown, box.columns([1] * max(len(shown), min(most, 5)), sheet.size / 2), strict=False):
        test, middle = series.tests[number], column.x + column.width / 2
        height = min((column.height - 3 * line) / 2, 0.86 * column.width)
        upper, lower = (Box(column.x, column.y + line + row * (height + line), column.width, height) for row in (0, 1))
        sheet.text(middle, column.y + line / 2, test.field.date or f"day {test.field.day:.0f}", ha="center")
        draw_grey_scale(sheet.axes(upper), "24-2", thresholds_db(test), eye, style)
        sheet.text(middle, upper.bottom + line / 2, f"MD {test.md_db:z.1f}", 0.9, ha="center", color=style.muted)
        if number < BASELINES:
            sheet.text(middle, lower.y + height / 2, "Baseline", ha="center", color=style.muted)
            continue
        events = series.events[number - BASELINES]
        draw_events(sheet.axes(lower), events, eye, style, height / 9.5)
        if events.level != "none":
            confirmed = "Worse on 3 tests" if events.level == "likely" else "Worse on 2 tests"
            sheet.text(middle, lower.bottom + line / 2, confirmed, 0.9, ha="center", color=style.warning)
