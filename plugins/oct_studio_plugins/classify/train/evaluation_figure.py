"""An evaluation as a page, as a table and as text. The window imports this, so it must stay light."""

import textwrap
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oct_studio.exports import write_pdf
from oct_studio.figures.sheet import Sheet
from oct_studio.figures.style import Style, pdf_of
from oct_studio.formats import tables
from oct_studio_plugins.classify.result import Evaluation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Okabe and Ito's colours. Further curves are dashed.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_HEADINGS = ("Missed", "False alarms", "Accuracy", "AUC", "In age bands", "Sens. at 95%")
_LANDSCAPE_INCHES = (11.69, 6.6)


def _cells(row: dict[str, Any]) -> list[str]:
    def text(key: str, form: str) -> str:
        return "" if row.get(key) is None else format(row[key], form)

    return [
        f"{row['false_negatives']}/{row['glaucoma']}",
        f"{row['false_positives']}/{row['healthy']}",
        text("accuracy", ".1%"),
        text("auc", ".3f"),
        text("auc_within_age_bands", ".3f"),
        text("sensitivity_at_95_specificity", ".0%"),
    ]


def lines(evaluation: Evaluation) -> list[str]:
    table = [["", *_HEADINGS], *([row["method"], *_cells(row)] for row in evaluation.rows)]
    width = max(len(name) for name, *_ in table)
    rows = [(name.ljust(width) + "".join(cell.rjust(14) for cell in cells)).rstrip() for name, *cells in table]
    return [evaluation.about, *rows, *evaluation.notes]


def write(evaluation: Evaluation, path: Path) -> None:
    """A PDF of the page, or a CSV of the rows."""
    if path.suffix.lower() == ".pdf":
        write_pdf(pdf_of(partial(draw, evaluation), _LANDSCAPE_INCHES), path)
    else:
        tables.write_records(evaluation.rows, path)


def draw(evaluation: Evaluation, figure: "Figure", style: Style) -> None:
    figure.text(0.025, 0.955, "Leaving each patient out", weight="bold", size=1.5 * style.font_size, va="center")
    has_forests = any(row["accuracy_sd"] is not None for row in evaluation.rows)
    repeats = f" Each forest was repeated {evaluation.repeats} times." if has_forests else ""
    figure.text(0.025, 0.915, evaluation.about + repeats, color=style.muted, va="center")
    notes = "\n".join(Sheet(figure, style).wrapped(" ".join(evaluation.notes), 0.95 * 72 * figure.get_figwidth(), 0.9))
    figure.text(0.025, 0.015, notes, color=style.warning, va="bottom", size=0.9 * style.font_size)

    roc = figure.add_axes((0.06, 0.17, 0.31, 0.68), xlim=(-0.01, 1), ylim=(0, 1.01), aspect="equal", anchor="N")
    roc.set(xlabel="1 − specificity", ylabel="Sensitivity", title="ROC curves, and each criterion by its number")
    roc.plot((0, 1), (0, 1), color=style.rule, linewidth=0.8)
    table = figure.add_axes((0.4, 0.09, 0.585, 0.79), xlim=(0, 1), ylim=(max(len(evaluation.rows), 18) + 0.5, -1.2))
    table.set_axis_off()
    places = [0.555 + 0.089 * column for column in range(len(_HEADINGS))]
    for x, heading in zip(places, _HEADINGS, strict=True):
        table.text(x, 0.3, textwrap.fill(heading, 8), ha="right", va="bottom", color=style.muted)
    table.axhline(0.45, color=style.rule, linewidth=0.8)
    for number, row in enumerate(evaluation.rows):
        y, weight = number + 1, "bold" if row["method"] == evaluation.best else "normal"
        if curve := evaluation.curves.get(row["method"]):
            line: dict[str, Any] = {
                "color": _COLOURS[number % len(_COLOURS)],
                "linestyle": "-" if number < len(_COLOURS) else "--",
            }
            roc.plot(*curve, **line, linewidth=1.4)
            table.plot((0, 0.03), (y, y), **line, linewidth=2)
        else:
            mark = str(y - len(evaluation.curves))
            point = row["false_positives"] / row["healthy"], 1 - row["false_negatives"] / row["glaucoma"]
            roc.plot(*point, "o", color=style.text, markersize=2.5, clip_on=False)
            roc.annotate(mark, point, (3, -1), textcoords="offset points", va="top", size=0.8 * style.font_size)
            table.text(0.03, y, mark, ha="right", va="center", color=style.muted)
        table.text(0.042, y, row["method"], va="center", weight=weight)
        for x, cell in zip(places, _cells(row), strict=True):
            table.text(x, y, cell, ha="right", va="center", weight=weight)
