"""The public thickness maps, each with its person's 24-2 field. All are laid out as right eyes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam, Layer, ThicknessMap
from oct_studio.core.field import BLIND_SPOT, POINTS_DEG, VisualField
from oct_studio.formats.tables import number, read_records
from oct_studio.measure.perimetry.field_normals import normal_db

CIRRUS, TOPCON_WIDE = "maps/cirrus", "maps/topcon_wide"


@dataclass(frozen=True, eq=False)
class PublicEye:
    """One eye of one person. `exam` holds the RNFL map, then any GCL+IPL map, and the field."""

    source: str  #: The set's name, as `public_sets.credits` knows it.
    exam: Exam
    md_db: float  #: As the perimeter printed it.

    @property
    def person(self) -> str:
        return str(self.exam.details.patient)

    @property
    def rnfl(self) -> ThicknessMap:
        return self.exam.maps[0]

    @property
    def field(self) -> VisualField:
        return self.exam.fields[0]


def cirrus_eyes(data: Path) -> list[PublicEye]:
    """Clean 6 x 6 mm RNFL maps, NaN on the disc. The set has no deviations: they are from our normal values."""
    eyes = []
    for row in read_records(data / CIRRUS / "fields.csv", "filename"):
        path, age, threshold = data / CIRRUS / row["filename"], number(row["age"]), _points(row, "thv")
        deviation = (threshold - normal_db("24-2", age)).astype(np.float32)
        deviation[BLIND_SPOT] = np.nan
        details = Details("OD", f"cirrus-{path.stem}", age, device="Cirrus")
        exam = Exam([], details, maps=[_map(path, (6, 6), "rnfl")], fields=[VisualField("24-2", threshold, deviation)])
        eyes.append(PublicEye(CIRRUS, exam, number(row["md"])))
    return eyes


def topcon_eyes(data: Path) -> list[PublicEye]:
    """12 x 9 mm RNFL maps and 6 x 6 mm GCL+IPL maps, without ages.

    The disc is unmarked, most RNFL maps have real dropouts, and in some the first column is the printout's frame.
    """
    eyes = []
    for row in read_records(data / TOPCON_WIDE / "fields.csv", "filename"):
        folder, name = data / TOPCON_WIDE, row["filename"]
        maps = [_map(folder / f"{name}_rnfl.npy", (12, 9), "rnfl"), _map(folder / f"{name}_gcl.npy", (6, 6), "gcc")]
        field = VisualField("24-2", _points(row, "thv"), _points(row, "tdv"))
        exam = Exam([], Details("OD", f"topcon-{name}", device="Topcon"), maps=maps, fields=[field])
        eyes.append(PublicEye(TOPCON_WIDE, exam, number(row["md"])))
    return eyes


def public_eyes(data: Path) -> list[PublicEye]:
    """Both sets. `data` is the folder of all the public data."""
    return cirrus_eyes(data) + topcon_eyes(data)


def _map(path: Path, size_mm: tuple[float, float], layer: Layer) -> ThicknessMap:
    if not path.is_file():
        raise UserError(f"The public data lacks {path}.")
    return ThicknessMap(np.load(path, allow_pickle=False), size_mm, layer)


def _points(row: dict[str, str], prefix: str) -> np.ndarray:
    return np.array([number(row[f"{prefix}_{i + 1:02}"]) for i in range(len(POINTS_DEG["24-2"]))], np.float32)
