"""The flags of `oct-studio change` and `oct-studio compare-rates`. Their work is imported only when they run."""

import argparse

from oct_studio.commands.arguments import Run, add_csv, add_device, add_inputs, add_output
from oct_studio.plugin.registry import find

FORMATS = ("npy", "pdf", "csv", "tif", "h5")


def _add_shared(parser: argparse.ArgumentParser, json_help: str) -> None:
    add_inputs(parser, "exams, scans or maps of any eyes, or a folder of them")
    parser.add_argument("--json", action="store_true", help=json_help)
    parser.add_argument("--baseline", default="", metavar="DATE", help="leave out the visits before this date")
    parser.add_argument(
        "--leave-out", action="append", default=[], metavar="VISIT", help="a date or an input; it may be repeated"
    )
    parser.add_argument("--pool-devices", action="store_true", help="compare visits from different devices")
    parser.add_argument("--model", default="", help="a model's folder, as oct-studio train change writes")
    add_device(parser)


def add_change(parser: argparse.ArgumentParser) -> Run:
    _add_shared(parser, "print one JSON line per eye")
    add_csv(parser, "eye")
    add_output(parser, required=False)
    parser.add_argument("--format", choices=FORMATS, help="of the files in a folder (default npy)")
    return lambda arguments: find("change").load("running:run_change")(arguments)


def add_compare_rates(parser: argparse.ArgumentParser) -> Run:
    _add_shared(parser, "print one JSON line for the annulus and one for the regions")
    parser.add_argument("--reference", default="", metavar="GROUP", help="the group to compare with (default healthy)")
    return lambda arguments: find("change").load("running:run_compare_rates")(arguments)
