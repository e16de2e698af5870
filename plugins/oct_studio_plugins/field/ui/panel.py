"""The generated panel, with a list of forecasters."""

from pathlib import Path

from PySide6.QtWidgets import QComboBox, QFileDialog, QWidget

from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.widgets import holding, icon_button, row
from oct_studio.learn.cards import all_models
from oct_studio.plugin.parameters import Parameter
from oct_studio_plugins.field.parameters import FORECAST_TASK


class Panel(PluginPanel):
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
