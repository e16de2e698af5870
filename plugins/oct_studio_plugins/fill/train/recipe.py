"""How the shipped RNFLTCorrect is made, and how it is retrained on a user's maps."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from oct_studio.core.errors import UserError
from oct_studio.core.patient import patient_key
from oct_studio.core.progress import Progress, share_of
from oct_studio.learn.cards import Card, own_data
from oct_studio.learn.device import choose_device
from oct_studio.learn.loop import fit
from oct_studio.learn.public_maps import CIRRUS, TOPCON_WIDE, PublicEye, public_eyes
from oct_studio.learn.public_sets import TERMS, credits
from oct_studio.learn.weights import load_network, save_model
from oct_studio.measure.artifacts.features import MapInput
from oct_studio.measure.quality.checks import painted_map
from oct_studio.pipeline.prepare import prepare
from oct_studio.plugin.contract import Training
from oct_studio_plugins.fill.correct import check_size
from oct_studio_plugins.fill.inpaint import at_working_pitch
from oct_studio_plugins.fill.model import RNFLTCorrect
from oct_studio_plugins.fill.result import FILL
from oct_studio_plugins.fill.train.dataset import CLEAN_RATIO, POOR_RATIO, TrainingSet, public_input, public_set
from oct_studio_plugins.fill.train.evaluate import score
from oct_studio_plugins.fill.train.losses import LossAt, LossWeights, filler_loss, finder_loss

STEPS, RATES = 4000, (3e-3, 5e-3)
_ADAPT_STEPS, _ADAPT_RATES = 500, (3e-4, 5e-4)
_SET_SIZE = 1000
#: Of the public people, every fourth is kept out of training. Of a user's, the paper's share is.
_HOLD_OUT_EVERY, _HELD_OUT_SHARE = 4, 0.3
_LIMITS = [
    "A defect that lies wholly inside a gap cannot be recovered, and the interval does not allow for it.",
    "It learned from 15 real people, whose maps were read back from printouts, and from artifacts that were made up.",
    "Its finder never saw a failure that fades in over more than 0.4 mm, and may miss one that is faint or gradual.",
]


def split_public(data: Path) -> tuple[list[PublicEye], list[PublicEye]]:
    """The people that the shipped model learns from, and those that it is measured on."""
    eyes = public_eyes(data)
    return [eye for index, eye in enumerate(eyes) if index % _HOLD_OUT_EVERY], eyes[::_HOLD_OUT_EVERY]


def train(training: Training, progress: Progress) -> Card:
    if training.data and training.model:
        raise UserError("This model takes no --model with --data.")
    torch.manual_seed(0)
    network, card = _from_scratch(training, training.data, progress) if training.data else _adapt(training, progress)
    card = replace(card, name=f"RNFLTCorrect ({training.output.resolve().name})")
    save_model(network, card, training.output)
    return card


def _fit(
    network: RNFLTCorrect,
    training_set: TrainingSet,
    training: Training,
    steps: int,
    rates: tuple[float, float],
    progress: Progress,
) -> None:
    """Each network gets all the steps, or its share of the time. Only training from scratch makes a finder."""
    network.to(choose_device(training.device))
    losses: dict[torch.nn.Module, LossAt] = {network.filler: filler_loss(network.filler, training_set, LossWeights())}
    if training.data:
        losses[network.finder] = finder_loss(network.finder, training_set)
    minutes = training.minutes and training.minutes / len(losses)
    for index, (part, loss) in enumerate(losses.items()):
        fit(part, loss, steps, share_of(progress, index, len(losses)), None, rates, minutes)


def _figures(network: RNFLTCorrect, inputs: Sequence[MapInput], whose: str) -> list[dict[str, str]]:
    ours, theirs, covered = score(network.filler, inputs)
    return [
        {
            "what": f"Under pseudo-artifacts in {whose} that it did not train on",
            "value": f"error {ours:.2f} µm (biharmonic inpainting {theirs:.2f}); the 90% interval covers {covered:.0%}",
        }
    ]


def _from_scratch(training: Training, data: Path, progress: Progress) -> tuple[RNFLTCorrect, Card]:
    learned, held_out = split_public(data)
    progress(0.0, "Making maps to learn from")
    network, training_set = RNFLTCorrect(), public_set(learned, min(_SET_SIZE, 4 * (training.steps or STEPS)))
    steps = training.most_steps(STEPS)
    _fit(network, training_set, training, steps, RATES, progress)
    use = "The maps of three people in four, twisted and recombined"
    return network, Card(
        name="",
        task=FILL,
        network=network.design,
        command=f"oct-studio train {FILL} --data DATA {training.length_flags(steps)} -o MODEL",
        data=credits({CIRRUS: use, TOPCON_WIDE: use, "simulated eyes": "A third of the maps"}),
        terms=TERMS,
        learned_from_simulation=True,
        limits=_LIMITS,
        figures=_figures(network, [public_input(eye.rnfl) for eye in held_out], f"{len(held_out)} real people's maps"),
    )


def _sorted_maps(
    training: Training, progress: Progress
) -> tuple[dict[str, list[MapInput]], dict[str, list[np.ndarray]], bool]:
    """By person: the clean maps, and the artifacts of the poor ones. And whether any is simulated."""
    clean: dict[str, list[MapInput]] = {}
    donors: dict[str, list[np.ndarray]] = {}
    simulated = False
    for index, exam in enumerate(training.exams):
        progress(0.0, f"Reading map {index + 1} of {len(training.exams)}")
        workup, name = prepare(exam), training.rows[index].name
        if (chosen := painted_map(workup.measured_scans)) is None:
            raise UserError(f"{name} has no map. A bare map needs its size in mm, and a raster scan its scale.")
        measured, layer = chosen
        if measured.problem and not (measured.quality and measured.quality.grade == "poor"):
            raise UserError(f"{name}: {measured.problem}")
        thickness_map, artifacts = measured.thickness_map(layer), measured.artifacts[layer]
        check_size(thickness_map)
        fundus = artifacts.masked(thickness_map, measured.eye)
        person, simulated = patient_key(exam.details.patient) or f"#{index}", simulated or exam.details.simulated
        if artifacts.ratio < CLEAN_RATIO and np.isfinite(fundus.thickness_um).mean() > 0.5:
            clean.setdefault(person, []).append(at_working_pitch(MapInput.of(fundus)))
        elif artifacts.ratio > POOR_RATIO:
            donors.setdefault(person, []).append(fundus.as_right_eye(artifacts.mask))
    return clean, donors, simulated


def _adapt(training: Training, progress: Progress) -> tuple[RNFLTCorrect, Card]:
    """The paper's recipe: the poor maps' artifacts are laid over the clean maps, and people are split 70 to 30."""
    network, card = load_network(FILL, training.model, RNFLTCorrect)
    clean, donors, simulated = _sorted_maps(training, progress)
    if len(clean) < 2:
        raise UserError(f"Retraining needs clean maps (artifact ratio under {CLEAN_RATIO:.0%}) of at least 2 people.")
    people = np.random.default_rng(0).permutation(sorted(clean)).tolist()
    held_out = people[: max(1, round(_HELD_OUT_SHARE * len(people)))]
    checks, pools = [map_input for person in held_out for map_input in clean.pop(person)], dict[tuple, list[MapInput]]()
    for map_input in (map_input for inputs in clean.values() for map_input in inputs):
        pools.setdefault(tuple(np.round(map_input.size_mm).tolist()), []).append(map_input)
    masks = [mask for person, own in donors.items() if person not in held_out for mask in own]
    whose = f"{len(checks)} of your maps, from people"
    before = _figures(network, checks, whose)[0] | {"what": f"The same, by {card.name}"}
    training_set = TrainingSet([(len(pool), pool) for pool in pools.values()], masks)
    steps = training.most_steps(_ADAPT_STEPS)
    _fit(network, training_set, training, steps, _ADAPT_RATES, progress)
    use = f"{sum(map(len, pools.values()))} clean maps, and the artifacts of {len(masks)} poor ones"
    return network, replace(
        card,
        command=f"oct-studio train {FILL} INPUT... {training.length_flags(steps)} -o MODEL, from {card.name}",
        data=[*card.data, own_data("your maps", use)],
        learned_from_simulation=card.learned_from_simulation or simulated,
        figures=[*_figures(network, checks, whose), before],
    )
