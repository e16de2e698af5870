"""Read a plugin's parameter dataclass, for the command line's flags and the window's form alike."""

import dataclasses
import typing
from dataclasses import dataclass, field
from typing import Any, Literal

from oct_studio.plugin.registry import Plugin


@dataclass(frozen=True)
class ModelChoice:
    """The parameters of any plugin that runs a model. Its own parameter class extends this."""

    model: str = field(default="", metadata={"help": "a shipped model's name, or a model's folder", "model": True})
    device: Literal["auto", "cpu", "cuda", "mps"] = field(default="auto", metadata={"help": "where it runs"})


@dataclass(frozen=True)
class Parameter:
    """A `bool`, `int`, `float`, `str` or `tuple[str, ...]` with a default. A `Literal` gives `choices`.

    A field's metadata may hold its `help`, `model` or `path` if it names one, `window` false to hide it there, and
    `private` if it is about one patient, and so is refused for several inputs.
    """

    name: str
    default: Any
    choices: tuple[Any, ...]
    help: str
    is_model: bool
    in_window: bool
    is_path: bool
    is_private: bool


def parameters_of(plugin: Plugin) -> list[Parameter]:
    return parameters_in(plugin.load(plugin.parameters))


def parameters_in(record: Any) -> list[Parameter]:
    """One for each field of a dataclass."""
    hints = typing.get_type_hints(record)
    return [
        Parameter(
            entry.name,
            float(entry.default) if hints[entry.name] is float else entry.default,  # type: ignore[arg-type]
            typing.get_args(hints[entry.name]) if typing.get_origin(hints[entry.name]) is typing.Literal else (),
            entry.metadata.get("help", ""),
            entry.metadata.get("model", False),
            entry.metadata.get("window", True),
            entry.metadata.get("path", False) or entry.metadata.get("model", False),
            entry.metadata.get("private", False),
        )
        for entry in dataclasses.fields(record)
    ]
