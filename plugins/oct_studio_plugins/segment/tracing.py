"""Run the network on B-scans, and read surfaces off its answer."""

from dataclasses import dataclass

import numpy as np
import torch

from oct_studio.core.errors import UserError
from oct_studio.core.tissues import SURFACES, top_of
from oct_studio.learn.device import device_of
from oct_studio_plugins.segment.band import BLOCK, Curve, cut_band, find_band
from oct_studio_plugins.segment.decode import ordered_surfaces
from oct_studio_plugins.segment.network import Design, LayerNet
from oct_studio_plugins.segment.preprocess import normalise, resample, without_padding

#: The channels of a trace `(bscan, channel, column)`. The first seven are surfaces, in the scan's own rows.
ILM, RNFL_FLOOR, IPL_FLOOR, RPE_TOP, BRUCH, CHOROID_FLOOR, LAMINA_FLOOR = map(top_of, SURFACES)
#: Then the decoder's confidence and doubt; the logits that the A-scan is readable, and that it crosses Bruch's
#: membrane; and the brightness about the choroid's floor, from 0 for the background to 1 for the brightest tissue.
CONFIDENCE, DOUBT, READABLE, MEMBRANE, FLOOR_SIGNAL = range(len(SURFACES), len(SURFACES) + 5)

_MAX_GRID_PIXELS = 16_000_000
#: Rows of the grid above and below the choroid's floor, over which its brightness is taken.
_ABOUT_FLOOR = range(-12, 13, 3)


@dataclass(frozen=True)
class NetworkGrid:
    """The size at which the network sees a B-scan. A `closed` one is a circle."""

    rows: int
    columns: int
    closed: bool

    @classmethod
    def of(cls, design: Design, depth_um: float, width_um: float, ascans: int, closed: bool) -> "NetworkGrid":
        rows, columns = round(depth_um / design.axial_um), round(width_um / design.lateral_um)
        if rows * columns > _MAX_GRID_PIXELS:
            size = f"{width_um / 1000:.0f} x {depth_um / 1000:.0f} mm"
            raise UserError(f"At this scale a B-scan would be {size}. Check the scale.")
        if ascans < columns:
            columns = max(ascans, round(width_um / design.coarsest_lateral_um))
        return cls(max(rows, BLOCK), max(columns, BLOCK), closed)


def trace(network: LayerNet, greys: np.ndarray, grid: NetworkGrid, mirrored: np.ndarray, both_ways: bool) -> np.ndarray:
    """Trace B-scans.

    Args:
        network: On the device that is to do the work.
        greys: uint8 `(n, depth, ascan)`.
        grid: The size at which the network sees them.
        mirrored: `(n,)`: which of them it sees mirrored. Their traces are mirrored back.
        both_ways: Whether it also sees each the other way round, and the two answers are averaged.

    Returns:
        `(n, channel, column)`, with the channels that this module names.
    """
    design, device = network.design, device_of(network)
    with torch.inference_mode():
        pixels = without_padding(np.where(mirrored[:, None, None], greys[..., ::-1], greys), device)
        images = normalise(resample(pixels, grid.rows, grid.columns))
        curve: Curve = "circle" if grid.closed else "line"
        first, heights = find_band(images, design.axial_um, design.stride, curve, design.knows_picture_edges)
        starts = torch.from_numpy(first).to(device)
        traces = images.new_empty(len(greys), FLOOR_SIGNAL + 1, grid.columns)
        # Each is seen at its own height, so that its labels do not depend on its batch, which differs between devices.
        for height in set(heights.tolist()):
            alike = torch.from_numpy(np.flatnonzero(heights == height)).to(device)
            traces[alike, :FLOOR_SIGNAL] = _read(network, images[alike], starts[alike], height, grid, both_ways)
        traces[:, FLOOR_SIGNAL] = _floor_signal(images, traces[:, CHOROID_FLOOR])
        traces[:, :CONFIDENCE] *= greys.shape[1] / grid.rows
        as_seen = traces.cpu().numpy()
    return np.where(mirrored[:, None, None], as_seen[..., ::-1], as_seen)


def _floor_signal(images: torch.Tensor, floor: torch.Tensor) -> torch.Tensor:
    rows = floor[:, None].long() + torch.tensor(_ABOUT_FLOOR, device=floor.device)[:, None]
    signal = images.gather(1, rows.clamp(0, images.shape[1] - 1)) * (rows < images.shape[1])
    # The darkest rows of a B-scan hold only background, whose mean is above 0 where there is noise.
    background = images[:, ::4].mean(dim=2).amin(dim=1, keepdim=True).clamp(min=0)
    return signal.mean(dim=1) - background


def _read(
    network: LayerNet, images: torch.Tensor, starts: torch.Tensor, height: int, grid: NetworkGrid, both_ways: bool
) -> torch.Tensor:
    """Surfaces in the grid's rows, the confidence, the doubt and the two flags."""
    design, stride = network.design, network.design.stride
    left = (stride if grid.closed else 0) + (-grid.columns % stride) // 2
    right = left + -(grid.columns + 2 * left) % stride
    columns = torch.from_numpy(np.pad(range(grid.columns), (left, right), "wrap" if grid.closed else "symmetric"))
    batch = cut_band(images, starts, height)[:, None, :, columns.to(images.device)]
    logits, flags = network(torch.cat([batch, batch.flip(-1)]) if both_ways else batch)
    if both_ways:
        logits, flags = (both[len(batch) :].flip(-1).lerp_(both[: len(batch)], 0.5) for both in (logits, flags))
    inside = slice(left, left + grid.columns)
    surfaces, confidence, doubt = ordered_surfaces(logits[..., inside])
    return torch.cat(
        [surfaces + starts[:, None], confidence[:, None], design.doubt_weight * doubt[:, None], flags[..., inside]],
        dim=1,
    )
