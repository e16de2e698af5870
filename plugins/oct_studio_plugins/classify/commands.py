"""The plugin's own commands. What is heavy is imported only once one of them runs."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oct_studio.commands.arguments import Run, add_csv, add_inputs, add_output, add_settings, study_from
from oct_studio.commands.console import Meter, print_record, print_tally
from oct_studio.core.errors import UserError
from oct_studio.core.limits import check_range
from oct_studio.formats import tables
from oct_studio.pipeline.output import check_free, check_model_free
from oct_studio_plugins.classify.parameters import AREAS, BACKBONE_HELP, BUNDLE_INPUT, PICTURES, REPEATS, Inputs

if TYPE_CHECKING:
    from oct_studio_plugins.classify.model import Model
    from oct_studio_plugins.classify.train.cohort import Cohort

_MODEL_HELP = "a model's folder; the shipped one if empty"
_ALL = "all"


def classify_table(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("table", type=Path, metavar="TABLE", help="a CSV with a row for each scan")
    parser.add_argument("--model", default="", help=_MODEL_HELP)
    parser.add_argument("--json", action="store_true", help="print one JSON line per row")
    add_csv(parser, "row of the table")
    add_output(parser, required=False)

    def run(arguments: argparse.Namespace) -> bool:
        from oct_studio_plugins.classify import table

        outputs = _outputs(arguments, (".csv",), [arguments.table])
        records = table.classify_table(arguments.table, arguments.model)
        for record in records:
            if arguments.json or record["error"] or not outputs:
                print_record(record, arguments.json)
        for output in outputs:
            tables.write_records(map(_table_row, records), output)
            if not arguments.json:
                print_tally(records, output)
        return not any(record["error"] for record in records)

    return run


def _table_row(record: dict[str, Any]) -> dict[str, Any]:
    columns = ["input", "error", "patient", "eye", "probability", "flagged", "reads", "model", "note"]
    low, high = record.get("probability_interval") or (None, None)
    return {name: record.get(name) for name in columns} | {"probability_low": low, "probability_high": high}


def train(parser: argparse.ArgumentParser) -> Run:
    _add_cohort(parser)
    parser.add_argument(
        "--reads", choices=(BUNDLE_INPUT, *PICTURES), default=BUNDLE_INPUT, help="what maps are read as"
    )
    add_output(parser, required=True)

    def run(arguments: argparse.Namespace) -> bool:
        from oct_studio_plugins.classify.training import train_on

        folder, inputs = Path(arguments.output), _inputs(arguments, [arguments.reads])
        check_model_free(folder, arguments.force)
        model, cohort = _gather(arguments, inputs)
        command = f"oct-studio classify-train ... --reads {inputs[0].name} --area {inputs[0].area} -o MODEL"
        print(train_on(cohort, model, inputs[0], folder, command).as_text())
        return True

    return run


def evaluate(parser: argparse.ArgumentParser) -> Run:
    _add_cohort(parser)
    choices = (BUNDLE_INPUT, *PICTURES, _ALL)
    parser.add_argument("--reads", nargs="+", choices=choices, default=[BUNDLE_INPUT], help="what maps are read as")
    parser.add_argument("--repeats", type=int, default=REPEATS, help="of each forest's leave-one-out")
    parser.add_argument("--json", action="store_true", help="print one JSON line per method")
    add_csv(parser, "method")
    add_output(parser, required=False)

    def run(arguments: argparse.Namespace) -> bool:
        from oct_studio_plugins.classify import evaluation
        from oct_studio_plugins.classify.train import evaluation_figure

        check_range("number of repeats", arguments.repeats, 1, 1000)
        outputs = _outputs(arguments, (".pdf", ".csv"), [arguments.manifest, *arguments.inputs])
        model, cohort = _gather(
            arguments, _inputs(arguments, choices[:-1] if _ALL in arguments.reads else arguments.reads)
        )
        meter = Meter()
        evaluated = evaluation.evaluate(cohort, arguments.repeats, meter, model)
        meter.clear()
        print(*(map(json.dumps, evaluated.rows) if arguments.json else evaluation_figure.lines(evaluated)), sep="\n")
        for output in outputs:
            evaluation_figure.write(evaluated, output)
        return True

    return run


def _add_cohort(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser, "a table of sectors; exams go in a manifest. Either needs a diagnosis column")
    parser.add_argument("--area", choices=AREAS, help="of the paper's pictures: 12 x 9 mm (default), or 6 x 6 mm")
    parser.add_argument("--backbone", default="", help=BACKBONE_HELP)
    parser.add_argument("--model", default="", help=_MODEL_HELP)
    add_settings(parser)


def _inputs(arguments: argparse.Namespace, names: Any) -> list[Inputs]:
    has_pictures = any(name in PICTURES for name in names)
    if not has_pictures and (arguments.area or arguments.backbone):
        raise UserError("--area and --backbone apply only to the paper's pictures. Choose one with --reads.")
    if has_pictures and not arguments.manifest:
        raise UserError("The paper's pictures are made from exams. List them in a --manifest.")
    return [Inputs(name, arguments.area) if name in PICTURES and arguments.area else Inputs(name) for name in names]


def _gather(arguments: argparse.Namespace, inputs: list[Inputs]) -> tuple["Model", "Cohort"]:
    from oct_studio_plugins.classify.model import load
    from oct_studio_plugins.classify.train.cohort import CaseMaker

    model, study, meter = load(arguments.model), study_from(arguments), Meter()
    cohort = CaseMaker(model, inputs, arguments.backbone, arguments.device).of_study(study, meter)
    meter.clear()
    return model, cohort


def _outputs(arguments: argparse.Namespace, suffixes: tuple[str, ...], sources: list[str | Path | None]) -> list[Path]:
    """The files that `-o` and `--csv` name, once it is known that they may be written."""
    paths = []
    for name, allowed in ((arguments.output, suffixes), (arguments.csv, (".csv",))):
        if name is not None:
            if Path(name).suffix.lower() not in allowed:
                raise UserError(f"The output's name must end in {' or '.join(allowed)}.")
            check_free(Path(name), arguments.force, sources)
            paths.append(Path(name))
    return paths
