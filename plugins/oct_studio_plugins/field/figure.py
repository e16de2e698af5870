"""The printout of a measured and a predicted field."""

import dataclasses
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from oct_studio import exports
from oct_studio.core.exam import Details
from oct_studio.core.field import FieldPattern, VisualField, with_blind_spot
from oct_studio.core.progress import Progress
from oct_studio.figures import field as plots
from oct_studio.figures.printout import Heading, Printout, draw_frame
from oct_studio.figures.sheet import Box, Sheet
from oct_studio.figures.style import A4_INCHES, PAPER, Drawing, Style, pdf_of
from oct_studio.measure.perimetry import analyse, is_reliable
from oct_studio.measure.perimetry.field_normals import REFERENCE_AGE, normal_db
from oct_studio_plugins.field import words
from oct_studio_plugins.field.result import PredictedField

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PAGE_INCHES = A4_INCHES[::-1]
#: The distance between lines, in sizes of the type; and the lines that a row needs to hold the indices and the key.
_LINE, _ROW_LINES = 1.5, 8.2
_PREDICTED = {"td_db": "Predicted total deviation", "td_low_db": "90% interval, from", "td_high_db": "90% interval, to"}


def say(sheet: Sheet, box: Box, text: str, scale: float = 1.0, **look: Any) -> Box:
    """One line. Returns the room under it."""
    sheet.text(box.x, box.y + _LINE / 2 * sheet.size, text, scale, **look)
    return box.inset(top=_LINE * sheet.size)


def _plot(sheet: Sheet, cell: Box, title: str, colour: str = "") -> "Axes":
    middle = Box(cell.x + cell.width / 2, cell.y, 0, 0)
    say(sheet, middle, title, ha="center", color=colour or sheet.style.muted)
    room = cell.inset(top=_LINE * sheet.size, bottom=0.3 * sheet.size)
    width = min(1.7 * room.height, 0.96 * room.width)
    return sheet.axes(Box(middle.x - width / 2, room.y, width, room.height))


def _numbers(
    sheet: Sheet, axes: "Axes", pattern: FieldPattern, values: np.ndarray, eye: str | None, **more: bool
) -> None:
    """Stretched to fill the axes, which leaves room for larger type."""
    width = axes.get_position().width * sheet.box.width
    plots.draw_numbers(axes, pattern, values, eye, sheet.style, min(width / 19.5, 10.5), **more)
    axes.set_aspect("auto")


def body_of(sheet: Sheet, about: Details, title: str, printout: Printout) -> Box:
    """The room inside a printed page's heading and sign-off. The window names the patient itself."""
    if sheet.style is not PAPER:
        return sheet.box.inset(8, 4, 8, 4)
    details = " · ".join(filter(None, ("Age unknown" if about.age is None else f"Age {int(about.age)}", about.date)))
    eye = {"OD": "OD, right eye", "OS": "OS, left eye"}.get(about.eye or "", "Eye unknown")
    return draw_frame(sheet, Heading(about.patient, details, eye, title, about.simulated), {}, printout)


