"""Where each input's result goes."""

import os
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.exports import ALL_FORMATS, format_of
from oct_studio.formats import reading
from oct_studio.learn.cards import CARD


def check_free(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise UserError(f"{path} exists. Use --force to replace it.")


def check_model_free(folder: Path, force: bool) -> None:
    if (folder / CARD).exists() and not force:
        raise UserError(f"{folder} holds a model. Use --force to replace it.")


class Destination:
    """A file for one input, or a folder with a file for each."""

    def __init__(
        self, output: str, format_name: str | None, force: bool, inputs: list[Path], usual: str = "h5"
    ) -> None:
        self._path, self._force = Path(output), force
        self._inputs = {reading.split_item(path)[0].resolve() for path in inputs}
        self._taken: set[str] = set()
        plainly_folder = self._path.is_dir() or output.endswith(("/", os.sep))
        own_format = None if plainly_folder else format_of(self._path)
        self._is_folder, self._format = own_format is None, own_format or format_name or usual
        if self._path.suffix and not (plainly_folder or own_format or format_name):
            raise UserError(f"Cannot write {self._path.suffix} files. The formats are: {', '.join(ALL_FORMATS)}.")
        if own_format and len(inputs) > 1:
            raise UserError(f"{len(inputs)} exams cannot go to one file. Use -o FOLDER --format {own_format}.")
        if format_name not in (None, self._format):
            raise UserError(f"{self._path.name} does not match --format {format_name}.")

    def name_for(self, source: Path) -> Path:
        """The file for this input. A name that an earlier input took gets a number."""
        if not self._is_folder:
            return self._path
        whole, item = reading.split_item(source)
        stem = whole.resolve().name if whole.is_dir() else Path(whole.name.removesuffix(".gz")).stem
        stem = name = f"{stem}-{item}" if item else stem
        number = 1
        while name.casefold() in self._taken:
            number += 1
            name = f"{stem}-{number}"
        self._taken.add(name.casefold())
        return self._path / f"{name}.{self._format}"

    def check(self, source: Path, target: Path) -> None:
        """Refuse to replace a source file, and any other file without `force`."""
        if target.parent.resolve() in self._inputs and self._format in ("png", "tif"):
            raise UserError(f"{target} would become a B-scan of the input folder. Write it elsewhere.")
        if target.exists():
            own_exam = self._format == "h5" and reading.is_hdf5(source) and target.samefile(source)
            if target.resolve() in self._inputs and not own_exam:
                raise UserError(f"{target} is an input, and source files are never written.")
            check_free(target, self._force)
