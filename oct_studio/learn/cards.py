"""A model is a folder with `weights.safetensors` and `card.json`. The card says what the model is."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from oct_studio.core.errors import UserError, plain
from oct_studio.formats.atomic import replacing
from oct_studio_resources import MODELS

CARD = "card.json"
WEIGHTS = "weights.safetensors"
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
        eyes = "real and simulated eyes" if self.learned_from_simulation else "real scans"
        return f"Learned from {eyes}. For research use only."

    def as_text(self) -> str:
        sections = {
            "Measured": [f"{figure['what']}: {figure['value']}" for figure in self.figures],
            "Limits": self.limits,
            "Data": [
                f"{data['name']}: {data['use']}. {data['credit']}. {data['terms']}." for data in self.data
            ],
            "Terms": [self.terms],
            "Training command": [self.command],
        }
        parts = ["\n- ".join([title, *lines]) for title, lines in sections.items() if lines]
        return "\n\n".join([f"{self.name}\n{self.summary}", *parts])


def model_folder(task: str, chosen: str | Path | None = None) -> Path:
    """The chosen model, or else the one that ships for this task."""
    return Path(chosen) if chosen else MODELS / task


def shipped_models() -> list[Path]:
    return sorted(card.parent for card in MODELS.glob(f"*/{CARD}"))


def read_card(folder: Path) -> Card:
    try:
        record = json.loads((folder / CARD).read_bytes())
        if record["version"] != VERSION:
            raise UserError(f"The model {folder.name} needs a newer OCT Studio.")
        return Card(**record)
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise UserError(f"{folder} is not a model: its {CARD} cannot be read ({plain(error)}).") from error


def write_card(card: Card, folder: Path) -> None:
    with replacing(folder / CARD) as file:
        file.write(json.dumps(asdict(card), indent=2, ensure_ascii=False).encode() + b"\n")
