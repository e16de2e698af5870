"""Find the exams under a folder, and sum each up for the worklist."""

import json
import os
import sqlite3
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from oct_studio import __version__, api
from oct_studio.core.errors import UserError
from oct_studio.formats import reading
from oct_studio.formats.store.document import stamp
from oct_studio.formats.store.home import data_folder
from oct_studio.measure.settings import DEFAULT_SETTINGS, Settings
from oct_studio.pipeline.prepare import prepare, scans_to_segment

if TYPE_CHECKING:
    from oct_studio.measure.workup import Workup


@dataclass(frozen=True)
class Entry:
    """`status` is empty until the exam has been read. `quality` is the scan's score, from 0 to 100."""

    path: str
    patient: str | None = None
    eye: str | None = None
    date: str | None = None
    status: str = ""
    quality: float | None = None
    rnfl_um: float | None = None
    note: str = ""


def summarise(paths: list[Path], settings: Settings = DEFAULT_SETTINGS) -> dict[str, list[Entry]]:
    """The exams at each path. What has not changed since it was last read comes from a cache."""
    data_folder().mkdir(0o700, parents=True, exist_ok=True)
    with closing(sqlite3.connect(data_folder() / "worklist.sqlite")) as cache, cache:
        cache.execute("CREATE TABLE IF NOT EXISTS entries (path BLOB PRIMARY KEY, stamp TEXT, entries TEXT)")
        by_path = {}
        for path in paths:
            key = os.fsencode(path), f"{__version__} {stamp(path)} {settings}"
            known = cache.execute("SELECT entries FROM entries WHERE path = ? AND stamp = ?", key).fetchone()
            entries = [Entry(**entry) for entry in json.loads(known[0])] if known else []
            by_path[str(path)] = entries or [_read(item, settings) for item in reading.expand(path)]
            if not known and len(by_path[str(path)]) == 1:
                cache.execute(
                    "REPLACE INTO entries VALUES (?, ?, ?)", (*key, json.dumps([asdict(by_path[str(path)][0])]))
                )
    return by_path


def _read(path: Path, settings: Settings) -> Entry:
    """An exam that would have to be segmented gets no numbers."""
    try:
        exam = api.load(path)
        return entry_of(path, exam, None if scans_to_segment(exam, settings) else prepare(exam, settings))
    except UserError as error:
        return Entry(str(path), status="Unreadable", note=str(error))


def entry_of(path: Path, exam: api.Exam, workup: "Workup | None") -> Entry:
    details, sets = exam.details, [scan.label_sets[scan.default_set] for scan in exam.scans if scan.default_set]
    status = "New" if exam.scans else "Map"
    if sets:
        status = "Corrected" if any(labels.by_hand.any() for labels in sets) else "Labelled"
        status = "Reviewed" if all(labels.reviewed.all() for labels in sets) else status
    quality = workup.quality if workup else None
    notes = ["Simulated" if details.simulated else None, workup and workup.note, *(quality.reasons if quality else ())]
    numbers = quality.score if quality else None, workup.rnfl_global_um if workup else None
    note = "\n".join(line for line in notes if isinstance(line, str))
    return Entry(str(path), details.patient, details.eye, details.date, status, *numbers, note)
