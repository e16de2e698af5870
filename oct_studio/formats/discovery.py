"""List what is under a folder: its exams, its tables and fields, and every other file with the reason."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from oct_studio.core.errors import UserError, plain
from oct_studio.core.facts import Facts
from oct_studio.core.parsing import UNKNOWN
from oct_studio.formats import reading, tables
from oct_studio.formats.scans import cirrus, readers
from oct_studio.formats.scans import folder as folders

#: Our own records, and what operating systems and spreadsheets leave in folders. These are not inputs.
_NOT_INPUTS = re.compile(r".*\.patient\.json.*|oct-studio-batch\.jsonl|thumbs\.db|desktop\.ini|~\$.*", re.IGNORECASE)
#: Files with these suffixes keep their pixels, or their header, in another file of the same name.
_HAVE_COMPANION = (".mhd", ".nhdr", ".oct")
_EXAM_SUFFIXES = tuple(set(reading.SUFFIXES) - {*readers.TABLE.suffixes, *readers.HEYEX.suffixes})
#: This many unrelated pictures beside whole exams are screenshots, not scans.
_STRAY_PICTURES = 2
_FIELD_POINTS = (52, 54, 68, 76)
_NO_FACTS = Facts()


@dataclass(frozen=True)
class Listing:
    """Everything under a folder, in natural order.

    Attributes:
        exams: Files that hold an exam, folders that are one, and `FOLDER#n` where a folder's files make several.
        skipped: Each file that is part of no exam, with the reason. The tables and fields are here too: whoever
            uses one takes it out.
        tables: CSV files and spreadsheets that are not thickness maps.
        fields: DICOM files of visual fields.
    """

    exams: list[Path] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)
    tables: list[Path] = field(default_factory=list)
    fields: list[Path] = field(default_factory=list)


def list_folder(folder: Path, facts: Facts = _NO_FACTS) -> Listing:
    """Everything under a folder. `facts` tell whether its pictures are circles or maps, and so an exam each."""
    return _walk(folder, facts)[0]


def list_input(folder: Path, facts: Facts = _NO_FACTS) -> Listing:
    """What a folder stands for when it is named as an input.

    A folder that is one scan stands for that scan alone, if its B-scans outnumber the other exams under it and no
    device wrote those: they are then taken to be made from it, and are skipped.
    """
    listing, parts = _walk(folder, facts)
    others = [path for path in listing.exams if path != folder]
    if folder not in listing.exams or len(others) >= sum(path.parent == folder for path in parts):
        return listing
    if any(map(_is_from_device, others)):
        return listing
    inside = dict.fromkeys(others, "It is inside a folder that is one scan. Name it by itself to use it.")
    return Listing([folder], listing.skipped | inside, listing.tables, listing.fields)


def _is_from_device(path: Path) -> bool:
    source = reading.split_item(path)[0]
    with suppress(OSError):
        files = [file for file in folders.files(source) if file.is_file()] if source.is_dir() else [source]
        return any((reader := readers.reader_of(file)) and reader.from_device for file in files)
    return False


def _walk(top: Path, facts: Facts) -> tuple[Listing, set[Path]]:
    """The listing, and the files that are parts of a folder's exams. A localizer may be in another folder."""
    listing, parts, loose = Listing(), set[Path](), list[Path]()
    for folder, files in _folders(top, listing.skipped):
        try:
            with reading.plain_errors():
                items = reading.items_in(folder, facts)
            paths = reading.item_paths(folder, items)
        except UserError:
            items, paths = [], [folder]  # Opening it will say what is wrong.
        used = {file for item in items for file in item.files}
        whole = [file for file in files if file not in used and file not in parts and _holds_exam(file)]
        if whole and 0 < len(used) == len(items) <= _STRAY_PICTURES and all(map(_is_plain_picture, used)):
            items, paths, used = [], [], set()
        parts |= used
        stems = {file.stem for file in whole if file.suffix.lower() in _HAVE_COMPANION}
        if len(items) == 1 and items[0].own_path and whole:
            paths = [items[0].own_path]
        listing.exams.extend([*whole, *paths])
        taken = set(whole)
        loose += [file for file in files if file not in taken and file.stem not in stems]
    for path in loose:
        if path not in parts:
            _skip(path, listing)
    return listing, parts


def _folders(folder: Path, skipped: dict[Path, str]) -> Iterator[tuple[Path, list[Path]]]:
    try:
        paths = [path for path in folders.files(folder) if not _NOT_INPUTS.fullmatch(path.name)]
    except OSError as error:
        skipped[folder] = f"This folder cannot be read: {plain(error)}."
        return
    yield folder, [path for path in paths if not path.is_dir()]
    for path in filter(Path.is_dir, paths):
        if path.is_symlink():
            skipped[path] = "It is a link to a folder. Name it by itself to use it."
        else:
            yield from _folders(path, skipped)


def _is_plain_picture(path: Path) -> bool:
    """Not a TIFF, which may hold a whole scan or a map."""
    return path.suffix.lower() in (".png", ".jpg", ".jpeg", ".bmp")


def _holds_exam(path: Path) -> bool:
    """Whether a file is an input by itself. One that is only named like an exam is too, so that it gets its error."""
    with suppress(UserError), reading.plain_errors():
        reader = readers.reader_of(path) if path.is_file() else None
        if reader is readers.TABLE:
            return _is_map(path)
        if reader in (readers.DICOM, readers.PICTURE, readers.HEYEX) or cirrus.why_not_needed(path):
            return False
        if reader:
            return True
    return path.name.lower().endswith(_EXAM_SUFFIXES) and path.suffix.lower() not in readers.PICTURE.suffixes


def is_table_of_rows(path: Path) -> bool:
    """Whether a file is a table with named columns, such as fields or a manifest, and so no thickness map."""
    with suppress(OSError):
        return path.suffix.lower() in tables.SUFFIXES and path.is_file() and not _is_map(path)
    return False


def _is_map(table: Path) -> bool:
    """Whether a table is a grid of numbers whose columns are at most counted, and not named."""
    with table.open("rb") as file:
        lines = file.read(8192).replace(b"\0", b"").decode("latin-1").lower().splitlines()[:5]
    wide = [line for line in lines if len(re.findall(r"[^,;\s]+", line)) >= 8]
    headers = [words for line in wide if (words := set(re.findall(r"[a-z]+", line)) - {*UNKNOWN, "e"})]
    if not wide or any(len(words) > 1 for words in headers):
        return False
    with suppress(UserError):
        rows, columns = tables.read_grid(table).shape
        return rows >= 8 and not (headers and columns in _FIELD_POINTS)
    return False


def _skip(path: Path, listing: Listing) -> None:
    reason = "This is not a file that OCT Studio reads."
    try:
        with reading.plain_errors():
            reader = readers.reader_of(path) if path.is_file() else None
            if reader is readers.TABLE:
                listing.tables.append(path)
                reason = "It is a table, not a scan or a map."
            elif reader is readers.DICOM:
                from oct_studio.formats.scans import dicom

                reason = dicom.why_no_scan(path)
                if dicom.is_field(path):
                    listing.fields.append(path)
            elif reader is readers.PICTURE:
                kind = "the fundus of no placed scan" if folders.is_localizer(path) else "a picture beside other exams"
                reason = f"It is {kind}. Name it by itself to open it as a B-scan."
            else:
                reason = cirrus.why_not_needed(path) or reason
    except UserError as error:
        reason = str(error)
    listing.skipped[path] = reason
