"""The Retrain page: train on reviewed B-scans, watch the loss, and compare the result with the old model."""

from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QComboBox, QDoubleSpinBox, QFileDialog, QFormLayout, QProgressBar

from oct_studio.figures.style import Style
from oct_studio.formats.tables.manifest import Row
from oct_studio.gui import theme
from oct_studio.gui.pages import Page
from oct_studio.gui.views.figure import FigureView
from oct_studio.gui.widgets import button, column, label, row
from oct_studio.learn import cards
from oct_studio.pipeline.study import Study
from oct_studio.plugin.contract import Training
from oct_studio.plugin.host import Host
from oct_studio.plugin.registry import find
from oct_studio_plugins.segment.ui.models import TASK, Models

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_JOB = "retrain"
_METHODS: dict[str, dict] = {
    "Fine-tune the model in use": {},
    "A new LayerNet, from scratch": {"from_scratch": True},
    "A new ONH-Net, from scratch": {"from_scratch": True, "architecture": "onh-net"},
}
_ABOUT = (
    "The model learns from reviewed B-scans only. One patient in five is held out, to compare the old model with "
    "the new, so give each exam a patient code. Nothing changes until you adopt the new model."
)


def _draw_losses(losses: dict[int, float], figure: "Figure", style: Style) -> None:
    figure.set_layout_engine("constrained")
    figure.add_subplot(xlabel="Training step", ylabel="Training error").plot(
        list(losses), list(losses.values()), color=theme.HAND
    )


class RetrainPage(Page):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._folder: Path | None = None
        self._output = self._unfinished() or cards.new_model_folder(TASK)
        self.source = label(wrap=True)
        self.method, self.minutes = QComboBox(), QDoubleSpinBox(minimum=0.01, maximum=10_000, suffix=" minutes")
        self.method.addItems(list(_METHODS))
        self.method.activated.connect(lambda index: self.minutes.setValue(30 if index else 2))
        self.minutes.setValue(2)
        form = QFormLayout()
        form.addRow(label("Exams", "muted"), row(self.source, button("Choose a folder…", self._choose)))
        form.addRow(label("Method", "muted"), self.method)
        form.addRow(label("Time", "muted"), self.minutes)
        self.train_button = button("Train", self.train, "primary")
        self.cancel_button = button("Cancel", partial(host.jobs.cancel, _JOB))
        self.export_button = button("Export for nnU-Net…", self._export)
        self.progress, self.status = QProgressBar(textVisible=False, maximum=1000), label(style="muted", wrap=True)
        self.plot, self.losses = FigureView(), dict[int, float]()
        self.plot.show_notice("The training error is drawn here while a model trains.")
        self.models = Models(host, host.panel(TASK).list_models)
        buttons = row(self.train_button, self.cancel_button, self.export_button)
        top = label("RETRAIN", "heading"), label(_ABOUT, "muted", wrap=True), form, buttons
        left = column(*top, self.progress, self.status, self.plot, spacing=10)
        left.setStretchFactor(self.plot, 1)
        both = row(left, self.models, margin=16, spacing=24)
        for place in (0, 1):
            both.setStretch(place, 1)
        self.setLayout(both)
        self._plotting = QTimer(self, interval=2000)
        self._plotting.timeout.connect(self._plot)
        host.jobs.progressed.connect(self._progressed)
        host.jobs.ended.connect(self._ended)
        host.worklist_changed.connect(self.outdate)
        self._show_state()

    def _unfinished(self) -> Path | None:
        """The folder of the last run that was cancelled or cut short."""
        return max((path.parent for path in cards.library().glob(f"{TASK} */checkpoint-*")), default=None)

    def _paths(self) -> list[Path]:
        """The chosen folder, else the exams that the worklist shows, else the open exam."""
        listed = [Path(entry.path) for entry in self.host.worklist(filtered=True) if entry.status != "Unreadable"]
        opened = [self.host.path] if self.host.path else []
        return [self._folder] if self._folder else sorted(listed) or opened

    def refresh(self) -> None:
        paths = self._paths()
        reviewed = sum(entry.status == "Reviewed" for entry in self.host.worklist(filtered=True))
        listed = f"The {len(paths):,} in the worklist; {reviewed:,} fully reviewed"
        self.source.setText(paths[0].name if len(paths) == 1 else listed)

    def _choose(self) -> None:
        name = QFileDialog.getExistingDirectory(self, "Choose a folder of exams")
        self._folder = Path(name) if name else None
        self.refresh()

    def _study(self) -> Study:
        return Study([Row(path.name, path) for path in self._paths()])

    def train(self) -> None:
        options, output = self.host.panel(TASK).values, self._output
        method = _METHODS[self.method.currentText()] or {"model": options["model"]}
        training = Training.of(
            output, exams=self._study(), minutes=self.minutes.value(), device=options["device"], **method
        )

        def show(card: cards.Card) -> str:
            self.models.refresh(output)
            if not any("old" in figure for figure in card.figures):
                return "Done, but with too few patient codes to compare the models. Check it on other scans first."
            return "Done. Compare the models, and adopt the new one if it is better."

        self.host.jobs.run_apart(_JOB, "Training", partial(find(TASK).train, training), show)

    def _export(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Choose nnU-Net's raw data folder"):
            number = next(n for n in count(501) if not any(Path(name).glob(f"Dataset{n}_*")))
            target = Path(name) / f"Dataset{number}_OCT"
            job = partial(find(TASK).call, "train.nnunet:export", self._study(), target)
            self.host.jobs.run_apart(_JOB, "Exporting", job, lambda written: f"Wrote {written} B-scans to {target}.")

    def _plot(self) -> None:
        with suppress(OSError, ValueError):  # There may be no curve yet, or a line may be half written.
            lines = [line.split(",") for line in (self._output / cards.LOSSES).read_text().splitlines()]
            self.losses = {int(step): float(loss) for step, loss in lines}
            self.plot.show_drawing(partial(_draw_losses, self.losses))

    def _show_state(self) -> None:
        running = self.host.jobs.is_running(_JOB)
        for part in (self.train_button, self.export_button, self.method, self.minutes):
            part.setEnabled(not running)
        self.cancel_button.setVisible(running)
        self.progress.setVisible(running)
        self.train_button.setText("Resume" if any(self._output.glob("checkpoint-*")) and not running else "Train")
        self._plotting.start() if running else self._plotting.stop()

    def _progressed(self, job: str, fraction: float, message: str) -> None:
        if job == _JOB:
            self.progress.setValue(round(1000 * fraction))
            self.status.setText(message)
            if not self._plotting.isActive():
                self._show_state()

    def _ended(self, job: str, message: str) -> None:
        if job == _JOB:
            self._plot()
            self.status.setText(
                message.replace("Cancelled.", "Cancelled. With the same exams and settings it resumes.")
            )
            if (self._output / cards.CARD).exists():
                self._output = cards.new_model_folder(TASK)
            self._show_state()
