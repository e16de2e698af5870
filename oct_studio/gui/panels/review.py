"""The queue of B-scans to look at, and who changed the one that is shown."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QPlainTextEdit, QProgressBar, QWidget

from oct_studio.core.tissues import BOUNDARIES
from oct_studio.gui import reviewing
from oct_studio.gui.session import Session
from oct_studio.gui.widgets import LazyPanel, button, column, label, row

_LISTED = 50


class ProposalButtons(QWidget):
    """They show only while a preview awaits the user's word."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.apply_button = button("Apply (Enter)", session.accept_proposal, "primary")
        self.setLayout(row(self.apply_button, button("Discard (Esc)", lambda: session.propose(None))))
        self.hide()
        session.proposed.connect(lambda: self.setVisible(session.proposal is not None))


class ReviewPanel(LazyPanel):
    """`body` is its column, to which the panels of plugins that help with correcting are added."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.count, self._order = label(), label(style="heading")
        self._done = QProgressBar(textVisible=False)
        self.queue = QListWidget()
        self.queue.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.queue.setFixedHeight(104)
        self.queue.itemClicked.connect(self._go_to)
        self.accept_button = button("Accept, go on (C)", lambda: reviewing.go_on(session, True))
        buttons = row(self.accept_button, button("Skip (Q)", lambda: reviewing.go_on(session, False)))
        self.log = QPlainTextEdit(readOnly=True, placeholderText="No one has changed this B-scan.")
        self.log.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.log.setFixedHeight(84)
        changes = label("CHANGES TO THIS B-SCAN", "heading")
        self.body = column(self.count, self._done, self._order, self.queue, buttons)
        self._proposal = ProposalButtons(session)
        self.apply_button = self._proposal.apply_button
        self.setLayout(column(self.body, self._proposal, changes, self.log))
        for signal in (session.replaced, session.edited, session.display.events.compared):
            signal.connect(self.outdate)
        session.moved.connect(self._show_bscan)

    def refresh(self) -> None:
        labels, comparing = self._session.labels, bool(self._session.compared)
        done, total = (int(labels.reviewed.sum()), len(labels.reviewed)) if labels else (0, 1)
        self.count.setText(f"{done} of {total} B-scans reviewed" if labels else "There are no labels yet.")
        self._done.setRange(0, total)
        self._done.setValue(done)
        self.accept_button.setEnabled(labels is not None)
        self._order.setText("MOST DISPUTED FIRST" if comparing else "LEAST CERTAIN FIRST")
        self.queue.clear()
        for bscan, ascan, score in reviewing.queue(self._session)[:_LISTED]:
            item = QListWidgetItem(
                f"B-scan {bscan + 1}\t{reviewing.describe(self._session, bscan, ascan, score)}", self.queue
            )
            item.setData(Qt.ItemDataRole.UserRole, (bscan, ascan))
        self._show_bscan()

    def _go_to(self, item: QListWidgetItem) -> None:
        self._session.queue_at, ascan = item.data(Qt.ItemDataRole.UserRole)
        self._session.go_to(self._session.queue_at, ascan)

    def _show_bscan(self) -> None:
        if not self.isVisible():
            return
        labels, bscan, titles = self._session.labels, self._session.bscan, list(BOUNDARIES.values())
        listed = [self.queue.item(i).data(Qt.ItemDataRole.UserRole)[0] for i in range(self.queue.count())]
        self.queue.setCurrentRow(listed.index(bscan) if bscan in listed else -1)
        lines = []
        for change in reversed(labels.log.get(bscan, ()) if labels else ()):
            detail = change.reason or ", ".join(title for i, title in enumerate(titles) if i in change.surfaces)
            what = f"{change.what}: {detail}" if detail else change.what
            lines.append(f"{change.local_time}  {change.who}\n    {what}")
        self.log.setPlainText("\n".join(lines))
