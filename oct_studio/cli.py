"""The command line. Without a command, it opens the window."""

import argparse
import io
import json
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from oct_studio import __version__, api
from oct_studio.commands.arguments import add_facts, add_inputs, add_output, add_parameters, facts_from, rows_from
from oct_studio.commands.batch import Batch, run_batch
from oct_studio.commands.console import Meter, print_record
from oct_studio.commands.jobs import Record, add_measure_options
from oct_studio.commands.models import configure_models, configure_train
from oct_studio.commands.output import Destination
from oct_studio.core.errors import UserError
from oct_studio.exports import ALL_FORMATS, FORMATS
from oct_studio.formats import error_log
from oct_studio.formats.reading import split_item
from oct_studio.plugin import registry

_OWN_COMMANDS = ("info", "convert", "measure", "simulate", "train", "models")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tifffile").disabled = True  # Its complaints come back as one plain error.
    added = [name for plugin in registry.plugins().values() for name in (plugin.id, *plugin.commands)]
    is_command = bool(words) and words[0] in (*_OWN_COMMANDS, *added, "-h", "--help", "--version")
    try:
        arguments = (_command_parser(words[0]) if is_command else _window_parser()).parse_args(words)
        return 0 if arguments.run(arguments) else 1
    except UserError as error:
        print(f"oct-studio: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        print(f"oct-studio: unexpected failure: {error_log.note(error)}", file=sys.stderr)
        return 1


def _window_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("oct-studio", description="Open the window.")
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH")
    add_facts(parser)
    parser.set_defaults(run=_open_window)
    return parser


def _command_parser(chosen: str) -> argparse.ArgumentParser:
    """Only the chosen command's plugin is imported, so that a broken one stops no other."""
    parser = argparse.ArgumentParser(
        "oct-studio",
        usage="oct-studio [PATH ...]\n       oct-studio COMMAND INPUT ... [options]",
        description="Review, segment and measure OCT scans. With no command, the window opens. For research use only.",
    )
    parser.add_argument("--version", action="version", version=f"OCT Studio {__version__}")
    commands = parser.add_subparsers(prog="oct-studio", metavar="COMMAND", required=True)

    def add_job(name: str, summary: str, plugin_id: str = "") -> Callable[..., None]:
        """Returns a function that adds an option of the command's own."""
        command = commands.add_parser(name, help=summary, description=summary)
        add_inputs(command)
        command.add_argument("--json", action="store_true", help="print one JSON line per input")
        command.add_argument("--csv", type=Path, metavar="FILE", help="end with a table of all inputs")
        command.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
        if name == "info":
            command.add_argument("--force", action="store_true", help="replace the table")
        else:
            add_output(command, required=name == "convert")
            command.add_argument("--format", choices=ALL_FORMATS, help="of the files in a folder (default h5)")
        options = add_parameters(command, plugin_id) if plugin_id and name == chosen else []
        command.set_defaults(run=_run_job, command=name, options=options, output=None, format=None)
        return lambda *flags, **details: options.append(command.add_argument(*flags, **details).dest)

    add_job("info", "Show what is known of each input.")
    add_option = add_job("convert", "Write each input as an exam file, or a part of it in another format.")
    add_option("--what", choices=FORMATS, help="the part that another format holds (default pixels)")
    add_option("--label-set", metavar="NAME", help="the label set to write")
    add_option("--scan", type=int, metavar="N", help="the scan to write, of an exam that has several")
    add_option("--labels", type=Path, metavar="FILE", help="import this mask or boundary table, as reviewed")
    add_option("--tissues", type=Path, metavar="CSV", help="the tissue of each value in that mask")
    add_option = add_job("measure", "Measure the RNFL, rim and macula, segmenting first where needed.", "segment")
    add_option("--label-set", metavar="NAME", help="measure this label set, such as Device")
    add_measure_options(add_option)
    for plugin in registry.plugins().values():
        if plugin.id not in (*_OWN_COMMANDS, *plugin.commands):
            add_job(plugin.id, plugin.summary, plugin.id)
        for name, about in plugin.commands.items():
            if name not in (*_OWN_COMMANDS, *commands.choices):
                command = commands.add_parser(name, help=about["summary"], description=about["summary"])
                if name == chosen:
                    command.set_defaults(run=plugin.load(about["function"])(command))

    simulate = commands.add_parser("simulate", help="Write exam files of simulated eyes with known truth.")
    simulate.add_argument("--kind", choices=("scan", "map", "series"), default="scan")
    simulate.add_argument("--health", choices=("healthy", "glaucoma"), default="healthy")
    simulate.add_argument("--count", type=int, default=1, help="how many eyes")
    simulate.add_argument("--seed", type=int, default=0)
    simulate.add_argument("--pattern", default="disc", help="such as disc, macula or wide")
    simulate.add_argument("--look", default="cirrus", help="spectralis, cirrus, rtvue or topcon")
    simulate.add_argument("--json", action="store_true", help="print one JSON line per exam")
    add_output(simulate, required=True)
    simulate.set_defaults(run=_simulate)

    for name, summary, configure in (
        ("train", "Train a model on your own exams, or remake a shipped one.", configure_train),
        ("models", "List, import, export and adopt models.", configure_models),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(run=configure(command))
    return parser


def _open_window(arguments: argparse.Namespace) -> bool:
    facts = facts_from(arguments)
    if missing := [path for path in arguments.paths if not split_item(path)[0].exists()]:
        raise UserError(f"{missing[0]} is neither a command nor a file. See oct-studio --help.")
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise UserError("There is no display to open the window on. The commands need none: see oct-studio --help.")
    from oct_studio.gui.app import run_window

    return run_window(arguments.paths, facts) == 0


def _run_job(arguments: argparse.Namespace) -> bool:
    rows = rows_from(arguments)
    if arguments.manifest and arguments.csv and arguments.csv.resolve() == arguments.manifest.resolve():
        raise UserError(f"{arguments.csv} is the manifest, and source files are never written.")
    options = {name: getattr(arguments, name) for name in arguments.options}
    where = {name: getattr(arguments, name) for name in ("output", "format", "force", "scheduler")}
    meter = Meter()

    def report(record: Record) -> None:
        meter.clear()
        print_record(record, arguments.json)

    batch = Batch(arguments.command, rows, facts_from(arguments), options, table=arguments.csv, **where)
    return not any(record["error"] for record in run_batch(batch, meter, report))


def _simulate(arguments: argparse.Namespace) -> bool:
    from oct_studio.simulate import simulate_exams

    choices = {name: getattr(arguments, name) for name in ("kind", "health", "count", "seed", "pattern", "look")}
    destination = Destination(arguments.output + "/", "h5", arguments.force, [])
    for stem, exam in simulate_exams(**choices):
        target = destination.name_for(Path(f"{stem}.h5"))
        destination.check(Path(stem), target)
        api.save(exam, target, force=True)
        print(json.dumps({"output": str(target), "error": None, **api.info(exam)}) if arguments.json else target)
    return True
