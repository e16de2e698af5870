"""One job on one exam, eye or cohort: run it, write its output, and give its line of `--json`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from oct_studio import exports
from oct_studio.core import edits
from oct_studio.core.errors import Cancelled, UserError
from oct_studio.core.exam import Exam
from oct_studio.core.progress import Progress, quiet
from oct_studio.core.records import to_plain
from oct_studio.formats.store import document, error_log
from oct_studio.measure.settings import Settings
from oct_studio.pipeline.jobs import run_plugin
from oct_studio.pipeline.study import EyeSeries, Input, Study
from oct_studio.plugin.contract import Result
from oct_studio.plugin.parameters import parameters_of
from oct_studio.plugin.registry import Plugin, Scope

#: One line of `--json`.
Record = dict[str, Any]
Subject = Input | EyeSeries | Study


@dataclass(frozen=True)
class Outcome:
    """What a job gives.

    Attributes:
        values: For `--json` and `--csv`.
        exam: Gives what an exam file is to hold. None if the job has no such output.
        export: Writes any other kind of output, and returns where it went.
        text: What to print in place of the values.
    """

    values: Record
    exam: Callable[[], Exam] | None = None
    export: Callable[[Path], Path] | None = None
    text: str = ""


@dataclass(frozen=True)
class Job:
    """A command's work, and what the runner must know of it. It pickles, so that it can run on another machine.

    Attributes:
        title: What its unexpected errors are put down to.
        run: Of an `Exam`, `EyeSeries` or `Study`, as `scope` says; the settings; its options; and a progress callback.
        format: Of the files that it writes to a folder, unless another is asked for.
        measures: Whether a correction to the labels changes its values.
        keys: Those of `--json` that are there, as null, when it fails.
        files: The options that may name a file or a model.
        single: The options that belong to one input, and so are refused with several.
        long_columns: The keys that a short table leaves out.
        chooses_layer: Whether a manifest's `layer` is also its option of that name.
        plugin: Whose job it is, if it is a plugin's.
    """

    title: str
    run: Callable[[Any, Settings, dict[str, Any], Progress], Outcome]
    scope: Scope = "exam"
    format: str = "h5"
    measures: bool = False
    keys: Sequence[str] = ()
    files: Sequence[str] = ()
    single: Sequence[str] = ()
    long_columns: Sequence[str] = ()
    chooses_layer: bool = False
    plugin: Plugin | None = None

    @classmethod
    def of(cls, plugin: Plugin) -> "Job":
        parameters = parameters_of(plugin)
        return cls(
            plugin.title,
            partial(_run_on_exam if plugin.scope == "exam" else _run_on_several, plugin),
            plugin.scope,
            plugin.format,
            plugin.measures,
            plugin.keys,
            files=[parameter.name for parameter in parameters if parameter.is_path],
            single=[parameter.name for parameter in parameters if parameter.is_private],
            plugin=plugin,
        )


@dataclass(frozen=True)
class Task:
    """A job on one subject. `name` is what the user calls that, and `target` is where its output goes."""

    job: Job
    name: str
    subject: Subject
    settings: Settings
    options: dict[str, Any]
    target: Path | None = None


def process(task: Task, progress: Progress = quiet) -> tuple[Record, str]:
    """The task's record, and the text that stands for it, if any. A failure is a record too."""
    try:
        subject = task.subject.load() if isinstance(task.subject, Input) else task.subject
        is_exam_file = task.target is not None and exports.format_of(task.target) == "h5"
        options, override = dict(task.options), isinstance(task.subject, Input) and task.subject.override
        if task.target and is_exam_file and isinstance(subject, Exam):
            subject = document.with_hand_work(subject, task.target, override)
        if isinstance(task.subject, Input) and task.job.chooses_layer:
            options |= {"layer": layer} if (layer := task.subject.facts.layer) else {}
        outcome = task.job.run(subject, task.settings, options, progress)
        record = {"input": task.name, "error": None}
        record |= to_plain(outcome.values) | record | {"output": None}
        if task.target and is_exam_file:
            if outcome.exam is None:
                raise UserError("This result belongs to no one exam, so it cannot be written as an exam file.")
            document.write_exam(outcome.exam(), task.target, override)
            record["output"] = str(task.target)
        elif task.target and outcome.export:
            record["output"] = str(outcome.export(task.target))
        return record, outcome.text
    except Cancelled:
        raise
    except Exception as error:
        return failure_of(task, error), ""


def failure(name: str, error: BaseException) -> Record:
    """The record of an input that could not be done."""
    return {"input": name, "error": error_log.explain(error)}


def failure_of(task: Task, error: BaseException) -> Record:
    """As `failure`, with the job's name on an unexpected error, and with whose eye it was."""
    message = error_log.explain(error, f"{task.job.title} failed").removeprefix(f"{task.name}: ")
    whose = {"patient": task.subject.patient, "eye": task.subject.eye} if isinstance(task.subject, EyeSeries) else {}
    return {"input": task.name, "error": message, **dict.fromkeys(task.job.keys), **whose}


def identity_of(exam: Exam) -> Record:
    """The keys that say whose a record is."""
    return {name: getattr(exam.details, name) for name in ("patient", "eye", "date", "age", "simulated")}


def _run_on_exam(
    plugin: Plugin, exam: Exam, settings: Settings, options: dict[str, Any], progress: Progress
) -> Outcome:
    result = run_plugin(plugin, exam, settings, options, progress)
    if edit := result.edit(plugin.title, exam):
        edits.apply(exam, edit)
    export = partial(_export_result, result, lambda: exam, options)
    if not (result.findings or result.map is not None or result.draw_pdf):
        if result.label_sets or result.corrections:
            export = partial(exports.export_only_scan, exam, "labels")
        elif result.enhanced:
            export = partial(exports.export_only_scan, exam, "enhanced")
    return Outcome(identity_of(exam) | result.values, lambda: exam, export, result.text)


def _run_on_several(
    plugin: Plugin, subject: EyeSeries | Study, settings: Settings, options: dict[str, Any], progress: Progress
) -> Outcome:
    result = plugin.run(subject, options, progress)

    def exam_with_findings() -> Exam:
        exam = subject.inputs[result.kept_with].load()
        return replace(exam, findings=exam.findings | result.findings)

    whose = {"patient": subject.patient, "eye": subject.eye} if isinstance(subject, EyeSeries) else {}
    exam = exam_with_findings if result.findings else None
    export = partial(_export_result, result, exam_with_findings if whose else None, options)
    return Outcome(whose | result.values, exam, export, result.text)


def _export_result(result: Result, exam: Callable[[], Exam] | None, options: dict[str, Any], target: Path) -> Path:
    """`exam` gives the one under whose study a report is filed as DICOM. A cohort has none."""
    if exports.format_of(target) == "dcm" and exam and result.pdf:
        return exports.write_report(result.pdf, exam(), target, bool((options.get("signed_by") or "").strip()))
    if exports.format_of(target) == "pdf" and result.pdf:
        return exports.write_pdf(result.pdf, target)
    if result.map is None:
        raise UserError(f"This result can be written as: {'pdf, h5' if result.draw_pdf else 'h5'}.")
    return exports.write_map(result.map, target)
