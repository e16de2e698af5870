"""The command line. Without a command, it opens the window. Only the chosen command's code is imported."""

import argparse
import gc
import importlib
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from oct_studio import __version__
from oct_studio.core.errors import UserError
from oct_studio.core.startup import loading
from oct_studio.plugin import registry

#: Each one's summary, and the function under `oct_studio` that sets it up.
_OWN_COMMANDS = {
    "info": ("Show what is known of each input.", "commands.each:configure_info"),
    "convert": (
        "Write each input as an exam file, or a part of it in another format.",
        "commands.each:configure_convert",
    ),
    "measure": ("Measure the RNFL, rim and macula, segmenting first where needed.", "commands.each:configure_measure"),
    "compare": ("Compare two label sets of each input, tissue by tissue.", "commands.each:configure_compare"),
    "study": ("Set up a grading study, follow it, and report how well its graders agree.", "commands.study:configure"),
    "simulate": ("Write exam files of simulated eyes with known truth.", "commands.simulate:configure"),
    "train": ("Train a model on your own exams, or remake a shipped one.", "commands.models:configure_train"),
    "models": ("List, import, export and adopt models.", "commands.models:configure_models"),
    "archive": ("Search a DICOM archive, fetch exams from it, and send reports to it.", "commands.archive:configure"),
    "doctor": ("Check the models, the GPU, OpenGL and the data folder on this computer.", "doctor:configure"),
    "shortcut": ("Add OCT Studio to the desktop's applications.", "gui.launcher:configure"),
}
_ABOUT = "Review, segment and measure OCT scans. With no command, the window opens. For research use only."


@dataclass(frozen=True)
class _Command:
    """`load` imports a function that adds the command's flags to a parser, and returns what runs them."""

    summary: str
    load: Callable[[], Any]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # The process is ours, so what it imports lasts until it ends: see `loading`.
        gc.freeze()
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tifffile").disabled = True  # Its complaints come back as one plain error.
    commands, first = _commands(), words[0] if words else ""
    if first in ("-h", "--help", "--version"):
        _overview(commands).parse_args([first])
    try:
        went_well = _run(first, commands[first], words[1:]) if first in commands else _open_window(words)
        return 0 if went_well else 1
    except UserError as error:
        print(f"oct-studio: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        from oct_studio.formats.store import error_log

        print(f"oct-studio: unexpected failure: {error_log.note(error)}", file=sys.stderr)
        return 1


def _load(reference: str, **given: Any) -> Any:
    module, _, name = reference.partition(":")
    return partial(getattr(importlib.import_module(f"oct_studio.{module}"), name), **given)


def _commands() -> dict[str, _Command]:
    """Ours, then the plugins'. The first to claim a name keeps it."""
    commands = {name: _Command(summary, partial(_load, where)) for name, (summary, where) in _OWN_COMMANDS.items()}
    for plugin in registry.plugins().values():
        if plugin.id not in plugin.commands:
            load = partial(_load, "commands.each:configure_plugin", plugin_id=plugin.id)
            commands.setdefault(plugin.id, _Command(plugin.summary, load))
        for name, about in plugin.commands.items():
            commands.setdefault(name, _Command(about["summary"], partial(plugin.load, about["function"])))
    return commands


def _overview(commands: dict[str, _Command]) -> argparse.ArgumentParser:
    usage = "oct-studio [PATH ...]\n       oct-studio COMMAND INPUT ... [options]"
    parser = _Parser("oct-studio", usage, _ABOUT, "oct-studio COMMAND --help lists a command's options.")
    parser.add_argument("--version", action="version", version=f"OCT Studio {__version__}")
    listed = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, command in commands.items():
        listed.add_parser(name, help=command.summary.replace("%", "%%"))
    return parser


def _run(name: str, command: _Command, words: list[str]) -> bool:
    parser = _Parser(f"oct-studio {name}", description=command.summary)
    with loading():
        run = command.load()(parser)
    arguments, others = parser.parse_known_args(words)
    for word in others:  # Inputs may stand after flags too.
        if word.startswith("-") or "inputs" not in arguments:
            parser.error(f"{word} is not understood")
        arguments.inputs = [*arguments.inputs, word]
    return bool(run(arguments))


def _open_window(words: list[str]) -> bool:
    with loading():
        from oct_studio.commands.arguments import add_facts, expand_wildcards, facts_from
        from oct_studio.formats.reading import split_item

    parser = _Parser("oct-studio", description="Open the window.")
    parser.add_argument("paths", nargs="*", metavar="PATH")
    add_facts(parser)
    # A mistyped command is named before its flags are.
    named = expand_wildcards(parser.parse_known_args(words)[0].paths)
    if missing := [name for name in named if not split_item(Path(name))[0].exists()]:
        raise UserError(f"{missing[0]} is neither a command nor a file. See oct-studio --help.")
    arguments = parser.parse_intermixed_args(words)
    facts = facts_from(arguments)
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise UserError("There is no display to open the window on. The commands need none: see oct-studio --help.")
    from oct_studio.gui.app import run_window

    return run_window([Path(name) for name in expand_wildcards(arguments.paths)], facts) == 0
