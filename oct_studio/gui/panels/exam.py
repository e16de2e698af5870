"""What is known of the open exam and how it came to be known, the scan's quality, and what was assumed."""

from collections.abc import Callable

from PySide6.QtWidgets import QComboBox, QGridLayout, QSizePolicy, QWidget

from oct_studio.core.exam import Scan
from oct_studio.core.facts import facts_of, origins_of
from oct_studio.gui.analysis import ExamAnalysis
from oct_studio.gui.facts_dialog import TIPS, TITLES, fact_text, lacking, relevant
from oct_studio.gui.session import Session
from oct_studio.gui.widgets import button, column, label

_ORIGINS = "Whether the value was read from the file, typed by someone, or assumed"
_QUALITY = "From 0 to 100: the worst of signal, centring, clipping, blinks and motion. Below 40, nothing is measured"


def _kind(scan: Scan) -> str:
    geometry = scan.geometry
    if geometry.lines and geometry.circles:
        return f"{geometry.pattern.capitalize()} and circle"
    return geometry.pattern.capitalize()


class ExamPanel(QWidget):
    def __init__(self, session: Session, analysis: ExamAnalysis, edit_details: Callable[[], None]) -> None:
        super().__init__()
        self._session, self._analysis = session, analysis
        self._name, self._about = label(wrap=True), label(style="muted", wrap=True)
        self._name.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.scans = QComboBox()
        self.scans.setAccessibleName("Scan")
        self.scans.activated.connect(session.show_scan)
        table = QGridLayout()
        table.setVerticalSpacing(3)
        table.setHorizontalSpacing(8)
        table.setColumnStretch(1, 1)
        self.rows = {}
        for place, (name, title) in enumerate(TITLES.items()):
            parts = self.rows[name] = (
                label(title.split(", ")[0], "muted"),
                label(),
                label("unknown", "warning"),
                label(style="muted"),
            )
            parts[0].setToolTip(TIPS.get(name, ""))
            parts[1].setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
            parts[3].setToolTip(_ORIGINS)
            for part, cell in zip(parts, (0, 1, 1, 2), strict=True):
                table.addWidget(part, place, cell)
        self.quality, self.notes = label(wrap=True), label(style="caution", wrap=True)
        self.quality.setToolTip(_QUALITY)
        self.setLayout(column(self._name, self._about, self.scans, table, button("Edit details…", edit_details)))
        #: These come and go with the numbers, so they stand apart, below every button.
        self.remarks = column(self.quality, self.notes)
        session.replaced.connect(self.refresh)
        analysis.updated.connect(self._show_remarks)
        self.refresh()

    def refresh(self) -> None:
        document, scan = self._session.document, self._session.scan
        self.setHidden(document is None)
        if document is None:
            return
        exam = document.exam
        facts, origins, missing = facts_of(exam), origins_of(exam), lacking(exam)
        self._name.setText(document.path.name)
        shape = scan.shape if scan else exam.maps[0].values.shape
        self._about.setText(f"{_kind(scan) if scan else 'Map'}, {' × '.join(map(str, shape))}")
        self.scans.clear()
        self.scans.addItems([f"Scan {number}: {_kind(one).lower()}" for number, one in enumerate(exam.scans, 1)])
        self.scans.setCurrentIndex(self._session.scan_index)
        self.scans.setVisible(len(exam.scans) > 1)
        shown = [*relevant(exam, facts.pattern), "bscan_um"]
        for name, (title, value, unknown, origin) in self.rows.items():
            is_known, is_missing = name in shown and name in facts.known, name in missing
            value.setText(
                " ".join([fact_text(name, getattr(facts, name)).split(" (")[0], *TITLES[name].split(", ")[1:]])
            )
            origin.setText("" if exam.details.simulated else origins.get(name, ""))
            title.setVisible(is_known or is_missing)
            unknown.setVisible(is_missing)
            for part in (value, origin):
                part.setVisible(is_known)

    def _show_remarks(self) -> None:
        exam, workup = self._session.exam, self._analysis.result.workup
        scores, notes = [], list(exam.details.notes if exam else ())
        if workup and (quality := workup.quality):
            scores.append(f"Scan quality: {quality.score} of 100, {quality.grade}")
            notes += [f"{reason}." for reason in quality.reasons]
        if exam and exam.details.device_quality is not None:
            scale = f" ({exam.details.device_quality_scale})" if exam.details.device_quality_scale else ""
            scores.append(f"The device's own: {exam.details.device_quality:g}{scale}")
        for words, lines in ((self.quality, scores), (self.notes, [*notes, *(workup.assumptions if workup else ())])):
            words.setText("\n".join(lines))
            words.setVisible(bool(lines))
