"""`oct-studio train classify`: how the shipped classifier is made, and how one learns from a user's eyes."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from oct_studio.core.errors import UserError
from oct_studio.core.progress import Progress, share_of
from oct_studio.learn.cards import Card
from oct_studio.learn.device import choose_device
from oct_studio.learn.loop import fit
from oct_studio.learn.public_sets import TERMS, credits
from oct_studio.plugin.contract import Training
from oct_studio_plugins.classify import forest, practice
from oct_studio_plugins.classify import model as models
from oct_studio_plugins.classify.cohort import Gatherer, of_tables
from oct_studio_plugins.classify.model import Lesson, Model, named
from oct_studio_plugins.classify.network import BundleNet
from oct_studio_plugins.classify.parameters import TASK, Inputs
from oct_studio_plugins.classify.readers import bundle_features
from oct_studio_plugins.classify.statistics import auc
from oct_studio_plugins.classify.training import Trained, train_on, train_sectors
from oct_studio_plugins.classify.variation import draw

STEPS = 4000
TABLE = "tables/spectralis_sectors.csv"
_BATCH = 64
#: For each step: how many eyes the network draws from, how many others the forest does, and its batches.
_EYES_PER_STEP, _FOREST_EYES_PER_STEP, _FOREST_BATCHES_PER_STEP = 2, 1 / 4, 1 / 32
_LIMITS = [
    "It tells glaucoma from health. Other causes of thinning, such as high myopia or a stroke, look like glaucoma.",
    "The shipped map classifier learned from simulated eyes only, and is calibrated on them, not on patients.",
    "A probability suits a clinic where glaucoma is as common as in the training eyes. In screening it is too high.",
    "The shipped sector classifier learned from one clinic's Spectralis scans, segmented by that device.",
    "It takes the temporal RNFL as the eye's own yardstick, so loss confined to that sector is missed.",
]


def train(training: Training, progress: Progress) -> Card:
    ignored = ["architecture", "width", "minutes", "model" if training.data else "steps"]
    if given := [name for name in ignored if getattr(training, name)]:
        raise UserError(f"--{given[0]} does not apply to this training of a classifier.")
    if training.data:
        return _from_scratch(training, training.data, progress)
    base = models.load(training.model)
    cohort = Gatherer(base, device=training.device).of_rows(training.rows, training.exams, progress)
    return train_on(cohort, base, Inputs(), training.output, f"oct-studio train {TASK} ... -o MODEL")


def _from_scratch(training: Training, data: Path, progress: Progress) -> Card:
    steps, cohort = training.steps or STEPS, of_tables([data / TABLE])
    if (sectors := train_sectors(cohort, " from one clinic")) is None:
        raise cohort.too_few()
    eyes = range(max(round(_EYES_PER_STEP * steps), 8))
    network = train_network(practice.simulate(eyes, share_of(progress, 0, 4)), steps, training.device, progress)
    others = range(eyes.stop, eyes.stop + max(round(_FOREST_EYES_PER_STEP * steps), 8))
    maps = train_forest(network, practice.simulate(others, share_of(progress, 3, 4)), steps)
    card = Card(
        name=f"Classifier ({training.output.resolve().name})",
        task=TASK,
        network={
            "width": network.width,
            "inputs": asdict(Inputs()),
            "maps": asdict(maps.lesson),
            "sectors": asdict(sectors.lesson),
        },
        command=f"oct-studio train {TASK} --data DATA --steps {steps} -o MODEL",
        data=credits({"simulated eyes": "The map classifier's network and forest", TABLE: "The sector classifier"}),
        terms=TERMS,
        learned_from_simulation=True,
        limits=_LIMITS,
        figures=[*maps.figures, *sectors.figures],
    )
    weights = named("network", {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()})
    Model(card, weights | maps.arrays | sectors.arrays).save(training.output)
    return card


def train_network(eyes: practice.Practice, steps: int, device_name: str, progress: Progress) -> BundleNet:
    torch.manual_seed(0)
    network, points, device = BundleNet(), torch.from_numpy(practice.bundle_points()), choose_device(device_name)
    network.points_mm[:] = points
    # Some points lie outside every map, and any value will do there.
    network.healthy_um[:] = eyes.healthy_um[:2000].nanmedian(dim=0).values.nan_to_num(40)
    network.to(device)

    def loss_at(step: int, done: float) -> torch.Tensor:
        batch = draw(eyes, _BATCH, points)
        return network.train().loss(batch.thickness_um.to(device), batch.lost.to(device))

    fit(network, loss_at, steps, lambda done, message: progress(0.25 + done / 2, message), None, (5e-3, 5e-3))
    return network


def train_forest(network: BundleNet, eyes: practice.Practice, steps: int) -> Trained:
    """On eyes that the network has not seen, so that the forest learns how far to trust it."""
    torch.manual_seed(1)
    features, labels = [], []
    for _ in range(max(round(_FOREST_BATCHES_PER_STEP * steps), 2)):
        batch = draw(eyes, _BATCH, network.points_mm.cpu())
        features.append(bundle_features(network, batch.thickness_um)[0])
        labels.append(batch.glaucoma.numpy())
    glaucoma, rng = np.concatenate(labels), np.random.default_rng(0)
    samples = forest.Samples(np.concatenate(features)[:, None], glaucoma, np.arange(len(glaucoma)))
    votes = forest.leave_one_out(samples, rng)
    what = f"Out of bag, on {len(votes):,} simulated maps of every stage and coverage"
    return Trained(
        named("forest", vars(forest.grow(samples, votes, rng))),
        Lesson("Learned from simulated eyes only.", round(float(glaucoma.mean()), 2), simulated=True),
        [{"what": what, "value": f"AUC {auc(votes, glaucoma):.3f}", "method": "maps"}],
    )
