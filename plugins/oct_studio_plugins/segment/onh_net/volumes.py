"""Cubes on ONH-Net's grid, and its labels back on the scan's."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from oct_studio.core import surfaces
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.labels import LabelSet
from oct_studio.core.progress import Progress, quiet
from oct_studio.core.tissues import Tissue
from oct_studio.learn.device import device_of, inferring
from oct_studio.plugin import registry
from oct_studio_plugins.segment.band import cut_band, find_band
from oct_studio_plugins.segment.decode import ordered_surfaces
from oct_studio_plugins.segment.onh_net.network import STRIDE
from oct_studio_plugins.segment.postprocess import MIN_CONFIDENCE, hide_choroid_floor
from oct_studio_plugins.segment.preprocess import normalise, resample, without_padding
from oct_studio_plugins.segment.tracing import CHOROID_FLOOR, CONFIDENCE, ILM, LAMINA_FLOOR

Spacing = tuple[float, float, float]
SPACING_UM = (60.0, 7.8, 60.0)
_MAX_BSCAN_UM = 130.0
_MAX_VOXELS = 40_000_000
#: The network sees this many B-scans at once, of which the outer ones are only context.
_SLAB, _CONTEXT = 32, 3
#: A flattened volume reaches this far above and below the middle of the retina.
_ABOVE_UM, _BELOW_UM = 620, 1000
#: The greys of its background and of its brightest tissue. The Enhancer's result depends on both.
_BLACK, _WHITE = 35, 235


@dataclass(frozen=True)
class GridVolume:
    """A scan as ONH-Net sees it.

    Attributes:
        pixels: uint8 `(bscan, depth, ascan)` on the network's grid.
        starts: For each A-scan of the scan, `(bscan, ascan)`, the scan's row at which the grid begins.
        row_step: The scan's rows for each of the grid's.
    """

    pixels: np.ndarray
    starts: np.ndarray
    row_step: float

    def labels_of(self, labels: LabelSet) -> np.ndarray:
        """The scan's nearest labels on the grid, with ungradable A-scans unlabelled."""
        (bscans, depth, ascans), shape = labels.volume.shape, self.pixels.shape
        b, a = (((np.arange(n) + 0.5) * m / n).astype(int) for n, m in ((shape[0], bscans), (shape[2], ascans)))
        rows = self.starts[np.ix_(b, a)][:, None] + (np.arange(shape[1])[:, None] + 0.5) * self.row_step
        nearest = labels.volume[b[:, None, None], rows.astype(int).clip(0, depth - 1), a]
        return nearest * labels.gradable[np.ix_(b, a)][:, None]


def _middle_of_retina(images: torch.Tensor) -> np.ndarray:
    """The rows `(bscan, ascan)` of a quadric surface through the bright tissue of a normalised volume."""
    blocks = functional.avg_pool2d(images, (1, 4), ceil_mode=True).cpu().numpy()
    weights = np.where(blocks > 0.4 * blocks.max(axis=1, keepdims=True), blocks, 0).astype(float) ** 2
    totals = weights.sum(axis=1) + 1e-9

    def terms(bscans: int, ascans: int) -> np.ndarray:
        y, x = np.meshgrid(*((np.arange(n) + 0.5) / n - 0.5 for n in (bscans, ascans)), indexing="ij")
        return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)

    middles, roots = np.arange(blocks.shape[1]) @ weights / totals, np.sqrt(totals)
    fitted = np.linalg.lstsq((terms(*totals.shape) * roots[..., None]).reshape(-1, 6), (middles * roots).ravel())[0]
    return terms(len(images), images.shape[2]) @ fitted


