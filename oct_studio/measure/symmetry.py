"""How one person's two eyes differ."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.patient import patient_key
from oct_studio.measure.structure.profile import ANGLES_DEG, MIN_MEASURED
from oct_studio.measure.workup import Workup

#: The global RNFL of the right eye less the left's, in 95% of healthy people on Cirrus (Mwanza 2011).
HEALTHY_DIFFERENCE_UM = (-7.9, 8.8)


@dataclass(frozen=True, eq=False)
class Symmetry:
    """`differences_um` are right less left, by table and sector. `correlation` is that of the RNFL profiles."""

    right: Workup
    left: Workup
    differences_um: dict[str, dict[str, float | None]]
    correlation: float | None

    @property
    def rnfl_um(self) -> float | None:
        return self.differences_um.get("rnfl_global", {}).get("G")

    @property
    def is_unusual(self) -> bool | None:
        low, high = HEALTHY_DIFFERENCE_UM
        return None if self.rnfl_um is None else not low <= self.rnfl_um <= high

    @property
    def colour(self) -> str | None:
        return None if self.is_unusual is None else "yellow" if self.is_unusual else "green"

    @property
    def values(self) -> dict[str, Any]:
        differences = {f"{name}_um": table.get("G", table) for name, table in self.differences_um.items()}
        return {**differences, "profile_correlation": self.correlation, "outside_limits": self.is_unusual}


def compare(one: Workup, other: Workup) -> Symmetry:
    """Of a right and a left eye, in either order. Circles of different sizes are not compared."""
    by_eye = {workup.details.eye: workup for workup in (one, other)}
    if set(by_eye) != {"OD", "OS"}:
        said = " and ".join(workup.details.eye or "unknown" for workup in (one, other))
        raise UserError(f"Both eyes need one right and one left, but these are {said}.")
    patients = [workup.details.patient for workup in (one, other)]
    if all(patients) and len(set(map(patient_key, patients))) > 1:
        raise UserError(f"The other eye is of another patient: {patients[1]}, not {patients[0]}.")
    right, left = by_eye["OD"], by_eye["OS"]
    sizes = [workup.rnfl.level.diameter_mm or 0 for workup in (right, left) if workup.rnfl]
    same_circle = len(sizes) == 2 and abs(sizes[0] - sizes[1]) < 0.2
    others = left.tables
    differences = {
        name: {
            key: None if um is None or (theirs := others[name].um[key]) is None else um - theirs
            for key, um in table.um.items()
        }
        for name, table in right.tables.items()
        if name in others and (same_circle or not name.startswith("rnfl"))
    }
    correlation = None
    if same_circle and right.rnfl and left.rnfl and right.rnfl.is_named and left.rnfl.is_named:
        pair = np.array([ring.profile.at(ANGLES_DEG) for ring in (right.rnfl, left.rnfl)])
        both = np.isfinite(pair).all(axis=0)
        if both.mean() >= MIN_MEASURED and np.ptp(pair[:, both], axis=1).all():
            correlation = float(np.corrcoef(pair[:, both])[0, 1])
    return Symmetry(right, left, differences, correlation)
