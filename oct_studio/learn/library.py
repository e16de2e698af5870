"""The user's own models: bring one in, send one out, and adopt one as the default."""

import io
import re
import zipfile
import zlib
from itertools import count
from pathlib import Path

from oct_studio.core.errors import UserError, plain
from oct_studio.formats.store.atomic import new_folder, replacing
from oct_studio.learn import cards

MAX_MODEL_BYTES = 2**30


def find(chosen: str | Path) -> tuple[Path, cards.Card]:
    """By name or by path."""
    folder = cards.model_folder("", chosen)
    return folder, cards.read_card(folder)


def _files(folder: Path) -> list[Path]:
    return [
        folder / cards.CARD,
        *sorted(path for path in folder.glob("*.safetensors") if "checkpoint" not in path.name),
    ]


def export(chosen: str | Path, path: Path) -> None:
    """As a zip file of its card and weights."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for file in _files(find(chosen)[0]):
            archive.writestr(file.name, file.read_bytes())
    with replacing(path) as output:
        output.write(content.getbuffer())


def _read(source: Path) -> dict[str, bytes]:
    if source.is_dir():
        return {file.name: file.read_bytes() for file in _files(source)}
    with zipfile.ZipFile(source) as archive:
        members = {Path(member.filename.replace("\\", "/")).name: member for member in archive.infolist()}
        members = {
            name: m for name, m in members.items() if name == cards.CARD or re.fullmatch(r"\w[\w-]*\.safetensors", name)
        }
        if sum(member.file_size for member in members.values()) > MAX_MODEL_BYTES:
            raise UserError(f"It is too large for a model: the limit is {MAX_MODEL_BYTES // 2**30} GiB.")
        return {name: archive.read(member) for name, member in members.items()}


def bring_in(source: Path) -> Path:
    """Copy a model's folder or zip file into the library. A name that is taken gets a number."""
    try:
        files = _read(source)
    except (OSError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise UserError(f"{source.name} is not a model's folder or zip file: {plain(error)}.") from error
    if cards.CARD not in files or len(files) < 2:
        raise UserError(f"{source.name} is not a model: it lacks {cards.CARD} or the weights.")
    stem = (source.resolve().name if source.is_dir() else source.stem).lstrip(".") or "model"
    taken = {folder.name.casefold() for folder in [*cards.shipped_models(), *cards.library().glob("*")]}
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    target = cards.library() / next(name for name in names if name.casefold() not in taken)
    with new_folder(target) as folder:
        for name, content in files.items():
            (folder / name).write_bytes(content)
        cards.read_card(folder)
    return target


def adopt(chosen: str | Path) -> Path:
    """Make a model its task's default. One from elsewhere is brought in first, so that it stays as it is."""
    folder, card = find(chosen)
    if folder.resolve() not in [known.resolve() for known in cards.all_models()]:
        folder = bring_in(folder)
    with replacing(cards.adoption(card.task)) as file:
        file.write(folder.name.encode(errors="surrogateescape"))
    return folder
