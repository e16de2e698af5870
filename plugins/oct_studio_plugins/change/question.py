"""What the page asks of the worker, and what comes back. Only the worker imports the job."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oct_studio.core.facts import Facts
from oct_studio.core.progress import Progress
from oct_studio.gui import demo
from oct_studio.plugin.registry import find
from oct_studio_plugins.change.choices import Note
from oct_studio_plugins.change.result import Change


@dataclass(frozen=True)
class Answer:
    """`owner` is what the choices are kept under. `problems` has a line for each exam that could not be used."""

    owner: str
    change: Change | None
    problems: list[str]


@dataclass(frozen=True)
class Question:
    """About the open exam at `path`. `listed` are its eye's exams in the worklist; the user added `sources`."""

    path: Path
    facts: Facts
    listed: tuple[Path, ...]
    sources: tuple[str, ...]
    options: dict[str, Any]
    notes: tuple[Note, ...] = ()

    def __call__(self, progress: Progress) -> Answer:
        for number, path in enumerate(self.listed):
            progress(number / len(self.listed), "Gathering the visits")
            demo.make_if_missing(path)
        answer: Answer = find("change").call("answering:answer", self, progress)
        return answer
