"""The patient record: `CODE.patient.json`, a visible file that travels with the exams. See docs/reference/storage.md.

Edits that the exams' folder will not take are kept in the user's data folder, and laid over the file whenever it is
read, until a later edit can write them to it.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

from oct_studio.core.errors import UserError, plain
from oct_studio.core.patient import Alignment, EyeRecord, Patient, patient_key
from oct_studio.core.records import from_plain, to_plain
from oct_studio.formats.store.atomic import replacing
from oct_studio.formats.store.home import data_folder

SUFFIX = ".patient.json"
VERSION = 1
_MOST_BYTES = 2**24
_LOCK_SECONDS = 10
#: A code that every file system takes as it is. Windows keeps some names for devices.
_SAFE_CODE = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,39}")
_ABSENT = object()


class EditConflict(UserError):
    """Someone else has changed the same thing in another way."""


@dataclass(frozen=True)
class Anchor:
    """One exam or table of a patient, by which their record is found.

    Attributes:
        path: Where it was read from, or None.
        patient: The code as it spells it.
        eye: OD, OS or None.
        fingerprint: Its `reading.fingerprint`, after which the record of an eye without a code is named.
    """

    path: Path | None
    patient: str | None
    eye: str | None = None
    fingerprint: str = ""


@dataclass(frozen=True)
class StoredRecord:
    """A record as it was read. Give it back to `write`, which checks that it is still what the file holds.

    Attributes:
        patient: The record, which is empty if there is none yet.
        path: The file that it is in, or will be written to.
        note: What to tell the user, if some of their edits are on this computer only.
    """

    patient: Patient
    path: Path
    anchors: tuple[Anchor, ...]
    note: str = ""


@dataclass(frozen=True)
class _Contents:
    """A file. `imported` names the files of release 0.3.0 that it has taken in. Only a local copy has a `base`."""

    patient: Patient
    version: int = VERSION
    imported: tuple[str, ...] = ()
    base: Patient | None = None


def file_name(code: str) -> str:
    """The name of a patient's record, whatever the letter case of their code."""
    key = patient_key(code)
    if _SAFE_CODE.fullmatch(key):
        return key.upper() + SUFFIX
    return f"{re.sub('[^a-z0-9]+', '_', key)[:24]}~{_digest(key)[:12]}".upper() + SUFFIX


def read(anchors: Sequence[Anchor]) -> StoredRecord:
    """Find a patient's record in the folders of their exams or above them. Nothing is written.

    Raises:
        UserError: If a record is damaged, or from a later release.
    """
    path, files = _locate(anchors)
    shared, local = _read_shared(anchors, files), _read_local(files or {path: None})
    patient = _overlay(shared.patient, local)
    note = f"{path.name} could not be written in its folder, so your edits are on this computer only." if local else ""
    return StoredRecord(patient, path, tuple(anchors), note)


def write(stored: StoredRecord, edited: Patient) -> StoredRecord:
    """Save an edit of `stored.patient`, merged with whatever others have saved since that was read.

    To undo it, write the earlier `Patient` over what this returns.

    Raises:
        EditConflict: If another user changed the same thing. Nothing is then written.
    """
    try:
        with _locked(stored.path):
            _save(stored, edited, shares=True)
    except _Unwritable:
        with _locked(_local_path(stored.path)):
            _save(stored, edited, shares=False)
    return read(stored.anchors)


class _Unwritable(UserError):
    pass


def _save(stored: StoredRecord, edited: Patient, shares: bool) -> None:
    path, files = _locate(stored.anchors)
    shared, local = _read_shared(stored.anchors, files), _read_local(files or {path: None})
    merged = _merge(stored.patient, edited, _overlay(shared.patient, local), strict=True)
    if shares:
        try:
            _dump(replace(shared, patient=_relative(merged, path)), path)
        except (UserError, ValueError) as error:  # No relative path leads to another drive.
            raise _Unwritable(plain(error)) from error
        for other in files.keys() - {path}:
            with suppress(OSError, UserError, ValueError):
                _retire(other, files[other], merged)
    else:
        _dump(_Contents(merged, base=shared.patient), _local_path(path))
    for spent in local.keys() - (set() if shares else {_local_path(path)}):
        spent.unlink(missing_ok=True)


