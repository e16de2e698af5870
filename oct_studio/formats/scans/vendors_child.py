"""Run as `vendors_child.py FILE FOLDER`: writes each scan's pixels, and `scans.json`, into the folder.

Only what a file really says is passed on. OCT-Converter fills in the rest with placeholders, or with the values of
another scan in the same file.
"""

import datetime
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

Found = Iterator[tuple[list[np.ndarray], dict[str, Any]]]
_PATIENT, _LATERALITY, _BSCAN = 9, 11, 10004
_TOPCON_PATTERNS = {2: "raster", 3: "radial"}


def _heidelberg(path: Path) -> Found:
    from oct_converter.readers import E2E
    from oct_converter.readers.binary_structs import e2e_binary as layout

    reader = E2E(path)
    eyes, bscans, patients = defaultdict(set), defaultdict(list), {}
    with path.open("rb") as file:
        for position in reader.directory_stack:
            file.seek(position + reader.byte_skip)
            count = layout.main_directory_structure.parse_stream(file).num_entries
            for entry in [layout.sub_directory_structure.parse_stream(file) for _ in range(count)]:
                series = f"{entry.patient_db_id}_{entry.study_id}_{entry.series_id}"
                file.seek(entry.start + reader.byte_skip + layout.chunk_structure.sizeof())
                if entry.start > entry.pos and entry.type == _LATERALITY:
                    eyes[series].add(file.read(15)[14:].decode("latin-1"))
                elif entry.start > entry.pos and entry.type == _BSCAN:
                    bscans[series].append(layout.bscan_metadata.parse_stream(file))
                elif entry.start > entry.pos and entry.type == _PATIENT:
                    patients[str(entry.patient_db_id)] = file.read(127)[102:].split(b"\0")[0].decode("latin-1")
    for volume in reader.read_oct_volume():
        eye, headers = eyes[volume.volume_id], bscans[volume.volume_id]
        taken = headers and datetime.datetime(1601, 1, 1) + datetime.timedelta(0, headers[0].acquisitionTime / 1e7)
        lost = len(headers) - len(volume.volume)
        yield (
            volume.volume,
            {
                "device": "Heidelberg Spectralis",
                "eye": eye.pop() if len(eye) == 1 else None,
                "patient": patients.get(volume.volume_id.split("_")[0]),
                "date": taken.date().isoformat() if taken and taken.year > 1990 else None,
                "facts": {"axial_um": 1000 * headers[0].scaley} if headers and headers[0].scaley > 0 else {},
                "problem": f"{lost} of its {len(headers)} B-scans cannot be read." if lost > 0 else None,
            },
        )


def _topcon(path: Path, is_fds: bool) -> Found:
    from oct_converter.readers import FDA, FDS

    # OCT-Converter 0.7 still reads bytes with a function that NumPy has since given up for this one.
    np.fromstring = np.frombuffer  # type: ignore[assignment]
    volume = (FDS if is_fds else FDA)(path).read_oct_volume()
    pattern = _TOPCON_PATTERNS.get(volume.oct_header["scan_mode"], "line")
    lateral, between, axial = (1000 * mm or None for mm in volume.pixel_spacing or (0, 0, 0))
    between = between if pattern == "raster" else None
    yield (
        volume.volume,
        {
            "device": "Topcon",
            "eye": volume.laterality,
            "patient": volume.patient_id,
            "date": volume.acquisition_date.date().isoformat(),
            "facts": {"pattern": pattern, "axial_um": axial, "lateral_um": lateral, "bscan_um": between},
            "problem": None,
        },
    )


def main(path: Path, folder: Path) -> None:
    with path.open("rb") as file:
        start = file.read(7)
    records: list[dict[str, Any]] = []
    for bscans, record in _topcon(path, start == b"FOCTFDS") if start.startswith(b"FOCT") else _heidelberg(path):
        pixels = np.stack(bscans)
        np.save(folder / f"{len(records)}.npy", pixels.astype(np.float32) if pixels.dtype.kind == "f" else pixels)
        records.append(record)
    (folder / "scans.json").write_text(json.dumps(records))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