@dataclass(frozen=True)
class FieldSheet:
    """`hints` stand in for the measured and the predicted part where those are absent."""

    about: Details
    measured: VisualField | None
    predicted: PredictedField | None
    hints: tuple[str, str] = ("", "")
    printout: Printout = dataclasses.field(default_factory=Printout)

    def __call__(self, figure: "Figure", style: Style) -> None:
        sheet, record = Sheet(figure, style), self.predicted
        page = body_of(sheet, self.about, "Visual field", self.printout)
        has_numbers, foot = bool(record and not record.note), self.hints[1]
        if record:
            foot = words.prediction(record) if record.note else words.predicted_by(record)
            foot = "\n".join([foot, *words.forecast_lines(record.forecast)])
        rows = 3 if self.measured and has_numbers else 2
        sheet.size = min(sheet.size, page.width / 62)
        lines = 3.6 + sheet.height_of(foot, page.width, 0.9) / (_LINE * sheet.size)
        sheet.size = min(sheet.size, page.height / (_LINE * (lines + rows * _ROW_LINES)))
        height = min((page.height - lines * _LINE * sheet.size) / rows, page.width / (4 if self.measured else 2))
        if self.measured:
            page = self._measured(sheet, page, height, self.measured)
        else:
            page = say(sheet, page, self.hints[0], color=style.muted)
        page = page.inset(top=_LINE / 2 * sheet.size)
        if record and has_numbers:
            page = self._predicted(sheet, page, height, record)
        sheet.paragraph(page, foot, 0.9, color=style.muted)

    def _measured(self, sheet: Sheet, page: Box, height: float, field: VisualField) -> Box:
        """Two rows of this height. Returns the room under them."""
        style, pattern, eye = sheet.style, field.pattern, field.eye or self.about.eye
        page = say(sheet, page, f"MEASURED  {words.title_of(field)}", weight="bold")
        upper, lower = (row.columns([1] * 4) for row in replace(page, height=2 * height).rows([1, 1]))
        if np.isfinite(field.threshold_db).any():
            plots.draw_grey_scale(_plot(sheet, upper[0], "Grey scale"), pattern, field.threshold_db, eye, style)
            _numbers(sheet, _plot(sheet, upper[1], "Threshold, dB"), pattern, field.threshold_db, eye, thresholds=True)
        if (analysis := analyse(field)) is None:
            lack = "Deviations need the patient's age, and nine tenths of the points."
            return say(sheet, page.inset(top=height), lack, color=style.warning)
        deviations = {"Total": (analysis.total_db, analysis.total_p, analysis.total_cluster)}
        if analysis.is_severe:
            notice = "No pattern deviation: the field is severely depressed."
            sheet.paragraph(upper[3].inset(2 * sheet.size, 0.3 * height), notice, color=style.muted)
        else:
            deviations["Pattern"] = analysis.pattern_db, analysis.pattern_p, analysis.pattern_cluster
        for place, (name, (values_db, levels, cluster)) in enumerate(deviations.items(), 2):
            _numbers(sheet, _plot(sheet, upper[place], f"{name} deviation, dB"), pattern, values_db, eye)
            plots.draw_probabilities(_plot(sheet, lower[place], "Probability"), pattern, levels, eye, style, cluster)
        room = lower[0]
        for name, text in words.indices(analysis).items():
            warns = name == "Reliability" and is_reliable(field) is False
            say(sheet, room.inset(left=7.5 * sheet.size), text, color=style.warning if warns else style.text)
            room = say(sheet, room, name, color=style.muted)
        plots.draw_key(
            sheet.axes(Box(room.x, room.bottom - 1.6 * sheet.size, 21 * sheet.size, 1.5 * sheet.size)),
            style,
            0.9 * sheet.size,
        )
        note = f"Clusters are boxed. {words.reference_note(field)}"
        return say(sheet, page.inset(top=2 * height), note, 0.9, color=style.muted)

    def _predicted(self, sheet: Sheet, page: Box, height: float, record: PredictedField) -> Box:
        """One row of this height under a measured field, and else two. Returns the room under them."""
        style, eye, rows = sheet.style, self.about.eye, 1 if self.measured else 2
        say(sheet, replace(page, x=page.right), words.predicted_md(record), ha="right", weight="bold")
        page = say(sheet, page, "PREDICTED from OCT, not measured", weight="bold", color=style.warning)
        grid = replace(page, height=rows * height).rows([1] * rows)
        first, *cells = (cell for row in grid for cell in row.columns([1] * (4 // rows)))
        threshold = with_blind_spot(np.array(record.td_db)) + normal_db("24-2", self.about.age or REFERENCE_AGE)
        title = "Predicted grey scale" if self.about.age else f"Grey scale, as at {REFERENCE_AGE:.0f}"
        plots.draw_grey_scale(_plot(sheet, first, title, style.warning), "24-2", threshold, eye, style)
        for cell, (key, title) in zip(cells, _PREDICTED.items(), strict=True):
            axes = _plot(sheet, cell, title, style.warning)
            _numbers(sheet, axes, "24-2", with_blind_spot(np.array(getattr(record, key))), eye)
            for text in axes.texts:
                text.set(style="italic", color=style.text if key == "td_db" else style.muted)
        return page.inset(top=rows * height)


def write_pdf(drawing: Drawing, path: Path, progress: Progress) -> None:
    """As a job for a worker."""
    exports.write_pdf(pdf_of(drawing, PAGE_INCHES), path)
