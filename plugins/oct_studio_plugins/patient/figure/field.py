"""One field of a series, as a click on its point shows it."""

from typing import TYPE_CHECKING

from oct_studio.core.errors import UserError
from oct_studio.figures import field as plots
from oct_studio.figures.field_series import draw_events, draw_events_key, thresholds_db
from oct_studio.figures.sheet import Box, Sheet
from oct_studio.figures.style import Style
from oct_studio.measure.progression.wording import signed
from oct_studio_plugins.patient.result import VisitField

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_field(one: VisitField, eye: str | None, title: str, figure: "Figure", style: Style) -> None:
    if (test := one.analysis) is None:
        raise UserError(f"This field cannot be scored. {one.left_out}.")
    sheet, field = Sheet(figure, style), test.field
    page, pattern = sheet.box.inset(12, 8, 12, 6), field.pattern
    indices = [f"MD {signed(test.md_db)} dB", f"PSD {test.psd_db:.1f} dB"]
    indices += [f"VFI {test.vfi:.0f}%", f"Hemifield test: {test.hemifield}"] if test.vfi is not None else []
    rates = {"false positives": field.false_positives, "false negatives": field.false_negatives}
    rates["fixation losses"] = field.fixation_losses
    reliability = ", ".join(f"{name} {rate:.0%}" for name, rate in rates.items() if rate is not None)
    page = sheet.paragraph(page, f"{title} · {pattern}      {'   '.join(indices)}", 1.1, weight="bold")
    notes = [f"{reliability.capitalize() or 'Reliability is not known'}.", f"From {one.test.name}."]
    notes.append("The indices are worked out here, and may differ from the perimeter's.")
    page = sheet.paragraph(page, " ".join(notes), color=style.muted)
    if one.left_out:
        page = sheet.paragraph(page, f"Not in the verdict: {one.left_out.lower()}.", color=style.warning)
    boxes = [box for line in page.inset(top=8, bottom=18).rows([1, 1], 8) for box in line.columns([1, 1, 1], 16)]
    titles = "Thresholds, dB", "Total deviation, dB", "Total deviation", "Grey scale", "Against the baselines"
    numbers, total, total_p, grey, events = (sheet.titled(box, name) for box, name in zip(boxes, titles, strict=False))
    plots.draw_numbers(sheet.axes(numbers), pattern, field.threshold_db, eye, style, thresholds=True)
    plots.draw_numbers(sheet.axes(total), pattern, test.total_db, eye, style)
    plots.draw_probabilities(sheet.axes(total_p), pattern, test.total_p, eye, style)
    plots.draw_grey_scale(sheet.axes(grey), pattern, thresholds_db(test), eye, style)
    last = sheet.titled(boxes[-1], "Pattern deviation")
    if test.is_severe:
        sheet.paragraph(last, "Not shown: the loss is too deep for it to mean anything.", color=style.muted)
    else:
        plots.draw_probabilities(sheet.axes(last), pattern, test.pattern_p, eye, style)
    plots.draw_key(sheet.axes(Box(last.x, page.bottom - 14, last.width, 14)), style, 0.85 * sheet.size)
    if one.events is None:
        sheet.paragraph(events, "Not compared." if one.left_out else "This is a baseline.", color=style.muted)
    else:
        draw_events(sheet.axes(events), one.events, eye, style, 9)
        draw_events_key(sheet, Box(page.x, page.bottom - 14, page.width, 14))
