"""Run a plugin on one exam. The window, the command line and Python all make this call."""

from dataclasses import fields
from typing import Any

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.progress import Progress
from oct_studio.measure.settings import Settings
from oct_studio.pipeline.prepare import ensure_labels, prepare
from oct_studio.plugin.contract import Result
from oct_studio.plugin.parameters import parameters_of
from oct_studio.plugin.registry import Plugin

SETTINGS = tuple(setting.name for setting in fields(Settings))


def run_plugin(plugin: Plugin, exam: Exam, settings: Settings, options: dict[str, Any], progress: Progress) -> Result:
    """Give the plugin what its manifest asks for: the exam as it is, the exam with labels, or its work-up.

    Labels that had to be made stay on the exam. The plugin's own result does not: `Result.edit` gives that change.
    """
    if plugin.scope != "exam":
        raise UserError(f"{plugin.title} works on a whole {plugin.scope}, not on one exam.")
    if plugin.needs_workup:
        return plugin.run(prepare(exam, settings, progress), options, progress)
    if plugin.needs_labels:
        ensure_labels(exam, settings, progress)
    return plugin.run(exam, options, progress)


def split_options(plugin: Plugin, options: dict[str, Any]) -> tuple[Settings, dict[str, Any]]:
    """Part a call's keywords into the measurement settings and the plugin's own parameters. A name may be both."""
    own = {parameter.name for parameter in parameters_of(plugin)}
    if unknown := sorted(options.keys() - own - set(SETTINGS)):
        raise UserError(f"{plugin.title} has no option named {unknown[0]}. It has: {', '.join(sorted(own))}.")
    settings = Settings(**{name: options[name] for name in SETTINGS if options.get(name) is not None})
    return settings, {name: value for name, value in options.items() if name in own}
