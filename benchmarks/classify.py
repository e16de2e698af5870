"""Measure the classifier. See docs/methods/classify.md.

python benchmarks/classify.py DATA [--parts simulated subgroups maps altered table pictures] [--backbone download]
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.special import logit

from oct_studio.core.exam import Exam
from oct_studio.learn.public_maps import public_eyes
from oct_studio.measure import perimetry
from oct_studio.measure.anatomy.bundles import bundle_at
from oct_studio.measure.statistics import scoring
from oct_studio.pipeline.prepare import prepare
from oct_studio.simulate import Sitting, Visit, cohort_eye, draw_failures, draw_pose, field_of, make_eye
from oct_studio.simulate.damage import DEFECTS
from oct_studio_plugins.classify import evaluation, sectors
from oct_studio_plugins.classify import model as models
from oct_studio_plugins.classify.estimate import NotAssessable
from oct_studio_plugins.classify.maps import bounded, classify_maps, sectors_log_odds
from oct_studio_plugins.classify.parameters import PICTURES, Inputs
from oct_studio_plugins.classify.train import calibration, evaluation_figure, fitting
from oct_studio_plugins.classify.train.cohort import CaseMaker, Cohort, of_tables
from oct_studio_plugins.classify.train.recipe import TABLE
from oct_studio_plugins.classify.train.statistics import auc, cut_accuracy, share_with_interval

SEED = 7001
#: The usual angles of the two arcuate bundles, and how far one of a "shifted" eye lies from its own.
USUAL_DEG, SHIFTED_DEG = np.array([69, 295]), 15


def is_early(eye):
    """The paper's eyes have a mean deviation better than -6 dB."""
    return perimetry.analyse(field_of(eye), eye.age).md_db > -6


def first(count, make, keep=is_early):
    eyes, number = [], 0
    while len(eyes) < count:
        eye, number = make(number), number + 1
        if keep(eye):
            eyes.append(eye)
    return eyes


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


def estimate(patients, score, digits=3):
    """A score of the rows, and its 95% interval by a bootstrap of patients."""
    low, high = scoring.interval(scoring.resampled(patients, score))
    return f"{score(np.arange(len(patients))):.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def share(hits, patients):
    """With its Wilson interval, in which each patient counts once."""
    value, (low, high) = share_with_interval(np.array(hits), np.array(patients))
    return f"{sum(hits)} of {len(hits)}, {value:.0%} ({low:.0%} to {high:.0%})"


def scored(model, eyes, exam_of):
    """The cohort, and each eye's probability as `classify` gives it."""
    maker, left_out = CaseMaker(model), Counter()
    cohort = Cohort([maker.case(str(e.seed), prepare(exam_of(e)), e.health == "glaucoma", left_out) for e in eyes])
    forest = model.forest(next(case.features for case in cohort.cases if case.features)[Inputs()].shape[1])

    def probability(case):
        vote, _ = forest.vote(case.features[Inputs()][0])
        return bounded(model, forest.probability(vote), case.sectors)[0]

    return cohort, np.array([probability(case) if case.features else np.nan for case in cohort.cases])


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
        answers, ill = scores[known], truth[known]
        by_age = np.corrcoef(scores[known & ~truth], cohort.ages[known & ~truth])[0, 1]
        area = estimate(np.arange(known.sum()), lambda rows, answers=answers, ill=ill: auc(answers[rows], ill[rows]))
        print(f"  {name}: AUC {area}, right in {share((scores > 0.5) == truth, range(len(truth)))}")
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


