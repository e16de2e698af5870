"""Forecast progression from one baseline map or circle. No forecast is given without its measured AUC."""

from collections.abc import Sequence

import numpy as np
from torch import nn

from oct_studio.core.errors import UserError
from oct_studio.core.records import from_plain
from oct_studio.learn.device import choose_device, device_of, inferring
from oct_studio.learn.weights import load_network
from oct_studio_plugins.field.inputs import CIRCLE_BINS, Thickness
from oct_studio_plugins.field.networks import MapNet, tensor
from oct_studio_plugins.field.parameters import FORECAST_TASK
from oct_studio_plugins.field.result import Forecast, Risk


class Forecaster(nn.Module):
    """The paper's CNN for the method `map`, and its logistic regression for `circle`: a logit for each criterion."""

    def __init__(self, method: str, criteria: Sequence[str]) -> None:
        super().__init__()
        self.method, self.criteria = method, list(criteria)
        count = len(criteria)
        self.network = MapNet(outputs=count, scale=1) if method == "map" else nn.Linear(CIRCLE_BINS, count)

    def chances(self, eyes: Sequence[Thickness]) -> np.ndarray:
        values = [s.polar_um if self.method == "map" else s.circle_um for s in eyes]
        with inferring():
            return np.asarray(self.network.eval()(tensor(values, device_of(self))).sigmoid().cpu().numpy(), float)


def forecast(thickness: Thickness, model: str, device: str = "auto") -> Forecast:
    """The chance of progression by each of the model's criteria, beside how well it did on held-out people."""
    network, card = load_network(FORECAST_TASK, model, Forecaster)
    if network.method == "map" and thickness.polar_um is None:
        raise UserError(f"The forecaster {card.name} needs a cube or a map of the disc.")
    chances = network.to(choose_device(device)).chances([thickness])[0].round(3).tolist()
    criteria = {
        name: from_plain(Risk, figure | {"probability": chance})
        for name, chance, figure in zip(network.criteria, chances, card.figures, strict=True)
    }
    return Forecast(card.name, card.summary, criteria)
