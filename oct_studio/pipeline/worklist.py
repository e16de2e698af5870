"""The index of a folder: whose each exam and table is, how far it has been graded, and each eye's headline.

It is kept whole in the user's cache, so a folder that was seen before lists at once. `survey` then finds what changed.
"""

import os
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.facts import Facts
from oct_studio.core.patient import patient_key
from oct_studio.core.progress import Progress, quiet
from oct_studio.formats import discovery, reading, tables
from oct_studio.formats.fields.points import OrderUnknown, PointOrder
from oct_studio.formats.store import document, error_log, patient_record
from oct_studio.formats.tables import manifest
from oct_studio.formats.tables.manifest import Row
from oct_studio.measure.settings import DEFAULT_SETTINGS, Settings
from oct_studio.pipeline import eye_tables
from oct_studio.pipeline.cache import Cache, digest
from oct_studio.pipeline.prepare import prepare, scans_to_segment
from oct_studio.pipeline.study import Input
from oct_studio.plugin.contract import Headline

if TYPE_CHECKING:
    from oct_studio.measure.workup import Workup

#: The statuses of what is no exam: a day in a table of fields or sectors, a manifest's row without a path, a table
#: of no use.
TABLE, NOTE, UNUSED = "Table", "Note", "Not used"
UNREADABLE = "Unreadable"
#: The note of a table that waits for `Worklist.point_order`.
NEEDS_ORDER = "It does not say how a left eye's points are ordered."


@dataclass(frozen=True, slots=True)
class Entry:
    """An exam, or one eye's day in a table.

    Attributes:
        status: Empty until it has been read.
        quality: The scan's score, from 0 to 100.
        note: For a tooltip: what lowers the quality, or why it cannot be used.
        cells: Its row in a manifest of the folder.
    """

    path: str
    patient: str | None = None
    eye: str | None = None
    date: str | None = None
    status: str = ""
    quality: float | None = None
    rnfl_um: float | None = None
    note: str = ""
    cells: dict[str, str] = field(default_factory=dict)

    @property
    def is_exam(self) -> bool:
        return self.status not in (TABLE, NOTE, UNUSED)

    @property
    def whose(self) -> str:
        """The key of its patient. What has no patient's code is pooled with nothing else."""
        return patient_key(self.patient) or self.path


@dataclass(frozen=True, slots=True)
class ListedPath:
    """A listed file or folder. `stamp` is as it was when its `entries` were read, and empty until then."""

    entries: list[Entry]
    stamp: str = ""
    is_table: bool = False

    @property
    def cells(self) -> dict[str, str]:
        return {} if self.is_table else self.entries[0].cells

    def unread(self) -> "ListedPath":
        """Until it has been read again, it stays with its patient, and has no numbers."""
        return ListedPath([replace(entry, quality=None, rnfl_um=None) for entry in self.entries], "", self.is_table)


@dataclass(frozen=True, slots=True)
class Verdicts:
    """A patient's headlines by eye. `stamp` is of all that they rest on."""

    stamp: str
    eyes: dict[str, Headline]


