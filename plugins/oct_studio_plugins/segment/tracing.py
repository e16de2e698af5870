"""Run the network on B-scans, and read surfaces off its answer."""

from dataclasses import dataclass

import numpy as np
import torch

from oct_studio.core.errors import UserError
from oct_studio.core.tissues import SURFACES
from oct_studio.learn.device import device_of
from oct_studio_plugins.segment.decode import ordered_surfaces
from oct_studio_plugins.segment.network import Design, LayerNet
from oct_studio_plugins.segment.prepare import BLOCK, normalise, resample, tissue_rows, without_padding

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


def trace(network: LayerNet, greys: list[np.ndarray], grid: Grid, both_ways: bool = False) -> np.ndarray:
    """Trace uint8 B-scans. `both_ways` averages the network's answer with that for the mirror image."""
    images = np.stack([normalise(resample(without_padding(grey), grid.rows, grid.columns)) for grey in greys])
    stride = network.design.stride
    first, height = tissue_rows(images, network.design.axial_um, stride)
    images = images[:, first : first + height]
    rows = images.shape[1]
    left = (stride if grid.closed else 0) + (-grid.columns % stride) // 2
    right = left + -(grid.columns + 2 * left) % stride
    images = np.pad(images, ((0, 0), (0, 0), (left, right)), "wrap" if grid.closed else "symmetric")
    images = np.pad(images, ((0, 0), (0, height - rows), (0, 0)))
    with torch.inference_mode():
        batch = torch.from_numpy(images)[:, None].to(device_of(network))
        logits, flags = network(batch.contiguous(memory_format=torch.channels_last))
        if both_ways:
            mirrored = network(batch.flip(-1).contiguous(memory_format=torch.channels_last))
            logits, flags = (logits + mirrored[0].flip(-1)) / 2, (flags + mirrored[1].flip(-1)) / 2
        inside = slice(left, left + grid.columns)
        surfaces, confidence = ordered_surfaces(logits[:, :, :rows, inside])
        surfaces = (surfaces + first) * (len(greys[0]) / grid.rows)
        return torch.cat([surfaces, confidence[:, None], flags[..., inside]], dim=1).cpu().numpy()
