"""Measure the classifier. See docs/classify.md.

python benchmarks/classify.py DATA [--parts simulated subgroups maps table pictures] [--backbone download]
"""

import argparse
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio import api
from oct_studio.core.exam import Exam
from oct_studio.learn.public_maps import public_eyes
from oct_studio.measure import perimetry
from oct_studio.measure.workup import Workup
from oct_studio.simulate import Sitting, Visit, cohort_eye, draw_failures, draw_pose, field_of, make_eye
from oct_studio.simulate.damage import DEFECTS
from oct_studio_plugins.classify import evaluation, evaluation_figure, sectors
from oct_studio_plugins.classify import model as models
from oct_studio_plugins.classify.cohort import Cohort, Gatherer, of_tables
from oct_studio_plugins.classify.parameters import PICTURES, Inputs
from oct_studio_plugins.classify.recipe import TABLE
from oct_studio_plugins.classify.statistics import auc

SEED = 7001
#: The usual angles of the two arcuate bundles, and how far one of a "shifted" eye lies from its own.
USUAL_DEG, SHIFTED_DEG = np.array([69, 295]), 15


def is_early(eye):
    """The paper's eyes have a mean deviation better than -6 dB."""
    return perimetry.analyse(field_of(eye), eye.age).md_db > -6


def first(count, make, keep=is_early):
    found, number = [], 0
    while len(found) < count:
        eye, number = make(number), number + 1
        if keep(eye):
            found.append(eye)
    return found


def healthy(number, seed=SEED):
    """As old as the glaucoma eyes are."""
    return make_eye(cohort_eye("healthy", seed, number).seed, age=cohort_eye("glaucoma", seed, number).age)


def sitting(eye):
    return Sitting(Visit(0.0, eye, draw_pose(eye.rng("cohort"))), str(eye.seed))


def wide_exam(eye):
    """As the `simulate` command makes it: about a third have an artifact."""
    return sitting(eye).map_exam("wide", draw_failures(eye.rng("artifacts")))


def disc_exam(eye):
    return sitting(eye).map_exam("disc", draw_failures(eye.rng("artifacts")))


def scored(model, eyes, exam_of):
    gatherer, left_out = Gatherer(model), Counter()
    cohort = Cohort([gatherer.case(str(e.seed), exam_of(e), e.health == "glaucoma", left_out) for e in eyes])
    features = [case.features.get(Inputs()) for case in cohort.cases]
    forest = model.forest(next(f for f in features if f is not None).shape[1])
    return cohort, np.array([np.nan if f is None else forest.probability(forest.vote(f[0])[0]) for f in features])


def simulated(model, count):
    eyes = first(count, healthy) + first(count, lambda n: cohort_eye("glaucoma", SEED, n))
    cohort, wide = scored(model, eyes, wide_exam)
    _, disc = scored(model, eyes, disc_exam)
    truth, criteria = cohort.glaucoma, {method.name: method.scores[0] for method in evaluation.criteria(cohort)}
    print(f"{count} healthy and {count} early glaucoma eyes. No answer counts as not flagged.")
    for name, scores in {"Wide maps": wide, "Disc map": disc, **criteria}.items():
        missed, alarms = (~(scores[truth] > 0.5)).sum(), (scores[~truth] > 0.5).sum()
        print(f"  {name:45} {missed + alarms:4} errors: {missed} missed, {alarms} false, {np.isnan(scores).sum()} none")
    for name, scores in (("Wide", wide), ("Disc", disc)):
        known = np.isfinite(scores)
        bins = (scores[known] * 5).astype(int)
        gaps = [abs((scores - truth)[known][bins == b].sum()) for b in np.unique(bins)]
        by_age = np.corrcoef(scores[known & ~truth], cohort.ages[known & ~truth])[0, 1]
        print(f"  {name}: AUC {auc(scores[known], truth[known]):.3f}, calibration error {sum(gaps) / known.sum():.3f}")
        print(f"  {name}: correlation of healthy eyes' probability with age {by_age:+.2f}")


