"""The paper's stages: each CNN by itself, and then the ensembler over the frozen three."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from oct_studio.core.exam import Scan
from oct_studio.core.labels import LabelSet
from oct_studio.core.progress import Progress, quiet, share_of
from oct_studio.core.tissues import Tissue
from oct_studio.learn.device import device_of
from oct_studio.learn.loop import BatchSize, fit
from oct_studio.simulate import TRUTH, make_eye, scan_eye
from oct_studio.simulate.looks import LookName
from oct_studio_plugins.segment.network import TISSUES
from oct_studio_plugins.segment.onh_net.network import OnhNet
from oct_studio_plugins.segment.onh_net.volumes import SPACING_UM, as_input, on_grid, to_grid

#: A volume on the network's grid, and its labels.
Cube = tuple[np.ndarray, np.ndarray]
WIDTH = 8
#: How many patches a step learns from, and their B-scans (as many as A-scans) and rows.
_BATCH, _GPU_BATCH = (2, 16, 96), (3, 32, 96)
_ENSEMBLER_SHARE = 0.06
#: From this share of a stage on, patches are twice as wide and batch norm is frozen. A small patch is mostly border,
#: and its statistics are not a cube's, so a network that has seen nothing else does worse on whole cubes.
_FINISH_FROM = 0.8
#: In A-scans of the grid.
_SWEPT_SIDE = 72


def simulated_scan(seed: int, look: LookName) -> Scan:
    """A disc cube. Even seeds are healthy, and odd ones have glaucoma."""
    return scan_eye(make_eye(seed, "glaucoma" if seed % 2 else "healthy"), "disc", look)


def as_cube(scan: Scan, device: torch.device, labels: LabelSet | None = None, enhanced: bool = True) -> Cube:
    volume = on_grid(scan, SPACING_UM, device, enhance=enhanced)
    return volume.pixels, volume.labels_of(labels or scan.label_sets[TRUTH])


def swept_cube(scan: Scan, labels: LabelSet, rng: np.random.Generator, enhanced: bool = True) -> Cube:
    """A cube with real tissue from one B-scan, which is swept round the middle of its disc, or else in an arc.

    No real cube of the disc may be trained on, so this is how ONH-Net sees real optic nerve heads.
    """
    grey = scan.grey(0) / 255
    if rng.random() < 0.5:  # A weaker signal, before the Enhancer lifts it.
        grey = 0.2 + 0.6 * grey + rng.normal(0, rng.uniform(0.02, 0.12), grey.shape)
    noisy = replace(scan, pixels=(255 * grey.clip(0, 1)).astype(np.uint8)[None])
    volume = to_grid(noisy, SPACING_UM, torch.device("cpu"), flatten=True, enhance=enhanced)
    image, tissues = volume.pixels[0], volume.labels_of(labels)[0]
    columns = image.shape[1]
    y, x = np.mgrid[:_SWEPT_SIDE, :_SWEPT_SIDE] - _SWEPT_SIDE / 2
    centre = labels.bmo[0, :, 0].mean() * columns / scan.shape[2]
    if np.isfinite(centre) and rng.random() < 0.75:
        along = centre + np.hypot(x, y * rng.uniform(0.8, 1.2)) * (1 if rng.random() * columns > centre else -1)
    else:
        along = rng.uniform(0.25, 0.75) * columns + x * rng.uniform(0.6, 1.1) + y * rng.normal(0, 0.3) + y**2 / 150
    picked = np.pad(range(columns), 2 * _SWEPT_SIDE, "reflect")[along.astype(int) + 2 * _SWEPT_SIDE]
    return image[:, picked].swapaxes(0, 1), tissues[:, picked].swapaxes(0, 1)


def jaccard_distance(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Averaged over the tissues, on the voxels that are labelled."""
    truth = functional.one_hot(labels.long(), TISSUES + 1)[..., 1:].flatten(0, -2).float()
    predicted = logits.movedim(1, -1).softmax(dim=-1).flatten(0, -2) * truth.sum(dim=1, keepdim=True)
    both = (predicted * truth).sum(dim=0)
    either = predicted.square().sum(dim=0) + truth.sum(dim=0) - both
    return 1 - ((both + 100) / (either + 100)).mean()


