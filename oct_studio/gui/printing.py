"""What every report's panel shares: the form for a comment and a sign-off, and printing."""

from dataclasses import asdict
from typing import Any

from PySide6.QtCore import QRect, Qt, QTimer, Signal
from PySide6.QtGui import QImage, QPageLayout, QPageSize, QPainter
from PySide6.QtPrintSupport import QPrintDialog, QPrinter
from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QWidget

from oct_studio.core.errors import UserError
from oct_studio.figures.printout import LONGEST_NAME, Printout
from oct_studio.figures.style import A4_INCHES, Drawing, pixels_of
from oct_studio.gui.widgets import column, label

_PRINT_DPI = 300
_TYPING_PAUSE_MS = 400


class PrintoutForm(QWidget):
    """Entries for a `Printout`. Call `clear` whenever another patient is shown, so that nothing carries over."""

    #: After a pause in typing.
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.patient_name = QLineEdit(placeholderText="Printed, and never stored", maxLength=LONGEST_NAME)
        self.comment = QPlainTextEdit(tabChangesFocus=True)
        self.comment.setFixedHeight(5 * self.fontMetrics().lineSpacing())
        self.signed_by = QLineEdit(placeholderText="Your name; the time is added", maxLength=LONGEST_NAME)
        pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        pause.timeout.connect(self.changed)
        layout = column(spacing=4)
        entries = {"Patient's name": self.patient_name, "Comment": self.comment, "Signed off by": self.signed_by}
        for title, entry in entries.items():
            entry.setAccessibleName(title)
            entry.textChanged.connect(lambda: pause.start())  # type: ignore[attr-defined]
            layout.addWidget(label(title, "muted"))
            layout.addWidget(entry)
        self.setLayout(layout)

    @property
    def printout(self) -> Printout:
        """Raises `UserError` if the comment is too long."""
        return Printout(self.comment.toPlainText(), self.signed_by.text(), self.patient_name.text())

    @property
    def values(self) -> dict[str, Any]:
        """The printout, as a plugin's options."""
        return asdict(self.printout)

    def clear(self) -> None:
        self.patient_name.setText("")  # Unlike `clear`, this forgets what Undo would bring back.
        self.comment.setPlainText("")
        self.signed_by.setText("")


def print_page(parent: QWidget, draw: Drawing | list[Drawing], inches: tuple[float, float] = A4_INCHES) -> bool:
    """Ask for a printer, and print each drawing as large as fits its paper.

    Args:
        parent: The widget that the dialog belongs to.
        draw: What `pdf_of` would be given.
        inches: The drawing's width and height.

    Returns:
        Whether it was sent, and not cancelled.
    """
    printer = QPrinter(QPrinter.PrinterMode.HighResolution)
    printer.setDocName("OCT Studio report")  # Print queues keep this, so it names no patient.
    if not printer.isValid():
        printer.setPageSize(QPageSize(QPageSize.PageSizeId.A4))
    if inches[0] > inches[1]:
        printer.setPageOrientation(QPageLayout.Orientation.Landscape)
    if not QPrintDialog(printer, parent).exec():
        return False
    painter = QPainter()
    if not painter.begin(printer):
        raise UserError("The printer could not be started.")
    for number, page in enumerate(draw if isinstance(draw, list) else [draw]):
        if number:
            printer.newPage()
        pixels, paper = pixels_of(page, inches, _PRINT_DPI), painter.viewport()
        image = QImage(pixels.data, pixels.shape[1], pixels.shape[0], QImage.Format.Format_RGBX8888)
        size = image.size().scaled(paper.size(), Qt.AspectRatioMode.KeepAspectRatio)
        painter.drawImage(QRect((paper.width() - size.width()) // 2, 0, size.width(), size.height()), image)
    return painter.end()
