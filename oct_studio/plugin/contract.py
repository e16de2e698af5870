"""What a plugin's function returns, and what its trainer is given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.core import edits
from oct_studio.core.enhanced import Enhanced
from oct_studio.core.exam import ENHANCED, WORKING_SET, Exam, Part, Scan
from oct_studio.core.finding import Finding
from oct_studio.core.labels import LabelSet
from oct_studio.core.limits import check_range
from oct_studio.core.progress import Progress, share_of
from oct_studio.core.tissues import Tissue
from oct_studio.formats.manifest import Row


def each_scan(exam: Exam, progress: Progress) -> Iterator[tuple[int, Scan, Progress]]:
    """Each scan with its index, and a callback for its share of the progress."""
    exam.check_has_scans()
    for index, scan in enumerate(exam.scans):
        yield index, scan, share_of(progress, index, len(exam.scans))


def lacks_labels(scan: Scan) -> bool:
    """Whether a scan must be segmented before it is measured. A device's lines may leave out the RNFL."""
    if scan.default_set is None:
        return True
    labels = scan.label_sets[scan.default_set]
    return bool(labels.gradable.all()) and not np.isfinite(labels.thickness_px(Tissue.RNFL)).any()


@dataclass(frozen=True)
class Result:
    """`label_sets` become the working labels, and `enhanced` the enhanced pictures; both are keyed by scan.

    `values` go to `--json`, and `message` to the panel. `findings` are kept with the exam, by name. `map` is
    what `-o` writes as an array or a table, and `pdf` what it writes as a PDF.
    """

    label_sets: dict[int, LabelSet] = field(default_factory=dict)
    enhanced: dict[int, Enhanced] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    message: str = ""
    findings: dict[str, Finding] = field(default_factory=dict)
    map: np.ndarray | None = None
    pdf: bytes | None = None

    def edit(self, title: str, exam: Exam) -> edits.Edit | None:
        """What this result changes in the exam, keeping every hand edit that is there now.

        Merging with the present labels, not with those that the job started from, is what keeps a late
        result from burying newer work. A first working set inherits from the set that was shown before it.
        """
        parts: dict[tuple[int, str], Part] = {(index, ENHANCED): made for index, made in self.enhanced.items()}
        for index, labels in self.label_sets.items():
            scan = exam.scans[index]
            if scan.default_set is not None:
                labels.keep_hand_edits(scan.label_sets[scan.default_set], scan.default_set == WORKING_SET)
            parts[index, WORKING_SET] = labels
        return edits.put(title, exam, parts, self.findings) if parts or self.findings else None


@dataclass(frozen=True)
class Training:
    """Make a model in `output`: from scratch on the public `data`, or by adapting `model` to `exams`.

    Each of the `exams` may be read anew whenever it is asked for. `rows` name them, and hold a manifest's cells.
    """

    output: Path
    data: Path | None = None
    exams: Sequence[Exam] = field(default_factory=list)
    model: str = ""
    steps: int | None = None
    minutes: float | None = None
    device: str = "auto"
    architecture: str | None = None
    width: int | None = None
    rows: list[Row] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_range("number of steps", self.steps, 1, 1e8)
        check_range("width", self.width, 1, 256)
        check_range("time in minutes", self.minutes, 0.001, 1e5)

    def length_flags(self, steps: int) -> str:
        """How the command line asks for a run of this length."""
        return f"--minutes {self.minutes:g}" if self.minutes else f"--steps {steps}"
