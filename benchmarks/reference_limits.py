"""Make the shipped reference limits, and measure how many healthy eyes they flag.

python benchmarks/reference_limits.py DATA [--write]
"""

import argparse
import csv
from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio.core.exam import Details, Exam, ThicknessMap
from oct_studio.core.geometry import angles_deg, as_point, from_temporal
from oct_studio.measure import reference
from oct_studio.measure.reference.norm_fit import Fit
from oct_studio.measure.structure import maps
from oct_studio.measure.structure.profile import SCHEMES
from oct_studio.measure.workup import Workup
from oct_studio.simulate import make_eye, map_eye
from oct_studio_resources import REFERENCE

FIT_SEED, CHECK_SEED, EYES, PILOT_EYES = 900_000, 950_000, 600, 300
AGES = {"cirrus": (18, 85), "spectralis": (20, 88)}
#: The published sectors that each make's simulated eyes are calibrated to.
TARGETS = {"cirrus": (3.46, "quadrants", "level"), "spectralis": (3.5, "sectors", "fovea")}
COLUMNS = {"Rim3.5": "rnfl/3.5", "Rim4.1": "rnfl/4.1", "Rim4.7": "rnfl/4.7", "BMO": "mrw"}


def healthy(seed, make):
    age = np.random.default_rng(seed).uniform(*AGES[make])
    return make_eye(seed, age=age)


def exam_of(eye, pattern, layers, gain=None):
    """Maps with their true landmarks. `gain` is by angle round the disc, as (angles, factors)."""
    made = []
    for layer in layers:
        found = map_eye(eye, pattern, layer)
        one = replace(found.measured, disc_centre=as_point(found.disc_centre), fovea=as_point(found.fovea))
        if gain is not None and layer == "rnfl":
            angles = from_temporal(angles_deg((maps.geometry_of(one).points - one.disc_centre) * one.unit_um), eye.side)
            one.values = one.values * np.interp(angles, *gain, period=360).astype(np.float32)
        made.append(one)
    return Exam(details=Details(eye.side, age=eye.age), maps=made)


def calibration(make):
    """The gain by angle that brings simulated eyes' mean in each sector to the published one."""
    diameter_mm, scheme, axis = TARGETS[make]
    target = reference.shipped_file(f"{make}-published")[f"rnfl/3.5/{scheme}/{axis}"]
    eyes = [healthy(FIT_SEED + i, make) for i in range(PILOT_EYES)]
    rings = [Workup(exam_of(eye, "disc", ["rnfl"])).circle(diameter_mm) for eye in eyes]
    wanted = np.mean([target.limits(eye.age).mean for eye in eyes], axis=0)
    mean = replace(rings[0].level, thickness_um=np.mean([ring.level.thickness_um for ring in rings], axis=0))
    turn_deg = np.mean([eye.fovea_angle_deg for eye in eyes]) * (axis == "fovea")
    middles = np.array([middle for middle, _ in SCHEMES[scheme].values()]) + turn_deg
    factors = np.ones(len(middles))
    for _ in range(20):
        gained = mean.thickness_um * np.interp(mean.angles_deg, middles, factors, period=360)
        factors *= wanted / list(replace(mean, thickness_um=gained).turned(turn_deg).means_um(scheme).values())
    print(make, "gain", factors.round(3))
    return middles, factors


def simulated_norms(make):
    gain, fit = calibration(make), Fit()
    for seed in range(FIT_SEED, FIT_SEED + EYES):
        eye = healthy(seed, make)
        wide = exam_of(eye, "wide", ["rnfl", "gcc"] if make == "cirrus" else ["rnfl"], gain)
        samples = dict(Workup(exam_of(eye, "disc", ["rnfl"], gain)).samples())
        whole = Workup(wide)
        samples["rnfl/map/wide"] = dict(whole.layer_map("rnfl").samples())["rnfl/map/wide"]
        if make == "cirrus":
            samples |= {key: um for key, um in whole.samples() if key.startswith("gcc")}
        for key, um in samples.items():
            fit.add(key, um, eye.age)
    return fit.norms(f"Simulated eyes, calibrated to {make.capitalize()}", make, simulated=True)


