"""The panel's other jobs: the report, the comparison of groups, and learning from a site's stable eyes."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from oct_studio import exports
from oct_studio.core.facts import Facts, facts_of
from oct_studio.gui.printing import PrintoutForm, print_page
from oct_studio.gui.sheets import show_text
from oct_studio.gui.widgets import button, column, row
from oct_studio.learn.cards import Card, new_model_folder
from oct_studio.plugin.host import Host
from oct_studio_plugins.change import report
from oct_studio_plugins.change.result import Change
from oct_studio_plugins.change.ui.panel import Panel

_REPORT = "change report"
_KINDS = {"pdf": "Progression report", "npy": "Change map in µm", "csv": "Change map as a table"}


class Extras(QWidget):
    #: The user wants to type pressures and treatments.
    noting = Signal()

    def __init__(self, host: Host, panel: Panel) -> None:
        super().__init__()
        self._host, self._panel = host, panel
        self._change: Change | None = None
        self.notes_button = button("Pressure and treatment…", self.noting.emit)
        self.report_button = button("Save the report…", self._save)
        self.printout = PrintoutForm()
        self.printout.hide()
        self.sign_button = button("Comment and sign…", lambda: self.printout.setVisible(self.printout.isHidden()))
        printing = row(self.report_button, button("Print…", self._print))
        self.setLayout(column(self.notes_button, printing, self.sign_button, self.printout))
        self.compare_button = button("Compare groups of eyes…", self._compare)
        self.compare_button.setToolTip("Rates by group, from a manifest with a group column")
        self.learn_button = button("Learn from my stable eyes…", self._learn)
        self.learn_button.setToolTip("Rebuild the model and the healthy reference, from a manifest")
        for part in (self.compare_button, self.learn_button):
            panel.form.addRow(part)

    def show_change(self, change: Change | None) -> None:
        if change is None:  # Another exam was opened.
            self.printout.clear()
        self._change = change
        self.setVisible(change is not None)

    def _print(self) -> None:
        with self._host.reporting():
            if self._change:
                print_page(self, partial(report.draw, self._change, self.printout.printout))

    def _save(self) -> None:
        """The PDF is drawn apart, so that opening another exam meanwhile does not cancel it."""
        jobs, hint = self._host.jobs, self._host.hint

        def saved(path: Path) -> str:
            hint(f"Saved {path}")
            return ""

        def write(change: Change, path: Path) -> None:
            if exports.format_of(path) == "pdf":
                jobs.run_apart(
                    _REPORT, "The report", partial(report.write, change, path, self.printout.printout), saved
                )
            else:
                exports.write_map(change.map_um, path)

        if self._change:
            self._host.ask_where("Save the report", "Progression", _KINDS, partial(write, self._change))
        if jobs.is_running(_REPORT):
            hint("Writing the report…")

    def _manifest(self, title: str) -> tuple[Path, Facts] | None:
        """Bare maps in it are taken to be of the open map's size."""
        name, _ = QFileDialog.getOpenFileName(self, title, "", "Manifests (*.csv *.tsv *.txt *.xlsx)")
        exam = self._host.exam
        return (Path(name), Facts(size_mm=facts_of(exam).size_mm if exam else None)) if name else None

    def _compare(self) -> None:
        def show(text: str) -> str:
            show_text(self, "Rates by group", text)
            return "The groups were compared."

        if chosen := self._manifest("Choose a manifest with a group column"):
            job = partial(
                self._panel.plugin.call, "window_jobs:compare_groups", *chosen, self._host.settings, self._panel.values
            )
            self._host.jobs.run_apart("change", "The comparison", job, show)

    def _learn(self) -> None:
        folder = new_model_folder("change")

        def adopt(card: Card) -> str:
            self._panel.choose_model(str(folder))
            self._panel.asked.emit()
            show_text(self, "Model card", card.as_text())
            return "The new model is chosen."

        if chosen := self._manifest("Choose a manifest of stable eyes"):
            job = partial(self._panel.plugin.call, "window_jobs:learn", *chosen, self._host.settings, folder)
            self._host.jobs.run_apart("change", "Learning", job, adopt)
