"""The generated panel. The page does the work, and puts its summary here."""

from PySide6.QtCore import Signal

from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.plugin.host import Host, Jobs
from oct_studio.plugin.registry import Plugin


class Panel(PluginPanel):
    asked = Signal()

    def __init__(self, plugin: Plugin, host: Host, jobs: Jobs) -> None:
        super().__init__(plugin, host, jobs)
        self.run_button.setText("Find change")
        self.options_changed.connect(self.asked)

    def run(self) -> None:
        self.asked.emit()
