"""A visual field, and where its points lie. Points are in right-eye order and degrees, y up."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

FieldPattern = Literal["24-2", "10-2"]

_ROWS_24_2 = {21: (-9, 9), 15: (-15, 15), 9: (-21, 21), 3: (-27, 21)}
_REACH_10_2 = {1: 9, 3: 7, 5: 7, 7: 5, 9: 1}
POINTS_DEG = {
    "24-2": np.array(
        [(x, y) for y in range(21, -22, -6) for x in range(_ROWS_24_2[abs(y)][0], _ROWS_24_2[abs(y)][1] + 1, 6)]
    ),
    "10-2": np.array(
        [(x, y) for y in range(9, -10, -2) for x in range(-_REACH_10_2[abs(y)], _REACH_10_2[abs(y)] + 1, 2)]
    ),
}
#: Indexes of the two 24-2 points beside and on the blind spot. They have no deviation.
BLIND_SPOT = [25, 34]
#: Indexes of the points that have one: 52 of a 24-2, and all of a 10-2.
SCORED = {"24-2": np.delete(np.arange(54), BLIND_SPOT), "10-2": np.arange(68)}
#: What stands for a printout's "<0": the brightest stimulus was not seen.
NOT_SEEN_DB = -2.0

#: Watson 2014, eq. 5: alpha, beta, gamma, delta and mu, on the temporal and the nasal retina.
_DISPLACEMENT = ((1.8938, 2.4598, 0.91565, 14.904, -0.09386), (2.4607, 1.7463, 0.77754, 15.111, -0.15933))


@dataclass(frozen=True, eq=False)
class VisualField:
    """Thresholds and total deviations in right-eye order, row by row: 54 points of a 24-2, 68 of a 10-2.

    An unknown point is NaN. The deviations are the perimeter's own, and so are the indices in `printed`. `day`
    counts from any start, for a series without dates. The three error rates are shares, from 0 to 1.
    """

    pattern: FieldPattern
    threshold_db: np.ndarray
    deviation_db: np.ndarray
    eye: Literal["OD", "OS"] | None = None
    patient: str | None = None
    age: float | None = None
    date: str | None = None
    day: float | None = None
    fixation_losses: float | None = None
    false_positives: float | None = None
    false_negatives: float | None = None
    printed: dict[str, float | str] = field(default_factory=dict)

    @property
    def record(self) -> dict[str, Any]:
        """As plain data, for the exam's header. An unknown point is None."""
        return {
            name: np.where(np.isnan(value), None, value).tolist() if isinstance(value, np.ndarray) else value  # type: ignore[call-overload]
            for name, value in vars(self).items()
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "VisualField":
        return cls(
            **{**record, **{name: np.array(record[name], np.float32) for name in ("threshold_db", "deviation_db")}}
        )


def with_blind_spot(values: np.ndarray) -> np.ndarray:
    """The 52 scored points of a 24-2 as all 54, along the last axis."""
    whole = np.full((*values.shape[:-1], 54), np.nan, np.float32)
    whole[..., SCORED["24-2"]] = values
    return whole


def ganglion_cells_deg(points_deg: np.ndarray) -> np.ndarray:
    """Where the cells that serve field points `(..., 2)` lie, pushed out from the fovea; in field view."""
    eccentricity = np.linalg.norm(points_deg, axis=-1, keepdims=True)
    shifts = []
    for alpha, beta, gamma, delta, mu in _DISPLACEMENT:
        u = (eccentricity - mu) / beta
        shifts.append(delta * gamma * np.exp(-(u**gamma)) * u ** (alpha * gamma - 1) / (beta * math.gamma(alpha)))
    nasal = 0.5 + 0.5 * points_deg[..., :1] / eccentricity
    return points_deg * (1 + (shifts[0] * (1 - nasal) + shifts[1] * nasal) / eccentricity)
