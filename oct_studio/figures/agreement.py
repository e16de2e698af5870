"""Two raters' agreement on paper, and its Bland-Altman plots."""

import io
from typing import TYPE_CHECKING

import numpy as np

from oct_studio import __version__
from oct_studio.figures.sheet import Box, Sheet
from oct_studio.figures.style import A4_INCHES, PAPER, Style
from oct_studio.measure.grading.agreement import Measurement, StudyAgreement

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MARGIN, _LINES_A_PAGE, _PLOTS_A_PAGE = 40, 44, (4, 2)


def bland_altman(axes: "Axes", style: Style, agreement: StudyAgreement, measurement: Measurement) -> None:
    first, second = np.array(measurement.pairs, float).T
    axes.axhline(0, color=style.rule, linewidth=0.8)
    axes.plot((first + second) / 2, first - second, "o", color=style.accent, markersize=4, alpha=0.75)
    if limits := measurement.limits:
        lines = {"Bias": limits.bias} | (
            {"Lower": limits.low, "Upper": limits.high} if limits.high > limits.low else {}
        )
        for name, value in lines.items():
            axes.axhline(value, color=style.muted, linewidth=1, linestyle="-" if name == "Bias" else "--")
            axes.text(1.01, value, f"{name}\n{value:+.3g}", transform=axes.get_yaxis_transform(), va="center")
    axes.margins(0.08, 0.12)
    axes.set(xlabel="Mean of the two", ylabel=f"{agreement.first} less {agreement.second}")
    axes.set_title(measurement.name, wrap=True)


def _start(figure: "Figure", agreement: StudyAgreement) -> tuple[Sheet, Box]:
    sheet = Sheet(figure, PAPER)
    box = sheet.box.inset(*[_MARGIN] * 4)
    box = sheet.paragraph(box, f"Agreement of {agreement.first} and {agreement.second}", 1.9, weight="bold")
    about = f"{agreement.study}, protocol version {agreement.protocol_version}. Exams: {agreement.exams}."
    sheet.text(box.x, sheet.box.bottom - 24, f"OCT Studio {__version__}. For research use only.", color=PAPER.muted)
    return sheet, sheet.paragraph(box, about, 1.1, color=PAPER.muted).inset(top=12)


def _draw_table(figure: "Figure", agreement: StudyAgreement, lines: list[tuple[str, ...]]) -> None:
    sheet, box = _start(figure, agreement)
    for number, cells in enumerate([agreement.headings, *lines]):
        for place, words in zip(box.columns((40, 5, 30, 27), 6), cells, strict=True):
            text = "".join(sheet.wrapped(words, place.width, most=1))
            sheet.text(place.x, box.y + 7, text, weight="normal" if number else "bold")
        sheet.rule(box, box.y + 14)
        box = box.inset(top=14)
    notes = agreement.notes
    notes = notes if len(notes) <= 5 else [*notes[:4], f"{len(notes) - 4} more exams were left out."]
    sheet.paragraph(box.inset(top=8), "\n".join(notes), color=PAPER.muted)


def _draw_plots(figure: "Figure", agreement: StudyAgreement, measurements: list[Measurement]) -> None:
    _start(figure, agreement)
    grid = figure.add_gridspec(*_PLOTS_A_PAGE, left=0.11, right=0.9, top=0.87, bottom=0.08, wspace=0.55, hspace=0.45)
    for number, measurement in enumerate(measurements):
        bland_altman(figure.add_subplot(grid[number]), PAPER, agreement, measurement)


def pdf(agreement: StudyAgreement) -> bytes:
    """The table, and then a plot for each measurement, on A4 pages."""
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    file, lines, plots = io.BytesIO(), agreement.table(), int(np.prod(_PLOTS_A_PAGE))
    metadata = {"Creator": f"OCT Studio {__version__}", "CreationDate": None}
    with PAPER.applied(), PdfPages(file, metadata=metadata) as pages:
        for start in range(0, max(len(lines), 1), _LINES_A_PAGE):
            _draw_table(figure := Figure(A4_INCHES), agreement, lines[start : start + _LINES_A_PAGE])
            pages.savefig(figure)
        for start in range(0, len(agreement.measurements), plots):
            _draw_plots(figure := Figure(A4_INCHES), agreement, agreement.measurements[start : start + plots])
            pages.savefig(figure)
    return file.getvalue()
