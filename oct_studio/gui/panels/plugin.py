"""A plugin's panel, generated from its manifest and its parameters. A plugin's own panel extends this."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QProgressBar,
    QWidget,
)

from oct_studio.gui import theme
from oct_studio.gui.sheets import show_text
from oct_studio.gui.widgets import button, column, holding, icon_button, keeping_room, label, plain_tip, row
from oct_studio.learn.cards import all_models, model_folder, read_card
from oct_studio.pipeline.prepare import SEGMENTER
from oct_studio.plugin.host import Host, Jobs
from oct_studio.plugin.parameters import Parameter, parameters_of
from oct_studio.plugin.registry import SCAN_PAGE, Plugin, plugins

#: In the window, a device is always a scanner.
_TITLES = {"device": "Run on"}
_CHOICES = {
    "auto": "Automatic",
    "cpu": "CPU",
    "cuda": "NVIDIA GPU",
    "mps": "Apple GPU",
    "rnfl": "RNFL",
    "gcc": "GCL+IPL",
}


def _spelled(name: str) -> str:
    return (name[:1].upper() + name[1:]).replace("_", " ")


class PluginPanel(QWidget):
    """A button that runs the plugin, its progress, and a form of its parameters.

    Attributes:
        host: The window.
        body: The panel's column. A subclass adds its own widgets here.
        form: The layout of the `options`, which are folded away at first.
    """

    #: The user changed an option.
    options_changed = Signal()

    def __init__(self, plugin: Plugin, host: Host, jobs: Jobs) -> None:
        super().__init__()
        self.plugin, self.jobs = plugin, jobs
        self.host = host
        self._values: dict[str, Callable[[], Any]] = {}
        self._model = QComboBox()
        self._model.currentIndexChanged.connect(self.options_changed)
        self.form = QFormLayout()
        self.form.setContentsMargins(0, 0, 0, 0)
        for parameter in (parameter for parameter in parameters_of(plugin) if parameter.in_window):
            entry = self._entry(parameter)
            entry.setToolTip(plain_tip(parameter.help[:1].upper() + parameter.help[1:]))
            self.form.addRow(label(_TITLES.get(parameter.name, _spelled(parameter.name)), "muted"), entry)
        self.options = holding(self.form)
        self.options.hide()
        pages = {SCAN_PAGE, *(title for other in plugins().values() for title in other.pages)}
        is_main = plugin.beside in pages and plugin is next(p for p in plugins().values() if p.beside == plugin.beside)
        #: Beside the scan, room is short, and the summary is only a tooltip.
        self._idle = plugin.summary if plugin.beside in pages - {SCAN_PAGE} else ""
        self.run_button = button(plugin.title, self.run, "primary" if is_main else "")
        self.run_button.setToolTip(plain_tip(f"{plugin.summary} {plugin.shortcut}"))
        self.run_button.setIcon(theme.icon(plugin.icon, "#ffffff"))
        self.options_button = icon_button(
            "mdi6.tune", "Options", lambda: self.options.setVisible(self.options.isHidden())
        )
        self.cancel_button = icon_button("mdi6.stop-circle-outline", "Cancel (Esc)", lambda: jobs.cancel(plugin.id))
        self.progress = QProgressBar(textVisible=False, maximum=1000)
        self.status = label(style="muted", wrap=True)
        keeping_room(self.progress)
        top = column(row(self.run_button, self.options_button, self.cancel_button), self.progress, spacing=2)
        self.body = column(top, self.options)
        self.setLayout(column(self.body, self.status))
        jobs.started.connect(self._refresh)
        jobs.progressed.connect(self._progressed)
        jobs.ended.connect(self._ended)
        host.replaced.connect(self._reset)
        self._reset()

    @property
    def values(self) -> dict[str, Any]:
        """The options as they are set, by parameter name."""
        return {name: value() for name, value in self._values.items()}

    def _entry(self, parameter: Parameter) -> QWidget:
        name, default = parameter.name, parameter.default
        if parameter.choices:
            box = QComboBox()
            box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            box.addItems([_CHOICES.get(choice) or _spelled(str(choice)) for choice in parameter.choices])
            box.setCurrentIndex(parameter.choices.index(default))
            box.currentIndexChanged.connect(self.options_changed)
            self._values[name] = lambda: parameter.choices[box.currentIndex()]
            return box
        if isinstance(default, bool):
            check = QCheckBox()
            check.setChecked(default)
            check.toggled.connect(self.options_changed)
            self._values[name] = check.isChecked
            return check
        if isinstance(default, int | float):
            spin = QDoubleSpinBox(decimals=0 if isinstance(default, int) else 4, minimum=-1e9, maximum=1e9)
            spin.setValue(default)
            spin.valueChanged.connect(self.options_changed)
            self._values[name] = lambda: type(default)(spin.value())
            return spin
        if not parameter.is_model:
            text = QLineEdit(default)
            text.editingFinished.connect(self.options_changed)
            self._values[name] = text.text
            return text
        self._model.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._model.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.list_models()
        self._values[name] = self._model.currentData
        browse = icon_button("mdi6.folder-open-outline", "Choose a model", self._browse)
        about = icon_button("mdi6.information-outline", "Show the model's card", self._show_card)
        return holding(row(self._model, browse, about, spacing=0))

    def list_models(self) -> None:
        """Offer the models that there are now, and choose the default."""
        self._model.clear()
        self._model.addItem("Default", "")
        for folder, card in all_models(self.plugin.id).items():
            if folder != model_folder(self.plugin.id, must_exist=False):
                self._model.addItem(card.name, str(folder))

    def choose_model(self, folder: str) -> None:
        """Add the model in this folder to the list, and choose it."""
        self._model.addItem(Path(folder).name, folder)
        self._model.setCurrentIndex(self._model.count() - 1)

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a model's folder"):
            self.choose_model(folder)

    def _show_card(self) -> None:
        with self.host.reporting():
            show_text(self, "Model card", read_card(model_folder(self.plugin.id, self._model.currentData())).as_text())

    def run(self) -> None:
        """What the panel's button and the plugin's shortcut do."""
        self.jobs.start(self.plugin, self.values)

    def say(self, message: str) -> None:
        """Show a line at the foot of the panel. Segment's goes to the status bar, since tabs stand under it."""
        self.status.setText(message or self._idle)
        self.status.setVisible(bool(self.status.text()) and self.plugin.id != SEGMENTER)
        if message and self.plugin.id == SEGMENTER:
            self.host.hint(message)

    def _refresh(self) -> None:
        is_running = self.jobs.is_running(self.plugin.id)
        subject = self.host.scan if self.plugin.id == SEGMENTER else self.host.exam
        self.run_button.setEnabled(self.jobs.can_start(self.plugin.id) and subject is not None)
        self.options_button.setVisible(not is_running and self.form.rowCount() > 0)
        for part in (self.progress, self.cancel_button):
            part.setVisible(is_running)

    def _reset(self) -> None:
        self._refresh()
        if not self.jobs.is_running(self.plugin.id):
            self.say("")

    def _progressed(self, plugin_id: str, fraction: float, message: str) -> None:
        if plugin_id == self.plugin.id:
            self.progress.setValue(round(1000 * fraction))
            self.say(message)

    def _ended(self, plugin_id: str, message: str) -> None:
        self._refresh()
        if plugin_id == self.plugin.id:
            self.say(message)
