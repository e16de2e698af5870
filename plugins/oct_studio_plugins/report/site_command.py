"""The `reference` command."""

import argparse
import json
import sys
from pathlib import Path

from oct_studio.commands.arguments import Run, add_inputs, add_output, add_settings, study_from
from oct_studio.commands.console import Meter
from oct_studio.core.errors import UserError
from oct_studio.core.records import to_plain
from oct_studio.pipeline.output import check_free
from oct_studio_plugins.report import site


def add(parser: argparse.ArgumentParser) -> Run:
    add_inputs(parser, "healthy exams, or a folder of them")
    parser.add_argument("--name", help="what displays call it (default: the file's name)")
    parser.add_argument("--json", action="store_true", help="print one JSON line")
    add_settings(parser, but=("circle_mm", "axis", "reference"))
    add_output(parser, required=True)
    return _run


def _run(arguments: argparse.Namespace) -> bool:
    target = Path(arguments.output)
    if target.suffix.lower() != ".json":
        raise UserError(f"A reference's name must end in .json, unlike {target.name}.")
    study, meter = study_from(arguments), Meter()
    check_free(target, arguments.force, [arguments.manifest, *(row.path for row in study.rows)])
    try:
        built = site.build(study, target, arguments.name, meter)
    finally:
        meter.clear()
    for name, reason in built.left_out.items():
        print(f"{name} was left out: {reason}", file=sys.stderr)
    record = {"output": str(target), "error": None, **to_plain(built), "left_out": list(built.left_out)}
    print(json.dumps(record) if arguments.json else f"{target}: {built.summary}")
    return True
