"""Windows that only show text."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QWidget

from oct_studio.gui.widgets import button, column, row


def show_text(parent: QWidget, title: str, text: str) -> None:
    dialog = QDialog(parent)
    dialog.setWindowTitle(title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    page = QPlainTextEdit(text, readOnly=True, tabStopDistance=150)
    dialog.setLayout(column(page, row(None, button("Close", dialog.accept)), margin=12))
    dialog.resize(680, 600)
    dialog.show()
