"""The generated panel, but its result is a preview until the user applies it."""

from oct_studio.gui.panels.plugin import PluginPanel


class Panel(PluginPanel):
    def run(self) -> None:
        if editing := self.host.begin_editing():
            locked = " ".join(str(int(tissue)) for tissue in editing.locked)
            self.host.preview(self.plugin, editing, {**self.values, "locked": locked, "label": editing.label})
        else:
            self.host.hint("There are no labels to correct.")
