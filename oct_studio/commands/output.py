"""Where each input's result goes."""

import os
from pathlib import Path

from oct_studio.commands.jobs import Outcome
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.formats import document, npy, reading

FORMATS = ("h5", "npy")


class Destination:
    """A file for one input, or a folder with a file for each."""

    def __init__(self, output: str, format_name: str | None, force: bool, inputs: list[Path]) -> None:
        self._path, self._force = Path(output), force
        self._inputs = {path.resolve() for path in inputs}
        self._taken: set[str] = set()
        suffix = self._path.suffix.lower().lstrip(".")
        self._is_folder = self._path.is_dir() or output.endswith(("/", os.sep)) or suffix not in FORMATS
        self._format = (format_name or "h5") if self._is_folder else suffix
        if self._is_folder and suffix and not (format_name or self._path.is_dir() or output.endswith(("/", os.sep))):
            raise UserError(f"Cannot write .{suffix} files. The formats are: {', '.join(FORMATS)}.")
        if not self._is_folder and len(inputs) > 1:
            raise UserError(f"Several inputs cannot go to one file. Use -o FOLDER --format {suffix}.")
        if format_name not in (None, self._format):
            raise UserError(f"{self._path.name} does not match --format {format_name}.")

    def reserve(self, source: Path) -> Path:
        """The file for this input. A name that an earlier input took gets a number."""
        target = self._path
        if self._is_folder:
            stem = name = source.resolve().name if source.is_dir() else source.stem
            number = 1
            while name.casefold() in self._taken:
                number += 1
                name = f"{stem}-{number}"
            self._taken.add(name.casefold())
            target = self._path / f"{name}.{self._format}"
        if target.exists():
            own_exam = self._format == "h5" and source.exists() and target.samefile(source) and reading.is_hdf5(source)
            if target.resolve() in self._inputs and not own_exam:
                raise UserError(f"{target} is an input, and source files are never written.")
            if not self._force:
                raise UserError(f"{target} exists. Use --force to replace it.")
        return target

    def write(self, target: Path, exam: Exam, outcome: Outcome) -> None:
        if self._format != "h5" and len(outcome.arrays) != 1:
            raise UserError(
                "It has several scans or maps, which only an .h5 can hold." if outcome.arrays else outcome.lack
            )
        if self._format == "h5":
            document.replace_exam(exam, target, updates=target.resolve() in self._inputs)
        else:
            npy.write(outcome.arrays[0], target)
