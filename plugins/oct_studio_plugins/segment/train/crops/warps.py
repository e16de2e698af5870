"""Geometric augmentation: cut crops out of examples, with random warps and layer thicknesses."""

import torch
from torch.nn import functional

from oct_studio.core.tissues import Tissue
from oct_studio_plugins.segment.network import Design
from oct_studio_plugins.segment.train.crops.bank import CENTRE, MEMBRANE, READABLE, RESIZED, THICKNESS, TOP, Bank
from oct_studio_plugins.segment.train.crops.intensity import is_background, running_mean
from oct_studio_plugins.segment.train.crops.random_params import ACROSS, DOWN, RandomParams
from oct_studio_plugins.segment.train.examples import ANY, bits


def warp(bank: Bank, design: Design, rand: RandomParams) -> tuple[torch.Tensor, ...]:
    """Scale, mirror, flatten, tilt and bend, by moving whole A-scans, and change the tissues' thickness.

    Gives images, allowed tissues, and for each A-scan whether it is readable and crosses Bruch's membrane.
    """
    (rows, width), which = rand.size, bank.pick(rand.uniform())
    last = bank.ascans[which] - 1
    row_step = design.axial_um / bank.axial_um[which] * rand.log_uniform(0.78, 1.28)
    column_step = (design.lateral_um / bank.lateral_um[which] * rand.log_uniform(0.55, 1.6)).minimum(last / width)
    half, across = column_step * width / 2, rand.places(ACROSS) - (width - 1) / 2
    x = (rand.uniform() * last).clamp(half, last - half) + across * column_step * rand.normal(1).sign()
    columns = bank.columns(which, x)

    tilt = (columns[CENTRE] * across).sum(dim=2, keepdim=True) / across.square().sum()
    centre = columns[CENTRE].mean(dim=2, keepdim=True) + tilt * across * rand.uniform(0, 1.67).clamp(max=1)
    far = rand.happens(0.1)  # Mostly vitreous or sclera, as much of a whole B-scan is.
    shift = rand.normal(32) * (1 + 4.3 * far) + rand.normal(0.4) * across
    shift = shift + rand.uniform(0, 7) * rand.wave(ACROSS, 4)
    shift = shift + rand.normal(0.45, 1, width) * rand.happens(0.12)  # Jitter between A-scans.
    y = centre + (rand.places(DOWN) - rows / 2 + shift) * row_step

    swollen, subset = rand.subset(0.08)
    swelling = torch.ones_like(x)
    swelling[swollen] += subset.uniform(0.3, 2) * subset.wave(ACROSS, 2).abs().clamp(max=1)
    for tissue, odds, factor, focus in (
        (Tissue.CHOROID, 0.25, rand.log_uniform(0.35, 1.5), 1),
        (Tissue.RETINA, 1, swelling, 1),
        (Tissue.GCC, 0.15, rand.uniform(0.5, 1), 1),
        (
            Tissue.RNFL,
            0.55,
            rand.uniform(0.1, 0.35).where(rand.happens(0.3), rand.log_uniform(0.12, 1.6))
            * (0.3 * rand.wave(ACROSS, 3)).exp(),
            rand.log_uniform(1.5, 40),
        ),
    ):
        y = _resize(tissue, factor.where(rand.happens(odds), 1), focus, y, columns)

    images, allowed = bank.pixels(which, y, x), bank.allowed(which, y, x)
    outside = (y <= -0.5) | (y >= bank.depth[which] - 0.5)
    allowed = allowed.masked_fill(outside & ~is_background(allowed), ANY)
    if subset.count:
        images[swollen] *= _cysts(allowed[swollen] == bits(Tissue.RETINA), subset)
    return images, allowed, _readable(columns[READABLE], allowed), columns[MEMBRANE]


def _resize(
    tissue: Tissue, factor: torch.Tensor, focus: torch.Tensor | float, y: torch.Tensor, columns: torch.Tensor
) -> torch.Tensor:
    """Source rows at which a tissue comes out thinner or thicker, so that its usual share is no clue.

    Thinning takes from the middle `1 / focus` of the tissue, which leaves its edges as blurred as they were.
    The change fades out towards the disc and unlabelled A-scans, and the RPE stays where it is.
    """
    top, thickness = (columns[start + RESIZED.index(tissue)] for start in (TOP, THICKNESS))
    layered = (thickness > 0) & (columns[THICKNESS + RESIZED.index(Tissue.GCC)] > 0)
    factor = 1 + (factor - 1) * running_mean(1 - functional.max_pool1d(1.0 * ~layered, 5, 1, 2), 5, ACROSS)
    top, thickness = running_mean(top, 7, ACROSS), running_mean(thickness.clamp(min=1), 7, ACROSS)
    if tissue == Tissue.RETINA:  # Swelling spares the photoreceptors' bands.
        thickness = thickness * 0.7
    resized = (thickness * factor).maximum(thickness.clamp(max=3))
    below = tissue > Tissue.RPE
    middle = top + resized / 2 if below else top + thickness - resized / 2
    passed = ((y - middle) * (torch.where(factor < 1, focus, 1) / resized)).clamp(-0.5, 0.5)
    return y - (resized - thickness) * (passed + (0.5 if below else -0.5))


def _readable(known: torch.Tensor, allowed: torch.Tensor) -> torch.Tensor:
    """An A-scan teaches that it is readable only if the crop shows its whole retina, and is not if it shows none."""
    first, last = allowed[:, :1], allowed[:, -1:]
    in_view = (first & bits(Tissue.VITREOUS) > 0) & (first < bits(Tissue.CHOROID))
    in_view &= (last >= bits(Tissue.CHOROID)) & (last & bits(Tissue.VITREOUS, Tissue.RNFL) == 0)
    empty = is_background(first) & (allowed == first).all(dim=1, keepdim=True)
    return known.masked_fill((known == 1) & ~in_view, torch.nan).masked_fill(empty, 0)


def _cysts(retina: torch.Tensor, rand: RandomParams) -> torch.Tensor:
    """The dimming by dark spaces within the retina, as in oedema and schisis."""
    share = retina.cumsum(dim=1) / retina.sum(dim=1, keepdim=True).clamp(min=1)
    blobs = rand.texture(rand.uniform(4, 25), rand.uniform(0.6, 5))
    room = 2.5 * (1 - (share - 0.45).abs() / 0.35).clamp(max=0.5) + rand.wave(ACROSS, 2)
    return 1 - rand.uniform(0.6, 1) * running_mean(1.0 * (retina & (share < 0.85) & (blobs + room > 1)), 3, DOWN)
