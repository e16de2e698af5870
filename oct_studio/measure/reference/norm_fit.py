"""Fit reference limits to healthy eyes, one eye at a time."""

from dataclasses import dataclass, field

import numpy as np

from oct_studio.measure.reference import USUAL_AGE, USUAL_BMO_MM2, Norm, Population

#: A measure gets limits only where this many eyes, and most of those that have any of it, give a value.
FEWEST_EYES = 20
_LEAST_SHARE = 0.6
#: Thickness is skewed, and its square root much less so.
_POWER = 0.5


@dataclass
class _Sums:
    """Of products of (1, age, BMO area, value), for each element of a measure."""

    products: np.ndarray
    eyes: int = 0
    people: int = 0


@dataclass
class Fit:
    """Least squares on age, and on BMO area for a measure whose eyes come with one."""

    ages: list[float] = field(default_factory=list)
    _sums: dict[str, _Sums] = field(default_factory=dict)

    def add(
        self, key: str, um: np.ndarray, age: float, bmo_area_mm2: float | None = None, is_fellow: bool = False
    ) -> None:
        """`is_fellow` says that this person's other eye has given this measure already."""
        known = np.isfinite(um)
        if known.any():
            covariates = 1.0, age - USUAL_AGE, (bmo_area_mm2 or USUAL_BMO_MM2) - USUAL_BMO_MM2
            row = np.stack([*(known * value for value in covariates), np.nan_to_num(um) ** _POWER], axis=-1)
            sums = self._sums.setdefault(key, _Sums(np.zeros((*um.shape, 4, 4))))
            sums.products += row[..., None] * row[..., None, :]
            sums.eyes += 1
            sums.people += not is_fellow
            self.ages.append(age)

    def norms(self, name: str, device: str | None, simulated: bool) -> dict[str, Norm]:
        """Empty if no measure has enough eyes."""
        enough = {key: sums for key, sums in self._sums.items() if sums.eyes >= FEWEST_EYES}
        if not enough:
            return {}
        source = Population(name, device, (int(min(self.ages)), int(max(self.ages))), simulated)
        return {key: _solve(sums, source) for key, sums in enough.items()}


def _solve(sums: _Sums, source: Population) -> Norm:
    from scipy.special import ndtri, stdtrit

    design, moments, squares = sums.products[..., :3, :3], sums.products[..., :3, 3], sums.products[..., 3, 3]
    has_area, count = bool(design[..., 2, 2].any()), np.maximum(design[..., 0, 0], 4)
    # A slight ridge leaves the slopes at zero where the eyes are all of one age.
    fitted = np.linalg.solve(design + np.diag([1e-9, 1.0, 1e-3]), moments[..., None])[..., 0]
    # Fellow eyes are so alike that the sample's size is its number of people.
    terms, people = 2 + has_area, np.maximum(count * sums.people / sums.eyes, 4)
    sd = np.sqrt(np.maximum(squares - (fitted * moments).sum(axis=-1), 1e-6) / count * people / (people - terms))
    # Limits from few people are wider, so that a new healthy eye still falls below the 5th one time in twenty.
    sd *= stdtrit(people - terms, 0.95) / ndtri(0.95) * np.sqrt(1 + terms / people)
    usable = count >= max(FEWEST_EYES, _LEAST_SHARE * sums.eyes)
    mean, per_year, per_mm2, sd = (np.where(usable, part, np.nan) for part in (*np.moveaxis(fitted, -1, 0), sd))
    return Norm(source, mean, np.maximum(sd, 0.01), per_year, per_mm2 if has_area else None, _POWER)