def maps(model, data):
    """Each real RNFL map bare, as a mirrored left eye, with no eye or age, and with any GCL+IPL map."""
    print("Real maps: MD, field loss; probability as given, mirrored, of an unknown eye, with GCL+IPL")
    for eye in public_eyes(data):
        details, mirrored = eye.exam.details, replace(eye.rnfl, values=eye.rnfl.values[:, ::-1])
        exams = [
            Exam(details=details, maps=[eye.rnfl]),
            Exam(details=replace(details, eye="OS"), maps=[mirrored]),
            Exam(details=replace(details, eye=None, age=None), maps=[mirrored]),
            eye.exam,
        ]
        answers = [classified(model, exam) for exam in exams]
        print(f"  {eye.person:14} {eye.md_db:6.1f} {calibration.has_field_loss(eye)!s:5}", np.round(answers, 2))

    cohort, raw = calibration.real_maps(model, data)
    loss, people, summary = cohort.glaucoma, cohort.patients, model.training("maps")
    print(cut_accuracy(raw, loss, people, f"{len(raw)} maps").as_text())
    held_out, top = np.empty(len(raw)), logit(summary.bounds.highest) - logit(summary.prevalence)
    for person, case in enumerate(cohort.cases):
        others = people != person
        bounds = calibration.fit_bounds(raw[others] > 0.5, loss[others], summary.prevalence, top)
        held_out[person], _ = bounds.apply(raw[person], sectors_log_odds(model, case.sectors))
    for name, scores in (("Unbounded", raw), ("Bounded, each person left out", held_out)):
        errors = -np.log(np.where(loss, scores, 1 - scores))
        log_loss = estimate(people, lambda rows, errors=errors: errors[rows].mean(), 2)
        print(f"{name}: {(scores > 0.975).sum()} over 97.5%; log loss {log_loss}; top normal {scores[~loss].max():.2f}")


def classified(model, exam):
    try:
        return classify_maps(model, prepare(exam)).probability
    except NotAssessable:
        return np.nan


def moved(thickness_map, rng):
    """Shifted by up to 0.3 mm each way, scaled by up to 8% and turned by up to 8°, about the middle."""
    pixel_mm, middle = np.divide(thickness_map.unit_um[::-1], 1000), np.divide(thickness_map.values.shape, 2)
    turn = rng.uniform(0.92, 1.08) * np.exp(1j * np.radians(rng.uniform(-8, 8)))
    matrix = np.array([[turn.real, -turn.imag], [turn.imag, turn.real]]) * pixel_mm / pixel_mm[:, None]
    offset = middle - matrix @ middle + rng.uniform(-0.3, 0.3, 2) / pixel_mm
    values = ndimage.affine_transform(thickness_map.values, matrix, offset, order=0)  # What comes into view is 0.
    return replace(thickness_map, values=values)


def with_wedge(exam, middle_deg, width_deg, thinning):
    """The RNFL thinned by a share along some bundles, with soft edges and none of the simulator's texture."""
    fundus_map = prepare(exam).fundus_map()
    points = fundus_map.points_mm(fundus_map.frame(fovea_deg=0)) @ (1, 1j)
    outside_deg = np.abs(bundle_at(np.abs(points), np.angle(points, deg=True) % 360) - middle_deg) - width_deg / 2
    values = exam.maps[0].values * (1 - thinning * (0.5 - outside_deg / 6).clip(0, 1))
    return replace(exam, maps=[replace(exam.maps[0], values=values.astype(np.float32))])


