"""Cubes on ONH-Net's grid, and its labels back on the scan's."""

import numpy as np
import torch
from torch.nn import functional

from oct_studio.core import surfaces
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.labels import LabelSet
from oct_studio.core.progress import Progress, quiet
from oct_studio.learn.device import device_of, inferring
from oct_studio.plugin import registry
from oct_studio_plugins.segment.band import find_band
from oct_studio_plugins.segment.decode import ordered_surfaces
from oct_studio_plugins.segment.onh_net.network import STRIDE
from oct_studio_plugins.segment.preprocess import normalise, resample, without_padding

Spacing = tuple[float, float, float]
SPACING_UM = (60.0, 7.8, 60.0)
_MAX_BSCAN_UM = 130.0
_MAX_VOXELS = 40_000_000
#: The network sees this many B-scans at once, of which the outer ones are only context.
_SLAB, _CONTEXT = 32, 3


def on_grid(scan: Scan, spacing_um: Spacing, device: torch.device, enhanced: bool = True) -> np.ndarray:
    """The scan as the network sees it: resized and then, as in the paper, passed through the Enhancer."""
    bscan_um, axial_um, lateral_um = scan.geometry.spacing_um
    if not (bscan_um and axial_um and lateral_um) or bscan_um > _MAX_BSCAN_UM or scan.geometry.circles:
        raise UserError(f"ONH-Net needs a cube of known scale with B-scans at most {_MAX_BSCAN_UM:.0f} µm apart.")
    shape = np.rint(np.multiply(scan.shape, (bscan_um, axial_um, lateral_um)) / spacing_um).clip(8).astype(int)
    if shape.prod() > _MAX_VOXELS:
        raise UserError("At this scale the cube is too large for ONH-Net. Check the scale.")
    bscans, depth, ascans = shape.tolist()
    greys = (without_padding(scan.grey(b)[None], device) for b in range(scan.shape[0]))
    small = torch.cat([resample(grey, depth, ascans) for grey in greys])
    volume = resample(small.transpose(0, 1), bscans, ascans).transpose(0, 1).contiguous().cpu().numpy()
    if enhanced:
        result = registry.find("enhance").run(Exam([Scan.bare(volume)]), {"device": device.type}, quiet)
        volume = result.enhanced[0].pixels
    return volume


def labels_on_grid(labels: LabelSet, shape: tuple[int, ...]) -> np.ndarray:
    """The nearest labels, with ungradable A-scans unlabelled."""
    b, d, a = (((np.arange(n) + 0.5) * m / n).astype(int) for n, m in zip(shape, labels.volume.shape, strict=True))
    return labels.volume[np.ix_(b, d, a)] * labels.gradable[np.ix_(b, a)][:, None]


def as_input(volumes: np.ndarray, device: torch.device) -> torch.Tensor:
    """From `(n, bscan, depth, ascan)` of 0 to 255."""
    tensor = torch.from_numpy(np.ascontiguousarray(volumes, np.float32)).to(device)[:, None] / 64 - 1
    return tensor.contiguous(memory_format=torch.channels_last_3d)


def trace_cube(network: torch.nn.Module, volume: np.ndarray, progress: Progress = quiet) -> np.ndarray:
    """`(bscan, 8, ascan)`: the seven surfaces, in the volume's rows, and the confidence."""
    bscans, _, ascans = volume.shape
    kept, device = _SLAB - 2 * _CONTEXT, device_of(network)
    margins = (_CONTEXT, _CONTEXT + -bscans % (2 * kept)), (0, 0), (0, -ascans % STRIDE)
    padded, traces = np.pad(volume, margins, "edge"), []
    # Slabs go in pairs: on a CPU, torch convolves a batch of one at half the speed.
    for start in range(0, bscans, 2 * kept):
        progress(start / bscans, "ONH-Net")
        part = padded[start : start + kept + _SLAB]
        side_by_side = normalise(torch.from_numpy(part)).transpose(0, 1).flatten(1)
        starts, (height,) = find_band(side_by_side[None], SPACING_UM[1], STRIDE)
        first = int(starts[0, 0])
        part = part[:, first : first + height]
        rows = part.shape[1]
        part = np.pad(part, ((0, 0), (0, height - rows), (0, 0)), "edge")
        with inferring():
            logits = network(as_input(np.stack([part[:_SLAB], part[kept:]]), device))
            logits = logits[:, :, _CONTEXT:-_CONTEXT, :rows, :ascans].transpose(1, 2).flatten(0, 1)
            depths, confidence = ordered_surfaces(logits)
        traces.append(torch.cat([depths + first, confidence[:, None]], dim=1).cpu().numpy())
    return np.concatenate(traces)[:bscans]


def relabel(labels: LabelSet, traces: np.ndarray, rows: int) -> None:
    """Replace a label set's tissues and confidence with those of traces that were made at this many rows."""
    bscans, depth, ascans = labels.volume.shape
    native = functional.interpolate(torch.from_numpy(traces).transpose(0, 1)[None], (bscans, ascans), mode="bilinear")
    found = native[0].transpose(0, 1).numpy()
    labels.volume[:] = surfaces.fill(found[:, :-1] * (depth / rows), depth)
    labels.confidence[:] = found[:, -1]
    labels.gradable &= found[:, -2] > found[:, 0]
    for bscan in range(bscans):
        labels.touch(bscan)
