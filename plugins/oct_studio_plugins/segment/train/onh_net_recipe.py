"""How the shipped ONH-Net is made: from simulated disc cubes, and real cubes that the default model labels."""

import math
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import torch

from oct_studio.core import surfaces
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
from oct_studio_plugins.segment.inference import guess_axial_um, label_scan
from oct_studio_plugins.segment.model import TASK, load_model
from oct_studio_plugins.segment.network import LayerNet
from oct_studio_plugins.segment.onh_net.network import ONH_NET
from oct_studio_plugins.segment.onh_net.volumes import SPACING_UM, on_grid, scan_traces, trace_cube
from oct_studio_plugins.segment.tracing import CONFIDENCE
from oct_studio_plugins.segment.train import public_data
from oct_studio_plugins.segment.train.evaluate import SCORED, overlap
from oct_studio_plugins.segment.train.onh_net import WIDTH, Cube, as_cube, simulated_scan, swept_cube, train_onh_net

STEPS = 1800
_STEPS_PER_EYE, _MOST_EYES = 60, 24
#: How often the simulated cubes, and each real one, are drawn, as shares of the swept ones.
_SIMULATED_SHARE, _REAL_SHARE = 0.45, 0.06
#: Eyes from this seed on are never trained on.
TEST_SEEDS = 10_000
_LOOKS = get_args(LookName)
_REAL = {"cube_spectralis": Facts(3.872, 11.182, 30), "cube_rtvue": Facts(3.1, 15, 45)}
_LIMITS = [
    "It is a narrow copy of the paper's network, and is less accurate than the default model.",
    "It has seen real optic nerve heads only as single B-scans, labelled by the default model and swept into cubes.",
    "It was checked on only one real disc cube, and there against the default model, not people's labels.",
    "It needs a dense cube of known scale. Gradability and Bruch's membrane opening come from the default model.",
]


def scores(network: torch.nn.Module, scan: Scan, enhanced: bool = True) -> tuple[np.ndarray, float]:
    """On a simulated cube: Dice, sensitivity and specificity `(3, tissue)`, and the RNFL's bias in µm off the disc."""
    volume, truth = on_grid(scan, SPACING_UM, device_of(network), enhance=enhanced), scan.label_sets[TRUTH]
    traces = scan_traces(trace_cube(network, volume.pixels), volume)
    labels = LabelSet.of(surfaces.fill(traces[:, :CONFIDENCE], scan.shape[1]), Source.MODEL)
    errors_um = thickness(scan, labels, Tissue.RNFL) - thickness(scan, truth, Tissue.RNFL)
    return overlap(labels.volume, truth.volume), float(np.nanmean(errors_um[truth.thickness_px(Tissue.GCC) > 0]))


def _simulated_cube(seed: int) -> Cube:
    return as_cube(simulated_scan(seed, _LOOKS[seed // 2 % len(_LOOKS)]), torch.device("cpu"))


def _real_cubes(data: Path, teacher: LayerNet) -> list[Cube]:
    scans = (complete(reading.read(data / name, facts)[0], facts).scans[0] for name, facts in _REAL.items())
    return [as_cube(scan, device_of(teacher), label_scan(teacher, scan)) for scan in scans]


def _swept_cubes(data: Path, teacher: LayerNet, most: int) -> list[Cube]:
    radials = [scan for scan, _, _ in public_data.peripapillary_scans(data / "peripapillary" / "train")]
    scans, rng, cubes = [*radials, *public_data.wide_lines(data)], np.random.default_rng(0), []
    for index in rng.permutation(len(scans))[:most]:
        scan = scans[index]
        axial_um = scan.geometry.axial_um or guess_axial_um(teacher, scan)
        scan = replace(scan, geometry=replace(scan.geometry, axial_um=axial_um))
        labels = label_scan(teacher, scan)
        cubes += [swept_cube(scan, labels, rng) for _ in range(2 if index < len(radials) else 1)]
    return cubes


def train(training: Training, width: int, data: Path, progress: Progress) -> Card:
    device, steps, width = choose_device(training.device), training.most_steps(STEPS), width or WIDTH
    teacher, teacher_card = load_model(training.model or TASK, device)
    if not isinstance(teacher, LayerNet):
        raise UserError("ONH-Net is trained from scratch. Its --model is the LayerNet that labels the real scans.")
    eyes = min(1 + (training.steps or STEPS) // _STEPS_PER_EYE, _MOST_EYES)
    swept = _swept_cubes(data, teacher, training.steps or STEPS)
    cubes = swept + make_all(_simulated_cube, range(eyes)) * math.ceil(_SIMULATED_SHARE * len(swept) / eyes)
    cubes += _real_cubes(data, teacher) * math.ceil(_REAL_SHARE * len(swept))
    checkpoint = training.output / f"checkpoint-{width}-{steps}.safetensors"
    network = train_onh_net(width, cubes, steps, device, progress, training.minutes, checkpoint)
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
        network=network.design,
        command=f"oct-studio train {TASK} --architecture {ONH_NET} --width {width} "
        f"--data DATA {training.length_flags(steps)} --device {device.type} -o MODEL --model TEACHER, "
        f"which was {teacher_card.name}",
        data=credits(
            {
                "simulated eyes": "Disc cubes of healthy and glaucomatous eyes in four devices' looks",
                **dict.fromkeys(_REAL, "One macular cube, model-labelled"),
                "peripapillary/train": "74 Topcon radial scans, model-labelled and swept into cubes",
                "unlabelled/wide_lines": "Line scans of 120 people, model-labelled and swept into cubes",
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
    for path in training.output.glob("checkpoint-*.safetensors"):
        path.unlink(missing_ok=True)
    return card
