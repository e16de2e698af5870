"""Where the simulated clinic is kept. Each of its exams is made on first use."""

from pathlib import Path

from oct_studio import clinic
from oct_studio.formats.store.document import write_exam
from oct_studio.formats.store.home import data_folder


def folder() -> Path:
    return data_folder() / "demo"


def paths() -> list[Path]:
    return [folder() / f"{title}.h5" for title in clinic.TITLES]


def series() -> list[Path]:
    """The visits of the progressing eye."""
    return paths()[-clinic.VISITS :]


def make_if_missing(path: Path) -> None:
    if not path.exists() and path in paths():
        write_exam(clinic.make_exam(path.stem), path)
        clinic.add_record(folder())
