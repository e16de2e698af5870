"""A small network that finds one boundary or region, in a band of the B-scan that follows the tissues' lines.

A pixel's `level` is its depth in layers: 1 at the ILM, 2 at the RNFL's floor, and so on to 5 at Bruch's membrane. The
band is centred on the level at which the examples lie, so the segmentation model does most of the placing.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import nn

from oct_studio.core.extras import Mark
from oct_studio.core.progress import Progress
from oct_studio.learn.device import device_of, inferring
from oct_studio.learn.loop import fit
from oct_studio.learn.reviewed import ReviewedBscan

#: The size of the band's pixels, in depth and across. A scan without a scale is taken to have it.
_PIXEL_UM = (3.9, 12.0)
#: How far levels 0 and 6 lie beyond the retina, and the least and most half height of the band, in its pixels.
_BEYOND, _REACH = 150, (24, 96)
_WIDTH, _BATCH, _CROP, _STEPS = 24, 8, 64, 900


@dataclass(frozen=True)
class LevelledBscan:
    """One B-scan, with the rows `(7, ascan)` of the levels 0 to 6, and the size of the band's pixels in its own."""

    grey: np.ndarray
    levels: np.ndarray
    step: tuple[float, float]

    @classmethod
    def of(cls, case: ReviewedBscan, lines: np.ndarray) -> "LevelledBscan":
        """`lines` are its tissues' surfaces. Gaps in them are bridged."""
        scales = case.scan.geometry.axial_um, case.scan.geometry.lateral_um()
        down, across = (size / (um or size) for size, um in zip(_PIXEL_UM, scales, strict=True))
        ascans, known = np.arange(lines.shape[1]), np.isfinite(lines[:5]).all(axis=0)
        bridged = np.array([np.interp(ascans, ascans[known], line[known]) for line in lines[:5]])
        smooth = ndimage.gaussian_filter1d(bridged, 3 * across, mode="nearest") + np.arange(5)[:, None] * 1e-3
        levels = np.vstack([smooth[0] - _BEYOND * down, smooth, smooth[-1] + _BEYOND * down])
        return cls(case.scan.pixels[0], levels, (down, across))

    def level_at(self, rows: np.ndarray, ascans: np.ndarray) -> np.ndarray:
        levels = self.levels[:, ascans]
        return np.asarray(((rows[..., None, :] - levels[:-1]) / np.diff(levels, axis=0)).clip(0, 1).sum(axis=-2))

    def row_of(self, level: float) -> np.ndarray:
        upper = min(int(level), 5)
        return np.asarray(self.levels[upper] + (level - upper) * (self.levels[upper + 1] - self.levels[upper]))


@dataclass(frozen=True)
class SearchBand:
    """Where a network looks: `reach` pixels to each side of a level."""

    level: float
    reach: int

    def grid(self, picture: LevelledBscan) -> tuple[np.ndarray, np.ndarray]:
        """The centres of its pixels in the B-scan: their rows `(2 * reach, column)`, and each column's A-scan."""
        width = picture.grey.shape[1]
        ascans = np.linspace(0, width - 1, max(round(width / picture.step[1]), 8)).round().astype(int)
        down = (np.arange(-self.reach, self.reach)[:, None] + 0.5) * picture.step[0]
        return picture.row_of(self.level)[ascans] + down, ascans

    def sample(self, picture: LevelledBscan, image: np.ndarray) -> np.ndarray:
        rows, ascans = self.grid(picture)
        smooth = ndimage.uniform_filter(image.astype(np.float32), [max(round(step), 1) for step in picture.step])
        return np.asarray(ndimage.map_coordinates(smooth, np.broadcast_arrays(rows - 0.5, ascans), order=1))

    def inputs(self, picture: LevelledBscan) -> np.ndarray:
        """`(2, row, column)`: the brightness, and the level."""
        grey, level = self.sample(picture, picture.grey), picture.level_at(*self.grid(picture))
        return np.stack([(grey - grey.mean()) / (grey.std() + 1e-6), level - self.level]).astype(np.float32)


@dataclass(frozen=True)
class LabelModel:
    network: nn.Module
    band: SearchBand
    is_region: bool

    def find(self, picture: LevelledBscan, wanted: np.ndarray) -> Mark:
        """The label in the A-scans that are `wanted`."""
        inputs = torch.from_numpy(self.band.inputs(picture))[None].to(device_of(self.network))
        with inferring():
            scores = ((self.network(inputs) + self.network(inputs.flip(3)).flip(3)) / 2)[0, 0].cpu()
        (depth, width), reach = picture.grey.shape, self.band.reach
        columns = np.linspace(0, scores.shape[1] - 1, width)
        middle = picture.row_of(self.band.level)
        if self.is_region:
            rows = (np.arange(depth)[:, None] + 0.5 - middle) / picture.step[0] + reach - 0.5
            inside = ndimage.map_coordinates(scores.numpy(), np.broadcast_arrays(rows, columns), order=1, cval=-1) > 0
            return Mark.of_region(inside & wanted, "model")
        chances = scores.softmax(dim=0).numpy()
        median = ((0.5 - chances.cumsum(axis=0) + chances) / chances.clip(1e-9)).clip(0, 1).sum(axis=0) - reach
        offsets = np.interp(columns, np.arange(len(median)), ndimage.gaussian_filter1d(median, 2, mode="nearest"))
        line = (middle + offsets * picture.step[0]).clip(0, depth)
        return Mark(np.where(wanted, line, np.nan).astype(np.float32), by="model")


