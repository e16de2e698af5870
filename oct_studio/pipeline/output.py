"""Where each input's result goes."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.exports import ALL_FORMATS, format_of
from oct_studio.formats import reading
from oct_studio.learn.cards import CARD


def _files_of(sources: Iterable[str | Path | None]) -> set[Path]:
    return {reading.split_item(Path(source))[0].resolve() for source in sources if source}


def _check_not_read(path: Path, sources: set[Path]) -> None:
    if path.resolve() in sources:
        raise UserError(f"{path} is an input, and source files are never written.")


def check_free(path: Path, force: bool, sources: Iterable[str | Path | None] = ()) -> None:
    """Refuse to replace any of the `sources`, and any other file without `force`."""
    _check_not_read(path, _files_of(sources))
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file.")
    if path.exists() and not force:
        kept = " Hand work in it is kept." if path.suffix == ".h5" else ""
        raise UserError(f"{path} exists. Use --force to replace it.{kept}")
    _check_folder(path.parent)


def _check_folder(folder: Path) -> None:
    """Before the work, which may take hours."""
    nearest = next((path for path in (folder, *folder.parents) if path.exists()), Path())
    if not nearest.is_dir():
        raise UserError(f"{nearest} is a file, not a folder.")
    if not os.access(nearest, os.W_OK):
        raise UserError(f"You have no permission to write in {nearest.absolute()}.")


def check_table_free(path: Path, force: bool, sources: Iterable[str | Path | None], output: str | None) -> None:
    """For `--csv`, beside the `output` that `-o` names."""
    check_free(path, force, sources)
    if format_of(path) not in (None, "csv") or path.suffix.lower().startswith(".xls"):
        raise UserError(f"The table is a CSV file, so it cannot be named {path.name}.")
    if output and path.resolve() == Path(output).resolve():
        raise UserError(f"-o and --csv both name {path}. Give each its own.")


def check_model_free(folder: Path, force: bool) -> None:
    _check_folder(folder)
    if (folder / CARD).exists() and not force:
        raise UserError(f"{folder} holds a model. Use --force to replace it.")


class Destination:
    """A file for one input, or a folder with a file for each. `also_read` are other files that the job needs."""

    def __init__(
        self,
        output: str,
        format_name: str | None,
        force: bool,
        inputs: list[Path],
        usual: str = "h5",
        also_read: Iterable[str | Path | None] = (),
    ) -> None:
        self.path, self._force = Path(output), force
        self._inputs, self._also_read = _files_of(inputs), _files_of(also_read)
        self._taken: set[str] = set()
        plainly_folder = self.path.is_dir() or output.endswith(("/", os.sep))
        own_format = None if plainly_folder else format_of(self.path)
        self.is_folder, self.format = own_format is None, own_format or format_name or usual
        if self.path.suffix and not (plainly_folder or own_format or format_name):
            raise UserError(f"Cannot write {self.path.suffix} files. The formats are: {', '.join(ALL_FORMATS)}.")
        if own_format and len(inputs) > 1:
            raise UserError(f"{len(inputs)} exams cannot go to one file. Use -o FOLDER --format {own_format}.")
        if format_name not in (None, self.format):
            raise UserError(f"{self.path.name} does not match --format {format_name}.")
        _check_folder(self.path if self.is_folder else self.path.parent)

    def name_for(self, source: Path) -> Path:
        """The file for this input, where no ledger keeps the names. One that an earlier input took gets a number."""
        if not self.is_folder:
            return self.path
        name = next(name for name in numbered(stem_of(source), f".{self.format}") if name.casefold() not in self._taken)
        self._taken.add(name.casefold())
        return self.path / name

    def holds(self, source: Path) -> bool:
        """Whether the input is an exam file in this very folder, whose output is then itself."""
        return self.format == "h5" and source.suffix == ".h5" and source.parent.resolve() == self.path.resolve()

    def check(self, source: Path, target: Path, is_own: bool = False) -> None:
        """Refuse to replace a source, unless it is an exam file that updates itself.

        Any other file is replaced only with `force`, or if it `is_own`: what this job wrote for this input.
        """
        if target.parent.resolve() in self._inputs and self.format in ("png", "tif"):
            raise UserError(f"{target} would become a B-scan of the input folder. Write it elsewhere.")
        if target.exists():
            _check_not_read(target, self._also_read)
            if not (self.format == "h5" and reading.is_hdf5(source) and target.samefile(source)):
                _check_not_read(target, self._inputs)
            check_free(target, self._force or is_own)


def stem_of(source: Path) -> str:
    """An input's name without its suffix, and with its number if it is one of a file's several exams."""
    whole, item = reading.split_item(source)
    stem = whole.resolve().name if whole.is_dir() else Path(whole.name.removesuffix(".gz")).stem
    return f"{stem}-{item}" if item else stem


def numbered(stem: str, suffix: str) -> Iterator[str]:
    """`a.h5`, `a-2.h5`, `a-3.h5` and so on."""
    return (f"{stem}-{number}{suffix}" if number > 1 else f"{stem}{suffix}" for number in itertools.count(1))
