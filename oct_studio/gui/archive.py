"""The dialogs that fetch exams from a DICOM archive and send it a signed report. Only their buttons contact it."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSettings, Qt, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QProgressBar,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from oct_studio import archive
from oct_studio.archive import ArchivedStudy, Fetched, Server
from oct_studio.core.errors import Cancelled, UserError
from oct_studio.core.exam import Exam
from oct_studio.core.parsing import parse_fact
from oct_studio.formats.store import error_log
from oct_studio.gui.background import Background
from oct_studio.gui.widgets import button, column, holding, keeping_room, label, row

#: The title and hint of each text field of `Server`. All but the first are under "More settings".
_FIELDS = {
    "address": ("Archive", "AE title@host:port, as in PACS@pacs.example.org:104"),
    "our_name": ("Our AE title", Server.our_name),
    "listen_port": ("Our port", f"{Server.listen_port}; used only if the archive must call us back"),
    "ca_file": ("Trusted certificates", "A PEM file, if not the system's"),
    "certificate": ("Our certificate", "A PEM file, if the archive asks for one"),
    "key": ("Its private key", "A PEM file"),
}
_CONTENTS = {"OPT": "scan", "OPM": "map", "OPV": "visual field", "DOC": "report"}


def _entry(title: str, hint: str, text: str = "") -> QLineEdit:
    entry = QLineEdit(text, placeholderText=hint)
    entry.setAccessibleName(title)
    return entry


class ArchiveDialog(QDialog):
    """The archive's address, which is remembered, and one request at a time on a thread."""

    def __init__(self, title: str, settings: QSettings, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setMinimumWidth(640)
        self._settings, self._background, self.busy = settings, Background(self), False
        self.entries = {name: _entry(*words, self._stored(name)) for name, words in _FIELDS.items()}
        self.tls = QCheckBox("Encrypt (TLS)")
        self.tls.setChecked(self._stored("tls") == "yes")
        form, more = QFormLayout(), QCheckBox("More settings")
        for name, (name_shown, _) in list(_FIELDS.items())[1:]:
            form.addRow(name_shown, self.entries[name])
        further = holding(form)
        more.toggled.connect(further.setVisible)
        further.hide()
        self.status = label(wrap=True)
        self.body = column(
            row(label("Archive"), self.entries["address"], self.tls, more), further, margin=14, spacing=10
        )
        self.setLayout(self.body)

    def _stored(self, name: str) -> str:
        return str(self._settings.value(f"archive/{name}", ""))

    def _server(self) -> Server:
        given: dict[str, Any] = {name: text for name, entry in self.entries.items() if (text := entry.text().strip())}
        if port := given.get("listen_port"):
            given["listen_port"] = int(port) if port.isdecimal() else 0
        server = Server(given.pop("address", ""), tls=self.tls.isChecked(), **given)
        for name, entry in self.entries.items():
            self._settings.setValue(f"archive/{name}", entry.text().strip())
        self._settings.setValue("archive/tls", "yes" if self.tls.isChecked() else "")
        return server

    def _ask(self, doing: str, work: Callable[[Server], Any], done: Callable[[Any], str]) -> None:
        """`done` gets what `work` returned, and returns what to say."""

        def finish(outcome: Any) -> None:
            self.busy = False
            if isinstance(outcome, Cancelled):
                self.status.setText("Cancelled. The next fetch goes on from here.")
            else:
                self.status.setText(error_log.explain(outcome) if isinstance(outcome, Exception) else done(outcome))
            self._refresh()

        if self.busy:
            return
        try:
            self._background.run(partial(work, self._server()), finish)
            self.busy = True
            self.status.setText(doing)
        except UserError as error:
            self.status.setText(str(error))
        self._refresh()

    def _refresh(self) -> None:
        """Enable what can be done now."""


class FetchDialog(ArchiveDialog):
    #: The folder, once studies have been fetched into it.
    fetched = Signal(object)
    _progressed = Signal(float, str)

    def __init__(self, settings: QSettings, parent: QWidget) -> None:
        super().__init__("Fetch from an archive", settings, parent)
        self._studies: list[ArchivedStudy] = []
        self._cancel = threading.Event()
        self.patient = _entry("Patient code", "Patient code; * is any text")
        self.since, self.until = _entry("From", "From YYYY-MM-DD"), _entry("To", "To YYYY-MM-DD")
        self.search_button = button("Search", self._search)
        self.search_button.setDefault(True)
        self.search_button.setMinimumWidth(90)
        self.table = QTreeWidget()
        self.table.setRootIsDecorated(False)
        self.table.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.table.setAccessibleName("Visits")
        self.table.setHeaderLabels(["Patient", "Name", "Date", "Holds", "Description"])
        self.folder = _entry("Folder", "The study's folder", self._stored("folder"))
        self.bar = QProgressBar(textVisible=False)
        keeping_room(self.bar)
        self.fetch_button, self.close_button = button("Fetch", self._fetch), button("Close", self._stop_or_close)
        self.body.addLayout(row(self.patient, self.since, self.until, self.search_button))
        self.body.addWidget(self.table, 1)
        self.body.addLayout(row(label("Into"), self.folder, button("Choose…", self._choose_folder)))
        self.body.addWidget(self.bar)
        self.body.addLayout(row(self.status, None, self.close_button, self.fetch_button))
        self.status.setMinimumWidth(480)
        self.table.itemSelectionChanged.connect(self._refresh)
        self.folder.textChanged.connect(self._refresh)
        self._progressed.connect(self._show_progress, Qt.ConnectionType.QueuedConnection)
        self.finished.connect(self._cancel.set)
        self.resize(780, 480)
        self._refresh()

    def _refresh(self) -> None:
        self.search_button.setEnabled(not self.busy)
        self.fetch_button.setEnabled(bool(not self.busy and self.table.selectedItems() and self.folder.text().strip()))
        self.close_button.setText("Cancel" if self.busy else "Close")
        self.bar.setVisible(self.busy)

    def _stop_or_close(self) -> None:
        self._cancel.set() if self.busy and self.table.selectedItems() else self.reject()

    def _choose_folder(self) -> None:
        self.folder.setText(
            QFileDialog.getExistingDirectory(self, "Fetch into", self.folder.text()) or self.folder.text()
        )

    def _search(self) -> None:
        patient, days = self.patient.text(), (self.since.text(), self.until.text())
        self.table.clear()
        self._ask(
            "Searching…",
            lambda server: archive.search(server, patient, *(parse_fact("date", day) for day in days)),
            self._show_studies,
        )

    def _show_studies(self, studies: list[ArchivedStudy]) -> str:
        self._studies = studies
        for study in studies:
            holds = ", ".join(words for modality, words in _CONTENTS.items() if modality in study.modalities)
            QTreeWidgetItem(self.table, [study.patient, study.name, study.date or "", holds, study.description])
        for index in range(self.table.columnCount() - 1):
            self.table.resizeColumnToContents(index)
            self.table.setColumnWidth(index, self.table.columnWidth(index) + 20)
        self.table.selectAll()
        return f"Visits found: {len(studies)}." if studies else "The archive has no such visit of an eye."

    def _fetch(self) -> None:
        chosen = [self._studies[self.table.indexOfTopLevelItem(item)] for item in self.table.selectedItems()]
        folder = Path(self.folder.text().strip()).expanduser().absolute()
        self._settings.setValue("archive/folder", str(folder))
        self._cancel.clear()
        self.bar.setValue(0)

        def progress(fraction: float, message: str) -> None:
            if self._cancel.is_set():
                raise Cancelled
            self._progressed.emit(fraction, message)

        def done(fetched: list[Fetched]) -> str:
            if self.isVisible():
                self.accept()
                self.fetched.emit(folder)
            return f"Files fetched: {sum(one.new_files for one in fetched)}."

        self._ask("Fetching…", lambda server: archive.fetch(server, chosen, folder, progress), done)

    def _show_progress(self, fraction: float, message: str) -> None:
        self.bar.setValue(round(100 * fraction))
        self.status.setText(message)


class SendDialog(ArchiveDialog):
    """Says whose report it is, and sends it once."""

    def __init__(self, exam: Exam, pdf: bytes, settings: QSettings, parent: QWidget) -> None:
        super().__init__("Send the report to an archive", settings, parent)
        details = exam.details
        whose = ", ".join(filter(None, (f"patient {details.patient or 'unknown'}", details.eye, details.date)))
        send = partial(self._ask, "Sending…", lambda server: archive.send_report(server, exam, pdf), self._sent)
        self.send_button = button("Send", send)
        self.send_button.setDefault(True)
        self.body.insertWidget(0, label(f"The signed report of {whose}", "title", wrap=True))
        self.body.addWidget(self.status, 1)
        self.body.addLayout(row(None, button("Close", self.reject), self.send_button))

    def _sent(self, study_uid: str) -> str:
        self.send_button.hide()
        return "The archive has filed it."

    def _refresh(self) -> None:
        self.send_button.setEnabled(not self.busy)

    def reject(self) -> None:
        if not self.busy:  # The user must learn whether it was filed.
            super().reject()