def _retire(file: Path, side: str | None, merged: Patient) -> None:
    """Set aside a file that has been taken in. A scan without a code still needs the sources that tell whose it is."""
    eyes = {own: EyeRecord(sources=merged.eye(own or side).sources) for own in _load(file).patient.eyes}
    if file.name.startswith("scan.") and any(eye.sources for eye in eyes.values()):
        _dump(_Contents(_relative(Patient("", eyes), file)), file)
    else:
        file.replace(file.with_name(f"{file.name}.merged"))


def _relative(patient: Patient, file: Path) -> Patient:
    return _with_sources(patient, lambda source: Path(os.path.relpath(source, file.parent)).as_posix())


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(path.with_name(f".{path.name}.lock"), _LOCK_SECONDS, mode=0o666)  # Other users take it too.
    try:
        if path.is_relative_to(_local_folder()):
            _local_folder().mkdir(0o700, parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise UserError(f"Someone else is writing {path.name}. Try again.") from error
    except (OSError, NotImplementedError) as error:
        raise _Unwritable(f"Cannot write {path.name}: {plain(error)}.") from error
    try:
        yield
    finally:
        lock.release()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def _local_folder() -> Path:
    return data_folder() / "records"


def _local_path(path: Path) -> Path:
    return _local_folder() / f"{_digest(str(path))}.json"


def _locate(anchors: Sequence[Anchor]) -> tuple[Path, dict[Path, str | None]]:
    """Where the record goes, and the files that hold parts of it. One that is named after a scan has that scan's eye.

    Several are joined in the folder that is above them all, where each of their exams will find it.
    """
    names: dict[str, str | None] = {file_name(a.patient): None for a in anchors if a.patient}
    names |= {f"scan.{anchor.fingerprint}{SUFFIX}": anchor.eye for anchor in anchors if anchor.fingerprint}
    name = next(iter(names), f"scan{SUFFIX}")
    folders = [anchor.path.resolve().parent for anchor in anchors if anchor.path] or [_local_folder()]
    searched = dict.fromkeys(above for folder in folders for above in (folder, *folder.parents))
    files = {
        file: side
        for folder in searched
        for each, side in names.items()
        if os.path.isfile(file := folder / each) or _local_path(file).is_file()  # noqa: PTH113 (It never raises.)
    }
    if files and not any(anchor.patient for anchor in anchors):
        name = next(iter(files)).name
    return _common_folder([file.parent for file in files] or folders) / name, files


def _common_folder(folders: list[Path]) -> Path:
    """The first, if they share no more than a drive."""
    shared = (
        above for above in (folders[0], *folders[0].parents[:-1]) if all(f.is_relative_to(above) for f in folders)
    )
    return next(shared, folders[0])


def _read_shared(anchors: Sequence[Anchor], files: dict[Path, str | None]) -> _Contents:
    blank = Patient(next((anchor.patient for anchor in anchors if anchor.patient), ""))
    parts, imported = [], set[str]()
    for file in sorted(filter(os.path.isfile, files), key=lambda file: -file.stat().st_mtime):
        contents = _load(file)
        part = _with_sources(contents.patient, lambda source: os.path.normpath(file.parent / source))  # noqa: B023
        parts.append(replace(part, eyes={side or files[file] or "": eye for side, eye in part.eyes.items()}))
        imported |= set(contents.imported)
    for file, side in _old_files(anchors).items():
        if file.stem not in imported:
            parts.append(blank.with_eye(side, _load_old(file)))
            imported.add(file.stem)
    joined = reduce(lambda newer, older: _merge(blank, newer, older, strict=False), parts, blank)
    return _Contents(replace(joined, code=blank.code), imported=tuple(sorted(imported)))


def _read_local(files: dict[Path, str | None]) -> dict[Path, _Contents]:
    return {local: _load(local) for local in map(_local_path, files) if local.is_file()}


def _overlay(shared: Patient, local: dict[Path, _Contents]) -> Patient:
    for copy in local.values():
        shared = _merge(copy.base or Patient(""), copy.patient, shared, strict=False)
    return shared


def _with_sources(patient: Patient, convert: Callable[[str], str]) -> Patient:
    eyes = {side: replace(eye, sources=tuple(map(convert, eye.sources))) for side, eye in patient.eyes.items()}
    return replace(patient, eyes=eyes)


def _merge(base: Patient, mine: Patient, theirs: Patient, strict: bool) -> Patient:
    """A three-way merge. Where both changed one value, mine wins or, if `strict`, it is refused."""

    def merge(old: Any, my: Any, their: Any, name: str) -> Any:
        if my in (old, their):
            return their
        if their == old:
            return my
        if isinstance(my, list) and not (strict and name == "notes" and _notes_clash(old, my, their)):
            return [x for x in their if x in my or x not in old] + [x for x in my if x not in old and x not in their]
        if isinstance(my, dict) and isinstance(their, dict) and "onto" not in my:  # An alignment is one value.
            pairs = ((k, merge(old.get(k, _ABSENT), my.get(k, _ABSENT), their.get(k, _ABSENT), k)) for k in their | my)
            return {key: value for key, value in pairs if value is not _ABSENT}
        if strict:
            raise EditConflict(
                f"Someone else has just changed this patient's record ({name.replace('_', ' ')}), so your edit was "
                "not saved. Look at theirs, and make yours again."
            )
        return my

    sides = dict.fromkeys([*theirs.eyes, *mine.eyes, *base.eyes])
    whole = (replace(one, code=theirs.code, eyes={s: one.eye(s) for s in sides}) for one in (base, mine, theirs))
    old, my, their = map(to_plain, whole)
    merged = from_plain(Patient, merge(old, my, their, ""))
    return replace(merged, eyes={side: eye for side, eye in merged.eyes.items() if eye != EyeRecord()})


def _notes_clash(old: list[dict], mine: list[dict], theirs: list[dict]) -> bool:
    """Whether both have given one day's pressure, MD, treatment or surgery, and differently."""
    pairs = ((a, b) for a in mine if a not in old for b in theirs if b not in old and a["date"] == b["date"])
    return any(a[name] != b[name] and not {a[name], b[name]} & {None, ""} for a, b in pairs for name in a)


@contextmanager
def _reading(file: Path) -> Iterator[Any]:
    try:
        if file.stat().st_size > _MOST_BYTES:
            raise UserError(f"it is over {_MOST_BYTES // 2**20} MB")
        yield json.loads(file.read_bytes())
    except (UserError, OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise UserError(f"The patient record {file} cannot be read: {plain(error).rstrip('.')}.") from error


def _load(file: Path) -> _Contents:
    with _reading(file) as data:
        if data["version"] > VERSION:
            raise UserError("it is from a later release of OCT Studio")
        return from_plain(_Contents, data)


def _dump(contents: _Contents, path: Path) -> None:
    data = {name: value for name, value in to_plain(contents).items() if value is not None}
    with replacing(path) as file:
        file.write(json.dumps(data, indent=1).encode())


def _old_files(anchors: Sequence[Anchor]) -> dict[Path, str | None]:
    """Release 0.3.0 kept each eye's choices in the data folder, by its code or else by the exam that was open."""
    owners: list[tuple[Any, str | None]] = [(str(a.path.absolute()), a.eye) for a in anchors if a.path]
    owners += [([a.patient, side], side) for a in anchors if a.patient for side in ("OD", "OS", None)]
    files = {data_folder() / "series" / f"{_digest(json.dumps(owner))}.json": side for owner, side in owners}
    return {file: side for file, side in files.items() if file.is_file()}


def _load_old(file: Path) -> EyeRecord:
    with _reading(file) as data:
        alignments = {key: Alignment(onto, **rigid) for key, (onto, rigid) in data["by_hand"].items()}
        record = from_plain(EyeRecord, data | {"scans_left_out": dict.fromkeys(data["left_out"], "")})
        return replace(record, alignments=alignments)
