"""What a user has decided about one eye's series. It belongs to no one exam, so it is kept in the data folder."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from oct_studio.core.errors import UserError, plain
from oct_studio.core.limits import check_range
from oct_studio.core.parsing import UNKNOWN
from oct_studio.formats import tables
from oct_studio.formats.store.atomic import replacing
from oct_studio.formats.store.home import data_folder
from oct_studio.measure.anatomy.rigid import Rigid


@dataclass(frozen=True)
class Note:
    """What the clinic recorded on one day."""

    date: str
    md_db: float | None = None
    iop_mmhg: float | None = None
    treatment: str = ""

    @classmethod
    def from_cells(cls, cells: dict[str, str], date: str | None) -> "Note | None":
        """From a table's `md`, `iop` and `treatment`, with or without units in their names. None if it has none."""

        def number(name: str, unit: str, low: float, high: float) -> float | None:
            cell = cells.get(f"{name}_{unit}") or cells.get(name, "")
            if cell.lower() in UNKNOWN:
                return None
            with suppress(ValueError):
                check_range(name.upper(), value := tables.number(cell), low, high)
                return value
            raise UserError(f"The {name.upper()} must be a number, not {cell!r}.")

        treatment = cells.get("treatment", "")
        values = (
            number("md", "db", -40, 10),
            number("iop", "mmhg", 0, 90),
            treatment * (treatment.lower() not in UNKNOWN),
        )
        if values == (None, None, ""):
            return None
        if date is None:
            raise UserError("A pressure, an MD or a treatment needs its date.")
        return cls(date, *values)


@dataclass(frozen=True)
class Choices:
    """Visits are named by their `key`; in `left_out` also by date or input. `baseline` is the date to start from.

    `by_hand` has, for each visit that was aligned by hand, the visit that it was laid on and how. `sources` are
    the files, folders and manifests that were added in the window.
    """

    left_out: tuple[str, ...] = ()
    baseline: str = ""
    by_hand: dict[str, tuple[str, Rigid]] = field(default_factory=dict)
    pool_devices: bool = False
    notes: tuple[Note, ...] = ()
    sources: tuple[str, ...] = ()


def _path(owner: str) -> Path:
    return data_folder() / "series" / f"{hashlib.sha256(owner.encode(errors='replace')).hexdigest()[:32]}.json"


def owner_of(patient: str | None, eye: str | None, path: Path) -> str:
    """What a series' choices are kept under: its eye or, without a patient's code, the exam that was open."""
    return json.dumps([patient, eye] if patient else str(path.absolute()))


def read_choices(owner: str) -> Choices:
    try:
        record = json.loads(_path(owner).read_bytes())
        return Choices(
            tuple(record["left_out"]),
            record["baseline"],
            {key: (onto, Rigid(**rigid)) for key, (onto, rigid) in record["by_hand"].items()},
            record["pool_devices"],
            tuple(Note(**note) for note in record["notes"]),
            tuple(record["sources"]),
        )
    except (FileNotFoundError, NotADirectoryError):
        return Choices()
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise UserError(f"The choices for this eye cannot be read from {_path(owner)}: {plain(error)}.") from error


def write_choices(owner: str, choices: Choices) -> None:
    with replacing(_path(owner)) as file:
        file.write(json.dumps(asdict(choices)).encode())
