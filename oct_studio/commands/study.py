"""`oct-studio study`: set up a grading study, follow it, and get its results."""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path

from oct_studio import exports
from oct_studio.commands.arguments import Run, add_csv, add_device, add_output
from oct_studio.commands.console import Meter, print_skipped
from oct_studio.core.errors import UserError
from oct_studio.core.protocol import Team
from oct_studio.core.records import to_plain
from oct_studio.figures import agreement as figure
from oct_studio.formats import protocol_file, tables
from oct_studio.measure.settings import Settings
from oct_studio.pipeline.grading import results
from oct_studio.pipeline.grading.agreement import agreement
from oct_studio.pipeline.grading.study import GradingStudy
from oct_studio.pipeline.output import check_free, check_table_free


def configure(parser: argparse.ArgumentParser) -> Run:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, run: Run, summary: str) -> argparse.ArgumentParser:
        own = actions.add_parser(name, help=summary, description=summary)
        own.add_argument("folder", type=Path, metavar="STUDY", help="the folder with the scans and protocol.toml")
        own.set_defaults(run=run)
        return own

    new = action("new", _new, "Give a folder of scans the glaucoma protocol.")
    new.add_argument("--graders", nargs="+", required=True, metavar="NAME")
    new.add_argument("--adjudicators", nargs="+", default=[], metavar="NAME")
    status = action("status", _status, "Check the protocol, and show each person's progress and time.")
    status.add_argument("--json", action="store_true", help="print one JSON line per person")
    export = action("export", _export, "Write the signed-off gradings as tables.")
    export.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="a new folder")
    export.add_argument("--masks", action="store_true", help="also write each label as a NIfTI volume")
    compare = action("agreement", _agreement, "Compare two raters: ICC, Bland-Altman, Dice and kappa.")
    compare.add_argument("first", metavar="FIRST", help="a grader or an adjudicator")
    compare.add_argument("second", metavar="SECOND", help="another, or Model, or a label set such as Device")
    compare.add_argument("--model", default="", help="the model that Model stands for")
    compare.add_argument("--json", action="store_true", help="print the result as one JSON line")
    add_output(compare, required=False)
    add_csv(compare, "statistic")
    add_device(compare)
    return lambda arguments: arguments.run(arguments)


def _new(arguments: argparse.Namespace) -> bool:
    if not arguments.folder.is_dir():
        raise UserError(f"{arguments.folder} is not a folder.")
    if (path := arguments.folder / protocol_file.NAME).exists():
        raise UserError(f"{path} exists. Edit it.")
    protocol = protocol_file.shipped()
    share = protocol.team.regraded_share if len(arguments.graders) > 1 else 0.0
    team = Team(tuple(arguments.graders), tuple(arguments.adjudicators), regraded_share=share)
    protocol_file.write(replace(protocol, team=team), arguments.folder)
    print(f"Wrote {path}")
    return True


def _print_table(lines: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for cells in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip())


def _status(arguments: argparse.Namespace) -> bool:
    study = GradingStudy(arguments.folder)
    for path, reason in study.skipped.items():
        print_skipped(path, reason)
    rows = study.progress()
    unreadable = [task for row in rows for task in study.queue(row.who) if task.status == "Unreadable"]
    for task in unreadable:
        print(f"{study.file_of(task.exam, task.who)}: it cannot be read.", file=sys.stderr)
    if arguments.json:
        print(*(json.dumps(to_plain(row)) for row in rows), sep="\n")
    else:
        print(study.summary())
        _print_table([study.HEADINGS, *(tuple(map(str, vars(row).values())) for row in rows)])
    return not unreadable


def _export(arguments: argparse.Namespace) -> bool:
    count = results.export(arguments.folder, arguments.output, arguments.masks, meter := Meter())
    meter.clear()
    print(f"Wrote {count} gradings to {arguments.output}")
    return True


def _agreement(arguments: argparse.Namespace) -> bool:
    if arguments.output:
        if exports.format_of(Path(arguments.output)) != "pdf":
            raise UserError("-o writes a PDF. For a table, use --csv.")
        check_free(Path(arguments.output), arguments.force)
    if arguments.csv:
        check_table_free(arguments.csv, arguments.force, [], arguments.output)
    settings = Settings(segment_model=arguments.model, device=arguments.device)
    result = agreement(arguments.folder, arguments.first, arguments.second, settings, meter := Meter())
    meter.clear()
    if arguments.output:
        exports.write_pdf(figure.pdf(result), Path(arguments.output))
    if arguments.csv:
        tables.write_records(result.rows(), arguments.csv)
    if arguments.json:
        print(json.dumps(to_plain(result)))
    else:
        _print_table([result.headings, *result.table()])
        print(*result.notes, sep="\n")
    return True
