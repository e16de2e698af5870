"""How the shipped model is made, from the public data to its card."""

from copy import deepcopy
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path

import numpy as np
from scipy import ndimage

from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Scan
from oct_studio.core.labels import LabelSet
from oct_studio.core.progress import Progress
from oct_studio.core.tissues import Tissue
from oct_studio.learn.cards import Card, model_folder, read_card
from oct_studio.learn.device import choose_device
from oct_studio.learn.parallel import make_all
from oct_studio.learn.public_sets import TERMS, credits
from oct_studio.learn.weights import load_network, save_model
from oct_studio.plugin.contract import Training
from oct_studio.simulate import make_eye, scan_eye, training_scan
from oct_studio.simulate.looks import LOOKS
from oct_studio_plugins.segment.inference import guess_axial_um, label_scan
from oct_studio_plugins.segment.model import TASK, build
from oct_studio_plugins.segment.network import LayerNet
from oct_studio_plugins.segment.onh_net.network import ONH_NET
from oct_studio_plugins.segment.parameters import TrainingOptions
from oct_studio_plugins.segment.train import onh_net_recipe, public_data
from oct_studio_plugins.segment.train.calibration import correct_rnfl_bias
from oct_studio_plugins.segment.train.disc_labels import taper_layers
from oct_studio_plugins.segment.train.evaluate import figures
from oct_studio_plugins.segment.train.examples import LabelledBscan, Pool, allowed_tissues, bits, example, simulated
from oct_studio_plugins.segment.train.layer_net import train_network
from oct_studio_plugins.segment.train.retrain import retrain

STEPS = 17_000
#: From this share of the training on, the network also learns from its own labels of other devices' scans.
_SELF_TRAINING_FROM = 0.45
_MIN_CONFIDENCE = 0.85
_STEPS_PER_SIMULATED_EYE, _MOST_SIMULATED_EYES = 20, 1200
_LIMITS = [
    "No real glaucoma eye with labels was available: a thin RNFL was learned from simulated and thinned scans.",
    "On real scans whose RNFL was artificially thinned to about four pixels, it reads the RNFL too thick.",
    "The lamina was learned from simulated eyes and model-labelled traces, and is unchecked against people's labels.",
    "Cirrus and Optovue scans were learned without labels made by people, and have no measured accuracy on real eyes.",
    "The layers' taper at the disc was learned from model-drawn labels, and is unchecked against people's.",
    "In highly myopic eyes, sclera inside the opening can still be called lamina.",
    "It is least accurate in pathological myopia, schisis and gross oedema, and at the floor of the choroid.",
]


def _any_eye(seed: int) -> list[LabelledBscan]:
    return simulated([training_scan(seed, bscans=2)])


def _end_stage(seed: int) -> list[LabelledBscan]:
    rng = np.random.default_rng([seed, 2])
    eye = make_eye(seed, "glaucoma", severity=rng.uniform(0.7, 1))
    eye = replace(eye, floor_um=rng.uniform(14, 55))
    return simulated([scan_eye(eye, "circle", list(LOOKS)[seed % len(LOOKS)])])


def self_labelled(network: LayerNet, scans: list[Scan]) -> list[LabelledBscan]:
    """Pseudo-labels: the network's own labels of unlabelled scans, where it is confident of them."""
    examples = []
    for scan in scans:
        labels = label_scan(network.eval(), scan)
        sure = _sure(labels)
        allowed = allowed_tissues(np.where(sure, labels.volume[0], 0))
        # It is not told its own guess of the choroid's floor, which it would only entrench.
        choroid = labels.volume[0] == Tissue.CHOROID
        near_floor = ndimage.maximum_filter1d(choroid, 31, axis=0, origin=15) & (labels.volume[0] > Tissue.CHOROID)
        deep = choroid & (choroid.cumsum(axis=0) > 0.7 * choroid.sum(axis=0))
        allowed[near_floor | deep] |= bits(Tissue.CHOROID, Tissue.NOISE)
        if sure.mean() > 0.5:
            axial_um = scan.geometry.axial_um or guess_axial_um(network, scan)
            readable = np.where(sure, 1, np.nan)
            spacing_um = axial_um, scan.geometry.lateral_um() or 10
            for outward, end in zip((-1, 1), labels.bmo[0], strict=True):
                if np.isfinite(end).all():
                    taper_layers(allowed, labels.volume[0], end, outward, spacing_um)
            examples.append(example(scan.grey(0), allowed, readable, *spacing_um))
    return examples


