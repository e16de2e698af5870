"""What a plugin's function returns, and what its trainer is given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from oct_studio.core import edits
from oct_studio.core.enhanced import Enhanced
from oct_studio.core.exam import ENHANCED, WORKING_SET, Exam, Part, Scan
from oct_studio.core.finding import Finding
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.limits import check_range
from oct_studio.core.progress import Progress, share_of
from oct_studio.core.records import to_plain
from oct_studio.formats.tables.manifest import Row


def each_scan(exam: Exam, progress: Progress) -> Iterator[tuple[int, Scan, Progress]]:
    """Each scan with its index, and a callback for its share of the progress."""
    exam.check_has_scans()
    for index, scan in enumerate(exam.scans):
        yield index, scan, share_of(progress, index, len(exam.scans))


_MOST_STEPS = 10**8


@dataclass(frozen=True)
class Headline:
    """An eye's verdict, as the list of patients shows it.

    Attributes:
        level: It gives the mark, the colour and the place in the list.
        words: The verdict, in a few words.
        why: A sentence or two, for the tooltip.
        rate: The fastest rate, in about 16 letters.
        loss_per_year: That rate as a share of its measure's range, so that eyes can be ranked. Loss is positive.
        is_mixed: Whether two people seem to share the patient's code.
    """

    level: Literal["progressing", "possible", "none-found", "cannot-tell"]
    words: str
    why: str = ""
    rate: str = ""
    loss_per_year: float = 0.0
    is_mixed: bool = False


@dataclass(frozen=True)
class Result:
    """What a plugin found. Every part is optional.

    Attributes:
        label_sets: By scan. They become the working labels, with hand edits kept.
        enhanced: By scan. They become the enhanced pictures.
        values: What `--json` and `--csv` give, as plain data. By default, the fields of `record`.
        message: A line for the panel.
        findings: Kept with the exam, by name. `findings.make_finding` makes one that knows when it is out of date.
        map: What `-o` writes as an array or a table.
        draw_pdf: Gives what `-o` writes as a PDF. It must pickle.
        corrections: Replace single B-scans of label sets.
        record: The result as a dataclass.
        text: What the command prints without `--json`. By default, the `values`.
        kept_with: Of an eye's `inputs`, the index of the one that `-o NAME.h5` writes with the `findings`.
        headline: Of an eye, for the list of patients.
    """

    label_sets: dict[int, LabelSet] = field(default_factory=dict)
    enhanced: dict[int, Enhanced] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    message: str = ""
    findings: dict[str, Finding] = field(default_factory=dict)
    map: np.ndarray | None = None
    draw_pdf: Callable[[], bytes] | None = None
    corrections: dict[edits.Where, LabelSet] = field(default_factory=dict)
    record: Any = None
    text: str = ""
    kept_with: int = 0
    headline: Headline | None = None

    def __post_init__(self) -> None:
        if self.record is not None and not self.values:
            object.__setattr__(self, "values", to_plain(self.record))

    @cached_property
    def pdf(self) -> bytes | None:
        return self.draw_pdf() if self.draw_pdf else None

    def edit(self, title: str, exam: Exam, into: str = WORKING_SET) -> edits.Edit | None:
        """What this result changes in the exam, keeping every hand edit that is there now.

        Merging with the present labels, not with those that the job started from, is what keeps a late
        result from burying newer work. A first working set inherits from the set that was shown before it,
        and another model's labels stay, under that model's name. Labels go `into` the set of that name.
        """
        if self.corrections:
            return edits.Edit(title, bscans={at: labels.pack(0) for at, labels in self.corrections.items()})
        parts: dict[tuple[int, str], Part] = {(index, ENHANCED): made for index, made in self.enhanced.items()}
        for index, labels in self.label_sets.items():
            scan = exam.scans[index]
            name = scan.default_set if into == WORKING_SET else into
            if earlier := scan.label_sets.get(name or ""):
                by_model = (earlier.source & Source.MODEL.value).any()
                is_free = not (taken := scan.label_sets.get(earlier.author)) or not taken.has_own_work
                if name == WORKING_SET and by_model and is_free and earlier.author not in ("", labels.author):
                    parts[index, earlier.author] = earlier
                labels.keep_hand_edits(earlier, name == into)
            parts[index, into] = labels
        return edits.put(title, exam, parts, self.findings) if parts or self.findings else None


@dataclass(frozen=True)
class EyeAnswer:
    """A plugin's result for one eye, or the `problem` that there is none."""

    eye: str | None
    result: Result | None
    problem: str = ""


@dataclass(frozen=True)
class Training:
    """Make a model in `output`: from scratch on the public `data`, or by adapting `model` to `exams`.

    Each of the `exams` may be read anew whenever it is asked for. `rows` name them, and hold a manifest's cells.
    `options` are the trainer's own, by the names of the dataclass that its manifest gives as `training_options`.
    """

    output: Path
    data: Path | None = None
    exams: Sequence[Exam] = field(default_factory=list)
    model: str = ""
    steps: int | None = None
    minutes: float | None = None
    device: str = "auto"
    rows: list[Row] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, output: Path, **named: Any) -> "Training":
        """From keywords, of which those that are not fields here become the trainer's own `options`."""
        shared = {entry.name: named.pop(entry.name) for entry in fields(cls) if entry.name in named}
        return cls(output, **shared, options=named)

    def __post_init__(self) -> None:
        check_range("number of steps", self.steps, 1, _MOST_STEPS)
        check_range("time in minutes", self.minutes, 0.001, 1e5)

    def most_steps(self, usual: int) -> int:
        """A run that is given only a time uses all of it."""
        return self.steps or (_MOST_STEPS if self.minutes else usual)

    def length_flags(self, usual: int) -> str:
        """How the command line asks for a run of this length."""
        steps = f"--steps {self.steps or usual} " if self.steps or not self.minutes else ""
        return (steps + (f"--minutes {self.minutes:g}" if self.minutes else "")).strip()
