"""What healthy eyes see, and how much they differ. `benchmarks/field_normals.py` fits the shipped values."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from oct_studio.core.field import FieldPattern

#: The probability levels of a printout, in percent. A value that reaches none has the level `NORMAL`.
LEVELS = (0.5, 1.0, 2.0, 5.0)
NORMAL = 100.0
REFERENCE_AGE = 60.0


@dataclass(frozen=True, eq=False)
class Normals:
    """Arrays by point are in right-eye order, and limits have a row for each of `LEVELS`.

    `spread_db` is the SD of the total deviation. `height_limits_db` bound the general height at 0.5% and 99.5%.
    `zone_limits` are the hemifield test's, per root of a zone's size: of an up-down difference at 3% and 1%,
    and of one zone's score at 0.5%.
    """

    ages: np.ndarray
    at_reference_db: np.ndarray
    db_per_year: np.ndarray
    spread_db: np.ndarray
    total_limits_db: np.ndarray
    pattern_limits_db: np.ndarray
    md_limits_db: np.ndarray
    psd_limits_db: np.ndarray
    height_limits_db: np.ndarray
    zone_limits: np.ndarray

    def threshold_db(self, age: float) -> np.ndarray:
        return self.at_reference_db + self.db_per_year * (age - REFERENCE_AGE)


@cache
def normals(pattern: FieldPattern) -> Normals:
    record = json.loads((files("oct_studio_resources") / "reference" / "field_normals.json").read_text("utf-8"))
    return Normals(**{name: np.array(values) for name, values in record[pattern].items()})


def normal_db(pattern: FieldPattern, age: float) -> np.ndarray:
    return normals(pattern).threshold_db(age)


def level_of(values: np.ndarray | float, limits: np.ndarray) -> np.ndarray:
    """The lowest level whose limit each value falls below. NaN stays NaN."""
    levels = np.select([values < limit for limit in limits], LEVELS, NORMAL)
    return np.where(np.isnan(values), np.nan, levels)
