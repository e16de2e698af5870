"""Fetch studies into a folder. A study appears there only once it is whole, and no file is fetched twice."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pydicom.dataset import Dataset

from oct_studio.archive import retrieving
from oct_studio.archive.searching import ArchivedFile, ArchivedStudy, catalogue_of
from oct_studio.archive.server import Server
from oct_studio.core.errors import UserError, plain
from oct_studio.core.progress import Progress, quiet, share_of
from oct_studio.formats.export.identity import item
from oct_studio.formats.scans.dicom.headers import digest_of
from oct_studio.formats.store.atomic import replacing

if TYPE_CHECKING:
    from pynetdicom.events import Event

#: Hidden, so that nothing lists what is in it.
_INCOMING = ".incoming"
_NOT_ASKED_FOR, _CANNOT_STORE = 0x0124, 0xA700


@dataclass(frozen=True)
class Fetched:
    """A study's `folder`, how many `files` it has, and how many of those this call fetched."""

    folder: Path
    files: int
    new_files: int


def fetch(
    server: Server, studies: Sequence[ArchivedStudy], folder: str | PathLike[str], progress: Progress = quiet
) -> list[Fetched]:
    """Fetch these studies' scans, maps, fields, localizers and lines.

    Args:
        server: The archive.
        studies: As `search` gave them.
        folder: Gets a folder for each study, and in that one for each series. Their names are hashes of their UIDs.
        progress: Is told of each file, and may raise `Cancelled`. What has arrived by then is kept for the next call.
    """
    return [
        _Download(server, study, Path(folder), share_of(progress, number, len(studies))).run()
        for number, study in enumerate(studies)
    ]


class _Download:
    def __init__(self, server: Server, study: ArchivedStudy, folder: Path, progress: Progress) -> None:
        self._server, self._study, self._progress = server, study, progress
        self._target = folder / f"study-{digest_of(study.uid)[:16]}"
        self._incoming = folder / _INCOMING / self._target.name
        self._files: list[ArchivedFile] = []
        self._missing: dict[str, ArchivedFile] = {}
        self._write_error: UserError | None = None

    def run(self) -> Fetched:
        self._progress(0, "Asking the archive…")
        with catalogue_of(self._server) as catalogue:
            self._files = catalogue.eye_files(self._study.uid)
        self._missing = {
            file.uid: file
            for file in self._files
            if not any((folder / _place(file)).is_file() for folder in (self._target, self._incoming))
        }
        wanted = len(self._missing)
        if wanted:
            self._retrieve()
        if self._missing:
            left = f"{len(self._missing)} of the study's {len(self._files)} files"
            raise UserError(f"{self._server.name} did not send {left}. Fetch again to get the rest.")
        self._publish()
        return Fetched(self._target, len(self._files), wanted)

    def _retrieve(self) -> None:
        wanted, classes = len(self._missing), retrieving.classes_of(list(self._missing.values()))
        try:
            retrieving.get(self._server, self._questions(), classes, self._store, self._tick)
        except UserError:
            if self._write_error or len(self._missing) < wanted:  # It does have C-GET.
                raise
        if len(self._missing) == wanted:
            retrieving.move(self._server, self._questions(), classes, self._store, self._tick)

    def _questions(self) -> list[Dataset]:
        """One for each series that is missing whole, and one for each other missing file."""
        begun = {file.series for file in self._files if file.uid not in self._missing}
        keys = dict.fromkeys((file.series, file.uid if file.series in begun else "") for file in self._missing.values())
        return [
            item(
                QueryRetrieveLevel="IMAGE" if uid else "SERIES",
                StudyInstanceUID=self._study.uid,
                SeriesInstanceUID=series,
                **({"SOPInstanceUID": uid} if uid else {}),
            )
            for series, uid in keys
        ]

    def _store(self, event: "Event") -> int:
        file = self._missing.get(str(event.file_meta.MediaStorageSOPInstanceUID))
        if file is None or event.dataset.get("StudyInstanceUID") != self._study.uid:
            return _NOT_ASKED_FOR
        try:
            with replacing(self._incoming / _place(file)) as written:
                written.write(event.encoded_dataset())
        except UserError as error:
            self._write_error = error
            return _CANNOT_STORE
        del self._missing[file.uid]
        return 0

    def _tick(self) -> None:
        if self._write_error:
            raise self._write_error
        done = len(self._files) - len(self._missing)
        self._progress(done / len(self._files), f"Fetched {done} of {len(self._files)} files")

    def _publish(self) -> None:
        """A new study is renamed into place at once, and so is each new series of one that is there."""
        try:
            if self._incoming.is_dir():
                _merge(self._incoming, self._target)
        except OSError as error:
            raise UserError(f"Cannot write {self._target.name}: {plain(error)}.") from error
        shutil.rmtree(self._incoming, ignore_errors=True)
        with suppress(OSError):
            self._incoming.parent.rmdir()


def _place(file: ArchivedFile) -> Path:
    """Nothing that the archive says becomes a name."""
    return Path(f"series-{digest_of(file.series)[:16]}", f"{digest_of(file.uid)[:16]}.dcm")


def _merge(source: Path, target: Path) -> None:
    if not target.exists():
        source.rename(target)
    elif source.is_dir():
        for path in list(source.iterdir()):
            _merge(path, target / path.name)
