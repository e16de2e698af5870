"""A plugin's panel, generated from its manifest and its parameters."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Qt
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
from oct_studio.gui.jobs import Jobs
from oct_studio.gui.session import Session
from oct_studio.gui.sheets import show_text
from oct_studio.gui.widgets import button, column, holding, icon_button, label, row
from oct_studio.learn.cards import model_folder, read_card
from oct_studio.plugin.parameters import Parameter, parameters_of
from oct_studio.plugin.registry import Plugin


class PluginPanel(QWidget):
    def __init__(self, plugin: Plugin, session: Session, jobs: Jobs) -> None:
        super().__init__()
        self.plugin, self._session, self._jobs = plugin, session, jobs
        self._values: dict[str, Callable[[], Any]] = {}
        form = QFormLayout()
        for parameter in parameters_of(plugin):
            entry = self._entry(parameter)
            entry.setToolTip(parameter.help)
            form.addRow(label(parameter.name.replace("_", " ").capitalize(), "muted"), entry)
        self.run_button = button(plugin.title, self.run, "primary")
        self.run_button.setIcon(theme.icon(plugin.icon, "#ffffff"))
        self.cancel_button = button("Cancel", jobs.cancel)
        self.progress = QProgressBar(textVisible=False, maximum=1000)
        self.status = label(style="muted", wrap=True)
        heading = label(plugin.title.upper(), "heading")
        self.setLayout(
            column(heading, self.run_button, row(self.progress, self.cancel_button), self.status, form)
        )
        jobs.started.connect(self._refresh)
        jobs.progressed.connect(self._progressed)
        jobs.ended.connect(self._ended)
        session.replaced.connect(self._refresh)
        self._refresh()

    def _entry(self, parameter: Parameter) -> QWidget:
        name, default = parameter.name, parameter.default
        if parameter.choices:
            box = QComboBox()
            box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            box.addItems([str(choice) for choice in parameter.choices])
            box.setCurrentText(str(default))
            self._values[name] = lambda: parameter.choices[box.currentIndex()]
            return box
        if isinstance(default, bool):
            check = QCheckBox(checked=default)
            self._values[name] = check.isChecked
            return check
        if isinstance(default, int | float):
            spin = QDoubleSpinBox(decimals=0 if isinstance(default, int) else 4, minimum=-1e9, maximum=1e9)
            spin.setValue(default)
            self._values[name] = lambda: type(default)(spin.value())
            return spin
        text = QLineEdit(default)
        text.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self._values[name] = text.text
        if not parameter.is_model:
            return text
        text.setPlaceholderText("Shipped")
        browse = icon_button("mdi6.folder-open-outline", "Choose a model", lambda: self._browse(text))
        card = icon_button(
            "mdi6.information-outline", "Show the model's card", lambda: self._show_card(text.text())
        )
        return holding(row(text, browse, card, spacing=0))

    def _browse(self, text: QLineEdit) -> None:
        text.setText(QFileDialog.getExistingDirectory(self, "Choose a model's folder") or text.text())

    def _show_card(self, chosen: str) -> None:
        with self._session.reporting():
            show_text(self, "Model card", read_card(model_folder(self.plugin.id, chosen)).as_text())

    def run(self) -> None:
        self._jobs.start(self.plugin, {name: value() for name, value in self._values.items()})

    def _refresh(self) -> None:
        mine = self._jobs.running is self.plugin
        self.run_button.setEnabled(self._jobs.running is None and self._session.exam is not None)
        self.progress.setVisible(mine)
        self.cancel_button.setVisible(mine)
        if not mine:
            self.status.setText(self.plugin.summary)

    def _progressed(self, fraction: float, message: str) -> None:
        if self._jobs.running is self.plugin:
            self.progress.setValue(round(1000 * fraction))
            self.status.setText(message)

    def _ended(self, plugin_id: str, message: str) -> None:
        self._refresh()
        if plugin_id == self.plugin.id and message:
            self.status.setText(message)
