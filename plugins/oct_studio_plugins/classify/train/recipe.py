"""`oct-studio train classify`: how the shipped classifier is made, and how one learns from a user's eyes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from oct_studio.core.errors import UserError
from oct_studio.core.progress import Progress, share_of
from oct_studio.core.records import to_plain
from oct_studio.learn.cards import Card
from oct_studio.learn.device import choose_device
from oct_studio.learn.loop import fit
from oct_studio.learn.public_maps import CIRRUS, TOPCON_WIDE
from oct_studio.learn.public_sets import TERMS, credits
from oct_studio.pipeline.study import Study
from oct_studio.plugin.contract import Training
from oct_studio_plugins.classify import model as models
from oct_studio_plugins.classify.features import bundle_features
from oct_studio_plugins.classify.model import SIMULATED_ONLY, Model, TrainingSummary, named
from oct_studio_plugins.classify.network import BundleNet
from oct_studio_plugins.classify.parameters import TASK, Inputs
from oct_studio_plugins.classify.train import calibration, fitting, synthetic_data
from oct_studio_plugins.classify.train.augmentation import draw_batch
from oct_studio_plugins.classify.train.cohort import CaseMaker, of_tables
from oct_studio_plugins.classify.train.statistics import auc
from oct_studio_plugins.classify.train.synthetic_data import SyntheticEyes
from oct_studio_plugins.classify.training import Trained, train_on, train_sectors

STEPS = 4000
TABLE = "tables/spectralis_sectors.csv"
_BATCH = 64
#: For each step: how many eyes the network draws from, how many others the forest does, and its batches.
_EYES_PER_STEP, _FOREST_EYES_PER_STEP, _FOREST_BATCHES_PER_STEP = 2, 1 / 4, 1 / 32
_LIMITS = [
    "It tells glaucoma from health. Other causes of thinning, such as high myopia or a stroke, look like glaucoma.",
    "The shipped map classifier learned from simulated eyes only. Its probability is bounded by 20 real maps, which "
    "have fields but no diagnoses, and by the real sectors. The simulator was fitted to those same maps.",
    "A probability suits a clinic where glaucoma is as common as in the training eyes. In screening it is too high.",
    "The shipped sector classifier learned from one clinic's Spectralis scans, segmented by that device.",
    "Over all ages it does not beat the mean rim width in µm, which also falls with age. Within age bands it does.",
    "Loss confined to the temporal sector has little weight in it, though no thinning lowers its probability.",
]
_USES = {
    "simulated eyes": "The map classifier's network and forest",
    TABLE: "The sector classifier, and the map classifier's highest probability",
    **dict.fromkeys((CIRRUS, TOPCON_WIDE), "The bounds of the map classifier's probability"),
}


def train(training: Training, progress: Progress) -> Card:
    ignored = ["minutes", "steps"] if training.model or not training.data else ["minutes"]
    if given := [name for name in ignored if getattr(training, name)]:
        raise UserError(f"--{given[0]} does not apply to this training of a classifier.")
    if training.data:
        return _from_public_data(training, training.data, progress)
    base = models.load(training.model)
    study = training.exams if isinstance(training.exams, Study) else Study.of_exams(training.exams)
    cohort = CaseMaker(base, device=training.device).of_study(study, progress)
    return train_on(cohort, base, Inputs(), training.output, f"oct-studio train {TASK} ... -o MODEL")


def _from_public_data(training: Training, data: Path, progress: Progress) -> Card:
    """With a model to start from, its network and forest are kept, and only what rests on real eyes is fitted."""
    steps, table = training.steps or STEPS, of_tables([data / TABLE])
    if (sectors := train_sectors(table, " from one clinic")) is None:
        raise table.too_few()
    base = models.load(training.model) if training.model else _from_simulation(steps, training.device, progress)
    if base.card.network["maps"]["sentence"] != SIMULATED_ONLY:
        raise UserError(f"The forest of {base.card.name} learned from your own eyes, so it needs no bounds.")
    maps = calibration.calibrate(base, data, table)
    simulated = [figure for figure in base.card.figures if figure["method"] == "maps" and "simulated" in figure["what"]]
    card = replace(
        base.card,
        name=f"Classifier ({training.output.resolve().name})",
        network={
            **base.card.network,
            **to_plain({"sampling": base.sampling, "maps": maps.summary, "sectors": sectors.summary}),
        },
        data=credits(_USES),
        limits=_LIMITS,
        figures=[*simulated, *maps.figures, *sectors.figures],
    )
    Model(card, base.arrays | sectors.arrays).save(training.output)
    return card


def _from_simulation(steps: int, device: str, progress: Progress) -> Model:
    """The map classifier, without its bounds."""
    eyes = range(max(round(_EYES_PER_STEP * steps), 8))
    network = train_network(synthetic_data.simulate(eyes, share_of(progress, 0, 4)), steps, device, progress)
    others = range(eyes.stop, eyes.stop + max(round(_FOREST_EYES_PER_STEP * steps), 8))
    maps = train_forest(network, synthetic_data.simulate(others, share_of(progress, 3, 4)), steps)
    about = {"width": network.width, "inputs": Inputs(), "sampling": synthetic_data.SAMPLING, "maps": maps.summary}
    command = f"oct-studio train {TASK} --data DATA --steps {steps} -o MODEL"
    weights = named("network", {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()})
    return Model(Card("", TASK, to_plain(about), command, [], TERMS, True, [], maps.figures), weights | maps.arrays)


def train_network(eyes: SyntheticEyes, steps: int, device_name: str, progress: Progress) -> BundleNet:
    torch.manual_seed(0)
    network, points, device = BundleNet(), torch.from_numpy(synthetic_data.bundle_points()), choose_device(device_name)
    network.points_mm[:] = points
    # Some points lie outside every map, and any value will do there.
    network.healthy_um[:] = eyes.healthy_um[:2000].nanmedian(dim=0).values.nan_to_num(40)
    network.to(device)

    def loss_at(step: int, done: float) -> torch.Tensor:
        batch = draw_batch(eyes, _BATCH, points)
        return network.train().loss(batch.thickness_um.to(device), batch.lost.to(device))

    fit(network, loss_at, steps, lambda done, message: progress(0.25 + done / 2, message), None, (5e-3, 5e-3))
    return network


def train_forest(network: BundleNet, eyes: SyntheticEyes, steps: int) -> Trained:
    """On eyes that the network has not seen, so that the forest learns how far to trust it."""
    torch.manual_seed(1)
    features, labels = [], []
    for _ in range(max(round(_FOREST_BATCHES_PER_STEP * steps), 2)):
        batch = draw_batch(eyes, _BATCH, network.points_mm.cpu())
        features.append(bundle_features(network, batch.thickness_um)[0])
        labels.append(batch.glaucoma.numpy())
    glaucoma, rng = np.concatenate(labels), np.random.default_rng(0)
    samples = fitting.Samples(np.concatenate(features)[:, None], glaucoma, np.arange(len(glaucoma)))
    votes = fitting.held_out_votes(samples, rng)
    what = f"Out of bag, on {len(votes):,} simulated maps of every stage and coverage"
    return Trained(
        named("forest", vars(fitting.grow_forest(samples, votes, rng))),
        TrainingSummary(SIMULATED_ONLY, round(float(glaucoma.mean()), 2), simulated=True),
        [{"what": what, "value": f"AUC {auc(votes, glaucoma):.3f}", "method": "maps"}],
    )
