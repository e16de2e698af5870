"""Read a plugin's parameter dataclass, for the command line's flags and the window's form alike."""

import dataclasses
import typing
from dataclasses import dataclass
from typing import Any

from oct_studio.plugin.registry import Plugin


@dataclass(frozen=True)
class Parameter:
    """A `bool`, `int`, `float` or `str` with a default. A `Literal` gives `choices`."""

    name: str
    default: Any
    choices: tuple[Any, ...]
    help: str
    is_model: bool


def parameters_of(plugin: Plugin) -> list[Parameter]:
    record = plugin.load(plugin.parameters)
    hints = typing.get_type_hints(record)
    return [
        Parameter(
            field.name,
            field.default,
            typing.get_args(hints[field.name])
            if typing.get_origin(hints[field.name]) is typing.Literal
            else (),
            field.metadata.get("help", ""),
            field.metadata.get("model", False),
        )
        for field in dataclasses.fields(record)
    ]
