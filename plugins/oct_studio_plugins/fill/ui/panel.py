"""The generated panel, less the one option that only a command has."""

from oct_studio.gui.jobs import Jobs
from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.session import Session
from oct_studio.plugin.parameters import parameters_of
from oct_studio.plugin.registry import Plugin


class Panel(PluginPanel):
    def __init__(self, plugin: Plugin, session: Session, jobs: Jobs) -> None:
        super().__init__(plugin, session, jobs)
        self.form.setRowVisible([parameter.name for parameter in parameters_of(plugin)].index("write"), False)
        self.options.show()
