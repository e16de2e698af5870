"""How the shipped ONH-Net is made: from simulated disc cubes, and real cubes that the default model labels."""

import math
from pathlib import Path
from typing import get_args

import numpy as np
import torch

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Scan
from oct_studio.core.facts import Facts, complete
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.progress import Progress
from oct_studio.core.tissues import Tissue
from oct_studio.formats import reading
from oct_studio.learn.cards import Card
from oct_studio.learn.device import choose_device, device_of
from oct_studio.learn.parallel import make_all
from oct_studio.learn.public_sets import TERMS, credits
from oct_studio.learn.weights import save_model
from oct_studio.measure.structure.thickness import thickness
from oct_studio.plugin.contract import Training
from oct_studio.simulate import TRUTH
from oct_studio.simulate.looks import LookName
from oct_studio_plugins.segment.inference import label_scan
from oct_studio_plugins.segment.model import ONH_NET, TASK, load_model
from oct_studio_plugins.segment.onh_net.volumes import SPACING_UM, on_grid, relabel, trace_cube
from oct_studio_plugins.segment.train.evaluate import SCORED, overlap
from oct_studio_plugins.segment.train.onh_net import WIDTH, Cube, as_cube, simulated_scan, train_onh_net

STEPS = 600
_STEPS_PER_EYE, _MOST_EYES = 30, 48
#: Each real cube is drawn as often as this share of the simulated ones.
_REAL_SHARE = 0.14
#: Eyes from this seed on are never trained on.
TEST_SEEDS = 10_000
_LOOKS = get_args(LookName)
_REAL = {"cube_spectralis": Facts(3.872, 11.182, 30), "cube_rtvue": Facts(3.1, 15, 45)}
_LIMITS = [
    "It is a narrow copy of the paper's network, and is less accurate than the default model.",
    "It has seen no real optic nerve head, and has been checked on simulated ones only.",
    "It needs a dense cube of known scale. Gradability and Bruch's membrane opening come from the default model.",
]


def scores(network: torch.nn.Module, scan: Scan, enhanced: bool = True) -> tuple[np.ndarray, float]:
    """On a simulated cube: Dice, sensitivity and specificity `(3, tissue)`, and the RNFL's bias in µm off the disc."""
    volume, truth = on_grid(scan, SPACING_UM, device_of(network), enhanced), scan.label_sets[TRUTH]
    labels = LabelSet.of(np.empty(scan.shape, np.uint8), Source.MODEL)
    relabel(labels, trace_cube(network, volume), volume.shape[1])
    errors_um = thickness(scan, labels, Tissue.RNFL) - thickness(scan, truth, Tissue.RNFL)
    return overlap(labels.volume, truth.volume), float(np.nanmean(errors_um[truth.thickness_px(Tissue.GCC) > 0]))


def _simulated_cube(seed: int) -> Cube:
    return as_cube(simulated_scan(seed, _LOOKS[seed // 2 % len(_LOOKS)]), torch.device("cpu"))


def _real_cubes(data: Path, device: torch.device) -> list[Cube]:
    default, _ = load_model(TASK, device)
    scans = (complete(reading.read(data / name, facts)[0], facts).scans[0] for name, facts in _REAL.items())
    return [as_cube(scan, device, label_scan(default, scan)) for scan in scans]


def train(training: Training, width: int, data: Path, progress: Progress) -> Card:
    device, steps, width = choose_device(training.device), training.most_steps(STEPS), width or WIDTH
    if training.model:
        raise UserError("ONH-Net is trained from scratch, and takes no --model.")
    eyes = min(1 + (training.steps or STEPS) // _STEPS_PER_EYE, _MOST_EYES)
    cubes = make_all(_simulated_cube, range(eyes))
    cubes += _real_cubes(data, device) * math.ceil(_REAL_SHARE * eyes)
    network = train_onh_net(width, cubes, steps, device, progress, training.minutes)
    tests = (simulated_scan(TEST_SEEDS + i, look) for i, look in enumerate(_LOOKS))
    tables, biases_um = zip(*(scores(network, scan) for scan in tests), strict=True)
    rows = {
        name: ", ".join(f"{tissue.name.lower()} {value:.3f}" for tissue, value in zip(SCORED, row, strict=True))
        for name, row in zip(("Dice", "Sensitivity", "Specificity"), np.mean(tables, axis=0), strict=True)
    }
    rows["Bias of the RNFL"] = ", ".join(f"{bias:+.1f}" for bias in biases_um) + " µm"
    card = Card(
        name=f"ONH-Net ({training.output.resolve().name})",
        task=TASK,
        network={"architecture": ONH_NET, "width": width, "spacing_um": SPACING_UM},
        command=f"oct-studio train {TASK} --architecture {ONH_NET} --width {width} "
        f"--data DATA {training.length_flags(steps)} --device {device.type} -o MODEL",
        data=credits(
            {
                "simulated eyes": "Disc cubes of healthy and glaucomatous eyes in four devices' looks",
                **dict.fromkeys(_REAL, "One macular cube, model-labelled"),
            }
        ),
        terms=TERMS,
        learned_from_simulation=True,
        limits=_LIMITS,
        figures=[
            {"what": f"{name} on {len(_LOOKS)} other simulated disc cubes, one in each look", "value": value}
            for name, value in rows.items()
        ],
    )
    save_model(network, card, training.output)
    return card
