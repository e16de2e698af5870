"""The flags of the commands that do one job to each exam or eye."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any, get_args

from oct_studio.commands.arguments import (
    Run,
    add_csv,
    add_device,
    add_eye_tables,
    add_inputs,
    add_output,
    add_parameters,
    add_settings,
    check_format,
    eye_tables_from,
    facts_from,
    pattern_from,
    rows_from,
    settings_from,
)
from oct_studio.commands.console import Meter, print_record, print_skipped, print_tally
from oct_studio.commands.jobs import job_of
from oct_studio.core.facts import CHOICES
from oct_studio.exports import ALL_FORMATS, FORMATS
from oct_studio.measure.settings import LAYERS
from oct_studio.pipeline.cohort_table import Columns
from oct_studio.pipeline.runner import Batch, run_batch
from oct_studio.pipeline.tasks import Record
from oct_studio.plugin import registry

_BATCH_FLAGS = ("output", "format", "columns", "force", "override", "scheduler", "manifest")


def configure_info(parser: argparse.ArgumentParser) -> Run:
    _add_shared(parser)
    return partial(_run, "info", [])


def configure_convert(parser: argparse.ArgumentParser) -> Run:
    _add_shared(parser, "h5", must_write=True)
    parser.add_argument("--what", choices=FORMATS, help="the part that another format holds (default pixels)")
    parser.add_argument("--label-set", default="", metavar="NAME", help="the label set to write")
    parser.add_argument("--scan", type=int, metavar="N", help="the scan to write, of an exam that has several")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="import this mask or boundary table, as reviewed")
    parser.add_argument("--tissues", type=Path, metavar="CSV", help="the tissue of each value in that mask")
    return partial(_run, "convert", ["what", "scan", "labels", "tissues", "layer"])


def configure_measure(parser: argparse.ArgumentParser) -> Run:
    from oct_studio.measure.structure.profile import Order

    _add_shared(parser, "h5")
    add_settings(parser)
    parser.add_argument("--model", default="", help="segment anew with this model: a name, or a model's folder")
    parser.add_argument("--profile", choices=get_args(Order), help="also give the thickness every 2°, in this order")
    return partial(_run, "measure", ["model", "profile", "layer"])


def configure_compare(parser: argparse.ArgumentParser) -> Run:
    _add_shared(parser)
    about = "differences are the first less the second. A missing Segmentation is made first"
    parser.add_argument("--label-sets", nargs=2, required=True, metavar=("FIRST", "SECOND"), help=about)
    parser.add_argument("--scan", type=int, metavar="N", help="the scan to compare, of an exam that has several")
    add_device(parser)
    return partial(_run, "compare", ["label_sets", "scan"])


def configure_plugin(parser: argparse.ArgumentParser, plugin_id: str) -> Run:
    plugin = registry.find(plugin_id)
    _add_shared(parser, plugin.format, each="input" if plugin.scope == "exam" else plugin.scope)
    own = add_parameters(parser, plugin_id)
    if plugin.reads_tables:
        add_eye_tables(parser)
    if plugin.measures:
        add_settings(parser, but=own)
    return partial(_run, plugin_id, own)


def _add_shared(
    parser: argparse.ArgumentParser, usual_format: str | None = None, must_write: bool = False, each: str = "input"
) -> None:
    """A command without a `usual_format` writes nothing but its table."""
    parser.usage = f"%(prog)s INPUT ...{' -o PATH' if must_write else ''} [options]"
    add_inputs(parser)
    parser.add_argument("--json", action="store_true", help=f"print one JSON line per {each}")
    add_csv(parser, each)
    about = "of the table: the main ones, all, or a row for each value"
    parser.add_argument("--columns", choices=get_args(Columns), default="short", help=about)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    if usual_format:
        add_output(parser, must_write)
        parser.add_argument("--format", choices=ALL_FORMATS, help=f"of the files in a folder (default {usual_format})")
    else:
        parser.add_argument("--force", action="store_true", help="replace the table")
        parser.set_defaults(output=None, format=None)


def _run(command: str, option_names: list[str], arguments: argparse.Namespace) -> bool:
    check_format(arguments)
    job, other_layer = job_of(command), {}
    if job.chooses_layer and (layer := "".join(arguments.layer or ()).lower()) in set(LAYERS) - {*CHOICES["layer"]}:
        other_layer, arguments.layer = {"layer": layer}, None  # No bare map shows it, so it is no fact.
    tables, facts, meter = eye_tables_from(arguments), facts_from(arguments), Meter()
    has_tables_alone = tables and (tables.fields or tables.sectors) and not (arguments.inputs or arguments.manifest)
    rows = [] if has_tables_alone else rows_from(arguments)
    # An option that is also a fact, such as the layer, has the fact's flag.
    values = {name: getattr(facts if hasattr(facts, name) else arguments, name) for name in option_names}
    options = {
        name: tuple(v) if isinstance(v, list) else v for name, v in values.items() if v is not None
    } | other_layer
    flags: dict[str, Any] = {name: getattr(arguments, name) for name in _BATCH_FLAGS}
    flags["path_pattern"] = pattern_from(arguments)
    batch = Batch(job, rows, facts, settings_from(arguments), options, table=arguments.csv, eye_tables=tables, **flags)

    def report(record: Record, text: str) -> None:
        if arguments.json or record["error"] or not arguments.csv:
            meter.clear()
            print_record(record, arguments.json, text)

    records = run_batch(batch, meter, report, print_skipped)
    meter.clear()
    if arguments.csv and not arguments.json:
        print_tally(records, arguments.csv)
    return not any(record["error"] for record in records)
