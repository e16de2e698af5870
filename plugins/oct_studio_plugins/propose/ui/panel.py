"""The generated panel, for the chosen label. Its result is a preview until the user applies it."""

from pathlib import Path

from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.pipeline.grading.study import GRADINGS

_MOST_EXAMS = 20


class Panel(PluginPanel):
    def _other_exams(self) -> tuple[str, ...]:
        """The latest of the user's own gradings in this study or, outside one, of the worklist's exam files."""
        path = self.host.path or Path()
        own = next((folder for folder in path.parents if folder.parent.name == GRADINGS), None)
        files = own.rglob("*.h5") if own else (Path(exam.path) for exam in self.host.worklist())
        others = [file for file in files if file.suffix == ".h5" and file != path and file.is_file()]
        return tuple(map(str, sorted(others, key=lambda file: -file.stat().st_mtime)[:_MOST_EXAMS]))

    def run(self) -> None:
        editing = self.host.begin_editing()
        if editing and editing.label:
            self.host.preview(
                self.plugin, editing, {**self.values, "label": editing.label, "examples": self._other_exams()}
            )
        else:
            self.host.hint("Choose a boundary or a region in the Study tab, and mark it in a few B-scans.")
