"""Catch two people under one code, by ages that do not fit their dates."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

#: An age may be rounded, or be a year old. Data sets cap ages here, to hide the oldest people.
_SAME_BIRTH_YEARS, _CAPPED_AGE = 2.5, 89


def misfits(ages: Mapping[str, tuple[str | None, float | None]]) -> set[str]:
    """Of scans and tests, given each one's date and age, the keys of those that imply another year of birth than most.

    If most have one and the same age, that was typed once for all the visits, and is held against none of them.
    """
    known = {key: (date, age) for key, (date, age) in ages.items() if date and age is not None and age < _CAPPED_AGE}
    if not known:
        return set()
    births = np.array([np.datetime64(date, "D").astype(float) / 365.25 - age for date, age in known.values()])
    agree = np.abs(births[:, None] - births) <= _SAME_BIRTH_YEARS
    fits = agree[agree.sum(axis=1).argmax()]
    (usual, count), *_ = Counter(age for _, age in known.values()).most_common(1)
    span = np.ptp([births[n] for n, (_, age) in enumerate(known.values()) if age == usual])
    if 2 * count > len(known) and span > _SAME_BIRTH_YEARS:
        fits = np.array([abs(age - usual) <= span for _, age in known.values()])
    return {key for key, does_fit in zip(known, fits, strict=True) if not does_fit}
