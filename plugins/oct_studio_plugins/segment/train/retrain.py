"""Train on a user's reviewed B-scans, and compare the new model with the old on patients that were held out."""

import hashlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Scan
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.patient import patient_key
from oct_studio.core.progress import Progress
from oct_studio.core.tissues import BOUNDARIES, NAMES
from oct_studio.learn import reviewed
from oct_studio.learn.cards import LOSSES, Card, own_data
from oct_studio.learn.device import choose_device, is_main_process
from oct_studio.learn.public_sets import credits
from oct_studio.learn.reviewed import ReviewedBscan
from oct_studio.learn.weights import load_network, save_model
from oct_studio.measure.structure import comparison
from oct_studio.plugin.contract import Training
from oct_studio.simulate import training_scan
from oct_studio_plugins.segment import specialists
from oct_studio_plugins.segment.inference import guess_axial_um, width_um
from oct_studio_plugins.segment.model import TASK, build, label_with
from oct_studio_plugins.segment.network import LayerNet
from oct_studio_plugins.segment.onh_net.network import ONH_NET, OnhNet
from oct_studio_plugins.segment.onh_net.volumes import SPACING_UM
from oct_studio_plugins.segment.parameters import TrainingOptions
from oct_studio_plugins.segment.specialists import Specialists, network_for
from oct_studio_plugins.segment.train import onh_net
from oct_studio_plugins.segment.train.examples import LabelledBscan, Pool, labelled, simulated
from oct_studio_plugins.segment.train.fine_tuning import fine_tune
from oct_studio_plugins.segment.train.layer_net import train_network

_MINUTES, _MINUTES_FROM_SCRATCH = 2.0, 30.0
_REHEARSED_EYES, _EYES_FROM_SCRATCH = 24, 400
_MOST_SCORED = 200
#: A scan, and the reviewed labels of some of its B-scans.
Check = tuple[Scan, dict[int, LabelSet]]


def retrain(training: Training, options: TrainingOptions, progress: Progress) -> Card:
    """An interrupted run on the same B-scans with the same settings goes on from its checkpoint."""
    device, is_3d = choose_device(training.device), options.architecture == ONH_NET
    old, old_card = load_network(TASK, training.model, build)
    if not options.from_scratch and (is_3d or isinstance(old, OnhNet)):
        raise UserError("ONH-Net cannot be fine-tuned. Train it with --from-scratch, or fine-tune a LayerNet.")
    if not (training.steps or training.minutes):
        training = replace(training, minutes=_MINUTES_FROM_SCRATCH if options.from_scratch else _MINUTES)
    old.to(device)
    cases = reviewed.cases(training.exams, progress)
    kept = reviewed.held_out({case.patient for case in cases})
    own = [case for case in cases if case.patient not in kept]
    checkpoint = _checkpoint(training, old_card, own)
    checks: list[Check] = [(case.scan, {0: case.labels}) for case in cases if case.patient in kept]
    if is_3d:
        new, design, checks = _onh_net(training, options.width or onh_net.WIDTH, kept, device, progress, checkpoint)
    else:
        new, design = _layer_net(training, options, old, own, device, progress, checkpoint)
    progress(1, "Comparing the models")
    card = _card(training, old_card, design, own, new)
    card = replace(card, figures=_comparison(old, new, checks, len(kept), len({case.patient for case in cases} - {""})))
    save_model(new, card, training.output)
    for path in training.output.glob("checkpoint-*.safetensors") if is_main_process() else ():
        path.unlink()
    return card


def _checkpoint(training: Training, start: Card, own: list[ReviewedBscan]) -> Path:
    """Its name is a hash of the settings and the data, so that only the same run resumes from it."""
    settings = replace(training, output=Path(), exams=[], rows=[], device="")
    digest = hashlib.sha256(repr((settings, start)).encode())
    for case in own:
        digest.update(case.scan.pixels.tobytes() + case.labels.volume.tobytes() + case.labels.gradable.tobytes())
    path = training.output / f"checkpoint-{digest.hexdigest()[:12]}.safetensors"
    if not any(training.output.glob(f"{path.stem}*")):
        (training.output / LOSSES).unlink(missing_ok=True)
    return path


def _example(case: ReviewedBscan, reader: LayerNet) -> LabelledBscan:
    axial_um = case.scan.geometry.axial_um or guess_axial_um(reader, case.scan)
    return labelled(case.scan.pixels[0], case.labels, 0, axial_um, width_um(case.scan, 0) / case.scan.shape[2])


def _layer_net(
    training: Training,
    options: TrainingOptions,
    old: Any,
    own: list[ReviewedBscan],
    device: torch.device,
    progress: Progress,
    checkpoint: Path,
) -> tuple[torch.nn.Module, dict[str, Any]]:
    starts = [network_for(old, case.scan) for case in own]
    start = (
        max(starts, key=starts.count) if not isinstance(old, OnhNet) else load_network(TASK, TASK, build)[0].to(device)
    )
    progress(0, "Preparing the B-scans")
    examples, steps = [_example(case, start) for case in own], training.most_steps(0)
    eyes = min(
        _EYES_FROM_SCRATCH if options.from_scratch else _REHEARSED_EYES,
        steps,
        round(60 * (training.minutes or 99)) + 1,
    )
    others = simulated(training_scan(seed, bscans=2) for seed in range(eyes))
    if options.from_scratch:
        pools = [Pool(3, examples), Pool(1, others)]
        network = train_network(lambda *_: pools, steps, device, progress, checkpoint, minutes=training.minutes)
        return network, asdict(network.design)
    start.to(memory_format=torch.channels_last)
    tuned = fine_tune(start, examples, others, steps, training.minutes, progress, checkpoint)
    model = Specialists.adding(old, tuned, list(dict.fromkeys(specialists.kind_of(case.scan) for case in own)))
    return model, {**asdict(tuned.design), "specialists": model.kinds}


