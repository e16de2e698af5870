"""Find a boundary between key B-scans, by learning from the keys what it looks like.

Lines are `(bscan, ascan)` in rows. The keys' lines are interpolated along the eye's motion. A tiny network then
looks for the boundary in a band around that. Its correction is weighted and smoothed as suits the keys best, when
each is left out in turn.
"""

from itertools import product

import numpy as np
import torch
from scipy import ndimage
from torch import nn

from oct_studio.core.progress import Progress, quiet
from oct_studio.learn.device import inferring
from oct_studio.learn.loop import fit

#: The band's half height, in samples of `_SAMPLE_UM`, and how much of it a training crop leaves out.
_REACH, _JITTER, _SAMPLE_UM = 28, 10, 3.9
_NEIGHBOURS = (-1, 0, 1)
_WIDTH, _BATCH, _CROP = 16, 8, 64
_STEPS = (120, 1000)
_FLATTENING = 12.0
_MOST_MOTION = 40


def interpolated(lines: np.ndarray, keys: list[int]) -> np.ndarray:
    return np.stack([np.interp(np.arange(len(lines)), keys, column[keys]) for column in lines.T], axis=1)


def motion(greys: np.ndarray) -> np.ndarray:
    """How far each B-scan lies below the first, `(bscan, 1)`, by cross-correlation with its neighbour."""
    depth, shifts, last = greys.shape[1], [], None
    lags = np.arange(-(reach := min(_MOST_MOTION, depth // 4)), reach + 1)
    blur = np.exp(-((np.fft.rfftfreq(depth - 1) * depth / 60) ** 2))
    for grey in greys:
        now = np.fft.rfft(np.diff(grey[:, :: 1 + grey.shape[1] // 256].astype(np.float32), axis=0), axis=0)
        match = np.fft.irfft((now * (now if last is None else last).conj()).sum(axis=1) * blur, depth - 1)[lags]
        peak = int(match[1:-1].argmax()) + 1
        before, at, after = match[peak - 1 : peak + 2]
        shifts.append(
            lags[peak] + np.clip((after - before) / (4 * at - 2 * before - 2 * after + 1e-9), -1, 1) if at > 0 else 0
        )
        last = now
    return np.cumsum(shifts)[:, None]


def _bands(greys: np.ndarray, middles: np.ndarray, moved: np.ndarray, step: float) -> torch.Tensor:
    """`(bscan, neighbour, 2 * _REACH, ascan)`, flattened along `middles`."""
    count, depth, width = greys.shape
    down = np.arange(-_REACH, _REACH)[:, None] * step
    across = np.broadcast_to((2 * np.arange(width) + 1) / width - 1, (2 * _REACH, width))
    bands = torch.empty(count, len(_NEIGHBOURS), 2 * _REACH, width)
    for bscan, (channel, offset) in product(range(count), enumerate(_NEIGHBOURS)):
        other = min(max(bscan + offset, 0), count - 1)
        rows = middles[bscan] + moved[other] - moved[bscan] + down
        grid = torch.from_numpy(np.stack([across, 2 * rows / depth - 1], axis=-1)).float()
        image = torch.from_numpy(ndimage.uniform_filter1d(greys[other], round(step), 0, np.float32))
        bands[bscan, channel] = nn.functional.grid_sample(image[None, None], grid[None], "bilinear", "border", False)
    return (bands - bands.mean()) / (bands.std() + 1e-6)


def _learn(bands: torch.Tensor, rows: torch.Tensor, progress: Progress) -> nn.Module:
    """A network that scores each row of a band as the boundary, which lies at `rows`."""
    torch.manual_seed(0)
    layers: list[nn.Module] = [nn.Conv2d(len(_NEIGHBOURS), _WIDTH, (7, 3), padding=(3, 1)), nn.ReLU()]
    for dilation in (1, 2, 4, 1):
        layers += [nn.Conv2d(_WIDTH, _WIDTH, 3, padding=dilation, dilation=dilation), nn.BatchNorm2d(_WIDTH), nn.ReLU()]
    network = nn.Sequential(*layers, nn.Conv2d(_WIDTH, 1, 1)).to(bands.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    count, _, _, width = bands.shape
    height, crop = 2 * (_REACH - _JITTER), min(_CROP, width)
    down = torch.arange(height, device=bands.device)[:, None]

    def loss_at(step: int, done: float) -> torch.Tensor:
        rng, images, wanted = np.random.default_rng(step), [], []
        for key, left in rng.integers((count, width - crop + 1), size=(_BATCH, 2)).tolist():
            line = rows[key, left : left + crop]
            top = int(np.clip(float(line.mean()) - height / 2 + rng.normal(0, 3), 0, 2 * _JITTER))
            flips = [axis for axis in (0, 2) if rng.random() < 0.5]
            image = bands[key, :, top : top + height, left : left + crop].flip(flips)
            # With so little to learn from, it must not lean on a neighbour, or on the speckle.
            image = (
                image * image.new_tensor([not offset or rng.random() > 0.3 for offset in _NEIGHBOURS])[:, None, None]
            )
            other = bands[rng.integers(count), :, :height, :crop].roll(int(rng.integers(height)), 1)
            image = image + other * rng.normal(0, 0.2)
            images.append(image * rng.lognormal(0, 0.1) + rng.normal(0, 0.1))
            wanted.append((line.flip(0) if 2 in flips else line) - top)
        target = (-((down - torch.stack(wanted)[:, None]) ** 2)).softmax(dim=1)
        scores = network(torch.stack(images).contiguous(memory_format=torch.channels_last))[:, 0]
        return nn.functional.cross_entropy(scores, target)

    fit(network, loss_at, int(np.clip(count * width / 7, *_STEPS)), progress, learning_rates=(4e-3, 4e-3))
    return network


def _median_rows(network: nn.Module, bands: torch.Tensor, expected: torch.Tensor, spread: float) -> np.ndarray:
    """The boundary's posterior median, under a Laplace prior about the rows `expected` with the scale `spread`."""

    def score(part: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(network(part.contiguous(memory_format=torch.channels_last)))[:, 0]

    with inferring():
        scores = torch.cat([score(part) + score(part.flip(1, 3)).flip(2) for part in bands.split(2)]) / 2
        away = (torch.arange(2 * _REACH, device=bands.device)[:, None] - expected[:, None]).abs()
        probability = (scores - away / spread).softmax(dim=1)
        below_median = ((0.5 - probability.cumsum(dim=1) + probability) / probability.clamp(1e-9)).clamp(0, 1)
        return (below_median.sum(dim=1) - 0.5).cpu().numpy()


def follow(
    greys: np.ndarray,
    lines: np.ndarray,
    keys: list[int],
    axial_um: float | None,
    device: torch.device,
    progress: Progress = quiet,
) -> np.ndarray:
    """The line in each of the uint8 B-scans `greys`, from the rows `keys` of `lines`, which have no gaps."""
    step, moved = max(_SAMPLE_UM / (axial_um or _SAMPLE_UM), 1), motion(greys)
    guess = interpolated(lines - moved, keys) + moved
    middles = ndimage.gaussian_filter1d(guess, _FLATTENING, axis=1, mode="nearest")
    bands = _bands(greys, middles, moved, step).to(device)

    def in_band(rows: np.ndarray) -> torch.Tensor:
        return torch.from_numpy((rows - middles) / step + _REACH).float().to(device)

    network = _learn(bands[keys], in_band(guess)[keys], progress)
    # What interpolation would have made of each key without it.
    blind = np.stack([(interpolated(lines - moved, [k for k in keys if k != key]) + moved)[key] for key in keys])
    spread = 2 + 3 * float(np.abs(blind - lines[keys]).mean()) / step
    predicted = (_median_rows(network, bands, in_band(middles), spread) - _REACH) * step + middles

    def blend(start: np.ndarray, seen: np.ndarray, trust: float, smoothing: float) -> np.ndarray:
        return start + trust * ndimage.gaussian_filter(seen - start, (0, smoothing), mode="nearest")

    best = min(
        product((0.5, 0.75, 1), (0.7, 2, 5, 12, 30)),
        key=lambda choice: float(np.abs(blend(blind, predicted[keys], *choice) - lines[keys]).mean()),
    )
    return blend(guess, predicted, *best)