def _patch(cube: Cube, side: int, rows: int, rng: np.random.Generator) -> Cube:
    """A box near the retina, augmented with flips, tilt and gamma."""
    volume, labels = cube
    bscans, depth, ascans = volume.shape
    spread = 0.1 if rng.random() < 0.4 else 0.4
    b, a = ((n * rng.normal(0.5, spread) - side / 2 + np.arange(side)).astype(int) for n in (bscans, ascans))
    if len(labelled := np.flatnonzero(labels[:, ::8, ::8].any(axis=(1, 2)))) not in (0, bscans):
        b = rng.choice(labelled) - side // 2 + np.arange(side)
    b, a = (np.clip(i - min(i[0], 0) - max(i[-1] - n + 1, 0), 0, n - 1) for i, n in ((b, bscans), (a, ascans)))
    inside = np.isin(labels[b[side // 2]][:, a], range(Tissue.RNFL, Tissue.NOISE))
    middle = np.nonzero(inside)[0].mean() if inside.any() else depth / 2
    across = np.arange(side) - side / 2
    tilt = rng.normal(0, 0.4) * across[:, None, None] + rng.normal(0, 0.4) * across
    down = (np.arange(rows)[:, None] - rows / 2) * rng.uniform(0.9, 1.1)
    d = np.rint(middle + rng.normal(0, 45 if rng.random() < 0.2 else 10) + tilt + down).astype(int).clip(0, depth - 1)
    index = b[:: rng.choice((-1, 1)), None, None], d, a[:: rng.choice((-1, 1))]
    image = 255 * (volume[index] / 255) ** rng.lognormal(0, 0.12) * rng.lognormal(0, 0.08)
    image += rng.normal(0, rng.uniform(0, 10), image.shape)
    return (image.T, labels[index].T) if rng.random() < 0.5 else (image, labels[index])


def train_stage(
    network: torch.nn.Module,
    trained: torch.nn.Module,
    cubes: list[Cube],
    steps: int,
    progress: Progress = quiet,
    seed: int = 0,
    minutes: float | None = None,
    checkpoint: Path | None = None,
) -> None:
    """Train the part `trained` of a network."""
    device = device_of(network)
    count, side, rows = _GPU_BATCH if device.type == "cuda" else _BATCH
    batch = BatchSize(count)

    def loss_at(step: int, done: float) -> torch.Tensor:
        rng = np.random.default_rng([seed, step])
        is_finishing = done >= _FINISH_FROM
        chosen = rng.integers(len(cubes), size=batch.count)
        patches = (_patch(cubes[i], 2 * side if is_finishing else side, rows, rng) for i in chosen)
        images, labels = map(np.stack, zip(*patches, strict=True))
        logits = network.train(not is_finishing)(as_input(images, device))  # In bfloat16 on a CPU, this diverges.
        truth = torch.from_numpy(labels).to(device).long()
        entropy = functional.cross_entropy(logits, truth - 1, ignore_index=-1, reduction="none").mean()
        return jaccard_distance(logits, truth) + entropy

    rates = (8e-3, 8e-3) if trained is network else (1e-3, 1e-3)
    fit(trained, loss_at, steps, progress, checkpoint, rates, minutes, batch)
    network.eval()


def train_onh_net(
    width: int,
    cubes: list[Cube],
    steps: int,
    device: torch.device,
    progress: Progress,
    minutes: float | None = None,
    checkpoint: Path | None = None,
) -> OnhNet:
    """`steps` is for each of the three CNNs, and `minutes` for all stages."""
    torch.manual_seed(0)
    network = OnhNet(width, SPACING_UM, flatten=True).to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    stages = [(member, member, steps) for member in network.members]
    stages.append((network, network.ensembler, max(1, round(_ENSEMBLER_SHARE * steps))))
    for number, (whole, part, count) in enumerate(stages):
        own = checkpoint and checkpoint.with_stem(f"{checkpoint.stem}-{number}")
        train_stage(
            whole,
            part,
            cubes,
            count,
            share_of(progress, number, len(stages)),
            number,
            minutes and minutes / len(stages),
            own,
        )
    return network