def controls(data):
    """The person, age, BMO area and measures of each control scan of the Spectralis table."""
    with (data / "tables/spectralis_sectors.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["Glaucoma"] == "N" and 20 <= float(row["Age"]) <= 87]

    def cells(row, column, names):
        return np.array([float(row[f"{column}.{name}"].replace("NA", "") or "nan") for name in names])

    return [
        (
            int(row["Person"]),
            float(row["Age"]),
            float(row["BMO.Area"]),
            {
                f"{key}/{scheme}": cells(row, column, SCHEMES[scheme.split("/")[0]])
                for column, key in COLUMNS.items()
                for scheme in ("global", "sectors/fovea")
            },
        )
        for row in rows
    ]


def clinic_norms(scans):
    fit = Fit()
    for _, age, area_mm2, measures in scans:
        for key, um in measures.items():
            fit.add(key, um, age, area_mm2)
    return fit.norms("Spectralis, one clinic's controls", "spectralis", simulated=False)


def flagged(scans, norms_for):
    """By measure, the percentage of scans below the 5th percentile: global, then each sector."""
    shares = {}
    for key in COLUMNS.values():
        scores = [
            np.concatenate([norms[k].limits(age, area).z(um[k]) for k in (f"{key}/global", f"{key}/sectors/fovea")])
            for person, age, area, um in scans
            if f"{key}/global" in (norms := norms_for(person))
        ]
        if scores:
            shares[key] = 100 * (np.array(scores) < reference.Z_5).sum(axis=0) / np.isfinite(scores).sum(axis=0)
    return shares


def check(data):
    scans = controls(data)
    folds = [clinic_norms([scan for scan in scans if scan[0] % 5 != fold]) for fold in range(5)]
    print(f"Of {len(scans)} real control scans, % below the 5th percentile: G", *SCHEMES["sectors"])
    published = reference.shipped_file("spectralis-published")
    for title, norms_for in (("published", lambda _: published), ("clinic, other people", lambda p: folds[p % 5])):
        for key, shares in flagged(scans, norms_for).items():
            print(f"  {title:22}{key:10}", *(f"{share:4.1f}" for share in shares))
    below = {}
    for seed in range(CHECK_SEED, CHECK_SEED + 150):
        eye = healthy(seed, "cirrus")
        unplaced = [map_eye(eye, "wide", layer).measured for layer in ("rnfl", "gcc")]
        found = Workup(Exam(details=Details(eye.side, age=eye.age), maps=unplaced))
        for name, table in found.tables.items():
            percentiles = [r.percentile for r in table.readings.values() if r.percentile is not None]
            below.setdefault(name, []).extend(percentiles)
        for layer in ("rnfl", "gcc"):
            percentiles = found.layer_map(layer).percentile
            below.setdefault(f"{layer} pixels", []).extend(percentiles[np.isfinite(percentiles)][::50])
    print("Of 150 other simulated healthy eyes, % below the 5th and the 1st percentile:")
    for name, percentiles in below.items():
        print(f"  {name:18}", *(f"{100 * np.mean(np.array(percentiles) < level):4.1f}" for level in (5, 1)))


def normal_fields(data):
    """Real eyes whose fields have an MD above -3 dB and a PSD under 2 dB. The wide maps have no ages."""
    print("Real maps with normal fields, % of pixels below the 5th percentile:", end="")
    for folder, suffix, size_mm in (("cirrus", "", (6, 6)), ("topcon_wide", "_rnfl.npy", (12, 9))):
        with (data / "maps" / folder / "fields.csv").open(newline="") as file:
            for row in csv.DictReader(file):
                if float(row["MD"]) > -3 and float(row["PSD"]) < 2:
                    stored = ThicknessMap(np.load(data / "maps" / folder / (row["Filename"] + suffix)), size_mm)
                    details = Details("OD", age=float(row.get("Age", reference.USUAL_AGE)))
                    z = Workup(Exam(details=details, maps=[stored])).layer_map("rnfl").z
                    print(f" {100 * np.mean(z[np.isfinite(z)] < reference.Z_5):.0f}", end="")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--write", action="store_true", help="first replace the shipped files")
    arguments = parser.parse_args()
    if arguments.write:
        made = {f"{make}-simulated": simulated_norms(make) for make in AGES}
        for name, norms in {**made, "spectralis-clinic": clinic_norms(controls(arguments.data))}.items():
            (REFERENCE / f"{name}.json").write_text(reference.as_text(norms))
        reference.shipped_file.cache_clear()
        reference.shipped.cache_clear()
    check(arguments.data)
    normal_fields(arguments.data)


if __name__ == "__main__":
    main()
