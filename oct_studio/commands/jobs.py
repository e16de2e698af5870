"""What a command does to one input."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio import api, exports
from oct_studio.core.errors import Cancelled, UserError, plain
from oct_studio.core.exam import WORKING_SET, Exam
from oct_studio.core.facts import Facts
from oct_studio.core.progress import Progress, quiet
from oct_studio.exports import What
from oct_studio.formats.store import document, error_log
from oct_studio.plugin.contract import Result, lacks_labels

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


def process(task: Task, progress: Progress = quiet) -> Record:
    """A failure is a record too."""
    try:
        exam = api.load(task.path, task.facts)
        values, what = _run(task.command, exam, dict(task.options), progress)
        record = {"input": task.name, "error": None}
        record |= _plain_data(values) | record
        return record | {"output": task.target and str(_write(task, task.target, exam, what))}
    except Cancelled:
        raise
    except Exception as error:
        return failure(task.name, error)


def _plain_data(value: Any) -> Any:
    """A plugin's values may be NumPy's, and NaN, which JSON lacks."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain_data(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain_data(part) for part in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def failure(name: str, error: BaseException) -> Record:
    return {
        "input": name,
        "error": plain(error) if isinstance(error, UserError) else f"Unexpected failure: {error_log.note(error)}",
    }


def _run(command: str, exam: Exam, options: dict[str, Any], progress: Progress) -> tuple[Record, What | Result]:
    """The values to print, and the part of the exam that an output other than an exam file holds."""
    if command == "info":
        return api.info(exam), "pixels"
    if command == "convert":
        what: What = options.get("what") or "pixels"
        _label(exam, what, options, progress)
        return api.info(exam), what
    if command == "compare":
        return _compare(exam, progress, **options), "labels"
    if command == "measure":
        from oct_studio.measure.record import values_of

        order = options.pop("profile", None)
        return values_of(api.measure(exam, progress=progress, **options), order), "map"
    result = api.run(command, exam, progress, **options)
    values = {**result.values, "simulated": exam.details.simulated}
    if result.findings or result.map is not None or result.draw_pdf:
        return values, result
    return values, "labels" if result.label_sets or result.corrections else "enhanced" if result.enhanced else result


def _label(exam: Exam, what: What, options: dict[str, Any], progress: Progress) -> None:
    """Import labels, or make them if the part that is to be written needs some."""
    if options.get("labels"):
        api.import_labels(exam, options["labels"], options.get("tissues"))
    elif options.get("tissues"):
        raise UserError("--tissues explains a mask. Give that with --labels.")
    elif not options.get("label_set") and any(
        (what == "map" and lacks_labels(scan)) or (what == "labels" and not scan.default_set) for scan in exam.scans
    ):
        api.segment(exam, progress=progress)


def _compare(exam: Exam, progress: Progress, label_sets: list[str], scan: int | None, device: str) -> Record:
    exam.check_has_scans()
    if len(exam.scans) > 1 and scan is None:
        raise UserError(f"It has {len(exam.scans)} scans. Choose one with --scan N.")
    exam = replace(exam, scans=[exam.scans[_index(exam, scan)]])
    if set(label_sets) - exam.scans[0].label_sets.keys() == {WORKING_SET}:
        api.segment(exam, device=device, progress=progress)
    return {
        **{name: getattr(exam.details, name) for name in ("patient", "eye", "date", "simulated")},
        **dict(zip(("first", "second"), label_sets, strict=True)),
        "unit": "um" if exam.scans[0].geometry.axial_um else "px",
        **{tissue.name.lower(): asdict(found) for tissue, found in api.compare(exam, *label_sets).items()},
    }


def _index(exam: Exam, scan: int | None) -> int:
    if scan is not None and not 1 <= scan <= max(len(exam.scans), 1):
        raise UserError(f"It has no scan {scan}. They count from 1, and it has {len(exam.scans)}.")
    return (scan or 1) - 1


def _write(task: Task, target: Path, exam: Exam, what: What | Result) -> Path:
    if exports.format_of(target) == "h5":
        document.write_exam(exam, target)
        return target
    if isinstance(what, Result):
        if exports.format_of(target) == "pdf" and what.pdf:
            return exports.write_pdf(what.pdf, target)
        if what.map is None:
            raise UserError(f"This result can be written as: {'pdf, ' * bool(what.draw_pdf)}h5.")
        return exports.write_map(what.map, target)
    if len(exam.scans) > 1 and what != "map" and task.options.get("scan") is None:
        raise UserError(f"It has {len(exam.scans)} scans, which only an .h5 can hold. Convert one with --scan N.")
    return exports.export(exam, what, target, task.options.get("label_set"), _index(exam, task.options.get("scan")))
