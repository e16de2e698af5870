"""The exams that are a click away: recent files and the simulated clinic."""

from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from oct_studio.gui import demo, theme
from oct_studio.gui.files import Files
from oct_studio.gui.session import Session
from oct_studio.gui.widgets import plain_tip

_PATH = Qt.ItemDataRole.UserRole


class RecentList(QListWidget):
    def __init__(self, session: Session, files: Files) -> None:
        super().__init__()
        self._session, self._files = session, files
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setIconSize(QSize(16, 16))
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.itemClicked.connect(self._open)
        self.itemActivated.connect(self._open)
        files.changed.connect(self.refresh, Qt.ConnectionType.QueuedConnection)
        self.refresh()

    def refresh(self) -> None:
        self.clear()
        self._add("RECENT", "mdi6.file-outline", self._files.recent)
        self._add("SIMULATED CLINIC", "mdi6.flask-outline", demo.paths())

    def _add(self, heading: str, icon_name: str, paths: list[Path]) -> None:
        if paths:
            title = QListWidgetItem(heading, self)
            title.setFlags(Qt.ItemFlag.NoItemFlags)
            font = self.font()
            font.setBold(True)
            font.setPixelSize(11)
            title.setFont(font)
            title.setForeground(self.palette().placeholderText())
        for path in paths:
            name = path.stem if path.parent == demo.folder() else path.name
            item = QListWidgetItem(theme.icon(icon_name, theme.MUTED), name, self)
            item.setData(_PATH, str(path))
            item.setToolTip(plain_tip(str(path)))
            if self._session.document and path == self._session.document.path:
                self.setCurrentItem(item)

    def _open(self, item: QListWidgetItem) -> None:
        if item.data(_PATH):
            self._files.open([Path(item.data(_PATH))])
