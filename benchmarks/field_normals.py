"""Fit the normal values of visual fields, and measure them: python benchmarks/field_normals.py DATA [--write]"""

import argparse
import json
from pathlib import Path

import numpy as np
from sklearn.model_selection import GroupKFold

import oct_studio_resources
from oct_studio.core.field import POINTS_DEG, SCORED, VisualField
from oct_studio.formats import tables
from oct_studio.formats.fields import read_fields
from oct_studio.measure import perimetry
from oct_studio.measure.perimetry.field_normals import LEVELS, REFERENCE_AGE, Normals
from oct_studio.simulate import field_of, make_eye


def smooth(pattern, values):
    """The best quadratic surface through the scored points' values, at every point."""
    x, y = POINTS_DEG[pattern].T
    terms = np.column_stack([np.ones(len(x)), x, y, x * x, y * y, np.hypot(x, y)])
    return terms @ np.linalg.lstsq(terms[SCORED[pattern]], values[SCORED[pattern]])[0]


def spread_and_limits(pattern, deviations):
    """All points share one shape of distribution, since no point alone has the tests for a 0.5% limit."""
    centre = np.nanmean(deviations)
    spread = np.exp(smooth(pattern, np.log(deviations.std(axis=0))))
    return spread, centre + np.nanpercentile((deviations - centre) / spread, LEVELS)[:, None] * spread


def fit(fields):
    pattern, scored = fields[0].pattern, SCORED[fields[0].pattern]
    thresholds, ages = np.array([f.threshold_db for f in fields], float), np.array([f.age for f in fields])
    slope = smooth(pattern, np.polyfit(ages, thresholds, 1)[0])
    aged = thresholds - np.outer(ages - REFERENCE_AGE, slope)
    normal = smooth(pattern, aged.mean(axis=0))
    if pattern == "24-2":  # It has enough tests for each point's own mean.
        normal[scored] = aged.mean(axis=0)[scored]
    total = np.full_like(aged, np.nan)
    total[:, scored] = (aged - normal)[:, scored]
    heights = np.array([perimetry.general_height_db(row) for row in total])
    spread, total_limits = spread_and_limits(pattern, total)
    pattern_limits = spread_and_limits(pattern, total - heights[:, None])[1]
    md, psd = np.array([perimetry.md_and_psd_db(row, spread) for row in total]).T
    zones = []
    if pattern == "24-2":
        scores = np.array([perimetry.zone_scores(row, pattern_limits) for row in total - heights[:, None]])
        zones = [*np.percentile(np.abs(scores[:, 0] - scores[:, 1]), (97, 99)), np.percentile(scores, 99.5)]
    indices = np.percentile(md, LEVELS), -np.percentile(-psd, LEVELS), np.percentile(heights, (0.5, 99.5))
    ranged = np.array([ages.min(), ages.max()])
    return Normals(ranged, normal, slope, spread, total_limits, pattern_limits, *indices, np.array(zones))


def healthy(data, pattern):
    return read_fields(data / "fields" / f"healthy_{pattern}.csv", point_order="right-eye")


def flagged(analyses):
    rates = {name: np.mean([a.criteria[name] for a in analyses]) for name in analyses[0].criteria}
    levels = np.array([a.total_p[SCORED[a.field.pattern]] for a in analyses])
    return {"points at 5%": np.mean(levels <= 5), "points at 1%": np.mean(levels <= 1), **rates}


def against_printouts(data):
    """Our errors on the fields beside the real maps, as (mean, mean absolute), and the agreement of levels."""
    errors = {}
    for name in ("cirrus", "topcon_wide"):
        analyses = [perimetry.analyse(f) for f in read_fields(data / "maps" / name / "fields.csv", "OD")]
        for index in ("md_db", "psd_db", "vfi"):
            differences = np.array([getattr(a, index) - a.field.printed[index] for a in analyses])
            errors[f"{name} {index}"] = differences.mean(), np.abs(differences).mean()
    rows = tables.read_records(data / "maps" / "topcon_wide" / "fields.csv", "md")
    for ours, theirs in (("total_p", "tdp"), ("pattern_p", "pdp")):
        grades = np.array([[tables.number(row[f"{theirs}_{i + 1:02}"]) for i in SCORED["24-2"]] for row in rows])
        levels = np.array([getattr(a, ours)[SCORED["24-2"]] for a in analyses])
        shown = [not a.is_severe for a in analyses]
        errors[f"agreement of {ours} at 5%"] = (((levels <= 5) == (grades > 0))[shown].mean(),)
    return errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the shipped values")
    arguments = parser.parse_args()
    sets: dict[str, list[VisualField]] = {pattern: healthy(arguments.data, pattern) for pattern in POINTS_DEG}
    if arguments.write:
        record = {p: {name: v.round(3).tolist() for name, v in vars(fit(fields)).items()} for p, fields in sets.items()}
        target = Path(oct_studio_resources.__file__).parent / "reference" / "field_normals.json"
        target.write_text(json.dumps(record) + "\n")
    for pattern, fields in sets.items():
        analyses = []
        for train, test in GroupKFold(10).split(fields, groups=[field.patient for field in fields]):
            reference = fit([fields[i] for i in train])
            analyses += [perimetry.analyse(fields[i], reference=reference) for i in test]
        simulated = [perimetry.analyse(field_of(make_eye(seed), pattern)) for seed in range(300)]
        for name, group in (("real, held out by person", analyses), ("simulated", simulated)):
            print(pattern, "healthy,", name, {key: f"{rate:.1%}" for key, rate in flagged(group).items()})
    for name, figures in against_printouts(arguments.data).items():
        print(name, *(f"{figure:.2f}" for figure in figures))


if __name__ == "__main__":
    main()
