"""Label a whole scan with a trained network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from oct_studio.core import surfaces as surface_tools
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Scan
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.progress import Progress, quiet
from oct_studio.core.tissues import Tissue, top_of
from oct_studio_plugins.segment.decode import ordered_surfaces
from oct_studio_plugins.segment.network import LayerNet
from oct_studio_plugins.segment.prepare import normalise, resample, without_padding

_BATCH_PIXELS = {"cpu": 200_000, "cuda": 8_000_000, "mps": 2_000_000}
_MAX_GRID_PIXELS = 16_000_000
_TYPICAL_RETINA_UM = 295.0
_TYPICAL_WIDTH_UM = 6000.0
_CIRCLE_UM = 11_000.0
_ILM, _BRUCH = top_of(Tissue.RNFL), top_of(Tissue.CHOROID)


@dataclass(frozen=True)
class Traced:
    """One B-scan's result, in the scan's own pixels."""

    surfaces: np.ndarray
    confidence: np.ndarray
    gradable: np.ndarray


def label_scan(network: LayerNet, scan: Scan, progress: Progress = quiet) -> LabelSet:
    bscans, depth, _ = scan.shape
    axial_um = scan.geometry.axial_um or guess_axial_um(network, scan)
    labels = LabelSet.of(np.empty(scan.shape, np.uint8), Source.MODEL)
    groups: dict[tuple[tuple[int, int], bool], list[int]] = {}
    for bscan in range(bscans):
        groups.setdefault((_grid(network, scan, bscan, axial_um), bscan in scan.geometry.circles), []).append(
            bscan
        )
    budget, done = _BATCH_PIXELS[next(network.parameters()).device.type], 0
    for (grid, _), waiting in groups.items():
        while waiting:
            progress(done / bscans, f"B-scan {done + 1} of {bscans}")
            batch = waiting[: max(1, budget // (grid[0] * grid[1]))]
            try:
                results = _trace(network, scan, batch, grid)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
                budget //= 2
                continue
            for bscan, traced in zip(batch, results, strict=True):
                labels.volume[bscan] = surface_tools.fill(traced.surfaces, depth)
                labels.confidence[bscan], labels.gradable[bscan] = traced.confidence, traced.gradable
            del waiting[: len(batch)]
            done += len(batch)
    return labels


def guess_axial_um(network: LayerNet, scan: Scan) -> float:
    """A working scale for a scan that has none: the one at which its retina is of typical thickness.

    This only sets the size at which the network sees the picture. It is never used to measure.
    """
    bscans, depth, _ = scan.shape
    probes = sorted({bscans // 4, bscans // 2, 3 * bscans // 4})

    def probe(axial_um: float) -> tuple[float, float]:
        """How well the network reads the scan at this scale, and the scale that its retina then suggests."""
        found = [_trace(network, scan, [b], _grid(network, scan, b, axial_um))[0] for b in probes]
        surfaces = np.concatenate([traced.surfaces for traced in found], axis=1)
        layered = np.concatenate([traced.gradable for traced in found]) & (
            surfaces[_BRUCH] > surfaces[_BRUCH - 1]
        )
        if not layered.any():
            return 0.0, axial_um
        score = np.concatenate([traced.confidence for traced in found])[layered].sum()
        return float(score), _TYPICAL_RETINA_UM / float(
            np.median((surfaces[_BRUCH] - surfaces[_ILM])[layered])
        )

    usual = float(np.clip(2000 / depth, 0.5, 3.9))
    _, suggested = max(probe(usual * factor) for factor in (0.6, 1, 1.7))
    return float(np.clip(suggested, usual / 2, usual * 3))


def _grid(network: LayerNet, scan: Scan, bscan: int, axial_um: float) -> tuple[int, int]:
    """The size of a B-scan on the network's grid."""
    _, depth, ascans = scan.shape
    lateral_um = scan.geometry.lateral_um(bscan)
    usual_um = _CIRCLE_UM if bscan in scan.geometry.circles else _TYPICAL_WIDTH_UM
    depth_um, width_um = depth * axial_um, ascans * lateral_um if lateral_um else usual_um
    rows, columns = round(depth_um / network.design.axial_um), round(width_um / network.design.lateral_um)
    if rows * columns > _MAX_GRID_PIXELS:
        raise UserError(
            f"At this scale a B-scan is {width_um / 1000:.0f} x {depth_um / 1000:.0f} mm. Check the scale."
        )
    return max(rows, 8), max(columns, 8)


def _trace(network: LayerNet, scan: Scan, bscans: Sequence[int], grid: tuple[int, int]) -> list[Traced]:
    _, depth, ascans = scan.shape
    rows, columns = grid
    closed = bscans[0] in scan.geometry.circles
    stride = network.design.stride
    left = stride if closed else (-columns % stride) // 2
    right = left + -(columns + 2 * left) % stride
    images = np.stack([normalise(resample(without_padding(scan.grey(b)), rows, columns)) for b in bscans])
    images = np.pad(images, ((0, 0), (0, 0), (left, right)), "wrap" if closed else "symmetric")
    images = np.pad(images, ((0, 0), (0, -rows % stride), (0, 0)))
    with torch.inference_mode():
        batch = torch.from_numpy(images)[:, None].to(next(network.parameters()).device)
        logits, readable = network(batch.contiguous(memory_format=torch.channels_last))
        surfaces, confidence = ordered_surfaces(logits[:, :, :rows, left : left + columns])
        found = torch.cat(
            [surfaces * (depth / rows), confidence[:, None], readable[:, None, left : left + columns]], 1
        )
        native = torch.nn.functional.interpolate(found, size=ascans, mode="linear").cpu().numpy()
    return [Traced(one[:-2], one[-2], _gradable(one[:-2], one[-1], depth)) for one in native]


def _gradable(surfaces: np.ndarray, readable: np.ndarray, depth: int) -> np.ndarray:
    """The network finds readable tissue, and the picture's edges do not cut it."""
    has_tissue = surfaces[-1] > surfaces[_ILM]
    return (readable > 0) & has_tissue & (surfaces[_ILM] >= 1) & (surfaces[_BRUCH - 1] <= depth - 1)
