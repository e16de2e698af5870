"""The generated panel. The page does the work, and puts its summary here."""

from PySide6.QtCore import Signal

from oct_studio.gui.jobs import Jobs
from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.session import Session
from oct_studio.plugin.parameters import parameters_of
from oct_studio.plugin.registry import Plugin


class Panel(PluginPanel):
    asked = Signal()

    def __init__(self, plugin: Plugin, session: Session, jobs: Jobs) -> None:
        super().__init__(plugin, session, jobs)
        self.run_button.setText("Find change")
        self.form.setRowVisible([parameter.name for parameter in parameters_of(plugin)].index("visits"), False)

    def run(self) -> None:
        self.asked.emit()
