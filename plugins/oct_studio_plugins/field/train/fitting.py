"""Fit each model to examples. The losses are absolute errors, so a prediction is a median."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import ndimage
from sklearn.linear_model import RidgeCV
from torch import Tensor, nn
from torch.nn import functional as F

from oct_studio.core.progress import Progress
from oct_studio.learn import loop
from oct_studio.learn.device import device_of
from oct_studio_plugins.field.inputs import CIRCLE_BINS, CIRCLE_RING, RADII_MM, SPOKES, Thickness, middles_deg
from oct_studio_plugins.field.model import md_of_macula
from oct_studio_plugins.field.networks import FieldModel, MapNet, SectorNet, tensor
from oct_studio_plugins.field.train.examples import FieldExample

_SECTOR_STEPS = 300
_SECTOR_NOISE = 0.1
_FEWEST_MACULAS = 8
#: Draws a batch's eyes and, for each, the field to predict; NaN stands for "what the sectors predict".
Draw = Callable[[np.random.Generator], tuple[list[Thickness], np.ndarray]]


def field_loss(predicted: Tensor, true: Tensor) -> Tensor:
    """The mean deviation counts as much as all the points together. Untested points count nothing."""
    errors = F.smooth_l1_loss(predicted, true.nan_to_num().expand_as(predicted), reduction="none", beta=0.5)
    errors = errors * true.isfinite()
    return errors[..., 0].mean() + errors[..., 1:].mean()


def fit_sectors(network: SectorNet, examples: Sequence[FieldExample], rate: float = 0.05) -> None:
    device = device_of(network)
    sectors = tensor([e.thickness.circle_um for e in examples], device) @ network.to_sectors
    fields = tensor([e.field_db for e in examples], device)
    optimizer = torch.optim.Adam(network.parameters(), rate)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.02, _SECTOR_STEPS)
    for _ in range(_SECTOR_STEPS):
        rows = torch.randperm(len(sectors), device=device)[:256]
        noise = 1 + _SECTOR_NOISE * torch.randn(len(network.mix), *sectors[rows].shape, device=device)
        loss = field_loss(network.members(sectors[rows] * noise), fields[rows])
        optimizer.zero_grad()
        (loss + 0.1 * network.log_cost.exp().square().mean()).backward()
        optimizer.step()
        schedule.step()


def fit_linear(layer: nn.Linear, examples: Sequence[FieldExample]) -> None:
    """The paper's linear regression on the circle. Neighbouring bins nearly repeat, so it is shrunk."""
    fields = np.array([e.field_db for e in examples])
    fields = np.where(np.isnan(fields), fields[:, :1], fields)
    ridge = RidgeCV(np.logspace(3, 7, 9)).fit(np.array([e.thickness.circle_um for e in examples], float), fields)
    set_linear(layer, ridge.coef_, ridge.intercept_)


def fit_macula(examples: Sequence[FieldExample]) -> tuple[float, float] | None:
    """The constants of `md_of_macula` with the least absolute error. None with too few eyes that have a macula."""
    pairs = [(e.thickness.gcc_um, e.field_db[0]) for e in examples if e.thickness.gcc_um is not None]
    if len(pairs) < _FEWEST_MACULAS:
        return None
    gcc_um, md_db = np.array(pairs).T
    grid = itertools.product(np.arange(25, 60, 0.5).tolist(), np.arange(-5, 1, 0.25).tolist())
    return min(grid, key=lambda constants: np.abs(md_of_macula(gcc_um, *constants) - md_db).mean())


def set_linear(layer: nn.Linear, weights: np.ndarray, biases: np.ndarray) -> None:
    layer.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(biases)})


def varied(thickness: Thickness, rng: np.random.Generator) -> Thickness:
    """As another device or sitting might have measured it: scaled, shifted, turned, and with a gap."""
    assert thickness.polar_um is not None
    gain, offset_um, turn = rng.normal(1, 0.04), rng.normal(0, 2), rng.uniform(-0.5, 0.5)
    polar = (1 - abs(turn)) * thickness.polar_um + abs(turn) * np.roll(
        thickness.polar_um, 1 if turn > 0 else -1, axis=1
    )
    polar = (polar * gain + offset_um) * rng.normal(1, 0.04, polar.shape)
    if rng.random() < 0.3:
        gap = (np.arange(SPOKES) - rng.integers(SPOKES)) % SPOKES < rng.integers(2, 10)
        polar[rng.integers(len(polar)) :, gap] = np.nan
    return Thickness(thickness.circle_um * gain + offset_um, polar)


def spread_out(circle: Thickness, donor: Thickness, rng: np.random.Generator) -> Thickness:
    """A map that knows no more than this circle: the donor's, rescaled to it, or a featureless one."""
    assert donor.polar_um is not None

    def on_spokes(circle_um: np.ndarray, sigma: float) -> np.ndarray:
        smooth = ndimage.gaussian_filter1d(circle_um, sigma, mode="wrap")
        return np.interp(middles_deg(SPOKES), middles_deg(CIRCLE_BINS), smooth)

    if rng.random() < 0.5:
        return Thickness(circle.circle_um, donor.polar_um * on_spokes(circle.circle_um / donor.circle_um.clip(10), 2))
    falloff = (RADII_MM[CIRCLE_RING] / RADII_MM[:, None]) ** max(rng.uniform(-0.4, 1.2), 0)
    return Thickness(circle.circle_um, 0 * donor.polar_um + falloff * on_spokes(circle.circle_um, rng.uniform(0.1, 3)))


def mixture(groups: Sequence[tuple[Sequence[FieldExample], int]]) -> Draw:
    """Batches with so many of each group. Examples without a map borrow from the first group, which has them."""
    donors = groups[0][0]

    def draw(rng: np.random.Generator) -> tuple[list[Thickness], np.ndarray]:
        eyes, fields = [], []
        for examples, count in groups:
            for index in rng.integers(len(examples), size=count):
                thickness, field = examples[index].thickness, examples[index].field_db
                if thickness.polar_um is None:
                    donor = donors[int(rng.integers(len(donors)))].thickness
                    thickness, field = spread_out(thickness, donor, rng), field * np.nan
                eyes.append(varied(thickness, rng))
                fields.append(field)
        return eyes, np.array(fields)

    return draw


def fit_map(model: FieldModel, draw: Draw, steps: int, rate: float, progress: Progress) -> None:
    """Teach the CNN what the sector model gets wrong."""
    device, rng = device_of(model), np.random.default_rng(steps)

    def loss_at(step: int, done: float) -> Tensor:
        eyes, fields = draw(rng)
        with torch.no_grad():
            wanted = tensor(fields, device) - model.sectors(tensor([s.circle_um for s in eyes], device))
        wanted[wanted[:, 0].isnan()] = 0
        return field_loss(model.map(tensor([s.polar_um for s in eyes], device)), wanted)

    loop.fit(model.map.train(), loss_at, steps, progress, None, (rate, rate / 4))


def fit_alone(
    network: MapNet,
    eyes: Sequence[Thickness],
    wanted: np.ndarray,
    loss: Callable[[Tensor, Tensor], Tensor],
    steps: int,
    progress: Progress,
) -> None:
    """Train a CNN from scratch on these maps alone, as the paper does."""
    device, rng = device_of(network), np.random.default_rng(0)

    def loss_at(step: int, done: float) -> Tensor:
        rows = rng.integers(len(eyes), size=32)
        batch = tensor([varied(eyes[row], rng).polar_um for row in rows], device)
        return loss(network(batch), tensor(wanted[rows], device))

    loop.fit(network.train(), loss_at, steps, progress, None, (3e-3, 1e-3))