@dataclass
class Worklist:
    """What is known of a folder, or of some files.

    Attributes:
        is_whole: Whether it is of all that is in the folder.
        facts: For what the files do not say.
        point_order: Of the left eyes in its tables of fields.
        sources: By path, in natural order.
        skipped: The files that are part of no source, each with the reason.
        verdicts: By `Entry.whose`.
        records: A stamp of the patient records of each file name.
        signature: The folder's, when it was surveyed.
    """

    folder: str = ""
    is_whole: bool = False
    facts: Facts = field(default_factory=Facts)
    settings: Settings = DEFAULT_SETTINGS
    point_order: PointOrder | None = None
    sources: dict[str, ListedPath] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    verdicts: dict[str, Verdicts] = field(default_factory=dict)
    records: dict[str, str] = field(default_factory=dict)
    signature: str = ""

    @property
    def exams(self) -> list[str]:
        return [path for path, source in self.sources.items() if not source.is_table]

    def copy(self) -> "Worklist":
        """For another thread."""
        return replace(self, sources=dict(self.sources), verdicts=dict(self.verdicts))

    def patients(self) -> dict[str, list[Entry]]:
        """By `Entry.whose`. As in a `Study`, a table that names nobody is the patient's, if there is just one."""
        entries = [entry for source in self.sources.values() for entry in source.entries if entry.status != UNUSED]
        patients = defaultdict(list)
        for entry in entries:
            patients[entry.whose].append(entry)
        if len(coded := [whose for whose, own in patients.items() if own[0].patient]) == 1:
            for whose in [whose for whose, own in patients.items() if own[0].status == TABLE and whose not in coded]:
                patients[coded[0]] += patients.pop(whose)
        return dict(patients)

    def remember(self) -> None:
        if self.is_whole:
            with Cache("worklists") as cache, suppress(UnicodeError):
                cache.put(digest(self.folder), digest(self.facts, self.settings), msgspec.msgpack.encode(self))


def of_folder(folder: Path, facts: Facts, settings: Settings) -> Worklist:
    """As it was last seen or, if it was not, as it is now, with nothing read."""
    with Cache("worklists") as cache, suppress(msgspec.DecodeError):
        if packed := cache.get(digest(str(folder)), digest(facts, settings)):
            return msgspec.msgpack.decode(packed, type=Worklist)
    return survey(Worklist(str(folder), True, facts, settings))


def of_files(paths: list[Path], facts: Facts) -> Worklist:
    """Of these exams and tables alone."""
    sources = {str(path): ListedPath([Entry(str(path))]) for path in paths}
    for table in filter(discovery.is_table_of_rows, paths):
        sources |= _sources_of(table, facts)
    return Worklist(str(paths[0].parent), False, facts, sources=sources)


def look_at(folder: str) -> tuple[str, dict[str, str]]:
    """A `signature` that changes with any file under a folder but the patient records, and their stamps."""
    files, records, folders = [], dict[str, str](), [folder]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as items:
            for item in (item for item in items if not item.name.startswith(".")):
                with suppress(OSError):
                    if item.is_dir(follow_symlinks=False):
                        folders.append(item.path)
                    elif item.name.endswith(patient_record.SUFFIX):
                        records[item.name] = digest(records.get(item.name), item.stat().st_mtime_ns)
                    else:
                        files.append((item.path, item.stat().st_size, item.stat().st_mtime_ns))
    for above in Path(folder).parents:  # A record is also looked for there.
        with suppress(OSError):
            for record in above.glob(f"*{patient_record.SUFFIX}"):
                records[record.name] = digest(records.get(record.name), record.stat().st_mtime_ns)
    return digest(sorted(files)), records


def survey(earlier: Worklist, progress: Progress = quiet) -> Worklist:
    """Bring the list of files up to date. What was read stays, unless it or its unsaved edits have changed."""
    signature, records = look_at(earlier.folder)
    listed, skipped = dict(earlier.sources), earlier.skipped
    if signature != earlier.signature:
        listing = discovery.list_folder(Path(earlier.folder), earlier.facts)
        listed = {str(path): ListedPath([Entry(str(path))]) for path in listing.exams}
        for table in [*listing.tables, *listing.fields]:
            listed |= _sources_of(table, earlier.facts)
        skipped = {str(path): why for path, why in listing.skipped.items() if str(path) not in listed}
    for number, (path, source) in enumerate(listed.items()):
        progress(number / len(listed), "Looking for changes")
        if (old := earlier.sources.get(path)) and old.cells == source.cells:
            if old.stamp and old.stamp == stamp_of(path):
                listed[path] = old
            elif not (source.is_table and source.stamp):
                listed[path] = old.unread()
    return replace(earlier, sources=listed, skipped=skipped, records=records, signature=signature)