def altered(model, data):
    """The real maps with normal fields: moved, and with wedges cut into those that are not flagged already."""
    normal = [eye for eye in public_eyes(data) if not calibration.has_field_loss(eye)]
    exams, rng = [Exam(details=eye.exam.details, maps=[eye.rnfl]) for eye in normal], np.random.default_rng(SEED)
    before = np.array([classified(model, exam) for exam in exams])
    after = np.array([[classified(model, replace(e, maps=[moved(e.maps[0], rng)])) for _ in range(20)] for e in exams])
    people, is_clear = np.indices(after.shape)[0], before <= 0.5
    print("Shifted, scaled and turned; flagged of 20 each:", (after > 0.5).sum(axis=1), "before:", before.round(2))
    print("  Newly flagged:", share((after[is_clear] > 0.5).ravel(), people[is_clear].ravel()))
    print(f"  No answer: {np.isnan(after).sum()}; median change {np.nanmedian(np.abs(after - before[:, None])):.2f}")
    clear = [exam for exam, keep in zip(exams, is_clear, strict=True) if keep]
    for width_deg, thinning in ((15, 0.3), (15, 0.5), (30, 0.3), (30, 0.5), (30, 0.7)):
        wedged = [with_wedge(exam, middle, width_deg, thinning) for exam in clear for middle in (50, 70, 290, 310)]
        hits = [classified(model, exam) > 0.5 for exam in wedged]
        print(f"  Wedges of {width_deg}°, {thinning:.0%} thinner:", share(hits, np.arange(len(hits)) // 4))


def table(data):
    cohort = of_tables([data / TABLE])
    print(*evaluation_figure.lines(evaluation.evaluate(cohort)), sep="\n")
    part, _ = cohort.for_sectors(("sectors", "sectors"))
    truth, people, ages = part.glaucoma, part.patients, part.ages
    scores = {
        sectors.title_of(variant): fitting.held_out_probabilities(part.for_sectors(variant)[1], truth, people)
        for variant in (("sectors", "sectors"), ("none", "sectors"), ("sectors", "none"))
    }
    best, rim_um = next(iter(scores.values())), np.array([case.sectors.um["mrw"][0] for case in part.cases])
    single = {
        "mean rim width in µm": -rim_um,
        "mean rim width for age and disc size": np.array([-case.sectors.z("mrw")[0] for case in part.cases]),
    }

    def area(score, rows, banded):
        return auc(score[rows], truth[rows], ages[rows] if banded else None)

    for name, score in (scores | single).items():
        print(name)
        for banded, title in ((False, "AUC"), (True, "within age bands")):
            print(f"  {title}:", estimate(people, lambda rows, s=score, b=banded: area(s, rows, b)))
            if name in single:
                gain = estimate(people, lambda rows, s=score, b=banded: area(best, rows, b) - area(s, rows, b))
                print("    the classifier's gain:", gain)
        print(f"  Controls' score against age: {np.corrcoef(score[~truth], ages[~truth])[0, 1]:+.2f}")
        if name in scores:
            print(" ", cut_accuracy(score, truth, people, f"{len(score)} scans").as_text())
    odd = np.flatnonzero([int(case.patient) % 2 for case in part.cases])
    print("Odd-numbered people, within age bands:", estimate(people[odd], lambda rows: area(best, odd[rows], True)))
    bins = np.digitize(best, (0.2, 0.4, 0.6, 0.8, 0.99))
    for number in np.unique(bins):
        print(
            f"Given {best[bins == number].mean():.0%}: glaucoma in",
            share(truth[bins == number], people[bins == number]),
        )


def pictures(model, backbone, count, repeats):
    """The paper's method. The slab needs B-scans, and comes from a disc cube with its true labels."""

    def has_limits(eye):
        return eye.age < 84 and is_early(eye)

    eyes = first(count, lambda n: healthy(n, SEED + 2), has_limits)
    eyes += first(count, lambda n: cohort_eye("glaucoma", SEED + 2, n), has_limits)
    on_maps = CaseMaker(model, [Inputs(), *(Inputs(name) for name in PICTURES if name != "en-face")], backbone)
    on_cubes, cohort = CaseMaker(model, [Inputs("en-face", "disc")], backbone), Cohort([])
    for eye in eyes:
        case, cube = (
            maker.case(str(eye.seed), prepare(exam), eye.health == "glaucoma", cohort.left_out)
            for maker, exam in ((on_maps, wide_exam(eye)), (on_cubes, sitting(eye).scan_exam("disc")))
        )
        cohort.cases.append(replace(case, features=case.features | cube.features))
    print(*evaluation_figure.lines(evaluation.evaluate(cohort, repeats, model=model)), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=["simulated", "subgroups", "maps", "altered", "table"])
    parser.add_argument("--model", default="")
    parser.add_argument("--backbone", default="")
    parser.add_argument("--eyes", type=int, default=300, help="of each diagnosis")
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    chosen = models.load(given.model)
    parts = {
        "simulated": lambda: simulated(chosen, given.eyes),
        "subgroups": lambda: subgroups(chosen, given.eyes // 6),
        "maps": lambda: maps(chosen, given.data),
        "altered": lambda: altered(chosen, given.data),
        "table": lambda: table(given.data),
        "pictures": lambda: pictures(chosen, given.backbone, given.eyes, given.repeats),
    }
    for part in given.parts:
        parts[part]()
