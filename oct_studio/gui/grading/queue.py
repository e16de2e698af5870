"""One person's exams in a study, in the place of the worklist."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from oct_studio.gui import theme
from oct_studio.gui.grading.desk import Desk
from oct_studio.gui.widgets import button, column, icon_button, label, plain_tip, row

_ICONS = {
    "To do": ("mdi6.circle-outline", theme.MUTED),
    "Started": ("mdi6.circle-half-full", theme.WARNING),
    "Signed off": ("mdi6.check-circle", theme.CURSOR),
    "Unreadable": ("mdi6.alert", theme.DANGER),
}


class QueuePanel(QWidget):
    def __init__(self, desk: Desk, show_results: Callable[[], object]) -> None:
        super().__init__()
        self._desk = desk
        self.title, self.count = label(style="title", wrap=True), label(style="muted", wrap=True)
        self.exams = QListWidget()
        self.exams.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.exams.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.exams.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.exams.itemClicked.connect(lambda item: desk.open(item.text()))
        self.next_button = button("Next exam (N)", desk.open_next)
        again = icon_button("mdi6.refresh", "Look for new exams and disputes", desk.refresh)
        top = row(label("STUDY", "heading"), None, again, icon_button("mdi6.close", "Close the study", desk.leave))
        results = button("Progress and agreement", show_results)
        self.setLayout(column(top, self.title, self.count, self.next_button, self.exams, results))
        desk.changed.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        desk, queue = self._desk, self._desk.queue
        self.setVisible(desk.folder is not None)
        self.next_button.setVisible(bool(desk.who))
        if queue is None:
            self.count.setText("Reading the study…")
            return
        self.title.setText(queue.study.protocol.name)
        done = sum(task.status == "Signed off" for task in queue.tasks)
        noun = "disputed exams" if desk.who in queue.study.team.adjudicators else "exams"
        self.count.setText(f"{desk.who}: {done} of {len(queue.tasks)} {noun} signed off" if desk.who else "")
        self.exams.clear()
        icons = {status: theme.icon(*look) for status, look in _ICONS.items()}
        for task in queue.tasks:
            item = QListWidgetItem(icons[task.status], task.exam, self.exams)
            item.setToolTip(plain_tip(f"{task.exam}: {task.status}"))
            if desk.is_open(task):
                self.exams.setCurrentItem(item)
