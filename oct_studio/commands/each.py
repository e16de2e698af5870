"""The flags of the commands that do one job to each input."""

import argparse
from functools import partial
from pathlib import Path
from typing import get_args

from oct_studio.commands.arguments import (
    Run,
    add_csv,
    add_device,
    add_inputs,
    add_output,
    add_parameters,
    add_settings,
    check_format,
    facts_from,
    rows_from,
)
from oct_studio.commands.batch import Batch, run_batch
from oct_studio.commands.console import Meter, print_record, print_tally
from oct_studio.commands.jobs import Record
from oct_studio.exports import ALL_FORMATS, FORMATS
from oct_studio.plugin import registry


def configure_info(parser: argparse.ArgumentParser) -> Run:
    _add_shared(parser)
    return partial(_run, "info", [])


def configure_convert(parser: argparse.ArgumentParser) -> Run:
    _add_shared(parser, "h5", must_write=True)
    parser.add_argument("--what", choices=FORMATS, help="the part that another format holds (default pixels)")
    parser.add_argument("--label-set", metavar="NAME", help="the label set to write")
    parser.add_argument("--scan", type=int, metavar="N", help="the scan to write, of an exam that has several")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="import this mask or boundary table, as reviewed")
    parser.add_argument("--tissues", type=Path, metavar="CSV", help="the tissue of each value in that mask")
    return partial(_run, "convert", ["what", "label_set", "scan", "labels", "tissues"])


def configure_measure(parser: argparse.ArgumentParser) -> Run:
    from oct_studio.measure.structure.profile import Order

    _add_shared(parser, "h5")
    options = [*add_settings(parser), "model", "profile"]
    parser.add_argument("--model", default="", help="segment anew with this model: a name, or a model's folder")
    parser.add_argument("--profile", choices=get_args(Order), help="also give the thickness every 2°, in this order")
    return partial(_run, "measure", options)


def configure_compare(parser: argparse.ArgumentParser) -> Run:
    _add_shared(parser)
    about = "differences are the first less the second. A missing Segmentation is made first"
    parser.add_argument("--label-sets", nargs=2, required=True, metavar=("FIRST", "SECOND"), help=about)
    parser.add_argument("--scan", type=int, metavar="N", help="the scan to compare, of an exam that has several")
    add_device(parser)
    return partial(_run, "compare", ["label_sets", "scan", "device"])


def configure_plugin(parser: argparse.ArgumentParser, plugin_id: str) -> Run:
    plugin = registry.find(plugin_id)
    _add_shared(parser, plugin.format)
    own = add_parameters(parser, plugin_id)
    return partial(_run, plugin_id, own + (add_settings(parser, but=own) if plugin.measures else []))


def _add_shared(parser: argparse.ArgumentParser, usual_format: str | None = None, must_write: bool = False) -> None:
    """A command without a `usual_format` writes nothing but its table."""
    parser.usage = f"%(prog)s INPUT ...{' -o PATH' * must_write} [options]"
    add_inputs(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON line per input")
    add_csv(parser, "input")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    if usual_format:
        add_output(parser, must_write)
        parser.add_argument("--format", choices=ALL_FORMATS, help=f"of the files in a folder (default {usual_format})")
    else:
        parser.add_argument("--force", action="store_true", help="replace the table")
        parser.set_defaults(output=None, format=None)


def _run(command: str, option_names: list[str], arguments: argparse.Namespace) -> bool:
    check_format(arguments)
    rows, facts, meter = rows_from(arguments), facts_from(arguments), Meter()
    options = {name: getattr(arguments, name) for name in option_names}
    where = {name: getattr(arguments, name) for name in ("output", "format", "force", "scheduler", "manifest")}

    def report(record: Record) -> None:
        if arguments.json or record["error"] or not arguments.csv:
            meter.clear()
            print_record(record, arguments.json)

    records = run_batch(Batch(command, rows, facts, options, table=arguments.csv, **where), meter, report)
    meter.clear()
    if arguments.csv and not arguments.json:
        print_tally(records, arguments.csv)
    return not any(record["error"] for record in records)
