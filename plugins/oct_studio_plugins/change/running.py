"""What the two commands do."""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from oct_studio import api, exports
from oct_studio.commands.arguments import check_format, facts_from, rows_from
from oct_studio.commands.console import Meter, print_record, print_tally
from oct_studio.core.errors import UserError
from oct_studio.core.parsing import parse_fact
from oct_studio.formats import tables
from oct_studio.pipeline.output import Destination, check_table_free
from oct_studio.pipeline.tasks import Record, failure
from oct_studio_plugins.change import cohort, report
from oct_studio_plugins.change.analysis import Model, load_model
from oct_studio_plugins.change.choices import Choices
from oct_studio_plugins.change.command import FORMATS
from oct_studio_plugins.change.eyes import Eye, read_eyes
from oct_studio_plugins.change.job import finding_of
from oct_studio_plugins.change.result import Change, p_text, rate_text

_UNKNOWN = dict.fromkeys(("progressing", "p_value", "slope_um_per_year"))


def _read(arguments: argparse.Namespace) -> tuple[list[Eye], Choices, Model]:
    rows, facts, meter = rows_from(arguments), facts_from(arguments), Meter()
    model = load_model(arguments.model, arguments.device)
    baseline = parse_fact("date", arguments.baseline) or ""
    eyes = read_eyes(rows, facts, arguments.device, meter)
    meter.clear()
    known = {name for eye in eyes for visit in eye.visits for name in (visit.date, visit.name)}
    if unknown := [name for name in arguments.leave_out if name not in known]:
        raise UserError(f"There is no visit {unknown[0]} to leave out. Give its date as YYYY-MM-DD, or its input.")
    return eyes, Choices(tuple(arguments.leave_out), baseline, pool_devices=arguments.pool_devices), model


def run_change(arguments: argparse.Namespace) -> bool:
    check_format(arguments)
    if arguments.csv:
        read = [arguments.manifest, *(row.path for row in rows_from(arguments))]
        check_table_free(arguments.csv, arguments.force, read, arguments.output)
    eyes, choices, model = _read(arguments)
    firsts, destination, records = [eye.first.path for eye in eyes], None, list[Record]()
    if arguments.output:
        read = [arguments.manifest, *(row.path for eye in eyes for row in eye.rows if row.name)]
        destination = Destination(arguments.output, arguments.format, arguments.force, firsts, "npy", read)
    for eye in eyes:
        name, target = eye.first.name, destination.name_for(eye.first.path) if destination else None
        try:
            if destination and target:
                destination.check(eye.first.path, target)
            change = cohort.change_of(eye, choices, model)
            record = {"input": name, "error": None, **change.record, "output": target and _write(change, target)}
        except Exception as error:
            record = {**failure(name, error), "patient": eye.who[0], "eye": eye.who[1], **_UNKNOWN}
            record["error"] = record["error"].removeprefix(f"{name}: ")
        records.append(record)
        if arguments.json or record["error"]:
            print_record(record, arguments.json)
        elif not arguments.csv:
            print(*_lines(change, name), sep="\n  ", flush=True)
    if arguments.csv:
        tables.write_records(({k: v for k, v in record.items() if k != "visits"} for record in records), arguments.csv)
        if not arguments.json:
            print_tally(records, arguments.csv)
    return not any(record["error"] for record in records)


def _write(change: Change, target: Path) -> str:
    form = exports.format_of(target)
    if form not in FORMATS:
        raise UserError(f"Change can be written as: {', '.join(FORMATS)}.")
    if form == "pdf":
        report.write(change, target)
    elif form == "h5" and (source := change.series.baseline.source):
        exam = api.load(*source)
        api.save(replace(exam, findings=exam.findings | finding_of(change)), target, force=True)
    else:
        exports.write_map(change.map_um, target)
    return str(target)


def _lines(change: Change, name: str) -> Iterator[str]:
    series = change.series
    yield f"{report.whose(change) or name}: {change.headline}"
    yield change.evidence
    for course in (change.region if change.is_local else None, change.annulus, *change.sectors):
        if course and course.trend:
            chosen = "" if course is change.region else f", {p_text(course.trend.p_value)}"
            yield f"{course.name}: {rate_text(course.trend)}{chosen}"
    if change.event:
        yield f"loss against two baselines: {change.event}"
    yield f"{len(series.used)} of {len(series.visits)} exams are used."
    yield from change.cautions
    yield f"{change.model}. {change.model_note}"


def run_compare_rates(arguments: argparse.Namespace) -> bool:
    comparisons, problems = cohort.compare(*_read(arguments), arguments.reference)
    print(*(f"{problem}\n" for problem in problems), sep="", end="", file=sys.stderr)
    if arguments.json:
        for measure, comparison in comparisons.items():
            print(json.dumps({"measure": measure, **asdict(comparison)}))
    else:
        print(cohort.as_text(comparisons))
    return not problems
