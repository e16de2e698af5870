"""Give each input of a batch the name that its output has had before, or else a free one."""

import hashlib
import itertools
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.core.patient import patient_key
from oct_studio.core.recode import recode_text
from oct_studio.formats import reading
from oct_studio.formats.store import document
from oct_studio.formats.tables.manifest import Row
from oct_studio.pipeline.cache import digest
from oct_studio.pipeline.ledger import Claim, Ledger
from oct_studio.pipeline.output import numbered, stem_of
from oct_studio.pipeline.study import EyeSeries, Input
from oct_studio.pipeline.tasks import Subject


def first_row(subject: Subject) -> Row:
    """The row that names an exam, an eye or a cohort."""
    return subject.row if isinstance(subject, Input) else subject.first


def claims_for(subjects: list[Subject], folder: Path, suffix: str, ledger: Ledger) -> list[Claim]:
    """A claim for each subject, on a name that ends in `suffix`. The new ones are not yet in the ledger.

    An input is known by where it is; failing that, by its bytes; and failing that, by the scans in an exam file that
    nothing has claimed. A name that another input has ever had is never given out again.
    """
    seen: Counter[str] = Counter()
    places = []
    for subject in subjects:
        seen[place := _place_of(subject, folder)] += 1
        places.append(digest(place, seen[place]))
    unmatched = {claim.place: claim for claim in ledger.claims.values() if claim.name.endswith(suffix)}
    claims = {index: unmatched.pop(place) for index, place in enumerate(places) if place in unmatched}
    stems = {index: _stem_for(subject) for index, subject in enumerate(subjects) if index not in claims}
    taken = set(ledger.claims)

    for index, stem in stems.items():
        subject = subjects[index]
        for name in itertools.takewhile(lambda name: (folder / name).exists(), numbered(stem, suffix)):
            earlier = ledger.claims.get(name.casefold())
            if earlier and earlier.place in unmatched and earlier.content and earlier.content == content_of(subject):
                claims[index] = replace(unmatched.pop(earlier.place), place=places[index])
            elif name.casefold() not in taken and _holds_scans_of(folder / name, subject):
                claims[index] = Claim(name, places[index])
            else:
                continue
            taken.add(name.casefold())
            break
    for index, stem in stems.items():
        if index not in claims:
            is_exam = isinstance(subjects[index], Input)
            free = (name for name in numbered(stem, suffix) if name.casefold() not in taken)
            name = next(name for name in free if not (is_exam and reading.is_hdf5(folder / name)))
            taken.add(name.casefold())
            claims[index] = Claim(name, places[index])
    return [claims[index] for index in range(len(subjects))]


def _place_of(subject: Subject, folder: Path) -> str:
    if isinstance(subject, EyeSeries) and subject.patient:
        return repr((patient_key(subject.patient), subject.eye))
    path = first_row(subject).path.resolve()
    try:
        return Path(os.path.relpath(path, folder.resolve())).as_posix()
    except ValueError:  # It is on another drive.
        return path.as_posix()


def _stem_for(subject: Subject) -> str:
    """That of its file, with the study code in place of a patient's own code if one overrides it."""
    stem = stem_of(first_row(subject).path)
    one = subject if isinstance(subject, Input) else next(iter(subject.inputs), None)
    if one and one.override and (code := one.stated.patient):
        with suppress(UserError):
            own = document.load(one.path, one.facts).details.patient
            stem = recode_text(stem, own or code, re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.', "_", code))
    return stem


def _holds_scans_of(path: Path, subject: Subject) -> bool:
    with suppress(UserError):
        if isinstance(subject, Input) and reading.is_hdf5(path):
            return reading.fingerprint(Input(Row(path.name, path)).load()) == reading.fingerprint(subject.load())
    return False


def content_of(subject: Subject) -> str:
    """A hash of an input's bytes and of its manifest's other cells. Empty for anything but a readable exam."""
    if not isinstance(subject, Input):
        return ""
    source, item = reading.split_item(subject.path)
    cells = {name: cell for name, cell in subject.row.cells.items() if name != "path"}
    with suppress(OSError):
        return digest(_hash_files(source, document.stamp(source)), item, cells)
    return ""


@lru_cache(2)
def _hash_files(source: Path, stamp: str) -> list[bytes]:
    """The `stamp` only keeps the cache true. A file of several exams is thus read once."""
    hashes = []
    for path in sorted(filter(Path.is_file, source.iterdir())) if source.is_dir() else [source]:
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").digest())
    return hashes