def subgroups(model, count):
    """The paper's two failures, shifted bundles and macular damage, and the other kinds of damage."""

    def is_shifted(eye):
        return np.abs(eye.trunks_deg[[0, 4]] - USUAL_DEG).max() > SHIFTED_DEG

    groups = {"Healthy, shifted bundles": first(count, lambda n: healthy(n, SEED + 1), is_shifted)}
    for defect in DEFECTS:
        groups[f"Early {defect}"] = first(count, lambda n, d=defect: make_eye(SEED * 1000 + n, "glaucoma", defect=d))
    for group, eyes in groups.items():
        cohort, wide = scored(model, eyes, wide_exam)
        _, disc = scored(model, eyes, disc_exam)
        flags = {"wide": wide > 0.5, "disc": disc > 0.5}
        for key in ("rnfl_quadrants", "rnfl_clock_hours", "24_2_cluster", "10_2_cluster"):
            flags[key] = np.array([bool(key in c.criteria and c.criteria[key].abnormal) for c in cohort.cases])
        print(f"  {group}, errors in {len(eyes)}:", {k: int((f != cohort.glaucoma).sum()) for k, f in flags.items()})


def maps(data):
    """Each real RNFL map bare, as a mirrored left eye, with no eye or age, and with any GCL+IPL map."""
    print("Real maps: MD, PSD and hemifield test; probability as given, mirrored, unknown eye, with GCL+IPL; quadrants")
    for eye in public_eyes(data):
        details, mirrored = eye.exam.details, replace(eye.rnfl, values=eye.rnfl.values[:, ::-1])
        exams = [
            Exam(details=details, maps=[eye.rnfl]),
            Exam(details=replace(details, eye="OS"), maps=[mirrored]),
            Exam(details=replace(details, eye=None, age=None), maps=[mirrored]),
            eye.exam,
        ]
        started = time.process_time()
        found = [api.classify(exam) for exam in exams]
        seconds = (time.process_time() - started) / len(exams)
        field = perimetry.analyse(eye.field, details.age)
        quadrants = Workup(replace(eye.exam, details=replace(details, age=details.age or 60))).rnfl
        thin = quadrants and [name for name, r in quadrants.quadrants.readings.items() if (r.percentile or 50) < 5]
        about = f"{eye.person:14} {eye.md_db:6.1f} {field.psd_db:5.1f} {field.hemifield:34}"
        print(" ", about, [v["probability"] and round(v["probability"], 2) for v in found], thin, f"{seconds:.2f} s")


def table(data):
    cohort = of_tables([data / TABLE])
    print(*evaluation_figure.lines(evaluation.evaluate(cohort)), sep="\n")
    part, features = cohort.for_sectors(("sectors", "sectors"))
    scores, truth = sectors.leave_one_out(features, part.glaucoma, part.patients), part.glaucoma
    odd = np.array([int(case.patient) % 2 == 1 for case in part.cases])
    print(f"Odd-numbered people, AUC within age bands: {auc(scores[odd], truth[odd], part.ages[odd]):.3f}")
    print(f"Controls' probability against age: {np.corrcoef(scores[~truth], part.ages[~truth])[0, 1]:+.2f}")
    bins = (scores * 5).astype(int)
    print(
        "Predicted and observed:",
        [(f"{scores[bins == b].mean():.2f}", f"{truth[bins == b].mean():.2f}") for b in range(5)],
    )


def pictures(model, backbone, count, repeats):
    """The paper's method. The slab needs B-scans, and comes from a disc cube with its true labels."""

    def has_limits(eye):
        return eye.age < 84 and is_early(eye)

    eyes = first(count, lambda n: healthy(n, SEED + 2), has_limits)
    eyes += first(count, lambda n: cohort_eye("glaucoma", SEED + 2, n), has_limits)
    on_maps = Gatherer(model, [Inputs(), *(Inputs(name) for name in PICTURES if name != "en-face")], backbone)
    on_cubes, cohort = Gatherer(model, [Inputs("en-face", "disc")], backbone), Cohort([])
    for eye in eyes:
        case, cube = (
            gatherer.case(str(eye.seed), exam, eye.health == "glaucoma", cohort.left_out)
            for gatherer, exam in ((on_maps, wide_exam(eye)), (on_cubes, sitting(eye).scan_exam("disc")))
        )
        cohort.cases.append(replace(case, features=case.features | cube.features))
    print(*evaluation_figure.lines(evaluation.evaluate(cohort, repeats, model=model)), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=["simulated", "subgroups", "maps", "table"])
    parser.add_argument("--model", default="")
    parser.add_argument("--backbone", default="")
    parser.add_argument("--eyes", type=int, default=300, help="of each diagnosis")
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    chosen = models.load(given.model)
    parts = {
        "simulated": lambda: simulated(chosen, given.eyes),
        "subgroups": lambda: subgroups(chosen, given.eyes // 6),
        "maps": lambda: maps(given.data),
        "table": lambda: table(given.data),
        "pictures": lambda: pictures(chosen, given.backbone, given.eyes, given.repeats),
    }
    for part in given.parts:
        parts[part]()
