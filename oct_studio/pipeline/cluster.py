"""Run a batch's tasks on a Dask cluster, whose workers see the same files at the same paths."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from oct_studio.core.errors import UserError, plain
from oct_studio.measure.settings import Settings
from oct_studio.pipeline.tasks import Job, Record, Task, failure_of, process

#: The settings that may name a file or a model's folder.
_FILE_SETTINGS = ("reference", "segment_model")


def run(tasks: dict[int, Task], address: str) -> Iterator[tuple[int, tuple[Record, str]]]:
    """Each task's key and what `process` gave, as they finish. Dask gives a dead worker's tasks to the others."""
    try:
        from distributed import Client, as_completed

        client = Client(address, timeout=20)
    except ImportError as error:
        raise UserError("--scheduler needs OCT Studio's cluster extra: pip install '.[cluster]'.") from error
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot reach the scheduler: {plain(error)}") from error
    with client:
        futures = {client.submit(process, _absolute(task), pure=False): index for index, task in tasks.items()}
        for future in as_completed(futures):
            index = futures.pop(future)
            problem = future.exception()
            yield index, (failure_of(tasks[index], problem), "") if problem else future.result()


def named_files(job: Job, settings: Settings, options: dict[str, Any]) -> list[Path]:
    """The files and folders that a job's options and settings name."""
    named = _existing(options, job.files) | _existing(vars(settings), _FILE_SETTINGS)
    return [Path(path) for path in named.values()]


def _existing(values: dict[str, Any], names: Any) -> dict[str, Any]:
    """Each of these values that names files which exist, with their absolute paths."""
    paths = {name: Path(values[name]) for name in names if isinstance(values.get(name), str | Path) and values[name]}
    return {name: str(path.absolute()) for name, path in paths.items() if path.exists()}


def _absolute(task: Task) -> Task:
    """A worker has a working folder of its own. A study's own paths are absolute already."""
    return replace(
        task,
        settings=replace(task.settings, **_existing(vars(task.settings), _FILE_SETTINGS)),
        options=task.options | _existing(task.options, task.job.files),
        target=task.target and task.target.absolute(),
    )
