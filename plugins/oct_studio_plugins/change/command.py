"""`oct-studio compare-rates`. Its work is imported only when it runs."""

import argparse
import json
import sys

from oct_studio.commands.arguments import Run, add_csv, add_inputs, add_parameters, add_settings, study_from
from oct_studio.commands.console import Meter
from oct_studio.core.records import to_plain
from oct_studio.formats import tables
from oct_studio.pipeline.output import check_table_free

_OPTIONS = ("baseline", "leave_out", "pool_devices", "model", "device")


def add_compare_rates(parser: argparse.ArgumentParser) -> Run:
    add_inputs(parser, "exams, scans or maps of any eyes; a manifest gives their groups")
    parser.add_argument("--json", action="store_true", help="print a JSON line for each place that is compared")
    parser.add_argument("--reference", default="", metavar="GROUP", help="the group to compare with (default healthy)")
    add_csv(parser, "place and group")
    parser.add_argument("--force", action="store_true", help="replace that table")
    add_parameters(parser, "change", only=_OPTIONS)
    add_settings(parser, but=("reference", "device"))
    return _compare_rates


def _compare_rates(arguments: argparse.Namespace) -> bool:
    from oct_studio_plugins.change import cohort
    from oct_studio_plugins.change.parameters import Parameters

    reference = vars(arguments).pop("reference")  # Here it names a group, and not the settings' healthy limits.
    study, meter = study_from(arguments), Meter()
    if arguments.csv:
        check_table_free(arguments.csv, arguments.force, [arguments.manifest, *(row.path for row in study.rows)], None)
    options = {name: getattr(arguments, name) for name in _OPTIONS}
    parameters = Parameters(**options, layer=study.inputs[0].flags.layer or "auto")
    comparisons, problems = cohort.compare(study, parameters, reference, meter)
    meter.clear()
    for problem in problems:
        print(problem, file=sys.stderr)
    records = [{"measure": measure, **to_plain(comparison)} for measure, comparison in comparisons.items()]
    if arguments.csv:
        rows = (record | {"groups": None} | group for record in records for group in record["groups"])
        tables.write_records(({k: v for k, v in row.items() if k != "groups"} for row in rows), arguments.csv)
    print(*(map(json.dumps, records) if arguments.json else [cohort.as_text(comparisons)]), sep="\n")
    return not problems
