"""Labels from outside: masks with a table of their values, and boundary tables, which are also written here."""

from pathlib import Path

import numpy as np

from oct_studio.core import surfaces
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Scan
from oct_studio.core.facts import Facts
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.tissues import BOUNDARIES, NAMES, SURFACES, Tissue
from oct_studio.formats import reading, tables
from oct_studio.formats.scans import folder, images

_TISSUES = {
    word: tissue
    for tissue in Tissue
    for word in (tissue.name.lower(), tables.column_name(NAMES[tissue]), str(tissue.value))
}


def read(path: Path, scan: Scan, table: Path | None = None) -> LabelSet:
    """Every B-scan that has any label counts as reviewed. Without a `table`, a mask holds our tissue numbers."""
    is_table = path.suffix.lower() in tables.SUFFIXES
    volume = _from_boundaries(path, scan.shape) if is_table else _from_mask(path, scan.shape, table)
    labels = LabelSet.of(volume, Source.IMPORTED, "an imported file")
    labels.reviewed[:] = volume.any(axis=(1, 2))
    labels.source[~volume.any(axis=1)] = Source.NONE
    return labels


def _from_mask(path: Path, shape: tuple[int, ...], table: Path | None) -> np.ndarray:
    if path.is_dir() or path.suffix.lower() in images.SUFFIXES:
        files = folder.pictures(path) if path.is_dir() else [path]
        mask = np.concatenate([images.read_pages(file, indices=True) for file in files])
    else:
        mask = reading.read(path, Facts())[0].scans[0].pixels
    if mask.shape != shape:
        raise UserError(
            f"The labels are {' x '.join(map(str, mask.shape))}, but the scan is {' x '.join(map(str, shape))}."
        )
    meanings = _read_table(table) if table else {float(tissue): tissue for tissue in Tissue}
    volume = np.zeros(shape, np.uint8)
    for value in np.unique(mask).tolist():
        if value not in meanings and value:
            raise UserError(
                f"The labels hold the value {value:g}. Say which tissue it is in a table of value and tissue."
            )
        volume[mask == value] = meanings.get(value, Tissue.UNLABELLED)
    if not (volume == Tissue.VITREOUS).any():
        volume = np.stack([surfaces.with_surroundings(bscan) for bscan in volume])
    return volume


def _read_table(path: Path) -> dict[float, Tissue]:
    meanings = {}
    for record in tables.read_table(path, "tissue", ("value", "tissue")).rows:
        try:
            meanings[tables.number(record["value"])] = _TISSUES[tables.column_name(record["tissue"])]
        except (KeyError, ValueError):
            names = ", ".join(tissue.name.lower() for tissue in Tissue)
            raise UserError(f"Each row of {path.name} needs a value and one of these tissues: {names}.") from None
    return meanings


def _from_boundaries(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    bscans, depth, ascans = shape
    lines = np.full((bscans, len(SURFACES), ascans), np.nan)
    seen = set()
    for record in tables.read_table(path, "ascan", ("bscan", "ascan", *BOUNDARIES)).rows:
        tables.check_fits(record)
        try:
            place = _index(record.get("bscan", "0" if bscans == 1 else "")), _index(record["ascan"])
            values = [tables.number(record.get(name, "")) for name in BOUNDARIES]
        except (KeyError, ValueError):
            raise UserError(f"Each row of {path.name} needs a bscan, an ascan and numbers.") from None
        if place in seen or not (0 <= place[0] < bscans and 0 <= place[1] < ascans):
            raise UserError(f"B-scan {place[0]}, A-scan {place[1]} is repeated or outside the scan. Both count from 0.")
        seen.add(place)
        lines[place[0], :, place[1]] = values
    if np.isnan(lines).all():
        raise UserError(f"{path.name} has no values under any of: {', '.join(BOUNDARIES)}.")
    return np.stack([surfaces.fill_partial(known, depth) for known in lines])


def _index(cell: str) -> int:
    if not (value := tables.number(cell)).is_integer():
        raise ValueError(cell)
    return int(value)


def write_boundaries(labels: LabelSet, path: Path) -> None:
    bscans = labels.surfaces().transpose(0, 2, 1).tolist()
    rows = ((b, a, *depths) for b, bscan in enumerate(bscans) for a, depths in enumerate(bscan))
    tables.write_rows([("bscan", "ascan", *BOUNDARIES), *rows], path)
