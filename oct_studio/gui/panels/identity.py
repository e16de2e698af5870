"""Whose eye is open. It stands at the top of the window, above every page."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSizePolicy, QWidget

from oct_studio.gui.facts_dialog import fact_text
from oct_studio.gui.session import Session
from oct_studio.gui.widgets import ElidedLabel, label, row

_NAME_PX = 170


class IdentityBar(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._patient = session, ""
        self.who, self.about = label(style="title"), ElidedLabel("muted")
        self.badge = label("SIMULATED EYE", "badge")
        self.badge.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        layout = row(self.who, self.badge, self.about, spacing=12)
        layout.setContentsMargins(6, 0, 6, 0)
        layout.setStretchFactor(self.about, 1)
        self.setLayout(layout)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        session.replaced.connect(self.refresh)
        self.refresh()

    def show_patient(self, title: str) -> None:
        """Whom to name while no exam is open."""
        self._patient = title
        self.refresh()

    def _shortened(self, name: str) -> str:
        """A long name must not push the eye out of sight."""
        return self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, _NAME_PX)

    def refresh(self) -> None:
        document = self._session.document
        self.badge.setVisible(document is not None and document.exam.details.simulated)
        who, about = [self._shortened(self._patient or "OCT Studio")], []
        if document:
            details = document.exam.details
            eye = fact_text("eye", details.eye).replace(" (", " eye (") if details.eye else "Eye unknown"
            who = [self._shortened(details.patient or document.path.name), eye]
            about = [None if details.age is None else f"Age {int(details.age)}", details.date, details.device]
        self.who.setText("  ·  ".join(who))
        self.about.setText("  ·  ".join(filter(None, about)))
