"""Keeps the worklist up to date in a child process, so that thousands of exams never hold up the window.

One job runs at a time: the patient on screen first, then new and changed files, and then everyone else's verdicts.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from oct_studio.core.errors import Cancelled
from oct_studio.core.facts import Facts
from oct_studio.formats.fields.points import PointOrder
from oct_studio.formats.store.patient_record import file_name
from oct_studio.formats.tables.manifest import Row
from oct_studio.gui.background import Background
from oct_studio.measure.settings import Settings
from oct_studio.pipeline import worklist
from oct_studio.pipeline.cache import digest
from oct_studio.pipeline.patient_files import ASSESSOR, PatientFiles, assess_briefly, headlines_of
from oct_studio.pipeline.worker import Worker
from oct_studio.pipeline.worklist import Entry, ListedPath, Verdicts, Worklist
from oct_studio.plugin.contract import EyeAnswer, Headline
from oct_studio.plugin.host import Job
from oct_studio.plugin.registry import plugins

_CHUNK = 500
#: Files are read for so long at a time, and longer in a long list, which takes longer to sort again.
_READ_S, _READ_S_EACH = 0.5, 0.0002
#: The folder is looked at this often, or less often if that would take over a twentieth of the time.
_LOOK_EVERY_MS, _LOOKING_SHARE = 2000, 0.05
#: Verdicts wait for a pause this long in a grader's editing.
_PAUSE_MS = 5000
_REMEMBER_EVERY_S = 10


class IndexJob(NamedTuple):
    """`use` gets what the job returned or raised. A job that `yields` is cancelled for a more urgent one."""

    job: Job
    use: Callable[[Any], object]
    yields: bool = True
    #: It also yields to new files.
    can_wait: bool = False
    progress: Callable[[float, str], object] = lambda fraction, message: None


class Indexer(QObject):
    """The worklist, and the work on it.

    Attributes:
        exams: By path.
        patients: By `Entry.whose`.
        unused: The tables that are of no use, each with the reason.
        urgent: Gives the task of the patient on screen, if there is one.
        gives_verdicts: False while a grader is masked.
    """

    #: Entries arrived, changed or went.
    updated = Signal()
    #: A verdict, or what one rests on, changed.
    judged = Signal()
    #: There is nothing more to do.
    finished = Signal()
    _posted = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.listed, self.exams, self.patients = Worklist(), dict[str, Entry](), dict[str, list[Entry]]()
        self.urgent: Callable[[], IndexJob | None] = lambda: None
        self.unused, self.gives_verdicts = dict[str, str](), True
        self._source_of, self._stamps, self._saved_as = dict[str, str](), dict[str, str](), dict[str, str]()
        self._unread, self._unjudged = list[str](), deque[str]()
        self._running: tuple[IndexJob, threading.Event] | None = None
        self._must_survey, self._remembered = False, 0.0
        self._background, self._worker = Background(self), Worker()
        self._looking, self._pause = QTimer(self, singleShot=True), QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._looking.timeout.connect(self._look)
        self._pause.timeout.connect(self.go_on)
        self._posted.connect(self._call)

    @property
    def unread(self) -> int:
        return len(self._unread)

    @property
    def is_checking(self) -> bool:
        """Whether the list may not yet show what has changed in the folder."""
        return self._must_survey

    @property
    def unjudged(self) -> int:
        """How many patients may still lack their verdicts."""
        return len(self._unjudged) if self.gives_verdicts else 0

    def show(self, listed: Worklist) -> None:
        self.listed.remember()
        self.listed, self._saved_as, self._remembered = listed, {}, time.monotonic()
        self._must_survey = any(source.stamp for source in listed.sources.values())
        if listed.sources:  # The first patient then need not wait for its imports.
            self._worker.warm(plugins()[ASSESSOR])
        self.interrupt()
        self._regroup()
        self._looking.start(_LOOK_EVERY_MS)

    def measure_with(self, settings: Settings) -> None:
        """Read the exams again, if these settings would change their numbers."""
        listed = self.listed
        if settings != listed.settings:
            if (settings.circle_mm, settings.magnify) != (listed.settings.circle_mm, listed.settings.magnify):
                unread = {path: one if one.is_table else one.unread() for path, one in listed.sources.items()}
                listed = replace(listed, sources=unread)
            self.listed = replace(listed, settings=settings)
            self.interrupt()
            self._regroup()

    def order_points(self, order: PointOrder | None) -> None:
        """Read the tables again, if this is another answer."""
        if order != self.listed.point_order:
            tables = {path: one.unread() for path, one in self.listed.sources.items() if _is_of_rows(one)}
            self.listed = replace(self.listed, point_order=order, sources=self.listed.sources | tables)
            self.interrupt()
            self._regroup()

    def facts_of(self, path: Path) -> Facts:
        """What the folder's manifest says of an exam."""
        entry = self.exams.get(str(path))
        return Row(str(path), path, entry.cells).facts(self.listed.facts) if entry else Facts()

    def put(self, entry: Entry) -> None:
        """The open exam's entry, once it has been measured anew."""
        path = self._source_of[entry.path]
        old, entry = self.listed.sources[path], replace(entry, cells=self.exams[entry.path].cells)
        entries = [entry if one.path == entry.path else one for one in old.entries]
        if len(entries) > 1 and not old.stamp:
            return
        if (new := ListedPath(entries, worklist.stamp_of(path))) != old:
            self.listed.sources[path] = new
            self._pause.start()
            if entries != old.entries or not old.stamp:
                self._regroup()
            else:
                self.outdate(entry.whose)

    def outdate(self, whose: str) -> None:
        """Drop a patient's verdicts, and have them found again."""
        self._stamps.pop(whose, None)
        self.listed.verdicts.pop(whose, None)
        self._unjudged.append(whose)
        self.judged.emit()
        self.go_on()

    def follow(self, old: Path, new: Path) -> None:
        """An exam that was saved under another name keeps its row."""
        if str(old) in self.listed.sources and old != new:
            self._saved_as[str(old)] = str(new)
            self._follow_saved(self.listed.sources)
            self._regroup()

    def _follow_saved(self, known: dict[str, ListedPath]) -> None:
        sources = self.listed.sources
        for old, new in self._saved_as.items():
            if old in sources:
                moved = ListedPath([replace(sources[old].entries[0], path=new)])
                source = known[new] if new in known and known is not sources else moved
                sources = {new if path == old else path: one for path, one in sources.items() if path != new}
                sources[new] = source
        self.listed.sources = sources

    def _regroup(self) -> None:
        sources = self.listed.sources
        self._source_of = {entry.path: path for path, source in sources.items() for entry in source.entries}
        self.exams = {e.path: e for source in sources.values() if not source.is_table for e in source.entries}
        self.patients, self._stamps = self.listed.patients(), {}
        tables = (e for source in sources.values() if source.is_table for e in source.entries[:1])
        self.unused = {e.path: e.note for e in tables if e.status == worklist.UNUSED}
        self._unread = [path for path, source in sources.items() if not source.stamp]
        self._unjudged = deque(whose for whose, entries in self.patients.items() if is_series(entries))
        self.updated.emit()
        self.judged.emit()
        self.go_on()

    def stamp_of(self, whose: str) -> str:
        """It changes with anything that a patient's verdicts rest on."""
        if whose not in self._stamps:
            listed, paths = self.listed, dict.fromkeys(entry.path for entry in self.patients.get(whose, ()))
            stamps = [(source.stamp, source.cells) for source in (listed.sources[self._source_of[p]] for p in paths)]
            choices = listed.settings, listed.point_order, self.unused
            self._stamps[whose] = digest(stamps, listed.records.get(file_name(whose)), choices)
        return self._stamps[whose]

    def headlines(self, whose: str) -> dict[str, Headline] | None:
        """By eye. None until they are up to date."""
        verdicts = self.listed.verdicts.get(whose)
        return verdicts.eyes if verdicts and verdicts.stamp == self.stamp_of(whose) else None

    def set_verdicts(self, whose: str, stamp: str, headlines: dict[str, Headline] | Exception) -> None:
        if isinstance(headlines, Exception):
            sides = {entry.eye for entry in self.patients.get(whose, ())}
            headlines = headlines_of(EyeAnswer(side, None, str(headlines)) for side in sides)
        self.listed.verdicts[whose] = Verdicts(stamp, headlines)
        self.judged.emit()

    def _look(self) -> None:
        def timed(folder: str) -> tuple[float, str, dict[str, str]]:
            start = time.monotonic()
            seen = worklist.look_at(folder)
            return time.monotonic() - start, *seen

        if self.listed.is_whole:
            self._background.run(partial(timed, self.listed.folder), partial(self._looked, self.listed.folder))

    def _looked(self, folder: str, outcome: tuple[float, str, dict[str, str]]) -> None:
        if folder == self.listed.folder:
            seconds, signature, records = outcome
            self._looking.start(max(_LOOK_EVERY_MS, round(1000 * seconds / _LOOKING_SHARE)))
            if signature != self.listed.signature and not self._must_survey:
                self._must_survey = True
                if self._running and self._running[0].can_wait:
                    self.interrupt()
            if records != self.listed.records:
                self.listed.records = records
                self._regroup()
            self.go_on()

    def interrupt(self) -> None:
        """Make way for a more urgent task, which `go_on` starts."""
        if self._running and self._running[0].yields:
            self._running[1].set()

    def go_on(self) -> None:
        if self._running:
            return
        task = self.urgent() or self._next_task()
        if time.monotonic() > self._remembered + _REMEMBER_EVERY_S and task:
            self._remembered = time.monotonic()
            self.listed.remember()
        if task:
            cancel, listed = threading.Event(), self.listed
            self._running = task, cancel
            tell = lambda *report: self._posted.emit(partial(task.progress, *report))  # noqa: E731
            work = partial(self._worker.run, "Reading the folder", task.job, tell, cancel)
            self._background.run(work, partial(self._finish, task, listed))

    def _call(self, function: Callable[[], object]) -> None:
        function()

    def _finish(self, task: IndexJob, listed: Worklist, outcome: Any) -> None:
        if listed is self.listed and not isinstance(outcome, Cancelled):
            task.use(outcome)
        self._running = None
        self.go_on()

    def _next_task(self) -> IndexJob | None:
        listed = self.listed
        if self._unread:
            some = {path: listed.sources[path] for path in islice(self._unread, _CHUNK)}
            part = replace(listed, sources=some, skipped={}, verdicts={}, records={})
            job = partial(worklist.read_some, part, _READ_S + _READ_S_EACH * len(listed.sources))
            return IndexJob(job, partial(self._read, some), yields=False)
        if self._must_survey:
            return IndexJob(partial(worklist.survey, listed.copy()), self._surveyed)
        while self.unjudged and not self._pause.isActive():
            if is_series(self.patients.get(whose := self._unjudged[0], [])) and self.headlines(whose) is None:
                judge = partial(assess_briefly, self.files_of(whose), listed.settings)
                return IndexJob(judge, partial(self.set_verdicts, whose, self.stamp_of(whose)), can_wait=True)
            self._unjudged.popleft()
        self.finished.emit()
        return None

    def files_of(self, whose: str) -> PatientFiles:
        listed = self.listed
        return PatientFiles(whose, self.patients.get(whose, []), listed.facts, listed.point_order, list(self.unused))

    def _read(self, asked: dict[str, ListedPath], outcome: dict[str, ListedPath] | Exception) -> None:
        if isinstance(outcome, Exception):  # The child died, most likely of the first.
            path, source = next(iter(asked.items()))
            entry = Entry(path, status=worklist.UNUSED if source.is_table else worklist.UNREADABLE, note=str(outcome))
            outcome = {path: ListedPath([replace(entry, cells=source.cells)], worklist.stamp_of(path), source.is_table)}
        # One that was filled in meanwhile from the open exam stays as it is.
        self.listed.sources |= {
            path: one for path, one in outcome.items() if self.listed.sources.get(path) is asked[path]
        }
        self._regroup()

    def _surveyed(self, outcome: Worklist | Exception) -> None:
        self._must_survey, listed = False, self.listed
        if isinstance(outcome, Worklist):
            known, listed.sources = listed.sources, outcome.sources
            listed.skipped, listed.records, listed.signature = outcome.skipped, outcome.records, outcome.signature
            self._follow_saved(known)
            self._regroup()

    def close(self) -> None:
        self.listed.remember()
        self.listed, self.urgent, self._must_survey = Worklist(), lambda: None, False
        self._unread, self._unjudged = [], deque()
        self._worker.close()
        self._background.join()


def _is_of_rows(source: ListedPath) -> bool:
    """A manifest is not."""
    return source.is_table and any(entry.status != worklist.NOTE for entry in source.entries)


def is_series(entries: list[Entry]) -> bool:
    """Whether there is more than one visit. Only then does the list ask for a verdict, which may mean segmenting."""
    undated = sum(entry.status == worklist.TABLE and not entry.date for entry in entries)
    return len({entry.date for entry in entries if entry.date}) + undated > 1