def _sources_of(table: Path, facts: Facts) -> dict[str, ListedPath]:
    """A manifest gives its exams, and itself with its rows that have no path. Any other table is read later."""
    path = str(table)
    try:
        rows = manifest.read(table) if table.suffix.lower() in tables.SUFFIXES else []
    except tables.NoColumn:
        rows = []
    except UserError as error:
        return {path: ListedPath([Entry(path, status=UNUSED, note=str(error))], stamp_of(path), True)}
    if not rows:
        return {path: ListedPath([], is_table=True)}
    stated = [(Input(row, facts).stated, row.cells) for row in rows if not row.name]
    notes = [Entry(path, whose.patient, whose.eye, status=NOTE, cells=cells) for whose, cells in stated]
    exams = [Entry(os.path.normpath(row.path), cells=row.cells) for row in rows if row.name]
    return {exam.path: ListedPath([exam]) for exam in exams} | {path: ListedPath(notes, stamp_of(path), True)}


def stamp_of(path: str) -> str:
    return document.stamp(Path(path)) or "gone"


def read_some(listed: Worklist, seconds: float, progress: Progress) -> dict[str, ListedPath]:
    """The first source, and as many more as the time allows. An exam that needs segmenting gets no numbers."""
    done, end = dict[str, ListedPath](), time.monotonic() + seconds
    facts, settings = listed.facts, listed.settings
    for path, source in listed.sources.items():
        stamp = stamp_of(path)
        if source.is_table:
            entries = _read_table(path, facts, listed.point_order)
        else:
            rows = (Row(str(item), item, source.cells) for item in reading.expand(Path(path), facts))
            entries = [_read_exam(Input(row, facts), settings) for row in rows]
        done[path] = ListedPath(entries, stamp, source.is_table)
        if time.monotonic() > end:
            break
    return done


def _read_table(path: str, facts: Facts, order: PointOrder | None) -> list[Entry]:
    try:
        items: list[Any] = eye_tables.read_either(Path(path), facts, eye_tables.EyeTables(point_order=order))
    except OrderUnknown:
        return [Entry(path, status=UNUSED, note=NEEDS_ORDER)]
    except Exception as error:
        return [Entry(path, status=UNUSED, note=error_log.explain(error))]
    owners = (item.field if hasattr(item, "field") else item.details for item in items)
    entries = [Entry(path, one.patient, one.eye, one.date, TABLE) for one in owners]
    return entries or [Entry(path, status=UNUSED, note="It is a table, but not of fields, sectors or paths.")]


def _read_exam(one: Input, settings: Settings) -> Entry:
    try:
        exam = one.load()
        entry = entry_of(one.path, exam, None if scans_to_segment(exam, settings) else prepare(exam, settings))
    except Exception as error:
        entry = Entry(
            str(one.path), one.stated.patient, one.stated.eye, None, UNREADABLE, note=error_log.explain(error)
        )
    return replace(entry, cells=one.row.cells)


def entry_of(path: Path, exam: Exam, workup: "Workup | None") -> Entry:
    details, sets = exam.details, [scan.label_sets[scan.default_set] for scan in exam.scans if scan.default_set]
    status = "New" if exam.scans else "Map"
    if sets:
        status = "Corrected" if any(labels.by_hand.any() for labels in sets) else "Labelled"
        status = "Reviewed" if all(labels.reviewed.all() for labels in sets) else status
    quality = workup.quality if workup else None
    notes = ["Simulated" if details.simulated else None, workup and workup.note, *(quality.reasons if quality else ())]
    numbers = (quality.score if quality else None, workup.rnfl_global_um if workup else None)
    score, rnfl_um = (None if number is None else float(number) for number in numbers)
    note = "\n".join(line for line in notes if isinstance(line, str))
    return Entry(str(path), details.patient, details.eye, details.date, status, score, rnfl_um, note)
