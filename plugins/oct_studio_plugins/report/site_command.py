"""The `reference` command."""

import argparse
import json
import sys
from pathlib import Path

from oct_studio import api
from oct_studio.commands.arguments import Run, add_inputs, add_output, facts_from, rows_from
from oct_studio.commands.console import Meter
from oct_studio.commands.output import check_free
from oct_studio.commands.sources import Sources
from oct_studio.core.errors import UserError
from oct_studio.formats.atomic import replacing
from oct_studio.measure import reference
from oct_studio.plugin.contract import lacks_labels
from oct_studio_plugins.report.site import Site


def add(parser: argparse.ArgumentParser) -> Run:
    add_inputs(parser, "healthy exams, or a folder of them")
    parser.add_argument("--name", help="what displays call it (default: the file's name)")
    parser.add_argument("--json", action="store_true", help="print one JSON line")
    add_output(parser, required=True)
    return _run


def _run(arguments: argparse.Namespace) -> bool:
    target = Path(arguments.output)
    if target.suffix.lower() != ".json":
        raise UserError(f"A reference's name must end in .json, unlike {target.name}.")
    check_free(target, arguments.force)
    exams, site, meter, left_out = Sources(rows_from(arguments), facts_from(arguments)), Site(), Meter(), []
    for number, row in enumerate(exams.rows):
        meter(number / len(exams), f"{number} of {len(exams)} exams")
        try:
            exam = exams[number]
            if exam.details.age is not None and any(map(lacks_labels, exam.scans)):
                api.segment(exam)
            site.add(exam)
        except UserError as error:
            meter.clear()
            left_out.append(row.name)
            print(f"{row.name} was left out: {str(error).removeprefix(f'{row.name}: ')}", file=sys.stderr)
    meter.clear()
    norms = site.norms(arguments.name or target.stem)
    with replacing(target) as file:
        file.write(reference.as_text(norms).encode())
    source = reference.source_of(norms)
    record = {"output": str(target), "error": None, "name": source.name, "exams": site.exams, "ages": source.ages}
    said = f"{target}: {source.name}, ages {source.ages[0]:g} to {source.ages[1]:g}"
    print(json.dumps({**record, "left_out": left_out, "measures": sorted(norms)}) if arguments.json else said)
    return True
