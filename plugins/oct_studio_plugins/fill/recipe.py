"""How the shipped RNFLTCorrect is made, and how it is retrained on a user's maps."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from oct_studio.core.errors import UserError
from oct_studio.core.progress import Progress, share_of
from oct_studio.learn.cards import Card, own_data
from oct_studio.learn.device import choose_device
from oct_studio.learn.loop import fit
from oct_studio.learn.public_maps import CIRRUS, TOPCON_WIDE, PublicEye, public_eyes
from oct_studio.learn.public_sets import TERMS, credits
from oct_studio.learn.weights import load_network, save_model
from oct_studio.measure.artifacts import find_artifacts
from oct_studio.plugin.contract import Training
from oct_studio_plugins.fill import kept
from oct_studio_plugins.fill.correct import TASK, check_map, sheet_of
from oct_studio_plugins.fill.evaluate import score
from oct_studio_plugins.fill.inpaint import at_working_pitch
from oct_studio_plugins.fill.library import CLEAN_RATIO, POOR_RATIO, Library, public_library, public_sheet
from oct_studio_plugins.fill.losses import LossWeights, filler_loss, finder_loss
from oct_studio_plugins.fill.network import RNFLTCorrect
from oct_studio_plugins.fill.sheet import Sheet

STEPS, RATES = 4000, (3e-3, 5e-3)
_ADAPT_STEPS, _ADAPT_RATES = 500, (3e-4, 5e-4)
_LIBRARY_SIZE = 1000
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


def _fit_both(
    network: RNFLTCorrect,
    library: Library,
    training: Training,
    usual_steps: int,
    rates: tuple[float, float],
    progress: Progress,
) -> int:
    """Each network gets all the steps, or half the time. Returns the limit on the steps."""
    steps = training.most_steps(usual_steps)
    network.to(choose_device(training.device))
    losses = {
        network.filler: filler_loss(network.filler, library, LossWeights()),
        network.finder: finder_loss(network.finder, library),
    }
    for index, (part, loss) in enumerate(losses.items()):
        fit(part, loss, steps, share_of(progress, index, 2), None, rates, training.minutes and training.minutes / 2)
    return steps


def _figures(network: RNFLTCorrect, sheets: Sequence[Sheet], whose: str) -> list[dict[str, str]]:
    ours, theirs, covered = score(network.filler, sheets)
    return [
        {
            "what": f"Under pseudo-artifacts in {whose} that it did not train on",
            "value": f"error {ours:.2f} µm (biharmonic inpainting {theirs:.2f}); the 90% interval covers {covered:.0%}",
        }
    ]


def _from_scratch(training: Training, data: Path, progress: Progress) -> tuple[RNFLTCorrect, Card]:
    learned, held_out = split_public(data)
    progress(0.0, "Making maps to learn from")
    network, library = RNFLTCorrect(), public_library(learned, min(_LIBRARY_SIZE, 4 * (training.steps or STEPS)))
    steps = _fit_both(network, library, training, STEPS, RATES, progress)
    use = "The maps of three people in four, twisted and recombined"
    return network, Card(
        name="",
        task=TASK,
        network=network.design,
        command=f"oct-studio train {TASK} --data DATA {training.length_flags(steps)} -o MODEL",
        data=credits({CIRRUS: use, TOPCON_WIDE: use, "simulated eyes": "A third of the maps"}),
        terms=TERMS,
        learned_from_simulation=True,
        limits=_LIMITS,
        figures=_figures(network, [public_sheet(eye.rnfl) for eye in held_out], f"{len(held_out)} real people's maps"),
    )


def _sorted_maps(
    training: Training, progress: Progress
) -> tuple[dict[str, list[Sheet]], dict[str, list[np.ndarray]], bool]:
    """By person: the clean maps, and the artifacts of the poor ones. And whether any is simulated."""
    clean: dict[str, list[Sheet]] = {}
    donors: dict[str, list[np.ndarray]] = {}
    simulated = False
    for index, exam in enumerate(training.exams):
        progress(0.0, f"Reading map {index + 1} of {len(training.exams)}")
        if (one := kept.map_to_fill(exam)) is None:
            name = training.rows[index].name
            raise UserError(f"{name} has no map. Give --size-mm for bare maps, and segment scans first.")
        check_map(one)
        found = find_artifacts(one)
        found = found.with_mask(kept.overruled(found.mask, kept.painted_on(exam), one))
        sheet, mirror = sheet_of(one, found, exam.details.eye)
        person, simulated = exam.details.patient or f"#{index}", simulated or exam.details.simulated
        if found.ratio < CLEAN_RATIO and np.isfinite(sheet.um).mean() > 0.5:
            sound = replace(sheet, um=np.where(found.mask[mirror], np.nan, sheet.um))
            clean.setdefault(person, []).append(at_working_pitch(sound))
        elif found.ratio > POOR_RATIO:
            donors.setdefault(person, []).append(found.mask[mirror])
    return clean, donors, simulated


def _adapt(training: Training, progress: Progress) -> tuple[RNFLTCorrect, Card]:
    """The paper's recipe: the poor maps' artifacts are laid over the clean maps, and people are split 70 to 30."""
    network, card = load_network(TASK, training.model, RNFLTCorrect)
    clean, donors, simulated = _sorted_maps(training, progress)
    if len(clean) < 2:
        raise UserError(f"Retraining needs clean maps (artifact ratio under {CLEAN_RATIO:.0%}) of at least 2 people.")
    people = np.random.default_rng(0).permutation(sorted(clean)).tolist()
    held_out = people[: max(1, round(_HELD_OUT_SHARE * len(people)))]
    checks, pools = [sheet for person in held_out for sheet in clean.pop(person)], dict[tuple, list[Sheet]]()
    for sheet in (sheet for sheets in clean.values() for sheet in sheets):
        pools.setdefault(tuple(np.round(sheet.size_mm).tolist()), []).append(sheet)
    masks = [mask for person, own in donors.items() if person not in held_out for mask in own]
    whose = f"{len(checks)} of your maps, from people"
    before = _figures(network, checks, whose)[0] | {"what": f"The same, by {card.name}"}
    library = Library([(len(pool), pool) for pool in pools.values()], masks)
    steps = _fit_both(network, library, training, _ADAPT_STEPS, _ADAPT_RATES, progress)
    use = f"{sum(map(len, pools.values()))} clean maps, and the artifacts of {len(masks)} poor ones"
    return network, replace(
        card,
        command=f"oct-studio train {TASK} INPUT... {training.length_flags(steps)} -o MODEL, from {card.name}",
        data=[*card.data, own_data("your maps", use)],
        learned_from_simulation=card.learned_from_simulation or simulated,
        figures=[*_figures(network, checks, whose), before],
    )
