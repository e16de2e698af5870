"""Build the auto-encoder and the healthy reference from series of stable eyes."""

import numpy as np
import torch

from oct_studio.core.errors import UserError
from oct_studio.core.patient import patient_key
from oct_studio.core.progress import Progress, share_of
from oct_studio.learn import public_sets
from oct_studio.learn.cards import Card, own_data
from oct_studio.learn.device import choose_device, device_of
from oct_studio.learn.loop import fit
from oct_studio.learn.weights import save_model
from oct_studio.measure.anatomy.registration import read_at
from oct_studio.measure.anatomy.rigid import centres_mm
from oct_studio.measure.progression.aligning import assemble
from oct_studio.measure.progression.parts import split
from oct_studio.measure.progression.series import CELL_MM, Series
from oct_studio.measure.progression.stable_eye import StableEye, scatter_in
from oct_studio.measure.progression.structure import assess_layer
from oct_studio.measure.statistics.trends import ALPHA, MIN_VISITS, mean_known, slopes
from oct_studio.pipeline.series import CHANGE_MODEL, read_history
from oct_studio.pipeline.study import Study
from oct_studio.plugin.contract import Training
from oct_studio_plugins.change.cohort import group_of
from oct_studio_plugins.change.model import REFERENCE_SIDE, AutoEncoder
from oct_studio_plugins.change.regions import pair_differences

#: The paper's batch and learning rate.
_BATCH, _LEARNING_RATE = 50, 1e-3
_STEPS = 3000
#: A fifth percentile needs at least this many eyes. A slope needs this many years to be a rate of ageing.
_LEAST_HEALTHY, _LEAST_YEARS = 20, 1.0


def train(training: Training, progress: Progress) -> Card:
    if training.data:
        raise UserError("No public set has follow-up. Give series of stable eyes, such as oct-studio simulate writes.")
    if training.model:
        raise UserError("The change model is always built anew: it takes no --model.")
    device = choose_device(training.device)
    stable, healthy, unused = _read(training, share_of(progress, 0, 2))
    stacks = {series: split(series.stack) for series in stable}
    rates = {series: slopes(series.years, stacks[series].stack, 3) for series in healthy}
    ageing_um = -float(np.nanmean([mean_known(rate[series.annulus]) for series, rate in rates.items()]))
    # Simulated noise says nothing of a device's.
    real = [(series.years, stacks[series]) for series in stable if not series.baseline.details.simulated]
    site_sd_um = scatter_in(real) if sum(len(years) > 2 for years, _ in real) >= _LEAST_HEALTHY else {}
    shape = {"healthy": len(healthy), "ageing_um": round(ageing_um, 3)} | (
        {"site_sd_um": site_sd_um} if site_sd_um else {}
    )
    torch.manual_seed(0)
    network = AutoEncoder(len(healthy), round(ageing_um, 3))
    reference = torch.from_numpy(np.array([_about_disc(series, rate) for series, rate in rates.items()]))
    network.healthy_slopes[:], network.healthy_measured[:] = reference.nan_to_num(), reference.isfinite()

    checking = set(list(dict.fromkeys(patient_key(series.baseline.details.patient) for series in stable))[::5])
    pairs: dict[bool, list[np.ndarray]] = {False: [], True: []}
    for series, parts in stacks.items():
        pairs[patient_key(series.baseline.details.patient) in checking].extend(pair_differences(parts.stack)[0])
    before, after = _fit(network.to(device), pairs[False], pairs[True], training, share_of(progress, 1, 2))
    usual = StableEye(max(ageing_um, StableEye().rnfl_ageing_um), site_sd_um=site_sd_um)
    alarms = sum(any(one.p_value < ALPHA for one in assess_layer(series, usual).evidence) for series in healthy)
    figures = {
        "RMS difference and error in people that it did not learn from, µm": f"{before:.2f}, {after:.2f}",
        "Healthy eyes' mean loss around the disc, µm a year": f"{ageing_um:.2f}",
        "Healthy eyes that are called progressing": f"{alarms} of {len(healthy)}",
        "Eyes not used, as too short or not RNFL maps of the disc": str(unused),
    }
    card = _card(training, stable, healthy, shape, figures)
    save_model(network, card, training.output)
    return card


