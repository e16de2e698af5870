"""Name a job for the worker without importing its code, and with it torch, into the window."""

from typing import Any

from oct_studio.core.progress import Progress
from oct_studio.plugin.registry import Plugin


def call(plugin: Plugin, function: str, arguments: dict[str, Any], progress: Progress) -> Any:
    return plugin.load(function)(**arguments, progress=progress)
