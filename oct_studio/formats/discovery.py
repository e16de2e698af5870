"""Find the exams under a folder."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oct_studio.formats import reading
from oct_studio.formats.scans import folder as folders
from oct_studio.formats.scans import images


@dataclass(frozen=True)
class Listing:
    """`exams` are files that hold an exam, and folders that are one. `skipped` has each other file, with the reason."""

    exams: list[Path]
    skipped: dict[Path, str]


def list_folder(folder: Path) -> Listing:
    """Everything under a folder, in natural order."""
    return Listing(list(find(folder)), {})


def find(folder: Path) -> Iterator[Path]:
    """Files that hold an exam, and folders that are one: of pictures, of DICOM files, or a HEYEX export."""
    with suppress(OSError):
        files = folders.files(folder)
        whole = [path for path in files if path.suffix.lower() in reading.OWN_SUFFIXES and path.is_file()]
        whole = [path for path in whole if path.suffix.lower() != ".dcm"]
        yield from whole
        others = set(files) - set(whole)
        pictures = sum(path.suffix.lower() in images.SUFFIXES for path in others)
        if pictures > (2 if whole else 0) or any(map(reading.is_dicom, others)):
            yield folder
        for path in files:
            if path in others and path.is_dir() and not path.is_symlink():
                yield from find(path)


def is_one_scan(folder: Path) -> bool:
    """Whether its pictures and DICOM files outnumber the other exams under it, which are then made from them."""
    with suppress(OSError):
        bscans = sum(path.suffix.lower() in images.SUFFIXES or reading.is_dicom(path) for path in folders.files(folder))
        return bscans > 0 and bscans > sum(path != folder for path in find(folder))
    return True
