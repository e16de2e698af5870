"""What the checks of a work-up let through and what they stop, on the real maps and scans.

python benchmarks/plausibility.py DATA [--only maps defects gaps scans signal]
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio import api
from oct_studio.api import Facts
from oct_studio.core.exam import Details, Exam, ThicknessMap
from oct_studio.measure.fundus_map import FundusMap
from oct_studio.measure.structure.profile import in_sector
from oct_studio.measure.workup import Workup
from oct_studio.simulate import make_eye, map_eye


def real_maps(data):
    for path in sorted((data / "maps").rglob("*.npy")):
        size_mm, layer = (12, 9) if "_rnfl" in path.name else (6, 6), "gcc" if "_gcl" in path.name else "rnfl"
        yield ThicknessMap(np.load(path), size_mm, layer)


def worked_up(thickness_map, eye="OD"):
    return Workup(Exam(details=Details(eye), maps=[thickness_map]))


def maps(data):
    """How many get a problem: none of the real ones should, and all of the others."""
    rng, refused = np.random.default_rng(0), defaultdict(list)
    for real in real_maps(data):
        um, other = real.values, "gcc" if real.layer == "rnfl" else "rnfl"
        changes = {"as it is": um, "/ 1000": um / 1000, "/ 10": um / 10, "/ 3.87": um / 3.87, "x 3": um * 3}
        changes |= {"x 10": um * 10, "+ 100": um + 100, "+ 200": um + 200, "noise": rng.normal(100, 20, um.shape)}
        for name, values in changes.items():
            refused[real.layer, name].append(worked_up(replace(real, values=np.where(um > 0, values, um))).problem)
        refused[real.layer, "as the other layer"].append(worked_up(replace(real, layer=other)).problem)
        refused[real.layer, f"{real.size_mm}, as the other eye"].append(worked_up(real, "OS").problem)
    for (layer, name), problems in refused.items():
        print(f"{layer} {name}: {sum(map(bool, problems))} of {len(problems)}")


def defects(data):
    """The share of a defect's pixels that is taken for an artifact. The cut ones have sides one pixel wide."""
    rng, masked = np.random.default_rng(1), defaultdict(list)
    for real in [one for one in real_maps(data) if one.layer == "rnfl"] * 3:
        workup = worked_up(real)
        if workup.artifact_ratio > 0.005:
            continue
        fundus: FundusMap = workup.fundus_map()
        x, y = np.moveaxis(fundus.points_mm(), -1, 0)
        y = y * rng.choice((-1, 1))
        angle = np.degrees(np.arctan2(y, x))
        wedge = np.abs(angle - rng.uniform(40, 80)) < rng.uniform(8, 25)
        shapes = {"wedge": wedge, "hemifield": y > rng.uniform(-0.2, 0.2), "quadrant": (x > 0) & (y > 0)}
        for name, lost in shapes.items():
            for kept in (0.7, 0.5, 0.3):
                values = np.where(lost & (real.values > 20), 20 + kept * (real.values - 20), real.values)
                artifacts = worked_up(replace(real, values=values)).artifacts()
                masked[f"{name} cut into real maps, keeping {kept:.0%}"].append(artifacts.mask[lost].mean())
    for seed in range(60):
        healthy, diseased = (
            make_eye(seed, side="OD"),
            make_eye(seed, "glaucoma", side="OD", severity=(seed % 10 + 1) / 10),
        )
        for pattern, layer in (("disc", "rnfl"), ("wide", "rnfl"), ("macula", "gcc")):
            before, after = (map_eye(eye, pattern, layer).measured for eye in (healthy, diseased))
            if (lost := after.values < 0.8 * before.values).any():
                masked[f"simulated {pattern} {layer}"].append(worked_up(after).artifacts(layer).mask[lost].mean())
    for name, shares in masked.items():
        print(f"{name}: {np.mean(shares):.2%}; over a tenth in {sum(np.array(shares) > 0.1)} of {len(shares)}")


def gaps(data):
    """The error of the global mean when much of the nasal quadrant is missing."""
    profiles = [worked_up(one).profile for one in real_maps(data) if one.layer == "rnfl"]
    for width_deg in (36, 70):
        errors = []
        for profile in (one for one in profiles if one.measured_share > 0.99):
            for middle_deg in (170, 180, 190):
                um = np.where(in_sector(profile.angles_deg, middle_deg, width_deg), np.nan, profile.thickness_um)
                errors.append(abs(replace(profile, thickness_um=um).global_um - profile.global_um))
        print(f"{width_deg}°: mean {np.mean(errors):.1f} µm, most {np.max(errors):.1f}, in {len(errors)} gaps")


def scans(data):
    """Every real scan whose scale is known or estimated, segmented by the shipped model."""
    sets = {
        "onh_exam": Facts(3.87, 5.8, eye="OD"),
        "disc_cube": Facts(6, 6000 / 384, 6000 / 256, eye="OS"),
        "cube_rtvue": Facts(3.1, 15, 45, eye="OS"),
        "cube_spectralis": Facts(3.872, 11.182, 30, eye="OD", first_bscan="inferior"),
        "vol/*.vol": Facts(),
        "peripapillary/*/img/*": Facts(2.6, 10),
        "macula_layers/images/*": Facts(3.87, 11.2),
        "unlabelled/cirrus/*": Facts(4, 8),
    }
    for pattern, facts in sets.items():
        scores, problems = [], []
        for path in sorted(data.glob(pattern)):
            exam = api.load(path, facts)
            api.segment(exam)
            workup = Workup(exam)
            scores += [workup.quality.score] if workup.quality else []
            problems += [f"{path.name}: {workup.problem}"] if workup.problem else []
        print(f"{pattern}: quality {min(scores)} to {max(scores)} in {len(scores)}; {len(problems)} refused", *problems)


def signal(data):
    """The real circle with noise added: the signal, the score, and the error of the mean with the score ignored."""
    exam, rng = api.load(data / "vol/circle.vol"), np.random.default_rng(2)
    grey, truth_um = exam.scans[0].grey(np.s_[:]), None
    for sd in (0, 15, 30, 45, 60, 80, 100):
        noisy = (grey / 2 + 64 + rng.normal(0, sd / 2, grey.shape)).clip(0, 255).astype(np.uint8)
        copy = replace(exam, scans=[replace(exam.scans[0], pixels=noisy, label_sets={})])
        workup = api.measure(copy)
        um = workup.main.unmasked_um["rnfl"]
        truth_um = um if truth_um is None else truth_um
        errors = (um - truth_um)[np.isfinite(um - truth_um)]
        error = f"{np.abs(errors).mean():.1f} µm per A-scan" if len(errors) else "no A-scan"
        print(f"SD {sd}: {workup.quality}; {error}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (maps, defects, gaps, scans, signal)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"\n{name}")
        parts[name](arguments.data)
