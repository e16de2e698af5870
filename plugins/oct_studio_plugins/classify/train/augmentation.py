"""Simulated eyes varied as real eyes, devices and scans vary, so that what is learned from them carries over."""

from dataclasses import dataclass

import torch
from torch.nn import functional

from oct_studio_plugins.classify.network import BUNDLES, RINGS
from oct_studio_plugins.classify.train.synthetic_data import AXIS_DEG, DEGREES, SAMPLING, SyntheticEyes

_ROUGH_SHARE, _FLIPPED_SHARE = 0.55, 0.12
#: Whether there is RNFL round the disc, RNFL in the macula and GCL+IPL; and how often.
_COVERAGE = {(1, 0, 0): 0.36, (1, 1, 0): 0.22, (1, 1, 1): 0.3, (1, 0, 1): 0.05, (0, 0, 1): 0.04, (0, 1, 1): 0.03}
#: No clinic would diagnose an eye whose worst bundle has lost less than the first share, and any the second.
_DIAGNOSED = (0.25, 0.5)


@dataclass(frozen=True)
class MapBatch:
    """`thickness_um` is `(n, 2, RINGS, BUNDLES)`, and `lost` the share of axons, `(n, BUNDLES)`."""

    thickness_um: torch.Tensor
    lost: torch.Tensor

    @property
    def glaucoma(self) -> torch.Tensor:
        return self.lost.amax(dim=1) > 0


def draw_batch(source: SyntheticEyes, count: int, points_mm: torch.Tensor) -> MapBatch:
    """About `count` eyes, of which half have glaucoma. Some stay as simulated, and the others are roughened."""
    split = round(_ROUGH_SHARE * count)
    rough, others = (
        _roughen(_damaged(source, split, 0.75, 0.05), points_mm),
        _damaged(source, count - split, 0.2, 0),
    )
    kept = ~rough.glaucoma | (rough.lost.amax(dim=1) > torch.empty(split).uniform_(*_DIAGNOSED))
    values = torch.cat([rough.thickness_um[kept], others.thickness_um])
    lost = torch.cat([rough.lost[kept], others.lost])
    values = values.where(_covered(len(lost), points_mm), torch.nan)
    flipped = torch.rand(len(lost)) < _FLIPPED_SHARE  # As in the paper, some are upside down.
    values[flipped], lost[flipped] = values[flipped].flip(-1), lost[flipped].flip(-1)
    return MapBatch(values, lost)


def _damaged(source: SyntheticEyes, count: int, plain_share: float, streak_sd: float) -> MapBatch:
    """Simulated damage has fine streaks and its own texture, and a network would learn those instead of thinning.

    So a share of the eyes are thinned plainly and smoothly, and healthy eyes may be streaked too.
    """
    chosen = torch.randint(len(source.bundle), (count,))
    healthy, bundle = source.healthy_um[chosen], source.bundle[chosen].flatten(1).long()
    lost = source.damages[torch.randint(len(source.damages), (count,))]
    lost[torch.randint(2, ()) :: 2] = 0
    plain = torch.rand(count, 1) < plain_share
    lost = torch.where(plain, _blurred(lost, 4.5), lost)
    scaled = healthy * (torch.tensor((0.2, 0.5)) + 0.25 * torch.rand(count, 2))[..., None, None]
    floor = source.floor_um[chosen].lerp(scaled, (2 * torch.rand(count, 1) * plain).clamp(max=1)[..., None, None])
    streaks = 3 * streak_sd * torch.rand(count, 1) * _blurred(torch.randn(count, DEGREES), 2.5)
    here, streaked = (ring.gather(1, bundle).view(count, 1, RINGS, BUNDLES) for ring in (lost, streaks))
    thickness = healthy.lerp(floor, here) * (1 + streaked * torch.tensor((1, 0.5))[:, None, None])
    return MapBatch(thickness, lost.view(count, BUNDLES, -1).mean(2))


