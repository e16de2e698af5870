"""What every printed report has round its body: the heading, notes, a comment, the sign-off and the footer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from oct_studio import __version__
from oct_studio.core.errors import UserError
from oct_studio.figures.fonts import check_printable
from oct_studio.figures.sheet import Box, Sheet

#: The most letters of a comment and of a name, and the most lines of a comment.
LONGEST_COMMENT, LONGEST_NAME, MOST_COMMENT_LINES = 800, 80, 10
_MARGIN = 30
#: Notes are set in the largest of these sizes at which they take no more than this share of the page.
_NOTE_SCALES, _NOTES_SHARE = (0.85, 0.75, 0.65), 0.3


@dataclass(frozen=True)
class Printout:
    """What a user adds to one report. It goes on the page and is kept nowhere else.

    A plugin's parameters extend this to get the flags `--comment`, `--signed-by` and `--patient-name`.
    """

    comment: str = field(default="", metadata={"help": "printed above the sign-off", "window": False})
    signed_by: str = field(default="", metadata={"help": "who signs the report; the time is added", "window": False})
    patient_name: str = field(
        default="", repr=False, metadata={"help": "printed, and never stored", "window": False, "private": True}
    )

    def __post_init__(self) -> None:
        if len(self.comment) > LONGEST_COMMENT or len(self.comment.splitlines()) > MOST_COMMENT_LINES:
            raise UserError(f"A comment may have {LONGEST_COMMENT} letters, in up to {MOST_COMMENT_LINES} lines.")
        if max(len(self.signed_by), len(self.patient_name)) > LONGEST_NAME:
            raise UserError(f"A name may have {LONGEST_NAME} letters.")
        check_printable(self.comment + self.signed_by + self.patient_name)


@dataclass(frozen=True)
class Heading:
    """The top of a report.

    Attributes:
        patient: The patient's code, if it is known.
        details: A line under it, such as the age, date and device.
        title: At the right, such as the eye.
        subtitle: The kind of report.
        simulated: Whether any of its data is simulated.
    """

    patient: str | None
    details: str
    title: str
    subtitle: str
    simulated: bool = False


def draw_frame(sheet: Sheet, heading: Heading, notes: Mapping[str, str], printout: Printout) -> Box:
    """Draw all of a report but its body. No text is cut short: the body gets the room that is left.

    Args:
        sheet: A whole page.
        heading: Its top.
        notes: Paragraphs at its foot, by their short titles. Empty ones are left out.
        printout: What the user added. A sign-off gets the present time.

    Returns:
        The room for the body.
    """
    page, muted = sheet.box.inset(_MARGIN, 24, _MARGIN, 20), sheet.style.muted
    sheet.text(page.x, page.bottom, "For research use only. Not a diagnosis.", 0.8, color=muted)
    sheet.text(page.right, page.bottom, f"OCT Studio {__version__}", 0.8, ha="right", color=muted)
    body = _draw_heading(sheet, page.inset(bottom=8), heading, " ".join(printout.patient_name.split()))
    return _draw_notes(sheet, _draw_signoff(sheet, body, printout), notes)


def _draw_heading(sheet: Sheet, page: Box, heading: Heading, name: str) -> Box:
    style = sheet.style
    sheet.text(page.right, page.y + 7, heading.title, 1.7, weight="bold", ha="right", color=style.accent)
    sheet.text(page.right, page.y + 23, heading.subtitle, 1.1, ha="right", color=style.muted)
    right = page.right - sheet.width_of(heading.title, 1.7, bold=True) - 12
    if heading.simulated:
        badge = Box(right - 62, page.y, 62, 14)
        sheet.fill(badge, style.warning)
        sheet.text(badge.x + 31, badge.y + 7, "SIMULATED", ha="center", weight="bold", color=style.background)
        right = badge.x - 8
    who = name or heading.patient or "Patient unknown"
    scale = min(1.7, (right - page.x) / sheet.width_of(who, bold=True))
    sheet.text(page.x, page.y + 7, who, scale, weight="bold")
    details = f"{heading.patient} · {heading.details}" if name and heading.patient else heading.details
    under = sheet.paragraph(page.inset(top=18, right=sheet.width_of(heading.subtitle, 1.1) + 12), details)
    sheet.fill(Box(page.x, under.y + 4, page.width, 1.2), style.text)
    return page.inset(top=under.y + 13 - page.y)


def _draw_signoff(sheet: Sheet, box: Box, printout: Printout) -> Box:
    """The comment beside the sign-off. Without a name there is a line to sign on. Returns the room above."""
    comment, signer = printout.comment.strip(), printout.signed_by.strip()
    left, right = box.columns([2.3, 1], 14)
    signed = f"{signer}\n{datetime.now().astimezone():%Y-%m-%d %H:%M (UTC%z)}" if signer else ""
    height = 17 + max(sheet.height_of(comment, left.width - 8), sheet.height_of(signed, right.width - 8), 14)
    top = box.bottom - height
    for column, title, text in (
        (left, "Comment", comment),
        (right, "Signed off by" if signer else "Signature", signed),
    ):
        frame = Box(column.x, top, column.width, height)
        sheet.fill(frame, "none", sheet.style.rule)
        sheet.text(frame.x + 4, top + 7, title, 0.85, weight="bold", color=sheet.style.muted)
        sheet.paragraph(frame.inset(4, 13, 4), text)
    return box.inset(bottom=height + 4)


def _draw_notes(sheet: Sheet, box: Box, notes: Mapping[str, str]) -> Box:
    """Returns the room above them."""
    notes = {title: text for title, text in notes.items() if text}
    for scale in _NOTE_SCALES:
        indent = max((sheet.width_of(title, scale, bold=True) for title in notes), default=0) + 8
        heights = [sheet.height_of(text, box.width - indent, scale) + 2 for text in notes.values()]
        if sum(heights) <= _NOTES_SHARE * sheet.box.height:
            break
    y = box.bottom - sum(heights)
    if notes:
        sheet.rule(box, y - 4)
    for (title, text), height in zip(notes.items(), heights, strict=True):
        line = Box(box.x, y, box.width, height)
        sheet.paragraph(line, title, scale, weight="bold")
        sheet.paragraph(line.inset(left=indent), text, scale)
        y += height
    return box.inset(bottom=sum(heights) + 8)