def to_grid(scan: Scan, spacing_um: Spacing, device: torch.device, flatten: bool, enhance: bool) -> GridVolume:
    """Resample any B-scans of known spacing. See `on_grid`."""
    (bscans, depth, ascans), (bscan_um, axial_um, lateral_um) = scan.shape, scan.geometry.spacing_um
    assert axial_um and lateral_um
    extent_um = np.multiply(scan.shape, (bscan_um or 0, axial_um, lateral_um))
    shape = np.rint(extent_um / spacing_um).clip((min(bscans, 8), 8, 8)).astype(int)
    if shape.prod() > _MAX_VOXELS:
        raise UserError("At this scale the cube is too large for ONH-Net. Check the scale.")
    count, rows, columns = shape.tolist()
    # Flattening comes before the last resampling, which would blur a tilted retina.
    fine = min(ascans, 3 * columns) if flatten else columns
    greys = torch.cat([resample(without_padding(scan.grey(b)[None], device), rows, fine) for b in range(bscans)])
    starts = np.zeros((bscans, ascans), np.float32)
    if flatten:
        images = normalise(greys)
        first = torch.from_numpy(_middle_of_retina(images) - _ABOVE_UM / spacing_um[1]).float()
        bands = cut_band(images, first.to(device), round((_ABOVE_UM + _BELOW_UM) / spacing_um[1]))
        greys = resample((_BLACK + (_WHITE - _BLACK) * bands).clamp(0, 255).round().byte(), bands.shape[1], columns)
        starts = functional.interpolate(first[None], ascans, mode="linear")[0].numpy() * (depth / rows)
    pixels = resample(greys.transpose(0, 1), count, columns).transpose(0, 1).contiguous().cpu().numpy()
    if enhance:
        result = registry.find("enhance").run(Exam([Scan.bare(pixels)]), {"device": device.type}, quiet)
        pixels = result.enhanced[0].pixels
    return GridVolume(pixels, starts, depth / rows)


def on_grid(
    scan: Scan, spacing_um: Spacing, device: torch.device, flatten: bool = True, enhance: bool = True
) -> GridVolume:
    """A dense cube as the network sees it. Any other scan is refused.

    Args:
        scan: A raster of known scale.
        spacing_um: The grid's, in axis order.
        device: Where the work is done.
        flatten: Whether to level the retina and normalise the brightness, so that tilt and black level do not matter.
        enhance: Whether to pass it through the Enhancer, as the paper does.
    """
    bscan_um, axial_um, lateral_um = scan.geometry.spacing_um
    if not (bscan_um and axial_um and lateral_um) or bscan_um > _MAX_BSCAN_UM or scan.geometry.circles:
        raise UserError(f"ONH-Net needs a cube of known scale with B-scans at most {_MAX_BSCAN_UM:.0f} µm apart.")
    return to_grid(scan, spacing_um, device, flatten, enhance)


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
            depths, confidence, _ = ordered_surfaces(logits)
        traces.append(torch.cat([depths + first, confidence[:, None]], dim=1).cpu().numpy())
    return np.concatenate(traces)[:bscans]


def scan_traces(traces: np.ndarray, volume: GridVolume) -> np.ndarray:
    """The result of `trace_cube` at the scan's own A-scans, and in its rows."""
    grid = torch.from_numpy(traces).transpose(0, 1)[None]
    native = functional.interpolate(grid, volume.starts.shape, mode="bilinear")[0].transpose(0, 1).numpy()
    native[:, :CONFIDENCE] = native[:, :CONFIDENCE] * volume.row_step + volume.starts[:, None]
    return native


def relabel(labels: LabelSet, traces: np.ndarray, axial_um: float) -> None:
    """Replace the default model's tissues with those of `scan_traces`, and flag where the two disagree.

    An A-scan's confidence is at most the share of its retina on which they agree. Under `MIN_CONFIDENCE` it is
    ungradable.
    """
    floor_unknown = np.isnan(labels.surfaces()[:, CHOROID_FLOOR])
    for bscan, trace in enumerate(traces):
        other, own = labels.volume[bscan], surfaces.fill(trace[:CONFIDENCE], labels.volume.shape[1])
        retina = ((own >= Tissue.RNFL) & (own <= Tissue.RPE)) | ((other >= Tissue.RNFL) & (other <= Tissue.RPE))
        agreed, either = (
            ndimage.uniform_filter1d(mask.sum(axis=0) * 1.0, 5) for mask in (retina & (own == other), retina)
        )
        agreement = agreed / np.maximum(either, 1)
        # In the cup, neither knows the floor of the prelamina well, and the RNFL has no thickness anyway.
        layered = (own == Tissue.RPE).any(axis=0) | (other == Tissue.RPE).any(axis=0)
        labels.confidence[bscan] = np.minimum(trace[CONFIDENCE], agreement)
        labels.gradable[bscan] &= (trace[LAMINA_FLOOR] > trace[ILM]) & ((agreement >= MIN_CONFIDENCE) | ~layered)
        hide_choroid_floor(own, trace, floor_unknown[bscan], axial_um)
        labels.volume[bscan] = own
        labels.touch(bscan)
