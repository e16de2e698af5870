"""What several readers need."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.core import surfaces
from oct_studio.core.exam import Details, Exam, Scan
from oct_studio.core.facts import Facts, facts_of, revise
from oct_studio.core.geometry import Origin
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.tissues import SURFACES, Tissue, top_of


@dataclass(frozen=True)
class Item:
    """One of the exams in a file or folder, listed without decoding it.

    Attributes:
        read: Decodes it.
        files: In a folder, every file that it is made from.
        own_path: The file that opens this exam by itself, if there is one.
    """

    read: Callable[[], Exam]
    files: tuple[Path, ...] = ()
    own_path: Path | None = None


#: `Geometry.origins` of a scan whose file gives its scale and its paths.
ALL_READ: dict[str, Origin] = dict.fromkeys(("axial_um", "lateral_um", "bscan_um", "pattern", "direction"), "read")


def details(
    device: str | None,
    eye: str | None = None,
    patient: str | None = None,
    examined: datetime.date | None = None,
    born: datetime.date | None = None,
    age: int | None = None,
) -> Details:
    """What a file says of its patient. The birth date gives an age and is then dropped."""
    facts: dict[str, Any] = {
        "eye": {"R": "OD", "OD": "OD", "L": "OS", "OS": "OS"}.get((eye or "").strip().upper()),
        "patient": (patient or "").strip() or None,
        "date": examined and examined.isoformat()[:10],
    }
    if examined and born:
        age = examined.year - born.year - ((examined.month, examined.day) < (born.month, born.day))
    facts["age"] = age if age is not None and 0 <= age <= 125 else None
    known = {name: value for name, value in facts.items() if value is not None}
    return Details(**known, device=device, origins=dict.fromkeys(known, "read"))


def first_bytes(path: Path) -> bytes:
    """Enough of a file to hold any format's signature."""
    with path.open("rb") as file:
        return file.read(132)


def described(scan: Scan, about: Details | None = None, assumed: tuple[str, ...] = (), **facts: Any) -> Exam:
    """An exam of a scan without paths, with the facts that its file gives or that its format suggests."""
    exam, known = Exam([scan], about or Details()), Facts(**facts).known
    origins: dict[str, Origin] = {name: "assumed" if name in assumed else "read" for name in known}
    return revise(exam, replace(facts_of(exam), **known), origins)


def with_quality(about: Details, score: float | None, scale: str) -> Details:
    """With the device's own quality score, if it gave one."""
    return about if score is None else replace(about, device_quality=round(float(score), 1), device_quality_scale=scale)


def text_of(field: bytes) -> str:
    """A string of fixed length that is padded with zeros."""
    return field.partition(b"\0")[0].decode("latin-1")


def no_lines(bscans: int, ascans: int) -> np.ndarray:
    """Surfaces `(bscan, 7, ascan)` that are all unknown, for a reader to fill in."""
    return np.full((bscans, len(SURFACES), ascans), np.nan, np.float32)


def add_device_lines(scan: Scan, lines: np.ndarray, maker: str, source: Source = Source.DEVICE) -> None:
    """Surfaces `(bscan, 7, ascan)` as a label set, Device or Imported. A line outside the picture is unknown."""
    depth = scan.shape[1]
    is_known = (lines > 0) & (lines < depth)
    if is_known.any():
        note = "The lines that the device drew." if source == Source.DEVICE else "Lines from a DICOM height map."
        lines = np.where(is_known, lines, np.nan)
        labels = LabelSet.of(surfaces.fill_partial(lines, depth), source, maker, note)
        for bscan in scan.geometry.lines if scan.geometry.pattern == "radial" else ():
            labels.bmo[bscan] = _ends_of_membrane(lines[bscan])
        labels.source[~is_known.any(axis=1)] = Source.NONE
        name = "Device" if source == Source.DEVICE else "Imported"
        earlier = sum(other.startswith(name) for other in scan.label_sets)
        scan.label_sets[f"{name} {earlier + 1}" if earlier else name] = labels


def _ends_of_membrane(lines: np.ndarray) -> np.ndarray:
    """Where a radial's line for Bruch's membrane stops either side of its middle, as two (A-scan, row); or NaN.

    In the disc a device leaves that line out, or lays it on the floor of the RNFL.
    """
    ilm, rnfl_floor, membrane = (lines[top_of(tissue)] for tissue in (Tissue.RNFL, Tissue.GCC, Tissue.CHOROID))
    drawn, middle = np.flatnonzero(np.isfinite(membrane) & ~(membrane <= rnfl_floor)), len(ilm) // 2
    before, after = drawn[drawn <= middle], drawn[drawn >= middle]
    if not (len(before) and len(after)) or after[0] - before[-1] < len(ilm) / 10 or np.isnan(ilm[middle]):
        return np.full((2, 2), np.nan)
    return np.array([(before[-1] + 1, membrane[before[-1]]), (after[0], membrane[after[0]])])


def depth_axis(volume: np.ndarray, usual: int) -> int:
    """The axis along which the brightness plainly changes most, for formats that fix no order of axes."""
    small = np.nan_to_num(volume[tuple(slice(None, None, max(1, n // 64)) for n in volume.shape)].astype(np.float32))
    spread = [small.mean(axis=tuple({0, 1, 2} - {axis})).std() for axis in range(3)]
    best = int(np.argmax(spread))
    return best if spread[best] > max(3 * spread[usual], 0.2 * small.std()) else usual
