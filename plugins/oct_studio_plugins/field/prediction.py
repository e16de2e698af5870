"""A predicted field with its 90% intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.learn.device import choose_device, device_of, inferring
from oct_studio.learn.weights import load_network
from oct_studio_plugins.field.networks import FieldModel, tensor
from oct_studio_plugins.field.parameters import METHODS, TASK
from oct_studio_plugins.field.structure import Structure

#: What a perimeter can report.
RANGE_DB = (-35.0, 5.0)
KEYS = ("md_db", "md_interval_db", "td_db", "td_low_db", "td_high_db")


def predict(model: FieldModel, method: str, structures: Sequence[Structure]) -> np.ndarray:
    """`(eye, 53)`: the mean deviation, then the points."""
    device = device_of(model)
    circles = tensor([s.circle_um for s in structures], device)
    maps = tensor([s.polar_um for s in structures], device) if method == "map" else None
    with inferring():
        return np.asarray(model.eval()(method, circles, maps).cpu().numpy().clip(*RANGE_DB), float)


def _spread(predicted: np.ndarray) -> np.ndarray:
    """Errors grow with the loss, until the perimeter's floor stops them."""
    return 1 + 0.3 * (-predicted).clip(0, 12)


def error_limits(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """`(2, 53)`: the 5th and 95th percentiles of held-out errors, per unit of spread. The points share theirs."""
    errors = (true - predicted) / _spread(predicted)
    md, points = (np.nanquantile(part, (0.05, 0.95), method="weibull") for part in (errors[:, 0], errors[:, 1:]))
    limits = np.column_stack([md, *[points] * 52])
    return np.stack([limits[0].clip(max=0), limits[1].clip(0)])


def bounds(predicted: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """`(2, eye, 53)`: the low and the high ends."""
    return (predicted + limits[:, None] * _spread(predicted)).clip(*RANGE_DB)


class Predictor:
    """A loaded model: the shipped one, another by name, or the one in a folder."""

    def __init__(self, model: str = "", device: str = "auto") -> None:
        self.network, self.card = load_network(TASK, model, FieldModel)
        self.network.to(choose_device(device))

    def __call__(self, seen: Structure, method: str = "auto") -> dict[str, Any]:
        """The values of `KEYS`, with points in right-eye order, and the method used."""
        if method == "auto":
            method = "circle" if seen.polar_um is None else "map"
        if method not in METHODS:
            raise UserError(f"The method must be auto, {', '.join(METHODS)}, not {method!r}.")
        if method == "map" and seen.polar_um is None:
            raise UserError("The method map needs a cube or a map of the disc. This has only a circle.")
        predicted = predict(self.network, method, [seen])
        limits = self.network.limits[list(METHODS).index(method)].cpu().numpy()
        low, high = bounds(predicted, limits / seen.measured_share)[:, 0].round(1).tolist()
        md, *points = predicted[0].round(2).tolist()
        return {**dict(zip(KEYS, (md, [low[0], high[0]], points, low[1:], high[1:]), strict=True)), "method": method}
