"""Compare groups' rates of thinning with a linear mixed-effects model."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oct_studio.core.errors import UserError

_LEAST_PEOPLE = 3


@dataclass(frozen=True, eq=False)
class Followed:
    """One eye. `years` and `age` count from its baseline, and a missing value is NaN."""

    group: str
    person: str
    years: np.ndarray
    values_um: np.ndarray
    age: float | None = None


@dataclass(frozen=True)
class GroupRate:
    """The difference and its p-value are against the first group."""

    name: str
    eyes: int
    people: int
    slope_um_per_year: float
    interval_um_per_year: tuple[float, float]
    difference_um_per_year: float | None
    p_value: float | None


@dataclass(frozen=True)
class Comparison:
    groups: list[GroupRate]
    adjusted_for_age: bool


def compare_rates(eyes: Sequence[Followed], reference: str = "") -> Comparison:
    """Thickness by group, time and their product, and by age if every eye has one.

    Each person, and each eye within them, has an intercept and a slope of their own. Eyes with fewer than two
    values are left out. The `reference` group is by default `healthy`, or else the first.
    """
    import pandas as pd
    from scipy import stats
    from statsmodels.regression.mixed_linear_model import MixedLM

    eyes = [eye for eye in eyes if np.isfinite(eye.values_um).sum() > 1]
    names = list(dict.fromkeys(eye.group for eye in eyes))
    if reference and reference not in names:
        raise UserError(f"There is no group named {reference}. There are: {', '.join(names)}.")
    names.sort(key=lambda name: name != (reference or "healthy"))
    people = {name: len({eye.person for eye in eyes if eye.group == name}) for name in names}
    if len(names) < 2 or min(people.values()) < _LEAST_PEOPLE:
        raise UserError(f"It takes two or more groups, each with {_LEAST_PEOPLE} people who were seen at least twice.")
    ages = {eye.age for eye in eyes}
    adjusted = None not in ages and len(ages) > len(names)
    table = (
        pd.concat(
            pd.DataFrame(
                {
                    "um": e.values_um,
                    "years": e.years,
                    "group": names.index(e.group),
                    "person": e.person,
                    "eye": n,
                    "age": e.age or 0,
                }
            )
            for n, e in enumerate(eyes)
        )
        .dropna()
        .reset_index()
    )
    both_eyes = len({eye.person for eye in eyes}) < len(eyes)
    own = {"level": "0 + C(eye)", "slope": "0 + C(eye):years"} if both_eyes else None
    formula = "um ~ 0 + C(group) + C(group):years" + (" + age" if adjusted else "")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A variance of zero is warned of, and harmless.
        try:
            fit = MixedLM.from_formula(formula, table, "1 + years", own, groups="person").fit(
                method=["powell", "lbfgs"]
            )
        except (np.linalg.LinAlgError, ValueError) as error:
            raise UserError("The mixed-effects model cannot be fitted to these eyes.") from error
        terms = [f"C(group)[{number}]:years" for number in range(len(names))]
        slopes, covariance = fit.params[terms].to_numpy(), fit.cov_params().loc[terms, terms].to_numpy()
    if not (fit.converged and np.isfinite(covariance).all() and (np.linalg.eigvalsh(covariance) > 0).all()):
        raise UserError("The mixed-effects model does not settle on these eyes. It may need more of them.")
    student = stats.t(max(len({eye.person for eye in eyes}) - len(names), 2))
    groups = []
    for n, name in enumerate(names):
        slope, reach = float(slopes[n]), float(student.isf(0.025) * np.sqrt(covariance[n, n]))
        apart, spread = slope - float(slopes[0]), np.sqrt(covariance[n, n] + covariance[0, 0] - 2 * covariance[0, n])
        against = (apart, float(2 * student.sf(abs(apart) / spread))) if n else (None, None)
        count = sum(eye.group == name for eye in eyes)
        groups.append(GroupRate(name, count, people[name], slope, (slope - reach, slope + reach), *against))
    return Comparison(groups, adjusted)
