"""Run one command over many inputs, here or on a Dask cluster. A bad input is reported, and the others still run."""

import datetime
import hashlib
import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from oct_studio.commands.jobs import Record, Task, failure, process
from oct_studio.commands.sources import expanded
from oct_studio.core.errors import UserError, plain
from oct_studio.core.facts import Facts
from oct_studio.core.progress import Progress
from oct_studio.formats import tables
from oct_studio.formats.discovery import is_one_scan
from oct_studio.formats.store.document import stamp
from oct_studio.formats.store.home import data_folder
from oct_studio.formats.tables.manifest import Row
from oct_studio.pipeline.output import Destination, check_table_free
from oct_studio.plugin.registry import plugins

#: The options that may name a file.
_PATH_OPTIONS = ("model", "labels", "tissues", "reference", "fellow", "forecast")


@dataclass(frozen=True)
class Batch:
    """`table` is the CSV that ends the run, `scheduler` a Dask scheduler's address, and `manifest` the rows' file."""

    command: str
    rows: list[Row]
    facts: Facts = field(default_factory=Facts)
    options: dict[str, Any] = field(default_factory=dict)
    output: str | None = None
    format: str | None = None
    table: Path | None = None
    force: bool = False
    scheduler: str | None = None
    manifest: Path | None = None


class _Log:
    """The inputs that a batch has finished, kept until it ends, so that the same batch can go on after a stop."""

    def __init__(self, batch: Batch) -> None:
        identity = repr((Path.cwd(), replace(batch, force=False, scheduler=None)))
        self._path = data_folder() / "batches" / hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:32]
        self._wanted = len(batch.rows) > 1 and bool(batch.output or batch.table)
        self._done: dict[int, tuple[str, Record]] = {}
        with suppress(OSError):
            for line in self._path.read_bytes().splitlines():
                with suppress(ValueError):  # A kill may have cut a line short.
                    index, *entry = json.loads(line)
                    self._done[index] = entry[0], entry[1]

    def finished(self, index: int, path: Path) -> Record | None:
        """Its record, if neither the input nor the output has gone or been replaced since."""
        stamped, record = self._done.get(index, ("", {}))
        return record if record and stamped == _mark(path) and Path(record["output"] or ".").exists() else None

    def add(self, index: int, path: Path, record: Record) -> None:
        if self._wanted and not record["error"]:
            with suppress(OSError):  # Without the log, the batch only cannot resume.
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
                with self._path.open("a") as file:
                    file.write("\n" + json.dumps([index, _mark(path), record]))

    def delete(self) -> None:
        with suppress(OSError):
            self._path.unlink()


def _mark(path: Path) -> str:
    """Files from one archive can share a size and a time, and a new file moves those after it down the list."""
    return f"{path} {stamp(path)}"


def run_batch(batch: Batch, progress: Progress, report: Callable[[Record], None] = lambda record: None) -> list[Record]:
    """Reports each exam's record as soon as those before it are done, and returns them all."""
    rows = expanded(batch.rows, is_one_scan)
    paths = [row.path for row in rows]
    if batch.options.get("labels") and len(rows) > 1:
        raise UserError("One file of labels belongs to one scan. Give a single input.")
    also_read = [batch.manifest, *_named_files(batch.options, Path()).values()]
    if batch.table:
        check_table_free(batch.table, batch.force, [*paths, *also_read], batch.output)
    usual, destination = plugins()[batch.command].format if batch.command in plugins() else "h5", None
    if batch.output:
        destination = Destination(batch.output, batch.format, batch.force, paths, usual, also_read)
    log, tasks = _Log(batch), {}
    records: dict[int, Record] = {}
    for index, row in enumerate(rows):
        target = destination.name_for(row.path) if destination else None
        try:
            if earlier := log.finished(index, row.path):
                records[index] = earlier
                continue
            facts = row.facts(batch.facts)
            if destination and target:
                destination.check(row.path, target)
            tasks[index] = Task(batch.command, row.name, row.path, facts, batch.options, target)
        except UserError as error:
            records[index] = failure(row.name, error)

    started, done, reported = time.monotonic(), 0, 0

    def show(fraction: float, message: str) -> None:
        share = (done + fraction) / len(tasks)
        if len(tasks) > 1:
            left = datetime.timedelta(seconds=round((time.monotonic() - started) * (1 / max(share, 1e-9) - 1)))
            message = f"{done} of {len(tasks)} exams" + (f", {left} left" if done else "")
        progress(share, message)

    def report_ready() -> None:
        nonlocal reported
        while reported in records:
            report(records[reported])
            reported += 1

    report_ready()
    here = ((index, process(task, show)) for index, task in tasks.items())
    for index, record in _on_cluster(tasks, batch.scheduler) if batch.scheduler else here:
        records[index] = record
        log.add(index, paths[index], record)
        report_ready()
        done += 1
        show(0, "")
    ordered = [records[index] for index in range(len(rows))]
    if batch.table:
        tables.write_records(ordered, batch.table)
    log.delete()
    return ordered


def _on_cluster(tasks: dict[int, Task], address: str) -> Iterator[tuple[int, Record]]:
    """Workers must see the same files at the same paths. Dask gives a dead worker's tasks to the others."""
    try:
        from distributed import Client, as_completed

        client = Client(address, timeout=20)
    except ImportError as error:
        raise UserError("--scheduler needs OCT Studio's cluster extra: pip install '.[cluster]'.") from error
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot reach the scheduler: {plain(error)}") from error
    with client:
        futures = {client.submit(_process_from, Path.cwd(), task, pure=False): index for index, task in tasks.items()}
        for future in as_completed(futures):
            index = futures.pop(future)
            problem = future.exception()
            yield index, failure(tasks[index].name, problem) if problem else future.result()


def _named_files(options: dict[str, Any], folder: Path) -> dict[str, str]:
    named = {name: folder / str(options[name]) for name in _PATH_OPTIONS if options.get(name)}
    return {name: str(path) for name, path in named.items() if path.exists()}


def _process_from(folder: Path, task: Task) -> Record:
    """A worker has a working folder of its own."""
    options = task.options | _named_files(task.options, folder)
    return process(replace(task, path=folder / task.path, target=task.target and folder / task.target, options=options))
