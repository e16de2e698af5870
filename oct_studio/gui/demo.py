"""The simulated clinic. Each of its exams is made on first use and kept in the user's data folder."""

from pathlib import Path

from oct_studio.formats.document import replace_exam
from oct_studio.formats.home import data_folder


def folder() -> Path:
    return data_folder() / "demo"


def paths() -> list[Path]:
    from oct_studio.simulate import demo_clinic

    return [folder() / f"{title}.h5" for title in demo_clinic()]


def make_if_missing(path: Path) -> None:
    if not path.exists() and path in paths():
        from oct_studio.simulate import demo_clinic

        replace_exam(demo_clinic()[path.stem](), path)
