"""The conventional criteria that the paper compares with, and two by sector for scans of the rim."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from oct_studio.measure import perimetry
from oct_studio.measure.reference import Z_1, Z_5
from oct_studio.measure.structure.sectors import Table
from oct_studio.measure.workup import Workup
from oct_studio_plugins.classify.result import CRITERIA
from oct_studio_plugins.classify.sectors import Sectors


@dataclass(frozen=True)
class Criterion:
    """`abnormal` is None where it cannot be told. `detail` is the value or the place."""

    abnormal: bool | None
    detail: str = ""


def criteria_of(workup: Workup) -> dict[str, Criterion]:
    """By the keys of `CRITERIA`. Those that the exam has no measure for are left out."""
    criteria = {}
    if rnfl := workup.rnfl:
        criteria = {"rnfl_mean": _mean(rnfl.mean), "rnfl_quadrants": _below(rnfl.quadrants, 5)}
        criteria["rnfl_clock_hours"] = by_clock_hour(rnfl.hours)
        criteria["rnfl_any"] = Criterion(_any(criterion.abnormal for criterion in criteria.values()))
    if rim := workup.mrw:
        criteria |= {"mrw_mean": _mean(rim.mean), "mrw_sectors": _below(rim.sectors, 1)}
    for field in filter(None, (perimetry.analyse(test, workup.details.age) for test in workup.fields)):
        details = {"md": f"{field.md_db:.1f} dB".replace("-", "−"), "psd": f"{field.psd_db:.1f} dB"}
        met = {**field.criteria, "any": any(field.criteria.values())}
        if perimetry.is_reliable(field.field) is False:
            details = {name: f"{details.get(name, '')} (unreliable)".strip() for name in met}
        prefix = field.field.pattern.replace("-", "_")
        criteria |= {f"{prefix}_{name}": Criterion(bool(value), details.get(name, "")) for name, value in met.items()}
    return {key: criteria[key] for key in CRITERIA if key in criteria}


def criteria_of_row(sectors: Sectors) -> dict[str, Criterion]:
    """Of a table's row, which has no quadrants or clock hours."""
    criteria = {}
    for measure in sectors.um if sectors.age is not None else ():
        mean, *six = (None if np.isnan(z) else float(z) for z in sectors.z(measure))
        criteria[f"{measure}_mean"] = Criterion(None if mean is None else mean < Z_5)
        criteria[f"{measure}_sectors"] = Criterion(_any(None if z is None else z < Z_1 for z in six))
    return criteria


def _any(answers: Iterable[bool | None]) -> bool | None:
    """One abnormal answer settles it. To be normal, all must be known."""
    seen = set(answers)
    return True if True in seen else None if None in seen else False


def _flags(table: Table, percentile: float) -> dict[str, bool | None]:
    return {name: None if r.percentile is None else r.percentile < percentile for name, r in table.readings.items()}


def _of_flags(flags: dict[str, bool | None]) -> Criterion:
    names = [name for name, flag in flags.items() if flag]
    return Criterion(
        _any(flags.values()), ", ".join(names) if len(", ".join(names)) <= 10 else f"{len(names)} of {len(flags)}"
    )


def _mean(table: Table) -> Criterion:
    return Criterion(_flags(table, 5)["G"], "" if table.um["G"] is None else f"{table.um['G']:.0f} µm")


def _below(table: Table, percentile: float) -> Criterion:
    return _of_flags(_flags(table, percentile))


def by_clock_hour(table: Table) -> Criterion:
    red, yellow = _flags(table, 1), list(_flags(table, 5).values())
    paired = [yellow[i] and _any((yellow[i - 1], yellow[(i + 1) % len(yellow)])) for i in range(len(yellow))]
    return _of_flags({hour: _any((red[hour], pair)) for hour, pair in zip(red, paired, strict=True)})
