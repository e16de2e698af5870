"""How often the progression criteria flag eyes that did not change: python benchmarks/field_progression.py DATA"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio.formats.fields import read_fields
from oct_studio.measure.perimetry import is_reliable
from oct_studio_plugins.field.progression import CRITERIA, progression_of


def retested_eyes(data):
    """Each eye's reliable weekly tests, all at the age of its first."""
    eyes = defaultdict(list)
    for field in read_fields(data / "fields" / "retest_24-2.csv", point_order="right-eye"):
        if is_reliable(field):
            eyes[field.patient].append(field)
    return [[replace(field, age=tests[0].age) for field in tests] for tests in eyes.values()]


def flagged(series, years):
    """The share of series that meet each criterion, when their tests are taken to span so many years."""
    labels = []
    for tests in series:
        days = np.linspace(0, 365.25 * years, len(tests))
        labels.append(progression_of([replace(test, day=day) for test, day in zip(tests, days, strict=True)]).labels)
    return {name: np.mean([found[name] for found in labels]) for name in CRITERIA}


def shuffled(eyes, count, times):
    rng = np.random.default_rng(0)
    return [[tests[i] for i in rng.permutation(len(tests))[:count]] for tests in eyes for _ in range(times)]


if __name__ == "__main__":
    eyes = [tests for tests in retested_eyes(Path(sys.argv[1])) if len(tests) >= 5]
    for name, series, years in (
        ("all tests in their own order, as 5.5 years", eyes, 5.5),
        ("all tests shuffled, as 5.5 years", shuffled(eyes, 12, 20), 5.5),
        ("five tests shuffled, as 4 years", shuffled(eyes, 5, 20), 4),
    ):
        print(f"{len(series)} series, {name}:", {key: f"{rate:.1%}" for key, rate in flagged(series, years).items()})
