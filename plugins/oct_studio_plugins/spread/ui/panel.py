"""The generated panel, but its result is a preview until the user applies it."""

from dataclasses import replace
from functools import partial

from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.plugin.contract import Result


class Panel(PluginPanel):
    def run(self) -> None:
        host = self.host
        editing = host.begin_editing()
        if not (editing and host.exam and host.scan):
            host.hint("There are no labels to correct.")
            return
        name, revision = editing.label_set, host.revision
        scan = replace(host.scan, label_sets={name: host.scan.label_sets[name]}, enhanced=None)
        locked = " ".join(str(int(tissue)) for tissue in editing.locked)
        options = {**self.values, "label_set": name, "grader": editing.grader, "locked": locked}

        def preview(result: Result) -> str:
            if host.revision != revision:
                return "The labels changed meanwhile. Run it again."
            corrections = {at._replace(scan=editing.scan): labels for at, labels in result.corrections.items()}
            host.propose(self.plugin.title, corrections)
            return f"{result.message} Scroll through the dashed preview."

        job = partial(self.plugin.run, replace(host.exam, scans=[scan]), options)
        self.jobs.run_warm(self.plugin.id, self.plugin.title, job, preview)
