"""Fill the gaps of one map."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from oct_studio.learn.device import inferring
from oct_studio.measure.artifacts.features import LEVEL_FLOOR_UM, LEVEL_ZERO_UM, MapInput, resized, to_level
from oct_studio_plugins.fill.model import Filler
from oct_studio_plugins.fill.plate import settle

#: A finer map is filled at about this pitch, or at a coarser one if that gives more pixels than this.
_FINEST_MM, _MOST_PIXELS = 0.03, 56_000
#: A filled pixel is never 0, which means no data, nor more than this many times the thickest measured one.
LEAST_UM, _MOST_RISE = 0.5, 2.0
#: The interval is learned on resampled maps, which are a little easier than maps as they come.
_WIDER = 1.15


def at_working_pitch(map_input: MapInput) -> MapInput:
    """A pixel that holds any NaN of a finer map is NaN."""
    pitch_mm = max(_FINEST_MM, np.sqrt(np.prod(map_input.size_mm) / _MOST_PIXELS))
    coarse = np.rint(np.array(map_input.size_mm[::-1]) / pitch_mm).clip(8).astype(int)
    rows, columns = np.where(map_input.um.shape > 1.3 * coarse, coarse, map_input.um.shape).tolist()
    return (
        map_input
        if (rows, columns) == map_input.um.shape
        else replace(map_input, um=_pooled(map_input.um, (rows, columns)))
    )


def _pooled(picture: np.ndarray, shape: Any) -> np.ndarray:
    return functional.adaptive_avg_pool2d(torch.from_numpy(picture.astype(np.float32))[None], shape)[0].numpy()


def inpaint(network: Filler, whole: MapInput, gaps: np.ndarray) -> np.ndarray:
    """`(2, rows, columns)`: within `gaps`, where the map is NaN, the thickness and half of its 90% interval."""
    map_input = at_working_pitch(whole)
    if map_input is not whole:
        gaps = _pooled(gaps, map_input.um.shape) > 0
    with inferring():
        plates, spreads, _ = network([map_input])
        made = torch.from_numpy(np.stack([map_input.um, 0 * map_input.um]))
        most_um = _MOST_RISE * float(np.nanmax(whole.um)) + 1
        made[0, gaps] = um = settled_um(map_input, gaps, plates[0]).clamp(LEAST_UM, most_um)
        made[1, gaps] = _WIDER * half_width_um(map_input, gaps, um, spreads[0])
    if map_input is whole:
        return made.numpy()
    total, weight = (resized(part.numpy(), whole.um.shape) for part in (made.nan_to_num(), made[:1].isfinite()))
    return np.asarray(total / weight.clip(1e-6))


def to_um(level: torch.Tensor) -> torch.Tensor:
    """The inverse of `to_level`."""
    return (LEVEL_ZERO_UM + LEVEL_FLOOR_UM) * torch.exp(level.clamp(max=5) / 2) - LEVEL_FLOOR_UM


def settled_um(map_input: MapInput, gaps: np.ndarray, plate: torch.Tensor) -> torch.Tensor:
    """The pixels of `gaps`, by the plate whose properties are given for each cell."""
    level = to_level(map_input.um)
    # The plate overhangs the disc a little, so that a gap's last pixels have whole neighbourhoods.
    free = np.isnan(level) & ndimage.maximum_filter(gaps, 7)
    return to_um(settle(level, free, map_input.pitch_mm, lambda *pixels: _read(plate, map_input, *pixels))[gaps])


def half_width_um(map_input: MapInput, gaps: np.ndarray, um: torch.Tensor, spread: torch.Tensor) -> torch.Tensor:
    """Half of the 90% interval round the `um` of each pixel of `gaps`. It shrinks towards the measured pixels."""
    steps = ndimage.distance_transform_cdt(np.isnan(map_input.um), "taxicab")[gaps]
    depth_mm = torch.from_numpy(steps * map_input.pitch_mm.mean()).float()
    size, reach = _read(spread.clamp(-4, 3).exp(), map_input, *np.nonzero(gaps)).cpu()
    return 0.25 * size * (um.clamp(min=0) + 25) * depth_mm / (depth_mm + 0.4 * reach)


def _read(cells: torch.Tensor, map_input: MapInput, rows: np.ndarray, columns: np.ndarray) -> torch.Tensor:
    shares = map_input.points_mm(rows, columns) / np.array(map_input.size_mm, np.float32)
    where = torch.from_numpy(2 * shares - 1).to(cells.device)
    return functional.grid_sample(cells[None], where[None, None], "bilinear", "border", False)[0, :, 0]