def _sure(labels: LabelSet) -> np.ndarray:
    layered = np.all([labels.thickness_px(t)[0] > 0 for t in (Tissue.RETINA, Tissue.RPE)], axis=0)
    return ndimage.minimum_filter1d(layered & (labels.confidence[0] > _MIN_CONFIDENCE), 9)


def labelled_pools(data: Path, peripapillary: list[LabelledBscan], steps: int) -> list[Pool]:
    eyes = range(min(1 + steps // _STEPS_PER_SIMULATED_EYE, _MOST_SIMULATED_EYES))
    return [
        Pool(0.42, peripapillary),
        Pool(0.14, public_data.macula_layers(data / "macula_layers")),
        Pool(0.05, public_data.drusen_cube(data / "cube_spectralis", data / "cube_spectralis_lines")),
        Pool(0.03, public_data.device_lines(data / "vol")),
        Pool(0.18, [*chain(*make_all(_any_eye, eyes))]),
        Pool(0.06, [*chain(*make_all(_end_stage, eyes[::3]))]),
    ]


def _average_into(network: LayerNet, other: LayerNet) -> None:
    """The mean of two stages' weights keeps most of what each has learned (Wortsman et al. 2022, model soups)."""
    for own, others in zip(network.state_dict().values(), other.state_dict().values(), strict=True):
        if own.is_floating_point():
            own.lerp_(others, 0.5)


def train(training: Training, progress: Progress) -> Card:
    """On the user's exams, or on the public data: from scratch, or on from a model as a second stage.

    An interrupted run of the same length goes on from its checkpoint.
    """
    data, folder, steps = training.data, training.output, training.most_steps(STEPS)
    options = TrainingOptions(**training.options)
    if options.from_scratch and training.model:
        raise UserError("--from-scratch takes no --model.")
    if options.average and not (data and training.model and options.architecture != ONH_NET):
        raise UserError("--average is only for a further stage of LayerNet, with --data and --model.")
    if data is None:
        return retrain(training, options, progress)
    if options.architecture == ONH_NET:
        return onh_net_recipe.train(training, options.width, data, progress)
    device = choose_device(training.device)
    start = load_network(TASK, training.model, build)[0] if training.model else None
    if start and not isinstance(start, LayerNet):
        raise UserError("Only a LayerNet that was made from the public data can have a second stage.")
    try:
        peripapillary = public_data.peripapillary(data / "peripapillary" / "train")
        pools = labelled_pools(data, peripapillary, training.steps or STEPS)
        unlabelled = [*public_data.unlabelled(data), *public_data.wide_lines(data)]
        unlabelled = unlabelled[:: 1 + len(unlabelled) // steps]  # A trial run of a few steps needs only a few.
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{error.filename}: {plain(error)}.") from error

    def pools_at(network: LayerNet, done: float) -> list[Pool]:
        if (start or done >= _SELF_TRAINING_FROM) and unlabelled:
            if examples := self_labelled(network, unlabelled):
                pools.append(Pool(0.22, examples))
            unlabelled.clear()
        return pools

    if start:  # Before a checkpoint replaces its weights, so that a resumed run has the same pseudo-labels.
        pools_at(start.to(device), 0)
    earlier = deepcopy(start) if options.average else None
    checkpoint = folder / f"checkpoint-{steps}.safetensors"
    network = train_network(pools_at, steps, device, progress, checkpoint, training.minutes, start)
    correct_rnfl_bias(network, peripapillary[:steps])
    if earlier:
        _average_into(network, earlier)
    command = f"oct-studio train {TASK} --data DATA {training.length_flags(steps)} --device {device.type} -o MODEL"
    if start:
        command = f"{read_card(model_folder(TASK, training.model)).command}; {command} --model MODEL --force"
        command += " --average" * options.average
    card = Card(
        name=f"LayerNet ({folder.resolve().name})",
        task=TASK,
        network=asdict(network.design),
        command=command,
        data=credits(public_data.USES),
        terms=TERMS,
        learned_from_simulation=True,
        limits=_LIMITS,
        figures=figures(network, data),
    )
    save_model(network, card, folder)
    checkpoint.unlink(missing_ok=True)
    return card
