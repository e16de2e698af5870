"""How the shipped Enhancer is made, and how one is adapted to a user's device."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from oct_studio.core.errors import UserError
from oct_studio.core.progress import Progress
from oct_studio.formats.scans import vol
from oct_studio.learn.cards import Card, own_data
from oct_studio.learn.device import choose_device
from oct_studio.learn.loop import BatchSize, fit
from oct_studio.learn.public_sets import TERMS, credits, pictures_in, read_grey
from oct_studio.learn.weights import load_network, save_model
from oct_studio.plugin.contract import Training
from oct_studio_plugins.enhance.job import TASK
from oct_studio_plugins.enhance.network import Enhancer
from oct_studio_plugins.enhance.train.losses import BATCH, make_loss, mean_ssim, vary
from oct_studio_plugins.enhance.train.perceptual import PerceptualLoss

STEPS = 3000
_ADAPT_STEPS = 400
_FOLDERS = {
    "peripapillary/train": "peripapillary/train/img",
    "macula_layers": "macula_layers/images",
    **{name: name for name in ("cube_spectralis", "cube_rtvue", "unlabelled/cirrus", "unlabelled/optovue")},
}
#: Every so-manyth B-scan of a user's is kept back, to compare the models on.
_HOLD_OUT_EVERY = 8
_MOST_BSCANS, _MOST_SCORED = 2000, 12
_LIMITS = [
    "It is for viewing. Nothing is measured on enhanced pixels, and the segmentation model does not use them.",
    "Compensation makes the faint signal under vessels and deep in the choroid look as sure as the rest.",
]


def train(training: Training, progress: Progress) -> Card:
    torch.manual_seed(0)
    network, card = _from_scratch(training, training.data, progress) if training.data else _adapt(training, progress)
    save_model(network, card, training.output)
    return card


def _from_scratch(training: Training, data: Path, progress: Progress) -> tuple[Enhancer, Card]:
    device, steps = choose_device(training.device), training.most_steps(STEPS)
    sets = [pictures_in(data / folder) for folder in _FOLDERS.values()]
    checks = {
        "peripapillary/val (24 Topcon scans)": [read_grey(p) for p in pictures_in(data / "peripapillary/val/img")],
        "onh_exam (27 Spectralis scans)": [read_grey(p) for p in pictures_in(data / "onh_exam") if "OCT" in p.name],
        "vol/circle.vol (one Spectralis scan)": [vol.read(data / "vol/circle.vol").scans[0].grey(0)],
    }

    def draw(rng: np.random.Generator) -> np.ndarray:
        files = sets[rng.integers(len(sets))]
        return vary(read_grey(files[rng.integers(len(files))]), rng)

    network = Enhancer().to(device)
    batch = BatchSize(BATCH)
    loss_at = make_loss(network, draw, PerceptualLoss(device), batch)
    fit(network, loss_at, steps, progress, None, (2e-3, 1e-2), training.minutes, batch)
    what = "SSIM against the digital result on real scans that it did not train on, "
    return network, Card(
        name=f"Enhancer ({training.output.resolve().name})",
        task=TASK,
        network={"widths": network.widths},
        command=f"oct-studio train {TASK} --data DATA {training.length_flags(steps)} -o MODEL",
        data=credits(dict.fromkeys(_FOLDERS, "Its pictures, without labels")),
        terms=TERMS,
        learned_from_simulation=False,
        limits=_LIMITS,
        figures=[{"what": what + name, "value": f"{mean_ssim(network, greys):.3f}"} for name, greys in checks.items()],
    )


def _adapt(training: Training, progress: Progress) -> tuple[Enhancer, Card]:
    """This leaves out the perceptual loss, so that nothing need be downloaded."""
    bscans, simulated = list[np.ndarray](), False
    most_each = max(_MOST_BSCANS // max(len(training.exams), 1), 1)
    for exam in training.exams:
        simulated |= exam.details.simulated
        for scan in exam.scans:
            bscans += list(scan.grey(np.s_[:: -(-scan.shape[0] // most_each)]).copy())
    if len(bscans) < _HOLD_OUT_EVERY:
        raise UserError(f"Adapting needs at least {_HOLD_OUT_EVERY} B-scans, and there are {len(bscans)}.")
    kept_back = bscans[_HOLD_OUT_EVERY // 2 :: _HOLD_OUT_EVERY]
    del bscans[_HOLD_OUT_EVERY // 2 :: _HOLD_OUT_EVERY]
    checks = kept_back[:: 1 + len(kept_back) // _MOST_SCORED]

    def draw(rng: np.random.Generator) -> np.ndarray:
        return np.ascontiguousarray(bscans[rng.integers(len(bscans))][:, :: rng.choice((-1, 1))])

    network, card = load_network(TASK, training.model, Enhancer)
    network.to(choose_device(training.device))
    before, steps = mean_ssim(network, checks), training.most_steps(_ADAPT_STEPS)
    batch = BatchSize(BATCH)
    fit(network, make_loss(network, draw, None, batch), steps, progress, None, (2e-4, 5e-4), training.minutes, batch)
    yours = own_data("your scans", f"{len(bscans)} B-scans")
    return network, replace(
        card,
        name=f"Enhancer ({training.output.resolve().name})",
        command=f"oct-studio train {TASK} INPUT... {training.length_flags(steps)} -o MODEL, from {card.name}",
        data=[*card.data, yours],
        learned_from_simulation=card.learned_from_simulation or simulated,
        figures=[
            {
                "what": f"SSIM on {len(checks)} other B-scans of the same exams",
                "value": f"{mean_ssim(network, checks):.3f}, from {before:.3f}",
            }
        ],
    )
