"""Find the exams under a folder, and sum each up for the worklist."""

import json
import os
import sqlite3
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from oct_studio import __version__, api
from oct_studio.core.errors import UserError
from oct_studio.formats import reading
from oct_studio.formats.store.document import stamp
from oct_studio.formats.store.home import data_folder


@dataclass(frozen=True)
class Entry:
    """`status` is empty until the exam has been read. `quality` is the share of A-scans that are gradable."""

    path: str
    patient: str | None = None
    eye: str | None = None
    date: str | None = None
    status: str = ""
    quality: float | None = None
    rnfl_um: float | None = None
    note: str = ""


def summarise(paths: list[Path]) -> dict[str, list[Entry]]:
    """The exams at each path. What has not changed since it was last read comes from a cache."""
    data_folder().mkdir(0o700, parents=True, exist_ok=True)
    with closing(sqlite3.connect(data_folder() / "worklist.sqlite")) as cache, cache:
        cache.execute("CREATE TABLE IF NOT EXISTS entries (path BLOB PRIMARY KEY, stamp TEXT, entries TEXT)")
        found = {}
        for path in paths:
            key = os.fsencode(path), __version__ + stamp(path)
            known = cache.execute("SELECT entries FROM entries WHERE path = ? AND stamp = ?", key).fetchone()
            entries = [Entry(**entry) for entry in json.loads(known[0])] if known else []
            found[str(path)] = entries or [_read(item) for item in reading.expand(path)]
            if not known and len(found[str(path)]) == 1:
                cache.execute(
                    "REPLACE INTO entries VALUES (?, ?, ?)", (*key, json.dumps([asdict(found[str(path)][0])]))
                )
    return found


def _read(path: Path) -> Entry:
    try:
        return entry_of(path, api.load(path))
    except UserError as error:
        return Entry(str(path), status="Unreadable", note=str(error))


def entry_of(path: Path, exam: api.Exam) -> Entry:
    from oct_studio.measure.summary import measure_exam, scan_to_measure

    details = exam.details
    scan = scan_to_measure(exam) if exam.scans else None
    status, quality, rnfl_um = "New" if scan else "Map", None, None
    if scan is None or scan.default_set:
        rnfl_um = measure_exam(exam).rnfl_global_um
    if scan and scan.default_set:
        sets = [s.label_sets[s.default_set] for s in exam.scans if s.default_set]
        quality = float(np.mean([labels.gradable.mean() for labels in sets]))
        status = "Corrected" if any(labels.by_hand.any() for labels in sets) else "Labelled"
        status = "Reviewed" if all(labels.reviewed.all() for labels in sets) else status
    note = "Simulated" * details.simulated
    return Entry(str(path), details.patient, details.eye, details.date, status, quality, rnfl_um, note)
