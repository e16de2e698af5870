"""Run the network on B-scans, and read surfaces off its answer."""

from dataclasses import dataclass

import numpy as np
import torch

from oct_studio.core.errors import UserError
from oct_studio.core.tissues import SURFACES
from oct_studio.learn.device import device_of
from oct_studio_plugins.segment.band import BLOCK, cut_band, find_band
from oct_studio_plugins.segment.decode import ordered_surfaces
from oct_studio_plugins.segment.network import Design, LayerNet
from oct_studio_plugins.segment.preprocess import normalise, resample, without_padding

#: The channels of a trace `(bscan, channel, column)`. The first seven are surfaces, in the scan's own rows.
CONFIDENCE, READABLE, MEMBRANE = range(len(SURFACES), len(SURFACES) + 3)

_MAX_GRID_PIXELS = 16_000_000
#: The network has learned A-scans up to this much further apart than its grid's, so these stay as they are.
_SPARSEST = 1.52


@dataclass(frozen=True)
class Grid:
    """The size at which the network sees a B-scan. A `closed` one is a circle."""

    rows: int
    columns: int
    closed: bool

    @classmethod
    def of(cls, design: Design, depth_um: float, width_um: float, ascans: int, closed: bool) -> "Grid":
        rows, columns = round(depth_um / design.axial_um), round(width_um / design.lateral_um)
        if rows * columns > _MAX_GRID_PIXELS:
            size = f"{width_um / 1000:.0f} x {depth_um / 1000:.0f} mm"
            raise UserError(f"At this scale a B-scan would be {size}. Check the scale.")
        if ascans < columns:
            columns = max(ascans, round(columns / _SPARSEST))
        return cls(max(rows, BLOCK), max(columns, BLOCK), closed)


def trace(network: LayerNet, greys: np.ndarray, grid: Grid, mirrored: bool, both_ways: bool) -> np.ndarray:
    """Trace uint8 B-scans `(n, depth, ascan)`, which the network may be shown `mirrored`, or `both_ways` round."""
    design, device = network.design, device_of(network)
    with torch.inference_mode():
        pixels = without_padding(greys, device)
        images = normalise(resample(pixels.flip(-1) if mirrored else pixels, grid.rows, grid.columns))
        first, heights = find_band(images, design.axial_um, design.stride, may_bend=not grid.closed)
        starts, traces = torch.from_numpy(first).to(device), images.new_empty(len(greys), MEMBRANE + 1, grid.columns)
        # Each is seen at its own height, so that its labels do not rest on its batch, which differs between devices.
        for height in set(heights.tolist()):
            alike = torch.from_numpy(np.flatnonzero(heights == height)).to(device)
            traces[alike] = _read(network, cut_band(images[alike], starts[alike], height), grid, both_ways)
        traces[:, :CONFIDENCE] = (traces[:, :CONFIDENCE] + starts[:, None]) * (greys.shape[1] / grid.rows)
        return (traces.flip(-1) if mirrored else traces).cpu().numpy()


def _read(network: LayerNet, bands: torch.Tensor, grid: Grid, both_ways: bool) -> torch.Tensor:
    """Traces in the bands' own rows."""
    stride = network.design.stride
    left = (stride if grid.closed else 0) + (-grid.columns % stride) // 2
    right = left + -(grid.columns + 2 * left) % stride
    columns = torch.from_numpy(np.pad(range(grid.columns), (left, right), "wrap" if grid.closed else "symmetric"))
    batch = bands[:, None, :, columns.to(bands.device)]
    logits, flags = network(batch.contiguous(memory_format=torch.channels_last))
    if both_ways:
        other = network(batch.flip(-1).contiguous(memory_format=torch.channels_last))
        logits, flags = (logits + other[0].flip(-1)) / 2, (flags + other[1].flip(-1)) / 2
    inside = slice(left, left + grid.columns)
    surfaces, confidence = ordered_surfaces(logits[:, :, : grid.rows, inside])
    return torch.cat([surfaces, confidence[:, None], flags[..., inside]], dim=1)