def _places(mark: Mark) -> tuple[np.ndarray, np.ndarray]:
    """The rows and A-scans of a region's pixels, or of a boundary."""
    if mark.values.ndim == 2:
        rows, ascans = (np.argwhere(mark.values) + mark.corner).T
        return rows + 0.5, ascans
    return mark.values[known := np.flatnonzero(np.isfinite(mark.values))], known


def _band_for(examples: list[tuple[LevelledBscan, Mark]]) -> SearchBand:
    places = [(picture, *_places(mark)) for picture, mark in examples]
    level = float(np.median(np.concatenate([picture.level_at(rows, at) for picture, rows, at in places])))
    away = np.concatenate([np.abs(rows - one.row_of(level)[at]) / one.step[0] for one, rows, at in places])
    return SearchBand(level, int(np.clip(1.5 * np.percentile(away, 99) + 12, *_REACH)))


def _target(band: SearchBand, picture: LevelledBscan, mark: Mark) -> np.ndarray:
    """A region's mask in the band or, for a boundary, each row's probability, with none where it is not drawn."""
    if mark.values.ndim == 2:
        return band.sample(picture, mark.whole(picture.grey.shape))
    rows, ascans = band.grid(picture)
    chances = np.exp(-(np.nan_to_num((rows - mark.values[ascans]) / picture.step[0], nan=99) ** 2))
    return np.asarray(chances / np.maximum(chances.sum(axis=0), 1e-3), np.float32)


def learn(
    examples: list[tuple[LevelledBscan, Mark]], device: torch.device, minutes: float, progress: Progress
) -> LabelModel:
    """Train on random crops, mirrored, shifted in depth, and with another B-scan's speckle added."""
    band, is_region = _band_for(examples), examples[0][1].values.ndim == 2
    pairs = [torch.from_numpy(np.vstack([band.inputs(one), _target(band, one, mark)[None]])) for one, mark in examples]
    marked = [
        (number, column) for number, pair in enumerate(pairs) for column in pair[2].any(dim=0).nonzero()[:, 0].tolist()
    ]
    torch.manual_seed(0)
    layers: list[nn.Module] = [nn.Conv2d(2, _WIDTH, (7, 3), padding=(3, 1)), nn.ReLU()]
    for dilation in ((1, 1), (2, 2), (4, 4), (2, 8), (1, 1)):
        layers += [nn.Conv2d(_WIDTH, _WIDTH, 3, 1, dilation, dilation), nn.BatchNorm2d(_WIDTH), nn.ReLU()]
    network = nn.Sequential(*layers, nn.Conv2d(_WIDTH, 1, 1)).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    crop, height = min(_CROP, *(pair.shape[2] for pair in pairs)), min(2 * band.reach - 8, 64)

    def random_crop(rng: np.random.Generator) -> torch.Tensor:
        number, column = marked[rng.integers(len(marked))]
        if is_region and rng.random() < 0.4:
            column = int(rng.integers(pairs[number := int(rng.integers(len(pairs)))].shape[2]))
        left = int(np.clip(column - rng.integers(crop), 0, pairs[number].shape[2] - crop))
        top = int(rng.integers(2 * band.reach - height + 1))
        part = pairs[number][:, top : top + height, left : left + crop].flip([2] if rng.random() < 0.5 else [])
        speckle = pairs[rng.integers(len(pairs))][0, :height, :crop].roll(int(rng.integers(height)), 0)
        part[0] = (part[0] + speckle * rng.normal(0, 0.2)) * rng.lognormal(0, 0.15) + rng.normal(0, 0.15)
        part[1] += rng.normal(0, 0.05)
        return part

    def loss_at(step: int, done: float) -> torch.Tensor:
        rng = np.random.default_rng(step)
        batch = torch.stack([random_crop(rng) for _ in range(_BATCH)]).to(device)
        scores = network(batch[:, :2].contiguous(memory_format=torch.channels_last))[:, 0]
        if is_region:
            return nn.functional.binary_cross_entropy_with_logits(scores, batch[:, 2])
        return nn.functional.cross_entropy(scores, batch[:, 2])

    fit(network, loss_at, _STEPS, progress, minutes=minutes)
    return LabelModel(network, band, is_region)
