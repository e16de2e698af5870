"""Fit the retest limits of fields, and measure how often stable and worsening series are flagged."""

import argparse
import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from statsmodels.regression.quantile_regression import QuantReg

import oct_studio_resources
from oct_studio.formats.fields import read_fields
from oct_studio.measure.perimetry import analyse, is_reliable
from oct_studio.measure.perimetry.events import Baseline, Flag, events_of
from oct_studio.measure.perimetry.retest import SD_KNOTS_DB, Retest, limit_terms
from oct_studio.measure.perimetry.series import follow
from oct_studio.measure.statistics import scoring
from oct_studio_plugins.field.progression import CRITERIA, progression_of

#: Below this baseline threshold the floor cuts a point's falls short, so it takes no part in fitting the limits.
LOWEST_DB = 12


def retested_eyes(data):
    """The analyses of each eye's reliable weekly tests, all at the age of its first."""
    eyes = defaultdict(list)
    for field in read_fields(data / "fields" / "retest_24-2.csv", point_order="right-eye"):
        if is_reliable(field):
            eyes[field.patient].append(field)
    return [[analyse(replace(field, age=tests[0].age)) for field in tests] for tests in eyes.values()]


def fit(eyes):
    """Each pair of tests in turn is a baseline, for all the others."""
    terms, changes, means, variances = [], [], [], []
    for tests in eyes:
        totals = np.array([test.total_db for test in tests])
        means.append(totals.mean(axis=0))
        variances.append(totals.var(axis=0, ddof=1))
        for first in range(0, len(tests) - 1, 2):
            baseline = Baseline.of(tests[first : first + 2])
            usable = np.isfinite(baseline.deviation_db) & (baseline.threshold_db >= LOWEST_DB)
            for test in tests[:first] + tests[first + 2 :]:
                terms.append(limit_terms(baseline.deviation_db, baseline.md_db)[usable])
                changes.append(baseline.change_db(test)[usable])
    means, variances = (np.concatenate(values)[np.isfinite(np.concatenate(means))] for values in (means, variances))
    nearness = [np.interp(means, SD_KNOTS_DB, knot) for knot in np.eye(len(SD_KNOTS_DB))]
    sd_db = np.sqrt([np.average(variances, weights=weights) for weights in nearness])
    return Retest(sd_db, QuantReg(np.concatenate(changes), np.concatenate(terms)).fit(0.05, p_tol=1e-3).params)


def share(name, people, flagged):
    flagged = np.array(flagged, float)
    low, high = scoring.interval(scoring.resampled(people, lambda rows: flagged[rows].mean()))
    print(f"  {name}: {flagged.mean():.1%} ({low:.1%} to {high:.1%})")


def shuffled(tests, count, times):
    rng = np.random.default_rng(0)
    return [[tests[i] for i in rng.permutation(len(tests))[:count]] for _ in range(times)]


def spread_over(tests, years):
    days = np.linspace(0, 365.25 * years, len(tests))
    return [replace(test.field, day=day) for test, day in zip(tests, days, strict=True)]


def held_out_events(eyes):
    """The limits that judge an eye were fitted without it."""
    rows = defaultdict(list)
    for fold in range(5):
        limits = fit([tests for number, tests in enumerate(eyes) if number % 5 != fold])
        for number, tests in list(enumerate(eyes))[fold::5]:
            for series in [tests, *shuffled(tests, 12, 10)]:
                events, baseline = events_of(series, limits), Baseline.of(series[:2]).deviation_db
                flags = np.array([each.flags for each in events])
                for name, (low, high) in {"over -4": (-4, 99), "-4 to -10": (-10, -4), "under -10": (-99, -10)}.items():
                    points = flags[:, (baseline > low) & (baseline <= high) & (flags[0] != Flag.OUT_OF_RANGE)]
                    rows[f"points with a baseline {name} dB"] += [(number, row.mean()) for row in points.T > 0]
                rows["last test possible or likely"].append((number, events[-1].level != "none"))
                rows["last test likely"].append((number, events[-1].level == "likely"))
                rows["any of ten tests likely"].append((number, any(each.level == "likely" for each in events)))
    print("Events in real retests, held out by person")
    for name, values in rows.items():
        share(name, *zip(*values, strict=True))


def retest_false_alarms(eyes):
    for name, count, years, times in (("in order", 12, 5.5, 0), ("shuffled", 12, 5.5, 20), ("shuffled", 5, 4, 20)):
        cases = [
            (number, spread_over(series, years))
            for number, tests in enumerate(eyes)
            for series in shuffled(tests, count, times) or [tests]
        ]
        people, labels = [number for number, _ in cases], [progression_of(fields).labels for _, fields in cases]
        print(f"{len(cases)} series of up to {count} real retests, {name}, as {years} years")
        share("permutation test", people, [follow(fields).p_value < 0.05 for _, fields in cases])
        for criterion in CRITERIA:
            share(criterion, people, [each[criterion] for each in labels])


def lei_series(data):
    """The limits were not fitted to these eyes."""
    for name in ("stable_reliable", "reliable"):
        eyes = defaultdict(list)
        for field in read_fields(data / "tables" / "lei_sfd" / f"{name}.csv", point_order="right-eye"):
            tests = eyes[field.patient, field.eye]
            tests.append(replace(field, day=182.6 * len(tests)))
        for visits in (6, 10):
            people, series = [person for person, _ in eyes], [follow(tests[:visits]) for tests in eyes.values()]
            print(f"Events in lei_sfd {name}, {len(series)} eyes, {visits} visits")
            share("last test possible or likely", people, [each.event_level != "none" for each in series])
            share("last test likely", people, [each.event_level == "likely" for each in series])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--write", action="store_true", help="only replace the shipped values")
    arguments = parser.parse_args()
    eyes = retested_eyes(arguments.data)
    if arguments.write:
        record = {name: values.round(3).tolist() for name, values in vars(fit(eyes)).items()}
        target = Path(oct_studio_resources.__file__).parent / "reference" / "field_retest.json"
        target.write_text(json.dumps(record) + "\n")
        return
    held_out_events(eyes)
    retest_false_alarms(eyes)
    lei_series(arguments.data)


if __name__ == "__main__":
    main()
