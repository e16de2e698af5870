"""Forecast progression from one baseline map or circle. No forecast is given without its measured AUC."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn

from oct_studio.core.errors import UserError
from oct_studio.learn.device import choose_device, device_of, inferring
from oct_studio.learn.weights import load_network
from oct_studio_plugins.field.networks import MapNet, tensor
from oct_studio_plugins.field.parameters import FORECAST_TASK
from oct_studio_plugins.field.structure import CIRCLE_BINS, Structure


class Forecaster(nn.Module):
    """The paper's CNN for the method `map`, and its logistic regression for `circle`: a logit for each criterion."""

    def __init__(self, method: str, criteria: Sequence[str]) -> None:
        super().__init__()
        self.method, self.criteria = method, list(criteria)
        count = len(criteria)
        self.network = MapNet(outputs=count, scale=1) if method == "map" else nn.Linear(CIRCLE_BINS, count)

    def chances(self, structures: Sequence[Structure]) -> np.ndarray:
        inputs = [s.polar_um if self.method == "map" else s.circle_um for s in structures]
        with inferring():
            return np.asarray(self.network.eval()(tensor(inputs, device_of(self))).sigmoid().cpu().numpy(), float)


def forecast(seen: Structure, model: str, device: str = "auto") -> dict[str, Any]:
    """The chance of progression by each of the model's criteria, beside how well it did on held-out people."""
    network, card = load_network(FORECAST_TASK, model, Forecaster)
    if network.method == "map" and seen.polar_um is None:
        raise UserError(f"The forecaster {card.name} needs a cube or a map of the disc.")
    chances = network.to(choose_device(device)).chances([seen])[0].round(3).tolist()
    measured = ("title", "share", "auc", "auc_interval", "beats_chance")
    criteria = {
        name: {"probability": chance, **{key: figure[key] for key in measured}}
        for name, chance, figure in zip(network.criteria, chances, card.figures, strict=True)
    }
    return {"model": card.name, "model_note": card.summary, "criteria": criteria}
