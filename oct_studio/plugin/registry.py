"""Find plugins. Each is a package with a `plugin.toml`, which is read without importing any of its code."""

import importlib
import importlib.util
import logging
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from oct_studio.core.errors import UserError, plain
from oct_studio.core.progress import Progress
from oct_studio.core.startup import loading
from oct_studio.plugin.memory import keeping_memory

if TYPE_CHECKING:
    from oct_studio.plugin.contract import Result, Training

Scope = Literal["exam", "eye", "cohort"]
SCAN_PAGE = "Scan"
ENTRY_POINT = "oct_studio.plugins"
_SHIPPED = "oct_studio_plugins"
_MANIFEST = "plugin.toml"


@dataclass(frozen=True)
class Plugin:
    """A plugin's manifest; see docs/reference/plugins.md. Code is named as `module:name` within `package`."""

    package: str
    id: str
    title: str
    summary: str
    function: str
    parameters: str
    trainer: str = ""
    training_options: str = ""
    panel: str = ""
    scope: Scope = "exam"
    needs_labels: bool = False
    needs_workup: bool = False
    reads_tables: bool = False
    joins_eyes: bool = False
    keys: Sequence[str] = ()
    other_models: dict[str, str] = field(default_factory=dict)
    icon: str = "mdi6.puzzle-outline"
    shortcut: str = ""
    order: int = 100
    batch: bool = True
    format: str = "h5"
    beside: str = SCAN_PAGE
    pages: dict[str, str] = field(default_factory=dict)
    research_pages: bool = False
    commands: dict[str, dict[str, str]] = field(default_factory=dict)

    def load(self, reference: str) -> Any:
        module, _, name = reference.partition(":")
        with loading():
            return getattr(importlib.import_module(f"{self.package}.{module}"), name)

    def source_files(self) -> list[Path]:
        return sorted(_folder(self.package).glob("*.py"))

    def call(self, reference: str, *arguments: Any, **named: Any) -> Any:
        """The last argument is the function's `progress`, so a `partial` of this is a job for the worker.

        The window then need not import the function, and with it torch.
        """
        return self.load(reference)(*arguments[:-1], **named, progress=arguments[-1])

    @property
    def measures(self) -> bool:
        """Whether the measurement settings bear on its result."""
        return self.needs_labels or self.needs_workup or self.scope != "exam"

    def run(self, subject: Any, options: dict[str, Any], progress: Progress) -> "Result":
        """Call its function. `pipeline.jobs.run_plugin` makes an exam ready for that."""
        with keeping_memory():
            return self.load(self.function)(subject, self.load(self.parameters)(**options), progress)

    def train(self, training: "Training", progress: Progress) -> Any:
        """Returns the new model's card."""
        if not self.trainer:
            raise UserError(f"{self.title} has no model to train.")
        own = {entry.name for entry in fields(self.load(self.training_options))} if self.training_options else set()
        if unknown := sorted(training.options.keys() - own):
            raise UserError(f"Training {self.title} takes no --{unknown[0].replace('_', '-')}.")
        return self.load(self.trainer)(training, progress)


def _folder(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or not spec.submodule_search_locations:
        raise ImportError(f"{package} is not a package")
    return Path(spec.submodule_search_locations[0])


@cache
def plugins() -> dict[str, Plugin]:
    """By id, in order. A broken plugin is reported and left out; the first to claim an id keeps it."""
    shipped = [f"{_SHIPPED}.{path.parent.name}" for path in sorted(_folder(_SHIPPED).glob(f"*/{_MANIFEST}"))]
    by_id: dict[str, Plugin] = {}
    for package in [*shipped, *(point.value for point in entry_points(group=ENTRY_POINT))]:
        try:
            plugin = Plugin(package, **tomllib.loads((_folder(package) / _MANIFEST).read_text("utf-8")))
        except Exception as error:
            logging.getLogger(__name__).warning("The plugin %s was left out: %s", package, plain(error))
        else:
            by_id.setdefault(plugin.id, plugin)
    return dict(sorted(by_id.items(), key=lambda item: item[1].order))


def find(plugin_id: str) -> Plugin:
    if plugin_id not in plugins():
        raise UserError(f"There is no plugin named {plugin_id!r}. There are: {', '.join(plugins())}.")
    return plugins()[plugin_id]
