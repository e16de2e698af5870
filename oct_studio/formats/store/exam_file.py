"""The exam file: versioned HDF5, described in docs/reference/storage.md."""

import io
import json
import uuid
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from oct_studio.core import extras, hand_work
from oct_studio.core import header as headers
from oct_studio.core.enhanced import Enhanced
from oct_studio.core.errors import UserError
from oct_studio.core.exam import ENHANCED, Details, Exam, Scan, ThicknessMap
from oct_studio.core.field import VisualField
from oct_studio.core.labels import LabelSet, array_layout
from oct_studio.core.limits import MAX_HEADER_BYTES
from oct_studio.core.log import LogEntry
from oct_studio.core.tissues import Tissue
from oct_studio.formats.store.atomic import replacing
from oct_studio.formats.store.hdf5 import ArrayReader, open_hdf5

FORMAT = "oct-studio-exam"
VERSION = 3


def new_revision() -> str:
    return uuid.uuid4().hex


def write(exam: Exam, path: Path, revision: str | None = None) -> None:
    # HDF5 does not survive a full disk, so it only ever writes to memory.
    image = io.BytesIO()
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        about = {"format": FORMAT, "version": VERSION, "revision": revision or new_revision()}
        text = headers.to_json({**about, **headers.describe(exam), "edited_facts": sorted(exam.edited_facts)}).encode()
        if len(text) > MAX_HEADER_BYTES:
            raise UserError(f"Its plugins' results are too large to keep: the limit is {MAX_HEADER_BYTES // 2**20} MB.")
        _store(file, "header", np.frombuffer(text, np.uint8))
        for i, scan in enumerate(exam.scans):
            _store(file, f"scans/{i}/pixels", scan.pixels)
            if scan.enhanced:
                _store(file, f"scans/{i}/enhanced", scan.enhanced.pixels)
            for j, labels in enumerate(scan.label_sets.values()):
                for name, array in labels.arrays.items():
                    _store(file, f"scans/{i}/labels/{j}/{name}", array, gzip=True)
                if labels.log:
                    log = np.frombuffer(json.dumps(labels.log).encode(), np.uint8)
                    _store(file, f"scans/{i}/labels/{j}/log", log, gzip=True)
                if marks := extras.encode(labels.extras):
                    _store(file, f"scans/{i}/labels/{j}/extras", np.frombuffer(marks, np.uint8), gzip=True)
        if exam.localizer is not None:
            _store(file, "localizer", exam.localizer)
        for i, thickness_map in enumerate(exam.maps):
            _store(file, f"maps/{i}", thickness_map.values)
        for key, array in {k: a for one in exam.findings.values() for k, a in one.arrays_by_key.items()}.items():
            is_numbers = array.dtype.kind in "buif" and array.ndim > 0
            _store(
                file, f"findings/{key}", array if is_numbers else np.frombuffer(array.tobytes(), np.uint8), gzip=True
            )
    with replacing(path) as output:
        output.write(image.getbuffer())


def _store(file: h5py.File, name: str, array: np.ndarray, gzip: bool = False) -> None:
    chunks = (1, *array.shape[1:]) if array.ndim == 3 else array.shape
    file.create_dataset(name, data=array, chunks=chunks, fletcher32=True, compression=1 if gzip else None)


def read(path: Path) -> tuple[Exam, str]:
    """The exam and its revision."""
    with open_hdf5(path) as file:
        reader = ArrayReader(file)
        header = _header(reader)
        scans = [_scan(reader, i, record) for i, record in enumerate(header["scans"])]
        maps = [
            ThicknessMap(reader.array(f"maps/{i}", 2), **headers.with_tuples(record))
            for i, record in enumerate(header["maps"])
        ]
        localizer = reader.array("localizer", 2).astype(np.uint8) if reader.has("localizer") else None
        exam = Exam(scans, Details(**header["details"]), localizer, maps)
        if header["version"] == 1:
            for i, record in enumerate(header["fields"]):
                exam.fields.append(VisualField(record["pattern"], *reader.array(f"fields/{i}", 2)))
        else:
            headers.restore_results(exam, headers.with_findings(header, lambda key: reader.small(f"findings/{key}")))
        exam.edited_facts = frozenset(header["edited_facts"] if header["version"] >= 3 else _possibly_edited(exam))
    return exam, str(header["revision"])


def _possibly_edited(exam: Exam) -> list[str]:
    """Formats 1 and 2 do not tell what was typed in the window from what a command's flags gave."""
    origins = [exam.details.origins, *(scan.geometry.origins for scan in exam.scans[:1])]
    stated = {name for one in origins for name, origin in one.items() if origin == "typed"}
    stated |= {"first_bscan", "circle_order"} if "direction" in stated else set()
    values = hand_work.facts_and_landmarks(exam)
    placed = [name for name, value in values.items() if isinstance(value, list) and any(value)]
    return [*(name for name in stated if values.get(name) is not None), *placed]


def read_finding(path: Path, name: str) -> dict[str, Any] | None:
    """The values of one finding, without reading any pixels."""
    with open_hdf5(path) as file:
        return _header(ArrayReader(file)).get("findings", {}).get(name, {}).get("values")


def read_revision(path: Path) -> str:
    with open_hdf5(path) as file:
        return str(_header(ArrayReader(file))["revision"])


def _header(reader: ArrayReader) -> dict[str, Any]:
    header = json.loads(reader.array("header", 1).tobytes()) if reader.has("header") else {}
    if header.get("format") != FORMAT:
        raise UserError("This HDF5 file is not an OCT Studio exam.")
    if header["version"] not in range(1, VERSION + 1):
        raise UserError(f"This exam has format version {header['version']}. Open it with a newer OCT Studio.")
    return dict(header)


def _scan(reader: ArrayReader, index: int, record: dict[str, Any]) -> Scan:
    scan = Scan(reader.array(f"scans/{index}/pixels", 3), headers.geometry_from(record["geometry"]))
    parts = dict(record["parts"])
    if about := parts.pop(ENHANCED, None):
        scan.enhanced = Enhanced(reader.exactly(f"scans/{index}/enhanced", scan.shape, np.uint8), **about)
    for j, (set_name, about) in enumerate(parts.items()):
        arrays: dict[str, Any] = {
            name: reader.exactly(f"scans/{index}/labels/{j}/{name}", *form)
            if name != "drawn" or reader.has(f"scans/{index}/labels/{j}/drawn")
            else np.zeros(*form)
            for name, form in array_layout(scan.shape).items()
        }
        if arrays["volume"].max() > Tissue.NOISE:
            raise UserError("This exam's labels hold an unknown tissue.")
        place = f"scans/{index}/labels/{j}/log"
        rows = json.loads(reader.array(place, 1).tobytes()) if reader.has(place) else {}
        log = {range(scan.shape[0])[int(bscan)]: tuple(map(LogEntry.from_row, rows[bscan])) for bscan in rows}
        place = f"scans/{index}/labels/{j}/extras"
        marks = extras.decode(reader.small(place), scan.shape) if reader.has(place) else {}
        scan.label_sets[set_name] = LabelSet(**arrays, **about, log=log, extras=marks)
    return scan
