"""An eye's answer: whether it is getting worse, where, how fast, and whether its scans and fields agree."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QSizePolicy

from oct_studio.gui import theme
from oct_studio.gui.sheets import show_text
from oct_studio.gui.widgets import button, column, label, plain_tip, row
from oct_studio.measure.progression.verdict import HEADLINES, Level
from oct_studio_plugins.patient.figure import words
from oct_studio_plugins.patient.result import EyeOverview

_PARTS = {
    "progressing": "progressing",
    "possible": "possible",
    "none-found": "none found",
    "cannot-tell": "cannot tell",
}


class HeadlineCard(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("card")
        self.side, self.verdict, self.finding = label(style="heading"), label(), label(wrap=True)
        self.scans, self.fields, self.agreement = label(), label(), label(style="fine")
        self.finding.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.agreement.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._details = ""
        self.details_button = button("", lambda: show_text(self, self.side.text().capitalize(), self._details), "link")
        parts = row(self.scans, self.fields, self.agreement, spacing=12)
        parts.setStretch(2, 1)
        layout = column(
            row(self.side, self.verdict, None, self.details_button, spacing=10), self.finding, parts, spacing=2
        )
        layout.setContentsMargins(10, 5, 8, 6)
        layout.setStretch(1, 1)
        self.setLayout(layout)

    def show_eye(self, side: str | None, overview: EyeOverview | None, problem: str) -> None:
        level: Level = overview.verdict if overview else "cannot-tell"
        mark, colour = theme.VERDICTS[level]
        self.setStyleSheet(f"QFrame#card {{ background: {theme.RAISED}; border-left: 4px solid {colour}; }}")
        self.side.setText(words.EYE_NAMES[side].upper())
        self.verdict.setText(f"{mark} {HEADLINES[level]}")
        self.verdict.setStyleSheet(f"color: {colour}; font-size: 19px; font-weight: bold;")
        self.finding.setText(words.finding(overview) if overview else problem)
        self.finding.setToolTip(plain_tip(overview.why if overview else ""))
        self.agreement.setText(overview.agreement if overview else "")
        self.agreement.setToolTip(plain_tip(self.agreement.text()))
        for part in (self.scans, self.fields, self.details_button):
            part.setVisible(overview is not None)
        if overview:
            calls = (
                ("Scans", overview.structure, overview.structure_why),
                ("Fields", overview.function, overview.function_why),
            )
            for part, (title, call, why) in zip((self.scans, self.fields), calls, strict=True):
                has_any = call != "cannot-tell" or any(getattr(visit, title.lower()) for visit in overview.visits)
                part.setText(f"{title}: {_PARTS[call]}" if has_any else f"No {title.lower()}")
                part.setStyleSheet(f"color: {theme.VERDICTS[call][1]}; font-size: 11px;")
                part.setToolTip(plain_tip(why))
            count = len(overview.cautions)
            self.details_button.setText(f"⚠ {count} caution{'' if count == 1 else 's'}…" if count else "Why…")
            self._details = "\n\n".join([*words.reasons(overview), *words.provenance(overview)])