def _onh_net(
    training: Training, width: int, kept: set[str], device: torch.device, progress: Progress, checkpoint: Path
) -> tuple[torch.nn.Module, dict[str, Any], list[Check]]:
    """It sees whole cubes, in which only the reviewed B-scans have labels."""
    cubes, checks = [], list[Check]()
    for exam in training.exams:
        for scan in exam.scans:
            sets = {b: labels.part(np.s_[b : b + 1]) for b, labels in reviewed.reviewed_sets(scan).items()}
            if sets and patient_key(exam.details.patient) in kept:
                checks.append((replace(scan, label_sets={}, enhanced=None), sets))
            elif sets:
                sparse = LabelSet.of(np.zeros(scan.shape, np.uint8), Source.NONE)
                # Each B-scan of the network's grid takes the nearest labels, if they lie within its own thickness.
                reach = int(SPACING_UM[0] / 2 / (scan.geometry.bscan_um or np.inf))
                for bscan, one in sets.items():
                    sparse.volume[max(bscan - reach, 0) : bscan + reach + 1] = one.volume * one.gradable[:, None]
                cubes.append(onh_net.as_cube(scan, device, sparse))
    network = onh_net.train_onh_net(
        width, cubes, training.most_steps(0), device, progress, training.minutes, checkpoint
    )
    return network, network.design, checks


def _card(
    training: Training, old: Card, design: dict[str, Any], own: list[ReviewedBscan], model: torch.nn.Module
) -> Card:
    patients, uncoded = len({case.patient for case in own} - {""}), sum(not case.patient for case in own)
    unknown = f" and, for {uncoded}, of unknown ones" if uncoded else ""
    yours = own_data("your scans", f"{len(own)} reviewed B-scans, of {patients} patients{unknown}")
    is_3d = isinstance(model, OnhNet)
    command = f"oct-studio train {TASK} EXAM... {training.length_flags(0)} -o MODEL"
    limits = ["B-scans that were accepted as the old model drew them favour that model in the comparison."]
    if uncoded:
        limits.append("Exams without a patient code were trained on, and may be of held-out patients.")
    card = replace(old, name=f"{'ONH-Net' if is_3d else 'LayerNet'} ({training.output.resolve().name})", network=design)
    if isinstance(model, Specialists):
        scope = f"What it learned last applies to scans of {specialists.describe(model.kinds[0])}."
        limits = [f"{scope} It labels other scans as {old.name} does.", *limits, *old.limits]
        limits = [
            line for n, line in enumerate(dict.fromkeys(limits)) if not (n and line.startswith("What it learned"))
        ]
        simulation = old.learned_from_simulation or any(case.simulated for case in own)
        data, command = [*old.data, yours], f"{command}, from {old.name}"
        return replace(card, command=command, data=data, limits=limits, learned_from_simulation=simulation)
    architecture = f" --architecture {ONH_NET} --width {design['width']}" if is_3d else ""
    return replace(
        card,
        command=f"{command} --from-scratch{architecture}",
        data=[yours, *credits({} if is_3d else {"simulated eyes": "B-scans with their true labels"})],
        terms="Your own terms.",
        limits=["It has seen no real scans but these.", *limits],
        learned_from_simulation=not is_3d or any(case.simulated for case in own),
    )


def _comparison(old: Any, new: Any, checks: list[Check], kept: int, patients: int) -> list[dict[str, Any]]:
    """A card's figures. Those that compare have the numbers `old` and `new`, and `better` says which way is up."""
    if not checks:
        why = f"it takes three or more patient codes, of which one in five is held out, and there are {patients}"
        return [{"what": "Old against new", "value": f"not measured, for too few patients: {why}"}]
    checks = checks[:: 1 + len(checks) // _MOST_SCORED]
    scaled = all(scan.geometry.axial_um for scan, _ in checks)
    columns: list[list[np.ndarray]] = [[], [], []]
    for scan, sets in checks:
        unit = scan.geometry.axial_um if scaled else 1
        columns[0] += [one.surfaces()[0] * unit for one in sets.values()]
        for answer, model in zip(columns[1:], (old, new), strict=True):
            labels = label_with(model.eval(), scan)
            answer += [labels.traced(bscan)[0] * unit for bscan in sets]
    truth, *answers = map(np.hstack, columns)
    rows = {}
    for surface, title in enumerate(BOUNDARIES.values()):
        errors = np.abs(np.array(answers, float)[:, surface] - truth[surface])
        errors = errors[:, np.isfinite(errors).all(axis=0)]
        if errors.size and not (surface and np.array_equal(truth[surface], truth[surface - 1], equal_nan=True)):
            rows[f"{title}, mean error in {'µm' if scaled else 'pixels'}"] = (
                errors.mean(axis=1).round(1).tolist(),
                "lower",
            )
    before, after = (comparison.of_surfaces(answer, truth) for answer in answers)
    for tissue in (tissue for tissue in before if tissue in after):
        rows[f"{NAMES[tissue]}, Dice"] = [round(scores[tissue].dice, 3) for scores in (before, after)], "higher"
    return [
        {"what": "Held out", "value": f"{len(columns[0])} B-scans of {kept} of the {patients} patients"},
        *(
            {"what": what, "value": f"{now:g}, from {then:g}", "old": then, "new": now, "better": better}
            for what, ((then, now), better) in rows.items()
        ),
    ]
