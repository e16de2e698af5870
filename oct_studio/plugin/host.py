"""`Host`: all that a plugin's panels and pages may know of the window, and ask of it.

A plugin's `ui` extends `gui.panels.plugin.PluginPanel` or `gui.pages.Page`, and finds the host in `self.host`. Besides
those two, it may import these modules of `oct_studio.gui`, which know nothing of the window: `widgets`, `theme`,
`sheets`, `colormaps`, `background`, `demo`, `views.figure`, `views.plot`, `views.canvas` and `views.marks`.

Call everything here on the window's thread.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from oct_studio.core.edits import Where
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.finding import Finding
from oct_studio.core.labels import LabelSet
from oct_studio.core.progress import Progress
from oct_studio.measure.settings import Settings
from oct_studio.plugin.contract import EyeAnswer
from oct_studio.plugin.registry import Plugin

if TYPE_CHECKING:
    from oct_studio.measure.workup import Workup

#: A function with all of its arguments but the last, which is its progress callback. It must pickle.
Job = Callable[[Progress], Any]


class Signal(Protocol):
    """Something that happens. A slot may take fewer arguments than the signal has."""

    def connect(self, slot: Callable[..., Any], /) -> Any: ...


class Cursor(NamedTuple):
    """Indexes, from 0, of a scan of the open exam, and of a B-scan and an A-scan in it."""

    scan: int
    bscan: int
    ascan: int


class Editing(NamedTuple):
    """Where the user's edits go: a scan's index and a label set's name; who makes them; and the locked tissues.

    `label` is the id of the study's label that is chosen in place of a tissue, if one is.
    """

    scan: int
    label_set: str
    grader: str
    locked: frozenset[int]
    label: str = ""


class ListedExam(Protocol):
    """An exam in the worklist. Until it has been read, its `status` is empty and its details are None."""

    @property
    def path(self) -> str: ...
    @property
    def patient(self) -> str | None: ...
    @property
    def eye(self) -> str | None: ...
    @property
    def date(self) -> str | None: ...
    @property
    def status(self) -> str: ...


class ShownPatient(Protocol):
    """The patient who was chosen in the worklist, or else whose exam is open. There need be no open exam.

    Attributes:
        files: Their `pipeline.patient_files.PatientFiles`, which gives a job their eyes. None if there is nobody.
        answers: The Patient plugin's, for each eye. They are emptied at once when another patient is shown.
        is_current: Whether the `answers` rest on the files, the record and the settings as they are now.
        is_complete: False while the folder is being read, and may hold more of their files.
        changed: Any of those did.
        progressed: `(fraction, message)`, while the answers are being worked out.
    """

    @property
    def files(self) -> Any: ...
    @property
    def answers(self) -> list[EyeAnswer]: ...
    @property
    def is_current(self) -> bool: ...
    @property
    def is_complete(self) -> bool: ...
    @property
    def changed(self) -> Signal: ...
    @property
    def progressed(self) -> Signal: ...

    def watch(self, is_watched: bool) -> None:
        """The answers are kept up to date only while they are watched."""

    def outdate(self) -> None:
        """Say that the patient's record was edited."""


class Jobs(Protocol):
    """Work in child processes. Each job has a name, and a plugin's panel shows the progress of the one with its id.

    Attributes:
        started: `(name)`.
        progressed: `(name, fraction, message)`.
        ended: `(name, message)`, also after a failure, of which the user has been told, or a cancellation.
        produced: `(plugin id, Result)`, once a result of `start` is stored on the open exam.
    """

    @property
    def started(self) -> Signal: ...
    @property
    def progressed(self) -> Signal: ...
    @property
    def ended(self) -> Signal: ...
    @property
    def produced(self) -> Signal: ...

    def start(self, plugin: Plugin, options: dict[str, Any]) -> None:
        """Run a plugin on the open exam with the window's settings, as its command would, and store the result."""

    def segment_missing(self) -> None:
        """Label those of the open exam's scans that cannot be measured without it. The job's name is `segment`."""

    def run_warm(self, name: str, title: str, job: Job, use: Callable[[Any], str]) -> None:
        """Run a short job in the worker that keeps models loaded, once that is free. Closing the exam cancels it.

        Args:
            name: Of several that wait under one name, only the last runs.
            title: What an error message calls it.
            job: What to run.
            use: Gets what the job returned, on the window's thread, and returns the message for `ended`.
        """

    def run_apart(self, name: str, title: str, job: Job, use: Callable[[Any], str]) -> None:
        """As `run_warm`, for a long job such as training. It has its own process, and outlasts the open exam."""

    def is_running(self, name: str) -> bool: ...

    def can_start(self, name: str) -> bool:
        """Whether a job of this name would start at once in the warm worker."""

    def cancel(self, name: str) -> None: ...


