"""The printout of a measured and a predicted field, and the chart of a series."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from oct_studio import exports
from oct_studio.core.exam import Details
from oct_studio.core.field import FieldPattern, VisualField, with_blind_spot
from oct_studio.core.progress import Progress
from oct_studio.figures import field as plots
from oct_studio.figures.style import A4_INCHES, PAPER, Drawing, Style, pdf_of
from oct_studio.measure.field_normals import REFERENCE_AGE, normal_db
from oct_studio.measure.perimetry import analyse
from oct_studio_plugins.field import words
from oct_studio_plugins.field.progression import CRITERIA, progression_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PAGE_INCHES = A4_INCHES[::-1]


class _Sheet:
    """Lays out lines of text and rows of plots from the top down, in points, as large as will fit."""

    def __init__(self, figure: "Figure", style: Style, rows: int, across: int, lines: float) -> None:
        self.figure, self.style, self.across = figure, style, across
        self._size = width, height = figure.get_size_inches() * 72
        self.left = 36 if style is PAPER else 0.015 * width
        self.top, self.width = height - self.left, width - 2 * self.left
        self.font = style.font_size * min(1, width / 560)
        self.line, self.pitch = 1.55 * self.font, self.width / across
        self.row = np.clip((height - 2 * self.left - lines * self.line) / max(rows, 1), 3 * self.line, self.pitch)

    def put(self, x: float, down: float, text: str, **look: Any) -> None:
        place = (self.left + x) / self._size[0], (self.top - down) / self._size[1]
        self.figure.text(*place, text, **{"va": "top", "fontsize": self.font, **look})

    def say(self, text: str, **look: Any) -> None:
        self.put(0, 0, text, **look)
        self.top -= self.line

    def axes(self, x: float, down: float, width: float, height: float) -> "Axes":
        box = np.array([self.left + x, self.top - down - height, width, height]) / np.tile(self._size, 2)
        return self.figure.add_axes(tuple(box))

    def plot(self, place: int, title: str, colour: str = "") -> "Axes":
        """Places past the end of this row go on in the next."""
        x, down = place % self.across * self.pitch, place // self.across * self.row
        self.put(x + self.pitch / 2, down, title, ha="center", color=colour or self.style.muted)
        height = self.row - 1.3 * self.line
        width = min(1.7 * height, 0.96 * self.pitch)
        return self.axes(x + (self.pitch - width) / 2, down + self.line, width, height)

    def numbers(self, axes: "Axes", pattern: FieldPattern, values: np.ndarray, eye: str | None, **more: bool) -> None:
        """Stretched to fill the axes, which leaves room for larger type."""
        width = axes.get_position().width * self._size[0]
        plots.draw_numbers(axes, pattern, values, eye, self.style, min(width / 19.5, 10.5), **more)
        axes.set_aspect("auto")

    def next_row(self, count: int = 1) -> None:
        self.top -= count * self.row


@dataclass(frozen=True)
class Printout:
    """`predicted` is the plugin's `values`. `hints` stand in for the measured and the predicted part where absent."""

    about: Details
    measured: VisualField | None
    predicted: dict[str, Any] | None
    is_stale: bool = False
    hints: tuple[str, str] = ("", "")

    def __call__(self, figure: "Figure", style: Style) -> None:
        forecast = words.forecast_lines(self.predicted or {})
        rows, across = (2 + bool(self.predicted), 4) if self.measured else (2, 2)
        sheet, about = _Sheet(figure, style, rows, across, 5.3 + len(forecast)), self.about
        age = None if about.age is None else f"age {about.age:.0f}"
        whose = about.patient, {"OD": "right eye", "OS": "left eye"}.get(about.eye or ""), age, about.date
        sheet.say(
            "  ·  ".join(filter(None, ("Visual field", *whose, "SIMULATED EYE" * about.simulated))), color=style.muted
        )
        if self.measured:
            self._measured(sheet, self.measured)
        else:
            sheet.say(self.hints[0], color=style.muted)
        sheet.top -= sheet.line / 2
        if self.predicted:
            self._predicted(sheet, self.predicted)
        else:
            sheet.say(self.hints[1], color=style.muted)
        for line in forecast:
            sheet.say(line, fontsize=0.9 * sheet.font)

    def _measured(self, sheet: _Sheet, field: VisualField) -> None:
        style, pattern, eye = sheet.style, field.pattern, field.eye or self.about.eye
        sheet.say(f"MEASURED  {words.title_of(field)}", weight="bold")
        if np.isfinite(field.threshold_db).any():
            plots.draw_grey_scale(sheet.plot(0, "Grey scale"), pattern, field.threshold_db, eye, style)
            sheet.numbers(sheet.plot(1, "Threshold, dB"), pattern, field.threshold_db, eye, thresholds=True)
        analysis = analyse(field, self.about.age)
        if analysis is None:
            sheet.next_row()
            sheet.say("Deviations need the patient's age, and nine tenths of the points.", color=style.warning)
            return
        sheet.numbers(sheet.plot(2, "Total deviation, dB"), pattern, analysis.total_db, eye)
        if analysis.is_severe:
            notice = "No pattern deviation:\nthe field is\nseverely depressed."
            sheet.put(3.5 * sheet.pitch, 0.4 * sheet.row, notice, ha="center", color=style.muted)
        else:
            sheet.numbers(sheet.plot(3, "Pattern deviation, dB"), pattern, analysis.pattern_db, eye)
        sheet.next_row()
        for place, levels, cluster in (
            (2, analysis.total_p, analysis.total_cluster),
            (3, analysis.pattern_p, analysis.pattern_cluster),
        )[: 1 if analysis.is_severe else 2]:
            plots.draw_probabilities(sheet.plot(place, "Probability"), pattern, levels, eye, style, cluster)
        for number, (name, text) in enumerate(words.indices(analysis).items()):
            sheet.put(0, (number + 0.5) * sheet.line, name, color=style.muted)
            sheet.put(
                7.5 * sheet.font,
                (number + 0.5) * sheet.line,
                text,
                color=style.warning if "UNREL" in text else style.text,
            )
        sheet.next_row()
        plots.draw_key(sheet.axes(0, -1.3 * sheet.line, 21 * sheet.font, 1.5 * sheet.font), style)
        note = f"Clusters are boxed. {words.reference_note(field, self.about.age)}"
        sheet.say(note, color=style.muted, fontsize=0.9 * sheet.font)

    def _predicted(self, sheet: _Sheet, values: dict[str, Any]) -> None:
        style, eye = sheet.style, self.about.eye
        outdated = "  ·  OUT OF DATE: predict again" * self.is_stale
        sheet.say(f"PREDICTED from OCT, not measured{outdated}", weight="bold", color=style.warning)
        sheet.put(sheet.width, -sheet.line, "" if outdated else words.predicted_md(values), ha="right", weight="bold")
        threshold = with_blind_spot(np.array(values["td_db"])) + normal_db("24-2", self.about.age or REFERENCE_AGE)
        title = "Predicted grey scale" if self.about.age else f"Grey scale, as at {REFERENCE_AGE:.0f}"
        plots.draw_grey_scale(sheet.plot(0, title, style.warning), "24-2", threshold, eye, style)
        titles = {
            "td_db": "Predicted total deviation",
            "td_low_db": "90% interval, from",
            "td_high_db": "90% interval, to",
        }
        for place, (key, title) in enumerate(titles.items(), 1):
            axes = sheet.plot(place, title, style.warning)
            sheet.numbers(axes, "24-2", with_blind_spot(np.array(values[key])), eye)
            for text in axes.texts:
                text.set(style="italic", color=style.text if key == "td_db" else style.muted)
        sheet.next_row(4 // sheet.across)
        sheet.say(words.predicted_by(values), color=style.muted, fontsize=0.9 * sheet.font)


def draw_series(fields: list[VisualField], eye: str | None, figure: "Figure", style: Style) -> None:
    found = progression_of(fields)
    figure.set_layout_engine("constrained", w_pad=0.15, h_pad=0.12)
    axes = figure.subplot_mosaic([["md", "vfi"], ["points", "criteria"]])
    for column, (name, unit, least) in enumerate((("md", "dB", 3), ("vfi", "%", 10))):
        values, slope, chart = found.series[:, column], found.slopes[column], axes[name]
        chart.plot(found.years, values, "o", color=style.text, markersize=4)
        chart.plot(found.years, values.mean() + slope * (found.years - found.years.mean()), color=style.accent)
        chart.set_title(f"{name.upper()}: {slope:+.2f} {unit} a year, p = {found.p_values[column]:.2g}")
        low, high = chart.get_ylim()
        chart.set(xlabel="Years", ylabel=unit, ylim=(min(low, values.mean() - least), max(high, values.mean() + least)))
    points = axes["points"]
    for (x, y), slope, falls in zip(plots.seen_deg("24-2", eye), found.slopes[2:], found.falling_points, strict=True):
        if np.isfinite(slope):
            look: dict[str, Any] = {"color": style.warning, "weight": "bold"} if falls else {"color": style.muted}
            points.text(x, y, f"{slope:z.1f}", ha="center", va="center", fontsize=0.8 * style.font_size, **look)
    plots.draw_frame(points, "24-2", style.rule)
    points.set_title("dB a year; bold points are falling")
    criteria = axes["criteria"]
    criteria.set_axis_off()
    criteria.set_title("Progression, each at p < 0.05")
    for row, (name, met) in enumerate(found.labels.items()):
        y, colour = 0.86 - 0.12 * row, style.warning if met else style.muted
        criteria.text(0, y, "YES" if met else "no", color=colour, weight="bold")
        criteria.text(0.13, y, CRITERIA[name])
    counted = f"{len(found.years)} fields over {found.years[-1]:.1f} years; {found.left_out} left out."
    criteria.text(0, 0.32, counted, color=style.muted)


def write_pdf(drawing: Drawing, path: Path, progress: Progress) -> None:
    """As a job for a worker."""
    exports.write_pdf(pdf_of(drawing, PAGE_INCHES), path)
