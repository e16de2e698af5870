"""A classifier on disk: a card, and one safetensors file with the network, the forest and the regressions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from oct_studio.core.errors import UserError
from oct_studio.formats.store.atomic import replacing
from oct_studio.learn.cards import WEIGHTS, Card, model_folder, read_card, write_card
from oct_studio_plugins.classify.forest import Forest
from oct_studio_plugins.classify.parameters import AREAS, BUNDLE_INPUT, PICTURES, TASK, Inputs
from oct_studio_plugins.classify.sectors import VARIANTS, Sectors, Variant


@dataclass(frozen=True)
class Lesson:
    """What one of the two classifiers learned from. Its probabilities suit a clinic of that `prevalence`."""

    sentence: str
    prevalence: float
    simulated: bool


@dataclass(frozen=True)
class Model:
    """Arrays are named `network/...`, `forest/...` and `sectors/...`.

    The card's `network` has BundleNet's `width`, the forest's `inputs`, and a `Lesson` for `maps` and `sectors`.
    """

    card: Card
    arrays: dict[str, np.ndarray]

    @contextmanager
    def checked(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            raise UserError(f"The model {self.card.name} is damaged, or its card does not describe it.") from error

    def part(self, name: str) -> dict[str, np.ndarray]:
        return {key.partition("/")[2]: array for key, array in self.arrays.items() if key.startswith(f"{name}/")}

    def lesson(self, method: str) -> Lesson:
        with self.checked():
            return Lesson(**self.card.network[method])

    @property
    def inputs(self) -> Inputs:
        with self.checked():
            inputs = Inputs(**self.card.network["inputs"])
            if inputs.name not in (BUNDLE_INPUT, *PICTURES) or inputs.area not in AREAS:
                raise ValueError("unknown inputs")
            return inputs

    def forest(self, features: int) -> Forest:
        with self.checked():
            forest = Forest(**self.part("forest"))
            forest.check(features)
            return forest

    @property
    def regressions(self) -> dict[Variant, np.ndarray]:
        found = {tuple(name.split("+")): array for name, array in self.part("sectors").items()}
        with self.checked():
            if any(v not in VARIANTS or a.shape != (2, len(Sectors({}, {}).features(v)) + 1) for v, a in found.items()):
                raise ValueError("unknown regression")
        return found

    def save(self, folder: Path) -> None:
        with replacing(folder / WEIGHTS) as file:
            file.write(safetensors.numpy.save({name: array.copy() for name, array in self.arrays.items()}))
        write_card(self.card, folder)


def named(part: str, arrays: dict[Any, np.ndarray]) -> dict[str, np.ndarray]:
    """The inverse of `Model.part`, and of `Model.regressions`."""
    return {f"{part}/{key if isinstance(key, str) else '+'.join(key)}": array for key, array in arrays.items()}


def load(chosen: str | Path = "") -> Model:
    """The model in a folder, or the shipped one."""
    folder = model_folder(TASK, chosen)
    card = read_card(folder)
    if card.task != TASK:
        raise UserError(f"The model {card.name} is for {card.task}, not for {TASK}.")
    try:
        arrays = safetensors.numpy.load((folder / WEIGHTS).read_bytes())
    except (OSError, SafetensorError, KeyError) as error:
        raise UserError(f"The weights of the model {folder.name} are missing or damaged.") from error
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise UserError(f"The weights of the model {folder.name} hold invalid numbers.")
    return Model(card, arrays)
