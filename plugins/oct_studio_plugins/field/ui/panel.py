"""The generated panel, with a list of forecasters, and the comment and sign-off of the printout."""

from pathlib import Path

from PySide6.QtWidgets import QComboBox, QFileDialog, QWidget

from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.printing import PrintoutForm
from oct_studio.gui.widgets import holding, icon_button, row
from oct_studio.learn.cards import all_models
from oct_studio.plugin.host import Host, Jobs
from oct_studio.plugin.parameters import Parameter
from oct_studio.plugin.registry import Plugin
from oct_studio_plugins.field.parameters import FORECAST_TASK


class Panel(PluginPanel):
    def __init__(self, plugin: Plugin, host: Host, jobs: Jobs) -> None:
        super().__init__(plugin, host, jobs)
        self.printout, self._path = PrintoutForm(), host.path
        self.body.addWidget(self.printout)
        host.replaced.connect(self._clear_printout)

    def _clear_printout(self) -> None:
        """What was typed for one exam is never printed on another's."""
        if self.host.path != self._path:
            self._path = self.host.path
            self.printout.clear()

    def _entry(self, parameter: Parameter) -> QWidget:
        if parameter.name != "forecast":
            return super()._entry(parameter)
        self.forecasters = QComboBox()
        self.forecasters.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.forecasters.addItem("None", "")
        for folder, card in all_models(FORECAST_TASK).items():
            self.forecasters.addItem(card.name, str(folder))
        self._values[parameter.name] = self.forecasters.currentData
        browse = icon_button("mdi6.folder-open-outline", "Choose a forecaster", self._choose_forecaster)
        return holding(row(self.forecasters, browse, spacing=0))

    def _choose_forecaster(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a forecaster's folder"):
            self.forecasters.addItem(Path(folder).name, folder)
            self.forecasters.setCurrentIndex(self.forecasters.count() - 1)
