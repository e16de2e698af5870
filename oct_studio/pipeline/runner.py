"""Run one job over a study's exams or eyes. A bad input is reported, and the others still run.

A batch does only what is new or changed: `ledger` says which outputs are up to date, and the user's cache holds
their records.
"""

import datetime
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from oct_studio import __version__
from oct_studio.core.errors import UserError
from oct_studio.core.facts import Facts
from oct_studio.core.progress import Progress, share_of
from oct_studio.formats.store.document import stamp
from oct_studio.formats.tables.manifest import Row
from oct_studio.learn import cards
from oct_studio.measure.settings import DEFAULT_SETTINGS, Settings
from oct_studio.pipeline import cluster, naming
from oct_studio.pipeline.cache import Cache, digest
from oct_studio.pipeline.cohort_table import CohortTable, Columns
from oct_studio.pipeline.eye_tables import EyeTables
from oct_studio.pipeline.ledger import Claim, Ledger
from oct_studio.pipeline.output import Destination
from oct_studio.pipeline.path_pattern import PathPattern
from oct_studio.pipeline.prepare import SEGMENTER, check_reference
from oct_studio.pipeline.study import EyeSeries, Input, Study
from oct_studio.pipeline.tasks import Job, Record, Subject, Task, failure_of, process
from oct_studio.plugin.memory import keeping_memory


@dataclass(frozen=True)
class Batch:
    """A job, its inputs and where its results go: a command's flags.

    Attributes:
        rows: The inputs. `manifest` is their file, if they came from one.
        facts: For what the files do not say or, with `override`, in place of what they say.
        path_pattern: Reads facts from the inputs' paths, as in `{patient}/{date}/{eye}`.
        output: A file, or a folder whose files have this `format`.
        table: The CSV that ends the run, with these `columns`.
        eye_tables: Files of fields and sectors, for a job that reads them.
        scheduler: The address of a Dask scheduler to run on.
    """

    job: Job
    rows: list[Row]
    facts: Facts = field(default_factory=Facts)
    settings: Settings = DEFAULT_SETTINGS
    options: dict[str, Any] = field(default_factory=dict)
    output: str | None = None
    format: str | None = None
    table: Path | None = None
    columns: Columns = "short"
    force: bool = False
    override: bool = False
    path_pattern: PathPattern | None = None
    scheduler: str | None = None
    manifest: Path | None = None
    eye_tables: EyeTables | None = None


def run_batch(
    batch: Batch,
    progress: Progress,
    report: Callable[[Record, str], None] = lambda record, text: None,
    skip: Callable[[Path, str], None] = lambda path, reason: None,
) -> list[Record]:
    """Run a batch, and return a record for each exam or eye, in order.

    Args:
        report: Gets each record, and the text that stands for it if any, as soon as those before it are done.
        skip: Gets each file in the input folders that is not used, with the reason.
    """
    if batch.job.measures:
        check_reference(batch.settings)
    with Cache("batches") as cache:
        return _Run(batch, cache).all(progress, report, skip)


@dataclass
class _Step:
    """One subject's part in a run. It has its `record`, as JSON, once it is done or need not or cannot be."""

    task: Task
    target: Path | None
    claim: Claim | None = None
    basis: str = ""
    record: str | None = None
    text: str = ""
    #: The fellow eye's step, which writes the output of both.
    leader: "_Step | None" = None