class Host(Protocol):
    """The window, as a plugin sees it.

    Attributes:
        settings: How every page, plugin and batch measures. Assign a new `Settings` to change that. Its
            `label_set` names the set on screen, unless that is the usual one.
        replaced: Another exam, scan or label set is shown, or the exam's details or findings changed.
        edited: An edit changed labels.
        moved: The cursor moved.
        measured: `workup` changed. This follows each `replaced`, each `edited` and each change of `settings`.
        worklist_changed: Exams joined or left the worklist, or more of them have been read.
    """

    settings: Settings

    @property
    def replaced(self) -> Signal: ...
    @property
    def edited(self) -> Signal: ...
    @property
    def moved(self) -> Signal: ...
    @property
    def measured(self) -> Signal: ...
    @property
    def worklist_changed(self) -> Signal: ...
    @property
    def jobs(self) -> Jobs: ...
    @property
    def patient(self) -> ShownPatient: ...

    @property
    def exam(self) -> Exam | None:
        """The open exam. Never change it in place: `revise`, `keep` and `propose` journal a change, and can undo it."""

    @property
    def path(self) -> Path | None:
        """The file or folder that the open exam is in."""

    @property
    def scan(self) -> Scan | None:
        """The scan on screen. An exam of maps has none."""

    @property
    def cursor(self) -> Cursor: ...

    @property
    def workup(self) -> "Workup | None":
        """What `prepare` gives for the whole exam under `settings`. Read its values off the window's thread."""

    @property
    def why_no_workup(self) -> str:
        """A sentence to show while `workup` is None: it is being measured, needs segmenting, or was refused."""

    @property
    def needs_segmenting(self) -> bool:
        """Whether there is no `workup` until `jobs.segment_missing` has run."""

    @property
    def revision(self) -> int:
        """A number that rises with each `replaced` and `edited`, by which a late result can tell that it is late."""

    def worklist(self, filtered: bool = False) -> Sequence[ListedExam]:
        """The worklist's exams: all of them, or only those that pass the user's filter."""

    def panel(self, plugin_id: str) -> Any:
        """The `PluginPanel` of your own plugin, for its pages."""

    def open(self, path: Path, page: str = "", scan: int = 0) -> None:
        """Close the open exam, which saves it, and open this one. `replaced` follows once it is read.

        With a `page`, the window then turns to the page of that title, and to the scan of that index.
        """

    def show_bscan(self, cursor: Cursor) -> None:
        """Turn to the Scan page, and put the cursor there."""

    def revise(self, title: str, revised: Exam) -> None:
        """Take the details, geometry, maps and fields of a revised copy of the open exam, as one undo step."""

    def keep(self, title: str, findings: dict[str, Finding], amend: bool = False) -> None:
        """Store findings on the open exam as one undo step. With `amend`, join the last step if it has this title."""

    def begin_editing(self) -> Editing | None:
        """End any stroke, and say which labels a correction must go to. None if the scan has none."""

    def propose(self, title: str, corrections: Mapping[Where, LabelSet]) -> None:
        """Preview single corrected B-scans as dashed lines, until the user applies or discards them."""

    def offer_change_map(self, layer: str, change_um: np.ndarray) -> None:
        """Let the 3D view colour the ILM by change, until the exam or the settings change.

        Args:
            layer: `rnfl` or `gcc`.
            change_um: `(rows, columns)`, negative for thinning and NaN where unknown. It covers the same part of the
                fundus as `workup.fundus_map(layer)`, at any resolution.
        """

    def preview(self, plugin: Plugin, editing: Editing, options: dict[str, Any]) -> None:
        """Run a plugin on the labels being edited, and `propose` its corrections. It gets `label_set` and `grader`."""

    def check_writable(self) -> None:
        """Raises `UserError` if the open exam is read-only."""

    def save_report(self, stem: str, pdf: bytes, is_signed: bool) -> bool:
        """Ask where to write a report of the open exam, as PDF or DICOM. Returns whether it was written."""

    def send_report(self, pdf: bytes) -> None:
        """Offer to send a signed report of the open exam to an archive."""

    def ask_where(self, title: str, stem: str, kinds: dict[str, str], write: Callable[[Path], object]) -> bool:
        """Ask the user for a file, and call `write` with it. A source file is refused.

        Args:
            title: The dialog's.
            stem: The name that is offered.
            kinds: Names by suffix, such as `{"pdf": "Report"}`.
            write: May raise `UserError`, which is shown.

        Returns:
            Whether it was written.
        """

    def hint(self, words: str) -> None:
        """Show a few words in the status bar."""

    def warn(self, message: str) -> None:
        """Show a problem above the pages, until it is dismissed."""

    def reporting(self) -> AbstractContextManager[None]:
        """Within this, a `UserError` goes to `warn`."""