def _read(training: Training, progress: Progress) -> tuple[list[Series], list[Series], int]:
    """All stable eyes; those of them that make the reference; and how many others there were."""
    study = training.exams if isinstance(training.exams, Study) else Study.of_exams(training.exams)
    eyes, stable, healthy = study.eyes(), [], []
    for number, eye in enumerate(eyes):
        if eye.problems:
            raise UserError(eye.problems[0])
        if not (eye.patient and eye.eye):
            raise UserError(f"{eye.first.name}: Its patient and eye must be known.")
        if (group := group_of(eye)) not in ("", "healthy", "stable"):
            raise UserError(f"{eye.first.name} is in the group {group}. The groups are healthy and stable.")
        history = read_history(eye, layer="rnfl", progress=share_of(progress, number, len(eyes)))
        if history.problems or not history.scans:
            raise UserError([*history.problems, f"{eye.patient} has no scan."][0])
        series = assemble(history.scans, history.record)
        if len(series.used) > 1 and series.baseline.kind == "rnfl" and series.polar:
            stable.append(series)
            if group != "stable" and len(series.used) >= MIN_VISITS and series.years[-1] >= _LEAST_YEARS:
                healthy.append(series)
    if len(healthy) < _LEAST_HEALTHY:
        raise UserError(
            f"It takes {_LEAST_HEALTHY} healthy eyes with {MIN_VISITS} RNFL maps of the disc over a year or more, "
            f"and there are {len(healthy)}."
        )
    return stable, healthy, len(eyes) - len(stable)


def _about_disc(series: Series, cells: np.ndarray) -> np.ndarray:
    points = centres_mm((REFERENCE_SIDE, REFERENCE_SIDE), CELL_MM) * (
        -1 if series.baseline.details.eye == "OS" else 1,
        1,
    )
    return read_at(cells, points + series.disc_mm, CELL_MM)


def _patches(differences: list[np.ndarray], count: int, network: AutoEncoder, rng: np.random.Generator) -> torch.Tensor:
    side = network.patch
    patches = np.full((count, side, side), np.nan, np.float32)
    for patch, number in zip(patches, rng.integers(len(differences), size=count), strict=True):
        whole = differences[number][:, :: rng.choice((-1, 1))]
        top, left = (rng.integers(max(length - side, 0) + 1) for length in whole.shape)
        patch[: len(whole), : whole.shape[1]] = whole[top : top + side, left : left + side]
    return torch.from_numpy(patches).to(device_of(network))


def _fit(
    network: AutoEncoder, learning: list[np.ndarray], checking: list[np.ndarray], training: Training, progress: Progress
) -> tuple[float, float]:
    """Lessen the squared error. Returns the RMS of the checked input and its error."""

    def loss_on(patches: torch.Tensor) -> torch.Tensor:
        return (network(patches.nan_to_num()) - patches)[patches.isfinite()].square().mean()

    def loss_at(step: int, done: float) -> torch.Tensor:
        return loss_on(_patches(learning, _BATCH, network, rng))

    rng = np.random.default_rng(0)
    checked, steps = _patches(checking, 1000, network, rng), training.most_steps(_STEPS)
    fit(network, loss_at, steps, progress, learning_rates=(_LEARNING_RATE, _LEARNING_RATE), minutes=training.minutes)
    return float(checked.square().nanmean().sqrt()), loss_on(checked).item() ** 0.5


def _card(
    training: Training, stable: list[Series], healthy: list[Series], shape: dict, figures: dict[str, str]
) -> Card:
    simulated = [series.baseline.details.simulated for series in stable]
    use = f"{len(stable)} stable series for the auto-encoder, of which {len(healthy)} are the healthy reference"
    years = np.median([series.years[-1] for series in healthy])
    return Card(
        name="Change auto-encoder" + ("" if all(simulated) else f" ({training.output.name})"),
        task=CHANGE_MODEL,
        network=shape,
        command=f"oct-studio train change SERIES {training.length_flags(_STEPS)} -o MODEL",
        data=([] if all(simulated) else [own_data("your eyes", use)])
        + (public_sets.credits({"simulated eyes": use}) if any(simulated) else []),
        terms="As the code."
        if all(simulated)
        else "It holds each healthy eye's map of slopes: share it as you would those.",
        learned_from_simulation=any(simulated),
        limits=[
            f"The healthy slopes are of {years:.1f} years of follow-up. Over less, slopes spread more.",
            "They cover the RNFL within 2.9 mm of the disc, and no other layer.",
            "It gives the region and the healthy limits. The verdict takes only faster ageing and real eyes' scatter.",
        ],
        figures=[{"what": what, "value": value} for what, value in figures.items()],
    )
