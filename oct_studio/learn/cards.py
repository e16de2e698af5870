"""A model is a folder with `weights.safetensors` and `card.json`. The card says what the model is."""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from oct_studio import __version__
from oct_studio.core.errors import UserError, plain
from oct_studio.formats.store.atomic import replacing
from oct_studio.formats.store.home import data_folder
from oct_studio_resources import MODELS

CARD = "card.json"
WEIGHTS = "weights.safetensors"
#: Beside a checkpoint: a line of step and smoothed loss, now and then.
LOSSES = "losses.csv"
VERSION = 1


@dataclass(frozen=True)
class Card:
    """`network` holds what is needed to rebuild the network and to prepare its input."""

    name: str
    task: str
    network: dict[str, Any]
    command: str
    data: list[dict[str, str]]
    terms: str
    learned_from_simulation: bool
    limits: list[str]
    figures: list[dict[str, Any]] = field(default_factory=list)
    version: int = VERSION

    @property
    def summary(self) -> str:
        """The sentence that accompanies this model's results."""
        eyes = "real and simulated eyes" if self.learned_from_simulation else "real eyes"
        if [data["name"] for data in self.data] == ["simulated eyes"]:
            eyes = "simulated eyes only"
        return f"Learned from {eyes}. For research use only."

    def as_text(self) -> str:
        sections = {
            "Measured": [f"{figure['what']}: {figure['value']}" for figure in self.figures],
            "Limits": self.limits,
            "Data": [f"{data['name']}: {data['use']}. {data['credit']}. {data['terms']}." for data in self.data],
            "Terms": [self.terms],
            "Training command": [self.command],
        }
        parts = ["\n- ".join([title, *lines]) for title, lines in sections.items() if lines]
        return "\n\n".join([f"{self.name}\n{self.summary}", *parts])


def own_data(name: str, use: str) -> dict[str, str]:
    """The entry in a card's `data` for what the user supplied."""
    return {"name": name, "use": use, "credit": "Your own", "terms": "Your own terms"}


def library() -> Path:
    """Where the user's own models are kept, a folder each."""
    return data_folder() / "models"


def adoption(task: str) -> Path:
    """The file that names the model which the user adopted as a task's default."""
    return library() / f".default-{quote(task, safe='')}"


def model_folder(task: str, chosen: str | Path | None = None, must_exist: bool = True) -> Path:
    """The shipped or own model of that name, or the model at that path. With no choice, the task's default."""
    shipped = {folder.name: folder for folder in shipped_models()}
    if not chosen:
        if not adoption(task).exists():
            return MODELS / task
        name = adoption(task).read_text("utf-8", "surrogateescape")
        if must_exist and name not in shipped and not (library() / name).is_dir():
            raise UserError(f"The adopted model {name} is gone. Adopt another, as with: oct-studio models adopt {task}")
        return shipped.get(name, library() / name)
    own = library() / chosen
    return shipped.get(str(chosen), own if (own / CARD).exists() and not Path(chosen).exists() else Path(chosen))


def model_version(folder: Path) -> str:
    """Text that differs between any two models, and between releases, which may prepare a scan differently."""
    try:
        status = (folder / WEIGHTS).stat()
        return f"{__version__}+{_digest((folder / WEIGHTS).absolute(), status.st_mtime_ns, status.st_ctime_ns)}"
    except OSError as error:
        raise UserError(f"{folder} is not a model: its {WEIGHTS} cannot be read ({plain(error)}).") from error


@lru_cache(16)
def _digest(path: Path, *times_ns: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:8]


def new_model_folder(task: str) -> Path:
    """Where a model that is trained in the window is kept."""
    return library() / f"{task} {time.strftime('%Y-%m-%d %H.%M.%S')}"


def shipped_models() -> list[Path]:
    return sorted(card.parent for card in MODELS.glob(f"*/{CARD}"))


def all_models(task: str | None = None) -> dict[Path, Card]:
    """The shipped models and the user's own, for one task or for all."""
    models = {}
    for folder in [*shipped_models(), *sorted(library().glob("[!.]*"))]:
        with suppress(UserError):
            if task in (None, (card := read_card(folder)).task):
                models[folder] = card
    return models


def read_card(folder: Path) -> Card:
    try:
        record = json.loads((folder / CARD).read_bytes())
        if record["version"] != VERSION:
            raise UserError(f"The model {folder.name} needs a newer OCT Studio.")
        card = Card(**record)
        card.as_text()  # This checks the shape of its lists.
        return card
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise UserError(f"{folder} is not a model: its {CARD} cannot be read ({plain(error)}).") from error


def write_card(card: Card, folder: Path) -> None:
    with replacing(folder / CARD) as file:
        file.write(json.dumps(asdict(card), indent=2, ensure_ascii=False).encode() + b"\n")
