"""What is known of the open exam, and how."""

from collections.abc import Callable

from PySide6.QtWidgets import QComboBox, QGridLayout, QSizePolicy, QWidget

from oct_studio.core.facts import facts_of, origins_of
from oct_studio.gui.facts_dialog import TITLES, fact_text, lacking, relevant
from oct_studio.gui.session import Session
from oct_studio.gui.widgets import button, column, label


class ExamPanel(QWidget):
    def __init__(self, session: Session, edit_details: Callable[[], None]) -> None:
        super().__init__()
        self._session = session
        self._name, self._about = label(wrap=True), label(style="muted", wrap=True)
        self._name.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._notes = label(style="caution", wrap=True)
        self.scans = QComboBox()
        self.scans.activated.connect(session.show_scan)
        table = QGridLayout()
        table.setVerticalSpacing(3)
        table.setHorizontalSpacing(8)
        table.setColumnStretch(1, 1)
        self.rows = {}
        for place, (name, title) in enumerate(TITLES.items()):
            short = title.removesuffix(" code").replace("Axial length", "Length")
            self.rows[name] = label(short, "muted"), label(), label(style="warning"), label(style="muted")
            self.rows[name][1].setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
            for part, cell in zip(self.rows[name], (0, 1, 1, 2), strict=True):
                table.addWidget(part, place, cell)
        self._edit = button("Edit details…", edit_details)
        self.setLayout(column(self._name, self._about, self.scans, table, self._notes, self._edit))
        session.replaced.connect(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        document, scan = self._session.document, self._session.scan
        self.setVisible(document is not None)
        if document is None:
            return
        exam = document.exam
        facts, origins, missing = facts_of(exam), origins_of(exam), lacking(exam)
        self._name.setText(document.path.name)
        self._notes.setText(" ".join(exam.details.notes))
        self._notes.setVisible(bool(exam.details.notes))
        shape = scan.shape if scan else exam.maps[0].values.shape
        kind = (
            " and ".join(dict.fromkeys([scan.geometry.pattern, *["circle"] * bool(scan.geometry.circles)]))
            if scan
            else "map"
        )
        self._about.setText("\n".join(filter(None, [f"{kind.capitalize()}, {' × '.join(map(str, shape))}"])))
        self.scans.clear()
        self.scans.addItems(
            [f"Scan {i + 1}: {s.geometry.pattern}, {s.shape[0]} B-scans" for i, s in enumerate(exam.scans)]
        )
        self.scans.setCurrentIndex(self._session.scan_index)
        self.scans.setVisible(len(exam.scans) > 1)
        shown = [*relevant(exam, facts.pattern), "bscan_um"]
        for name, (title, value, unknown, origin) in self.rows.items():
            known = name in shown and name in facts.known
            value.setText(fact_text(name, getattr(facts, name)).split(" (")[0])
            unknown.setText("unknown")
            origin.setText("" if exam.details.simulated else origins.get(name, ""))
            for part, visible in (
                (title, known or name in missing),
                (value, known),
                (unknown, name in missing),
                (origin, known),
            ):
                part.setVisible(visible)
