"""Fill the gaps of one map."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from oct_studio.learn.device import inferring
from oct_studio_plugins.fill.network import Filler
from oct_studio_plugins.fill.plate import settle
from oct_studio_plugins.fill.sheet import Sheet, resized, to_level, to_um

#: A finer map is filled at about this pitch, or at a coarser one if that gives more pixels than this.
_FINEST_MM, _MOST_PIXELS = 0.03, 56_000
#: A filled pixel is never 0, which means no data, nor more than this many times the thickest measured one.
_LEAST_UM, _MOST_RISE = 0.5, 2.0
#: The interval is learned on resampled maps, which are a little easier than maps as they come.
_WIDER = 1.15


def at_working_pitch(sheet: Sheet) -> Sheet:
    """A pixel that holds any NaN of a finer map is NaN."""
    pitch_mm = max(_FINEST_MM, np.sqrt(np.prod(sheet.size_mm) / _MOST_PIXELS))
    coarse = np.rint(np.array(sheet.size_mm[::-1]) / pitch_mm).clip(8).astype(int)
    rows, columns = np.where(sheet.um.shape > 1.3 * coarse, coarse, sheet.um.shape).tolist()
    return sheet if (rows, columns) == sheet.um.shape else replace(sheet, um=_pooled(sheet.um, (rows, columns)))


def _pooled(picture: np.ndarray, shape: Any) -> np.ndarray:
    return functional.adaptive_avg_pool2d(torch.from_numpy(picture.astype(np.float32))[None], shape)[0].numpy()


def inpaint(network: Filler, whole: Sheet, gaps: np.ndarray) -> np.ndarray:
    """`(2, rows, columns)`: within `gaps`, where the sheet is NaN, the thickness and half of its 90% interval."""
    sheet = at_working_pitch(whole)
    if sheet is not whole:
        gaps = _pooled(gaps, sheet.um.shape) > 0
    with inferring():
        plates, doubts, _ = network([sheet])
        made = torch.from_numpy(np.stack([sheet.um, 0 * sheet.um]))
        most_um = _MOST_RISE * float(np.nanmax(whole.um)) + 1
        made[0, gaps] = um = settled_um(sheet, gaps, plates[0]).clamp(_LEAST_UM, most_um)
        made[1, gaps] = _WIDER * half_width_um(sheet, gaps, um, doubts[0])
        if sheet is not whole:
            made = resized(made.nan_to_num(), whole.um.shape) / resized(made[:1].isfinite().float(), whole.um.shape)
        return made.numpy()


def settled_um(sheet: Sheet, gaps: np.ndarray, plate: torch.Tensor) -> torch.Tensor:
    """The pixels of `gaps`, by the plate whose properties are given for each cell."""
    level = to_level(torch.from_numpy(sheet.um)).numpy()
    # The plate overhangs the disc a little, so that a gap's last pixels have whole neighbourhoods.
    free = np.isnan(level) & ndimage.maximum_filter(gaps, 7)
    return to_um(settle(level, free, sheet.pitch_mm, lambda *pixels: _read(plate, sheet, *pixels))[gaps])


def half_width_um(sheet: Sheet, gaps: np.ndarray, um: torch.Tensor, doubt: torch.Tensor) -> torch.Tensor:
    """Half of the 90% interval round the `um` of each pixel of `gaps`. It shrinks towards the measured pixels."""
    steps = ndimage.distance_transform_cdt(np.isnan(sheet.um), "taxicab")[gaps]
    depth_mm = torch.from_numpy(steps * sheet.pitch_mm.mean()).float()
    size, reach = _read(doubt.clamp(-4, 3).exp(), sheet, *np.nonzero(gaps)).cpu()
    return 0.25 * size * (um.clamp(min=0) + 25) * depth_mm / (depth_mm + 0.4 * reach)


def _read(cells: torch.Tensor, sheet: Sheet, rows: np.ndarray, columns: np.ndarray) -> torch.Tensor:
    shares = sheet.points_mm(rows, columns) / np.array(sheet.size_mm, np.float32)
    where = torch.from_numpy(2 * shares - 1).to(cells.device)
    return functional.grid_sample(cells[None], where[None, None], "bilinear", "border", False)[0, :, 0]