def _blurred(rings: torch.Tensor, sigma_deg: float) -> torch.Tensor:
    gain = torch.exp(-0.5 * (torch.arange(DEGREES // 2 + 1) * 2 * torch.pi * sigma_deg / 360).clamp(max=8) ** 2)
    return torch.fft.irfft(torch.fft.rfft(rings) * gain)


def _roughen(eyes: MapBatch, points_mm: torch.Tensor) -> MapBatch:
    count = len(eyes.lost)
    strength = torch.empty(count, 1, 1, 1).uniform_(0.2, 1.0)

    def noise(sd: float, rings: int = 1, bundles: int = 1, layers: int = 1) -> torch.Tensor:
        """Smooth between this many knots along the bundles and round the disc."""
        knots = sd * strength * torch.randn(count, layers, rings, bundles)
        along = knots if rings == 1 else _between(rings, RINGS).T @ knots
        return along if bundles == 1 else torch.cat([along, along[..., :1]], dim=-1) @ _between(bundles + 1, BUNDLES)

    # Real bundles lie further from the usual than simulated ones, and in myopes nearer the fovea.
    sine = torch.sin(torch.linspace(0, 2 * torch.pi, BUNDLES))
    outward = (points_mm.norm(dim=-1) - 1.8) / 3
    shift = (1.2 * strength + noise(2.5)) * sine + (noise(2.2, 1, 9) + noise(1.4, 4, 9)) * sine.abs()
    places = torch.arange(BUNDLES) + shift
    rnfl = _turned(eyes.thickness_um[:, :1], places)

    ring = rnfl.nanmean(-1, keepdim=True)
    rnfl = ring * (rnfl / ring) ** (1 + 0.12 * strength + noise(0.16, 2))
    ridges = _turned(noise(0.09, 3, 30), places + noise(9, 1, 6) * outward)
    by_ring = noise(0.03) + (noise(0.12) - 0.03 * strength) * outward + noise(0.04, 5)
    rnfl = rnfl * torch.exp(by_ring + ridges + noise(0.11, 3, 8) + noise(0.09, 6, 18))
    # The nasal retina is the first to leave the top of a wide scan, and fades as it does.
    nasal_mm = torch.where(torch.rand_like(strength) < 0.12, 0.7 + 2 * torch.rand_like(strength), 9)
    inside = (points_mm[..., 0] + 0.3 * torch.randn_like(strength) * points_mm[..., 1] + nasal_mm) / 0.4
    rnfl = (rnfl * inside.clamp(0.05, 1)).where(inside > 1 - 4 * torch.rand_like(strength), torch.nan)

    gcc = eyes.thickness_um[:, 1:] * torch.exp(noise(0.04) + noise(0.045, 6, 8) + noise(0.025, 10, 30))
    values = torch.cat([rnfl, gcc], dim=1) + noise(2.5, layers=2)
    # A printout's map is smoother than the simulator's, and one made from labels is grainier.
    for blur in torch.empty(2, count, 1, 1, 1).uniform_(-0.25, 0.9).clamp(max=0.7):
        edged = functional.pad(functional.pad(values, (1, 1, 0, 0), "circular"), (0, 0, 1, 1), "replicate")
        around = (edged[..., 1:-1, 2:] + edged[..., 1:-1, :-2] + edged[..., 2:, 1:-1] + edged[..., :-2, 1:-1]) / 4
        values = values + blur * (around - values).nan_to_num()
    return MapBatch(values, _turned(eyes.lost, places[:, 0, 2]))


def _between(knots: int, places: int) -> torch.Tensor:
    """`(knots, places)`: the weights of linear interpolation."""
    return (1 - (torch.linspace(0, knots - 1, places) - torch.arange(knots)[:, None]).abs()).clamp(min=0)


def _turned(rings: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """Values read at fractional places round the last axis, which may lie up to one turn outside it."""
    before, thrice = places.floor(), torch.cat([rings] * 3, dim=-1)
    index = before.long() + BUNDLES
    return thrice.gather(-1, index).lerp(thrice.gather(-1, index + 1), places - before)


def _covered(count: int, points_mm: torch.Tensor) -> torch.Tensor:
    """`(count, 2, RINGS, BUNDLES)`: what a disc cube, a macular cube or a wide scan would reach."""
    kinds = torch.tensor(list(_COVERAGE), dtype=torch.bool)
    chosen = kinds[torch.multinomial(torch.tensor(list(_COVERAGE.values())), count, replacement=True)]
    disc, macula, gcc = chosen.T[..., None, None]

    def square(along_mm: float, least_mm: float) -> torch.Tensor:
        half = torch.where(torch.rand(count, 1, 1) < 0.8, 2.93, least_mm + torch.rand(count, 1, 1))
        turn = torch.deg2rad(-AXIS_DEG + 3 * torch.randn(count, 1, 1))
        x = points_mm[..., 0] - along_mm + 0.15 * torch.randn(count, 1, 1)
        y = points_mm[..., 1] + 0.15 * torch.randn(count, 1, 1)
        return torch.maximum((x * turn.cos() + y * turn.sin()).abs(), (y * turn.cos() - x * turn.sin()).abs()) < half

    fovea = square(SAMPLING.fovea_mm, 2.3)
    return torch.stack([(disc & macula) | (disc & square(0, 2.0)) | (macula & fovea), gcc & fovea], dim=1)
