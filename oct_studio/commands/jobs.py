"""What a command does to one input."""

from argparse import BooleanOptionalAction
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_args

from oct_studio import api, exports
from oct_studio.core.errors import Cancelled, UserError, plain
from oct_studio.core.exam import Exam
from oct_studio.core.facts import Facts
from oct_studio.core.progress import Progress, quiet
from oct_studio.exports import What
from oct_studio.formats import document, error_log
from oct_studio.measure.profile import Order
from oct_studio.measure.record import values_of
from oct_studio.measure.workup import Axis, Choices
from oct_studio.plugin.contract import Result

#: What `--json` prints for an input.
Record = dict[str, Any]


@dataclass(frozen=True)
class Task:
    """One input of one command. It holds only plain data, so that it can run on another machine."""

    command: str
    name: str
    path: Path
    facts: Facts
    options: dict[str, Any]
    target: Path | None


def add_measure_options(add_option: Callable[..., None]) -> None:
    for choice in fields(Choices):
        kinds: dict[str, Any] = {"circle_mm": {"type": float}, "axis": {"choices": get_args(Axis)}}
        kind = {"action": BooleanOptionalAction} if choice.type is bool else kinds.get(choice.name, {})
        add_option("--" + choice.name.replace("_", "-"), default=choice.default, help=choice.metadata["help"], **kind)
    add_option("--profile", choices=get_args(Order), help="also give the thickness every 2°, in this order")


def process(task: Task, progress: Progress = quiet) -> Record:
    """A failure is a record too."""
    try:
        exam = api.load(task.path, task.facts)
        values, what = _run(task.command, exam, dict(task.options), progress)
        output = task.target and str(_write(task, task.target, exam, what))
    except Cancelled:
        raise
    except Exception as error:
        return failure(task.name, error)
    return {"input": task.name, "error": None, **values, "output": output}


def failure(name: str, error: BaseException) -> Record:
    return {
        "input": name,
        "error": plain(error) if isinstance(error, UserError) else f"Unexpected failure: {error_log.note(error)}",
    }


def _run(command: str, exam: Exam, options: dict[str, Any], progress: Progress) -> tuple[Record, What | Result]:
    """The values to print, and the part of the exam that an output other than an exam file holds."""
    if command in ("info", "convert"):
        if options.get("labels"):
            api.import_labels(exam, options["labels"], options.get("tissues"))
        return api.info(exam), options.get("what") or "pixels"
    if command == "measure":
        order = options.pop("profile", None)
        return values_of(api.measure(exam, progress=progress, **options), order), "map"
    result = api.run(command, exam, progress, **options)
    values = {**result.values, "simulated": exam.details.simulated}
    if result.findings or result.map is not None or result.draw_pdf:
        return values, result
    return values, "labels" if result.label_sets or result.corrections else "enhanced" if result.enhanced else "pixels"


def _write(task: Task, target: Path, exam: Exam, what: What | Result) -> Path:
    if exports.format_of(target) == "h5":
        document.replace_exam(exam, target, updates=target.resolve() == task.path.resolve())
        return target
    if isinstance(what, Result):
        if exports.format_of(target) == "pdf" and what.pdf:
            return exports.write_pdf(what.pdf, target)
        if what.map is None:
            raise UserError(f"This result can be written as: {'pdf, ' * bool(what.draw_pdf)}h5.")
        return exports.write_map(what.map, target)
    if len(exam.scans) > 1 and what != "map" and task.options.get("scan") is None:
        raise UserError(f"It has {len(exam.scans)} scans, which only an .h5 can hold. Convert one with --scan N.")
    index = (task.options.get("scan") or 1) - 1
    if exam.scans and not 0 <= index < len(exam.scans):
        raise UserError(f"It has {len(exam.scans)} scans.")
    return exports.export(exam, what, target, task.options.get("label_set"), index)
