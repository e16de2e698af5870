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


def patient() -> list[Path]:
    """All the exams of the patient whose eye that is."""
    return [*series(), *(folder() / f"{title}.h5" for title in (*clinic.MACULAS, *clinic.FELLOWS))]


def make_if_missing(path: Path) -> None:
    """The folder stands for its patient's exams."""
    for one in patient() if path == folder() else ():
        make_if_missing(one)
    if not path.exists() and path in (*paths(), *patient()):
        write_exam(clinic.make_exam(path.stem), path)
        clinic.add_record(folder())
