"""The exam file: versioned HDF5, described in docs/formats.md."""

import io
import json
import uuid
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from oct_studio.core import header as headers
from oct_studio.core.enhanced import Enhanced
from oct_studio.core.errors import UserError
from oct_studio.core.exam import ENHANCED, Details, Exam, Scan, ThicknessMap, VisualField
from oct_studio.core.labels import LabelSet, array_layout
from oct_studio.core.limits import MAX_BYTES, MAX_TEXT_BYTES, check_size
from oct_studio.core.tissues import Tissue
from oct_studio.formats.atomic import replacing

FORMAT = "oct-studio-exam"
VERSION = 1
_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_FLETCHER32}


def new_revision() -> str:
    return uuid.uuid4().hex


def write(exam: Exam, path: Path, revision: str | None = None) -> None:
    # HDF5 does not survive a full disk, so it only ever writes to memory.
    image = io.BytesIO()
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        about = {"format": FORMAT, "version": VERSION, "revision": revision or new_revision()}
        text = json.dumps({**about, **headers.describe(exam)}).encode()
        file.create_dataset("header", data=np.frombuffer(text, np.uint8), chunks=(len(text),), fletcher32=True)
        for i, scan in enumerate(exam.scans):
            _store(file, f"scans/{i}/pixels", scan.pixels)
            if scan.enhanced:
                _store(file, f"scans/{i}/enhanced", scan.enhanced.pixels)
            for j, labels in enumerate(scan.label_sets.values()):
                for name, array in labels.arrays.items():
                    _store(file, f"scans/{i}/labels/{j}/{name}", array, gzip=True)
        if exam.localizer is not None:
            _store(file, "localizer", exam.localizer)
        for i, thickness_map in enumerate(exam.maps):
            _store(file, f"maps/{i}", thickness_map.values)
        for i, field in enumerate(exam.fields):
            _store(file, f"fields/{i}", np.stack([field.threshold_db, field.deviation_db]))
    with replacing(path) as output:
        output.write(image.getbuffer())


def _store(file: h5py.File, name: str, array: np.ndarray, gzip: bool = False) -> None:
    chunks = (1, *array.shape[1:]) if array.ndim == 3 else array.shape
    file.create_dataset(name, data=array, chunks=chunks, fletcher32=True, compression=1 if gzip else None)


def read(path: Path) -> tuple[Exam, str]:
    """The exam and its revision."""
    with _open(path) as file:
        reader = _Reader(file)
        header = reader.header()
        scans = [reader.scan(i, record) for i, record in enumerate(header["scans"])]
        maps = [
            ThicknessMap(reader.array(f"maps/{i}", 2), **headers.with_tuples(record))
            for i, record in enumerate(header["maps"])
        ]
        fields = [
            VisualField(record["pattern"], *reader.array(f"fields/{i}", 2)) for i, record in enumerate(header["fields"])
        ]
        localizer = reader.array("localizer", 2).astype(np.uint8) if file.id.links.exists(b"localizer") else None
    return Exam(scans, Details(**header["details"]), localizer, maps, fields), str(header["revision"])


def read_revision(path: Path) -> str:
    with _open(path) as file:
        return str(_Reader(file).header()["revision"])


def _open(path: Path) -> h5py.File:
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        raise UserError("This HDF5 file is cut short or damaged.") from error


class _Reader:
    """Reads arrays from an untrusted file, within one budget of memory."""

    def __init__(self, file: h5py.File) -> None:
        self.file = file
        self.bytes_left = 2 * MAX_BYTES

    def header(self) -> dict[str, Any]:
        header = json.loads(self.array("header", 1).tobytes()) if self.file.id.links.exists(b"header") else {}
        if header.get("format") != FORMAT:
            raise UserError("This HDF5 file is not an OCT Studio exam.")
        if header["version"] != VERSION:
            raise UserError(f"This exam has format version {header['version']}. Open it with a newer OCT Studio.")
        return dict(header)

    def scan(self, index: int, record: dict[str, Any]) -> Scan:
        scan = Scan(self.array(f"scans/{index}/pixels", 3), headers.geometry_from(record["geometry"]))
        parts = dict(record["parts"])
        if about := parts.pop(ENHANCED, None):
            scan.enhanced = Enhanced(self.exactly(f"scans/{index}/enhanced", scan.shape, np.uint8), **about)
        for j, (set_name, about) in enumerate(parts.items()):
            layout = array_layout(scan.shape).items()
            arrays: dict[str, Any] = {
                name: self.exactly(f"scans/{index}/labels/{j}/{name}", *form) for name, form in layout
            }
            if arrays["volume"].max() > Tissue.NOISE:
                raise UserError("This exam's labels hold an unknown tissue.")
            scan.label_sets[set_name] = LabelSet(**arrays, **about)
        return scan

    def exactly(self, name: str, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        array = self.array(name, len(shape))
        if array.shape != shape or array.dtype != dtype:
            raise UserError(f"This exam's {name} does not fit its scan.")
        return array

    def array(self, name: str, ndim: int) -> np.ndarray:
        """The one way to the file's data: plain numbers, stored in this file, of a bounded size."""
        node = self.file
        for part in name.split("/"):
            if not isinstance(node.get(part, getlink=True), h5py.HardLink):
                raise UserError(f"This exam's {name} is missing or is a link.")
            node = node[part]
        if not isinstance(node, h5py.Dataset) or node.ndim != ndim or node.dtype.kind not in "buif":
            raise UserError(f"This exam's {name} is not the array of numbers that it should be.")
        storage = node.id.get_create_plist()
        filters = {storage.get_filter(i)[0] for i in range(storage.get_nfilters())}
        if node.is_virtual or node.external or not filters <= _FILTERS:
            raise UserError(f"This exam's {name} uses outside storage or an unknown filter.")
        if ndim > 1:
            check_size(node.shape, node.dtype.itemsize)
        self.bytes_left -= node.nbytes
        if self.bytes_left < 0 or (ndim == 1 and node.nbytes > MAX_TEXT_BYTES):
            raise UserError("This exam is too large to open.")
        if node.id.get_space_status() != h5py.h5d.SPACE_STATUS_ALLOCATED:
            raise UserError(f"This exam's {name} is incomplete.")
        try:
            return np.asarray(node[()])
        except OSError as error:
            raise UserError(f"This exam is damaged: its {name} fails the checksum.") from error
