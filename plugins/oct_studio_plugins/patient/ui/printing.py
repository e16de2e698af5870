"""The dialog that saves or prints the report of both eyes."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from oct_studio.exports import write_pdf
from oct_studio.gui.background import wait_for
from oct_studio.gui.printing import PrintoutForm, print_page
from oct_studio.gui.widgets import button, column, label, row
from oct_studio.plugin.host import Host
from oct_studio_plugins.patient.figure.sheets import pages_of, pdf_of_eyes
from oct_studio_plugins.patient.result import EyeOverview


class PrintDialog(QDialog):
    """What is typed here goes on the printout, and is kept nowhere else."""

    def __init__(self, host: Host, eyes: list[EyeOverview], parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("The patient's report")
        self._host, self._eyes = host, eyes
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.form = PrintoutForm()
        self.save_button, self.print_button = button("Save PDF…", self._save), button("Print…", self._print)
        self.save_button.setDefault(True)
        about = label("Both eyes' headlines, trends, maps and fields, and then every visit's values.", "muted")
        buttons = row(None, button("Cancel", self.reject), self.print_button, self.save_button)
        self.setLayout(column(about, self.form, buttons, margin=12, spacing=10))

    def _save(self) -> None:
        with self._host.reporting():
            pdf = wait_for(partial(pdf_of_eyes, self._eyes, self.form.printout))
            stem = "".join(letter if letter.isalnum() else "_" for letter in self._eyes[0].patient or "patient")
            if self._host.ask_where(
                "Save the report", f"{stem} progression.pdf", {"pdf": "PDF"}, partial(write_pdf, pdf)
            ):
                self.accept()

    def _print(self) -> None:
        with self._host.reporting():
            if print_page(self, pages_of(self._eyes, self.form.printout)):
                self._host.hint("Sent to the printer.")
                self.accept()
