"""The index of a Heidelberg `.e2e` file: where each record is, and which series and B-scan it belongs to.

A file is a chain of directories, newest first. Each has a header and a table of entries, and each entry points to a
record, which has a header of its own.
"""

import mmap
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from oct_studio.core.errors import UserError

MAGIC = (b"CMDb", b"E2EMulti")
IMAGE = 2**30
#: Patient, study and series, by their numbers in HEYEX's database. A record of a whole patient has -1 for the rest.
SeriesKey = tuple[int, int, int]
_MULTI_PREFIX, _FIRST_DIRECTORY, _DIRECTORY_BYTES = 64, 88, 52
_RECORD_MAGIC = b"MDbData\0"
_RECORD_HEADER = struct.Struct("<8s16xI4x4i4xI4x")
_ENTRY = np.dtype(
    {
        "names": ["place", "start", "size", "ids", "kind"],
        "formats": ["<u4", "<u4", "<u4", ("<i4", 4), "<u4"],
        "offsets": [0, 4, 8, 16, 36],
        "itemsize": 44,
    }
)
MAX_RECORDS = 1_000_000
_CUT_SHORT = "This Heidelberg file is cut short or damaged."


class Record(NamedTuple):
    """`start` and `size` are those of the content, in bytes. `slice_id` is twice the number of its B-scan."""

    kind: int
    slice_id: int
    start: int
    size: int

    def read(self, file: BinaryIO, most: int) -> bytes:
        file.seek(self.start)
        return file.read(min(self.size, most))


def read_index(path: Path, kinds: tuple[int, ...]) -> tuple[dict[SeriesKey, list[Record]], bool]:
    """The records of these kinds, in the file's order, and whether they had to be recovered without a directory."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        base = _MULTI_PREFIX if content[:8] == MAGIC[1] else 0
        first = base + _FIRST_DIRECTORY
        is_recovered = content[first : first + len(_RECORD_MAGIC)] == _RECORD_MAGIC
        index: dict[SeriesKey, list[Record]] = defaultdict(list)
        for key, record in _recover(content, first) if is_recovered else _from_directories(content, base, kinds):
            if record.kind in kinds:
                index[key].append(record)
    return {key: sorted(records, key=lambda record: record.start) for key, records in index.items()}, is_recovered


def _from_directories(content: mmap.mmap, base: int, kinds: tuple[int, ...]) -> Iterator[tuple[SeriesKey, Record]]:
    if len(content) < base + _FIRST_DIRECTORY:
        raise UserError(_CUT_SHORT)
    (directory,), total, seen = struct.unpack_from("<I", content, base + 76), 0, set()
    while directory:
        table = base + directory + _DIRECTORY_BYTES
        if directory in seen or table > len(content) or content[base + directory : base + directory + 4] != b"MDbD":
            raise UserError(_CUT_SHORT)
        seen.add(directory)
        count, directory = struct.unpack_from("<I4xI", content, table - 16)
        if (total := total + max(count, 50)) > MAX_RECORDS:
            raise UserError(f"It is too large: the limit is {MAX_RECORDS:,} records.")
        if table + count * _ENTRY.itemsize > len(content):
            raise UserError(_CUT_SHORT)
        entries = np.frombuffer(content[table : table + count * _ENTRY.itemsize], _ENTRY)
        entries = entries[entries["start"] > entries["place"]]  # The others are unused.
        starts = entries["start"].astype(np.int64) + base + _RECORD_HEADER.size
        if (starts + entries["size"] > len(content)).any():
            raise UserError(_CUT_SHORT)
        wanted = np.isin(entries["kind"], kinds)
        columns = (column[wanted].tolist() for column in (entries["ids"], entries["kind"], starts, entries["size"]))
        for (patient, study, series, slice_id), kind, start, size in zip(*columns, strict=True):
            yield (patient, study, series), Record(kind, slice_id, start, size)


def _recover(content: mmap.mmap, place: int) -> Iterator[tuple[SeriesKey, Record]]:
    """The whole records of a file from which the directories were removed, by their signatures."""
    for _ in range(MAX_RECORDS // 10):
        start = place + _RECORD_HEADER.size
        if start > len(content):
            raise UserError(_CUT_SHORT)
        _, size, patient, study, series, slice_id, kind = _RECORD_HEADER.unpack_from(content, place)
        place = content.find(_RECORD_MAGIC, start)
        if start + size <= (len(content) if place < 0 else place):
            yield (patient, study, series), Record(kind, slice_id, start, size)
        elif place < 0:
            raise UserError(_CUT_SHORT)
        if place < 0:
            return
    raise UserError(_CUT_SHORT)
