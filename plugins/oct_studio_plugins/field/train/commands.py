"""The two actions of `oct-studio fields` that learn from a cohort."""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from oct_studio.commands import arguments as flags
from oct_studio.commands.arguments import add_device
from oct_studio.commands.console import Meter
from oct_studio.core.errors import UserError
from oct_studio.core.field import VisualField
from oct_studio.core.limits import check_range
from oct_studio.formats import tables
from oct_studio.formats.fields import read_fields
from oct_studio.pipeline.output import check_free, check_model_free
from oct_studio.pipeline.study import Study
from oct_studio_plugins.field.parameters import STUDY_STEPS
from oct_studio_plugins.field.progression import MIN_FIELDS, MIN_YEARS

Parser = argparse.ArgumentParser


def add_point_order(parser: Parser) -> None:
    about = "whether a table's left eyes are mirrored into a right eye's order, or run as on their printouts"
    parser.add_argument("--point-order", choices=("right-eye", "printed"), help=about)


def add_shortest(parser: Parser) -> None:
    parser.add_argument("--min-fields", type=int, default=MIN_FIELDS, metavar="N", help="in a series (%(default)s)")
    parser.add_argument("--min-years", type=float, default=MIN_YEARS, metavar="YEARS", help="of one (%(default)s)")


def add_commands(add: Callable[[str, flags.Run], Parser]) -> None:
    compare, train = add("compare", _compare), add("train-forecast", _train_forecast)
    for command in (compare, train):
        flags.add_inputs(command, "exams, or a folder of them")
        about = "tables or DICOM files of tests, matched to the exams by patient, eye and date"
        command.add_argument("--fields", type=Path, nargs="+", default=[], metavar="FILE", help=about)
        add_point_order(command)
        add_shortest(command)
        command.add_argument("--steps", type=int, default=STUDY_STEPS, help="of each CNN's training (%(default)s)")
        add_device(command)
        flags.add_settings(command, but=["device"])
        flags.add_output(command, required=command is train)
    about = "what is filled, as for fill; under-50 is the paper's rule"
    compare.add_argument("--artifacts", choices=("failures", "no-data", "under-50"), default="failures", help=about)
    train.add_argument("--method", choices=("circle", "map"), default="circle", help="logistic regression, or the CNN")


def _cohort(arguments: argparse.Namespace) -> tuple[Study, list[VisualField], tuple[int, float]]:
    check_range("number of steps", arguments.steps, 1, 1e8)
    table = [
        field
        for path in arguments.fields
        for field in read_fields(path, None, arguments.point_order, arguments.date_order)
    ]
    if any(None in (field.patient, field.eye, field.date) for field in table):
        raise UserError("Each test of --fields needs a patient, an eye and a date.")
    exams = flags.study_from(arguments)
    return exams, table, (arguments.min_fields, arguments.min_years)


def _compare(arguments: argparse.Namespace) -> bool:
    """Measure what filling artifacts does to prediction and forecasting, on a cohort of maps."""
    from oct_studio_plugins.field.train.compare import compare_filling

    exams, table, shortest = _cohort(arguments)
    target = Path(arguments.output) if arguments.output else None
    if target:
        if target.suffix.lower() != ".csv":
            raise UserError(f"The comparison's name must end in .csv, unlike {target.name}.")
        check_free(target, arguments.force, [*arguments.fields, arguments.manifest, *(row.path for row in exams.rows)])
    meter, options = Meter(), {"artifacts": arguments.artifacts}
    rows, notes = compare_filling(exams, table, shortest, arguments.steps, arguments.device, options, meter)
    meter.clear()
    print(*notes, sep="\n", file=sys.stderr)
    cells = [_flat(row) for row in rows]
    if target:
        tables.write_rows([list(cells[0]), *(list(row.values()) for row in cells)], target)
    print(*(map(json.dumps, rows) if arguments.json else _aligned(rows)), sep="\n")
    return True


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for name, value in row.items():
        stem = name.removesuffix("_interval")
        cells |= {name: value} if stem == name else dict(zip((f"{stem}_low", f"{stem}_high"), value, strict=True))
    return cells


def _aligned(rows: list[dict[str, Any]]) -> list[str]:
    def text(value: Any) -> str:
        return "({:.2f}, {:.2f})".format(*value) if isinstance(value, list) else str(value)

    heads = ["95% CI" if name.endswith("_interval") else name for name in rows[0]]
    lines = [heads, *([text(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def _train_forecast(arguments: argparse.Namespace) -> bool:
    """Train a model that forecasts progression from one baseline, and measure its AUC."""
    from oct_studio_plugins.field.train.cohort import read_cohort
    from oct_studio_plugins.field.train.forecast_recipe import train_forecaster

    folder, meter = Path(arguments.output), Meter()
    check_model_free(folder, arguments.force)
    exams, table, shortest = _cohort(arguments)
    cohort = read_cohort(exams, meter, table, shortest)
    card = train_forecaster(cohort, folder, arguments.method, arguments.steps, arguments.device, meter)
    meter.clear()
    print(json.dumps(asdict(card)) if arguments.json else card.as_text())
    return True