class _Run:
    def __init__(self, batch: Batch, cache: Cache) -> None:
        self._batch, self._cache = batch, cache
        self._ledger: Ledger | None = None
        job, settings = batch.job, batch.settings
        self._files = cluster.named_files(job, settings, batch.options)
        #: What was asked for. Only `force` replaces the output of anything else.
        self._asked = digest(
            job.title, batch.facts, batch.override, replace(settings, device="auto"), _but_device(batch)
        )
        #: What does it. An output from before a change to this is made again.
        models = {
            cards.model_folder(SEGMENTER, settings.segment_model, must_exist=False),
            cards.model_folder(job.plugin.id if job.plugin else SEGMENTER, batch.options.get("model"), False),
        }
        versions = sorted(cards.model_version(model) for model in models if (model / cards.WEIGHTS).is_file())
        code = [path.read_bytes() for path in job.plugin.source_files()] if job.plugin else []
        self._tools = digest(__version__, versions, code, [stamp(path) for path in self._files])

    def all(
        self, progress: Progress, report: Callable[[Record, str], None], skip: Callable[[Path, str], None]
    ) -> list[Record]:
        batch = self._batch
        study = Study(batch.rows, batch.facts, batch.settings, batch.override, batch.path_pattern)
        table = CohortTable(batch.table, self._asked, batch.manifest, batch.rows, self._cache) if batch.table else None
        self._leave_out_own_files(study, table)
        read = [batch.manifest, *self._files, *(one.path for one in study.inputs if one.name)]
        if batch.eye_tables:
            read += [*batch.eye_tables.fields, *batch.eye_tables.sectors]
        if table:
            table.check(batch.force, read, batch.output)
        if batch.job.scope == "exam":
            subjects: list[Subject] = [*study.inputs]
        else:
            subjects = (
                [*study.eyes(share_of(progress, 0, 10), batch.eye_tables)] if batch.job.scope == "eye" else [study]
            )
        for path, reason in study.skipped.items():
            skip(path, reason)
        if used := [path for path in study.tables if path not in study.skipped]:
            read += used
            if table:
                table.check(batch.force, read, batch.output)
        if len(self._leaders(subjects)) > 1 and (
            single := [name for name in batch.job.single if batch.options.get(name)]
        ):
            raise UserError(f"--{single[0].replace('_', '-')} belongs to one input. Give a single input.")
        steps = self._plan(subjects, read)
        with keeping_memory():
            self._work(steps, progress, report)
        records = [json.loads(step.record) for step in steps if step.record]
        if table:
            table.write(records, subjects, batch.job, batch.columns)
        return records

    def _leave_out_own_files(self, study: Study, table: CohortTable | None) -> None:
        """An output folder may lie in an input folder, and what an earlier run wrote there is no input."""
        own = {table.path.resolve()} if table and table.is_own else set()
        if self._batch.output:
            folder = Path(self._batch.output).resolve()
            own |= {folder / claim.name for claim in Ledger(folder).claims.values() if claim.job == self._asked}
        typed = {row.path.absolute() for row in self._batch.rows}
        if own:
            study.inputs = [one for one in study.inputs if one.path in typed or one.path.resolve() not in own]
            study.tables = [path for path in study.tables if path.resolve() not in own]
            study.skipped = {path: why for path, why in study.skipped.items() if path.resolve() not in own}

    def _leaders(self, subjects: list[Subject]) -> dict[int, int]:
        """The indexes of those that get an output, each with that of the fellow eye that shares it, or its own."""
        joins = self._batch.job.plugin and self._batch.job.plugin.joins_eyes
        places = {id(subject): number for number, subject in enumerate(subjects)}
        fellows = [
            places.get(id(one.fellow), n) if joins and isinstance(one, EyeSeries) else n
            for n, one in enumerate(subjects)
        ]
        return {number: fellow for number, fellow in enumerate(fellows) if number <= fellow}

    def _plan(self, subjects: list[Subject], read: list[Path | None]) -> list[_Step]:
        batch, leaders = self._batch, self._leaders(subjects)
        rows = [naming.first_row(subject) for subject in subjects]
        steps = [
            _Step(Task(batch.job, row.name, subject, batch.settings, batch.options), None)
            for row, subject in zip(rows, subjects, strict=True)
        ]
        destination = None
        if batch.output:
            sources = [rows[number].path for number in leaders]
            updatable = set(sources) if batch.job.scope == "exam" else set()
            others = [path for path in read if path not in updatable]
            destination = Destination(batch.output, batch.format, batch.force, sources, batch.job.format, others)
            self._name([steps[number] for number in leaders], destination)
            for number, fellow in leaders.items():
                steps[fellow].leader = steps[number] if fellow != number else None
        for step in steps:
            try:
                self._decide(step, destination)
            except UserError as error:
                step.record = json.dumps(failure_of(step.task, error))
        if self._ledger:  # Before any file is written, so that a kill leaves none that is not accounted for.
            starting = [(step.claim, step.task.target) for step in steps if step.claim and step.record is None]
            self._ledger.add((replace(c, job=self._asked, basis="", written="") for c, to in starting if to), sync=True)
        return steps

    def _name(self, steps: list[_Step], destination: Destination) -> None:
        named = []
        for step in steps:
            source = naming.first_row(step.task.subject).path
            if not destination.is_folder:
                step.target = destination.path
            elif self._batch.job.scope == "exam" and destination.holds(source):
                step.target = destination.path / source.name
            else:
                named.append(step)
        if named:
            self._ledger = Ledger(destination.path)
            subjects = [step.task.subject for step in named]
            claims = naming.claims_for(subjects, destination.path, f".{destination.format}", self._ledger)
            for step, claim in zip(named, claims, strict=True):
                step.target, step.claim = destination.path / claim.name, claim

    def _decide(self, step: _Step, destination: Destination | None) -> None:
        """Find the step's record in the cache, or say what it is to read and to write."""
        subject, target, claim = step.task.subject, step.target, step.claim
        step.basis = self._basis_of(subject)
        is_exam_file = target is not None and target.suffix == ".h5"
        # An exam file may have been corrected since, which is kept. Any other file that has changed is the user's.
        is_ours = bool(
            target
            and claim
            and claim.job == self._asked
            and (is_exam_file or claim.written in ("", _file_stamp(target)))
        )
        is_current = bool(is_ours and target and claim and step.basis and claim.basis == step.basis and target.exists())
        updates_itself = is_exam_file and not claim and destination and destination.is_folder
        if (is_current or updates_itself or not target) and (kept := self._recall(step)):
            named = {"input": step.task.name, "output": target and str(target)}
            step.record, step.text = json.dumps(kept[0] | named), kept[1]
        elif is_current and target:
            step.task = replace(step.task, subject=Input(Row(step.task.name, target)) if is_exam_file else subject)
        elif destination and target:
            destination.check(naming.first_row(subject).path, target, is_ours)
            step.task = replace(step.task, target=target)
        if is_current and claim and self._ledger:
            self._ledger.add([claim])  # Its input may have moved.

    def _basis_of(self, subject: Subject) -> str:
        """What a result rests on. Empty for an eye or a cohort, which are always worked out again."""
        if not isinstance(subject, Input) or not (self._batch.table or self._batch.output):
            return ""
        cells = {name: cell for name, cell in subject.row.cells.items() if name != "path"}
        return digest(self._tools, stamp(subject.path), cells)

    def _cache_key(self, step: _Step) -> tuple[str, str]:
        where = [path and str(path.resolve()) for path in (naming.first_row(step.task.subject).path, step.target)]
        corrected = stamp(step.target) if step.target and self._batch.job.measures else ""
        return digest(self._asked, where), digest(step.basis, corrected)

    def _recall(self, step: _Step) -> tuple[Record, str] | None:
        kept = self._cache.get(*self._cache_key(step)) if step.basis else None
        return None if kept is None else tuple(json.loads(kept))

    def _finish(self, step: _Step, record: Record, text: str) -> None:
        subject, target = step.task.subject, step.task.target
        if step.target and not (target or record["error"]):
            record["output"] = str(step.target)
        step.record, step.text = json.dumps(record), text
        if record["error"]:
            if step.claim and self._ledger and target:
                self._ledger.add([step.claim])
            return
        if target and step.claim and self._ledger:
            done = {"basis": step.basis, "content": naming.content_of(subject), "written": _file_stamp(target)}
            self._ledger.add([replace(step.claim, job=self._asked, **done)])
        elif target:  # It may have updated itself.
            step.basis = self._basis_of(subject)
        if step.basis:
            self._cache.put(*self._cache_key(step), json.dumps([record, text]).encode())

    def _work(self, steps: list[_Step], progress: Progress, report: Callable[[Record, str], None]) -> None:
        tasks = {index: step.task for index, step in enumerate(steps) if step.record is None}
        noun = "eyes" if self._batch.job.scope == "eye" else "exams"
        started, done, reported = time.monotonic(), 0, 0

        def show(fraction: float, message: str) -> None:
            share = (done + fraction) / len(tasks)
            if len(tasks) > 1:
                left = datetime.timedelta(seconds=round((time.monotonic() - started) * (1 / max(share, 1e-9) - 1)))
                message = f"{done} of {len(tasks)} {noun}" + (f", {left} left" if done else "")
            progress(share, message)

        def report_ready() -> None:
            nonlocal reported
            while reported < len(steps) and (record := steps[reported].record):
                if (leader := steps[reported].leader) and leader.record:
                    shared = {"output": json.loads(leader.record).get("output")}
                    record = steps[reported].record = json.dumps(json.loads(record) | shared)
                report(json.loads(record), steps[reported].text)
                reported += 1

        report_ready()
        here = ((index, process(task, show)) for index, task in tasks.items())
        for index, outcome in cluster.run(tasks, self._batch.scheduler) if self._batch.scheduler else here:
            self._finish(steps[index], *outcome)
            report_ready()
            done += 1
            show(0, "")


def _but_device(batch: Batch) -> list[tuple[str, Any]]:
    return sorted((name, value) for name, value in batch.options.items() if name != "device")


def _file_stamp(path: Path) -> str:
    """Of a file alone, without its unsaved edits. Empty if it is not there."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"
