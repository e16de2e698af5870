"""Help > Check this computer: the report of `oct-studio doctor`, line by line as it comes."""

import sys

from PySide6.QtCore import QProcess, QProcessEnvironment
from PySide6.QtGui import QFontDatabase, QGuiApplication, QTextCursor
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QPlainTextEdit, QVBoxLayout, QWidget

from oct_studio.gui.widgets import label

#: The child finds the same code as this process, also in a checkout that is not installed.
_START = "import sys; sys.path[:0] = sys.argv[1:]; from oct_studio.cli import main; sys.exit(main(['doctor']))"


class DoctorDialog(QDialog):
    """The checks run in a process of their own, which ends when the dialog closes."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Check this computer")
        self.resize(860, 440)
        self.status = label("Running each model on a simulated eye…", wrap=True)
        self.report = QPlainTextEdit(readOnly=True)
        self.report.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        copy = buttons.addButton("Copy", QDialogButtonBox.ButtonRole.ActionRole)
        copy.clicked.connect(lambda: QGuiApplication.clipboard().setText(self.report.toPlainText()))
        buttons.rejected.connect(self.reject)
        layout = QVBoxLayout(self)
        for part in (self.status, self.report, buttons):
            layout.addWidget(part)

        self.process = QProcess(self)
        environment = QProcessEnvironment.systemEnvironment()
        environment.insert("PYTHONIOENCODING", "utf-8")
        self.process.setProcessEnvironment(environment)
        self.process.readyReadStandardOutput.connect(self._show_more)
        self.process.finished.connect(lambda: self.status.setText("Done. The report holds no patient data."))
        self.finished.connect(self._stop)
        self.process.start(sys.executable, ["-c", _START, *sys.path])

    def _show_more(self) -> None:
        while self.process.canReadLine():
            self.report.moveCursor(QTextCursor.MoveOperation.End)
            self.report.insertPlainText(str(self.process.readLine().data(), "utf-8"))

    def _stop(self) -> None:
        self.process.kill()
        self.process.waitForFinished()
