"""A predicted field with its 90% intervals."""

import re
from collections.abc import Sequence

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.learn.device import choose_device, device_of, inferring
from oct_studio.learn.weights import kept_network
from oct_studio_plugins.field.inputs import Thickness
from oct_studio_plugins.field.networks import FieldModel, tensor
from oct_studio_plugins.field.parameters import METHODS, TASK
from oct_studio_plugins.field.result import PredictedField

#: What a perimeter can report.
RANGE_DB = (-35.0, 5.0)
#: The mean RNFL at which thinning stops, by words in a device's name (Mwanza et al., IOVS 56:6344, 2015). Any other
#: device is taken to have a Cirrus's. These are averages, so an eye within the margin may be at its own floor.
_FLOORS_UM, _USUAL_FLOOR_UM, _FLOOR_MARGIN_UM = {"spectralis|heidelberg": 49.2, "rtvue|optovue": 64.7}, 57.0, 8.0
_HEALTHY_GCC_UM = 82.0


def floor_um(device: str | None) -> float:
    return next((um for words, um in _FLOORS_UM.items() if re.search(words, device or "", re.I)), _USUAL_FLOOR_UM)


def is_at_floor(thickness: Thickness) -> bool:
    return float(thickness.circle_um.mean()) <= floor_um(thickness.device) + _FLOOR_MARGIN_UM


def md_of_macula(gcc_um: np.ndarray, floor_um: float, healthy_db: float) -> np.ndarray:
    """Hood and Kardon's model: sensitivity is in proportion to the thickness that is left above the floor."""
    left = ((gcc_um - floor_um) / (_HEALTHY_GCC_UM - floor_um)).clip(1e-4, 1)
    return np.asarray((healthy_db + 10 * np.log10(left)).clip(*RANGE_DB))


def predict(model: FieldModel, method: str, eyes: Sequence[Thickness]) -> np.ndarray:
    """`(eye, 53)`: the mean deviation, then the points.

    `auto` is `circle`, moved half way to what the macula predicts wherever that is known and is worse.
    """
    device = device_of(model)
    circles = tensor([eye.circle_um for eye in eyes], device)
    maps = tensor([eye.polar_um for eye in eyes], device) if method == "map" else None
    with inferring():
        predicted = np.asarray(model.eval()(method, circles, maps).cpu().numpy(), float).clip(*RANGE_DB)
    if method == "auto" and model.macula:
        from_macula = md_of_macula(np.array([eye.gcc_um for eye in eyes], float), *model.macula)
        predicted += np.nan_to_num(from_macula - predicted[:, 0]).clip(max=0)[:, None] / 2
    return predicted.clip(*RANGE_DB)


def _spread(predicted: np.ndarray) -> np.ndarray:
    """Errors grow with the loss, until the perimeter's floor stops them."""
    return 1 + 0.3 * (-predicted).clip(0, 12)


def error_limits(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """`(2, 53)`: the 5th and 95th percentiles of held-out errors, per unit of spread. The points share theirs."""
    errors = (true - predicted) / _spread(predicted)
    md, points = (np.nanquantile(part, (0.05, 0.95), method="weibull") for part in (errors[:, 0], errors[:, 1:]))
    limits = np.column_stack([md, *[points] * 52])
    return np.stack([limits[0].clip(max=0), limits[1].clip(0)])


def bounds(predicted: np.ndarray, limits: np.ndarray, eyes: Sequence[Thickness]) -> np.ndarray:
    """`(2, eye, 53)`: the low and the high ends. Gaps widen them, and at the floor they reach the bottom."""
    shares = np.array([eye.measured_share for eye in eyes])[:, None]
    ends = (predicted + limits[:, None] * _spread(predicted) / shares).clip(*RANGE_DB)
    ends[0, [is_at_floor(eye) for eye in eyes]] = RANGE_DB[0]
    return np.asarray(ends)


def predict_field(eye: Thickness, method: str = "auto", model: str = "", device: str = "auto") -> PredictedField:
    """By the shipped model, another by name, or the one in a folder."""
    if method not in ("auto", *METHODS):
        raise UserError(f"The method must be auto, {', '.join(METHODS)}, not {method!r}.")
    if method == "map" and eye.polar_um is None:
        raise UserError("The method map needs a cube or a map of the disc. This has only a circle.")
    network, card = kept_network(TASK, model, FieldModel, choose_device(device))
    predicted, name = predict(network, method, [eye]), "circle" if method == "auto" else method
    limits = network.limits[list(METHODS).index(name)].cpu().numpy()
    low, high = bounds(predicted, limits, [eye])[:, 0].round(1).tolist()
    md, *points = predicted[0].round(2).tolist()
    return PredictedField(
        md_db=md,
        md_interval_db=[low[0], high[0]],
        td_db=points,
        td_low_db=low[1:],
        td_high_db=high[1:],
        method=name,
        macula_used=bool(method == "auto" and network.macula and eye.gcc_um is not None),
        at_floor=is_at_floor(eye),
        measured_share=round(eye.measured_share, 3),
        disc_assumed=eye.disc_assumed,
        model=card.name,
        model_note=card.summary,
    )
