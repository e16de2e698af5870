"""A classifier on disk: a card, and one safetensors file with the network, the forest and the regressions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from oct_studio.core.errors import UserError
from oct_studio.core.records import from_plain
from oct_studio.formats.store.atomic import replacing
from oct_studio.learn.cards import WEIGHTS, Card, model_folder, read_card, write_card
from oct_studio_plugins.classify.aligned_maps import Sampling
from oct_studio_plugins.classify.bounds import Bounds
from oct_studio_plugins.classify.forest import Forest
from oct_studio_plugins.classify.parameters import AREAS, BUNDLE_INPUT, PICTURES, TASK, Inputs
from oct_studio_plugins.classify.result import CutAccuracy
from oct_studio_plugins.classify.sectors import VARIANTS, Regression, Sectors, Variant
from oct_studio_resources import MODELS

SIMULATED_ONLY = "Learned from simulated eyes only."


@dataclass(frozen=True)
class TrainingSummary:
    """What the map or the sector classifier learned from, and how it did.

    Attributes:
        sentence: Shown with each result.
        prevalence: The share of glaucoma among its training eyes. Its probabilities suit a clinic with that share.
        simulated: Whether any of it learned from simulated eyes.
        accuracy: Of the cut, by the `title_of` each regression, or under `maps`.
        bounds: Of a forest that learned from simulated eyes alone.
    """

    sentence: str
    prevalence: float
    simulated: bool
    accuracy: dict[str, CutAccuracy] = field(default_factory=dict)
    bounds: Bounds | None = None


@dataclass(frozen=True)
class Model:
    """Arrays are named `network/...`, `forest/...`, `sectors/...` and `sectors_covariance/...`.

    The card's `network` has BundleNet's `width`, the forest's `inputs`, the maps' `sampling`, and a `TrainingSummary`
    each for `maps` and `sectors`.
    """

    card: Card
    arrays: dict[str, np.ndarray]

    @contextmanager
    def checked(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, RuntimeError, UserError) as error:
            raise UserError(f"The model {self.card.name} is damaged, or its card does not describe it.") from error

    def part(self, name: str) -> dict[str, np.ndarray]:
        return {key.partition("/")[2]: array for key, array in self.arrays.items() if key.startswith(f"{name}/")}

    def training(self, method: str) -> TrainingSummary:
        with self.checked():
            summary = self.card.network[method]
            if summary["sentence"] == SIMULATED_ONLY and "bounds" not in summary:
                summary = read_card(MODELS / TASK).network[method]  # An older model, which holds the shipped forest.
            return from_plain(TrainingSummary, summary)

    @property
    def sampling(self) -> Sampling:
        with self.checked():
            return from_plain(Sampling, self.card.network.get("sampling", {}))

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
    def regressions(self) -> dict[Variant, Regression]:
        regressions, covariances = {}, self.part("sectors_covariance")
        with self.checked():
            for name, (weights, mean_eye) in self.part("sectors").items():
                variant = tuple(name.split("+"))
                regressions[variant] = Regression(weights, mean_eye[:-1], covariances.get(name))
                terms = len(Sectors({}, {}).features(variant)) + 1
                is_square = name not in covariances or covariances[name].shape == (terms, terms)
                if variant not in VARIANTS or weights.shape != (terms,) or not is_square:
                    raise ValueError("unknown regression")
        return regressions

    def save(self, folder: Path) -> None:
        with replacing(folder / WEIGHTS) as file:
            file.write(safetensors.numpy.save({name: array.copy() for name, array in self.arrays.items()}))
        write_card(self.card, folder)


def named(part: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The inverse of `Model.part`."""
    return {f"{part}/{key}": array for key, array in arrays.items()}


def regression_arrays(variant: Variant, regression: Regression) -> dict[str, np.ndarray]:
    """What `Model.regressions` reads."""
    name, rows = "+".join(variant), np.stack([regression.weights, np.append(regression.mean_eye, 1)])
    return {f"sectors/{name}": rows, f"sectors_covariance/{name}": np.asarray(regression.covariance)}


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
