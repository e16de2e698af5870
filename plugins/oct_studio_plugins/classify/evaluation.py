"""The paper's evaluation: each classifier, retrained without each patient in turn, beside the criteria."""

from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.core.limits import check_range
from oct_studio.core.progress import Progress, quiet, share_of
from oct_studio.core.records import to_plain
from oct_studio.measure.settings import DEFAULT_SETTINGS, Settings
from oct_studio_plugins.classify import model as models
from oct_studio_plugins.classify import sectors
from oct_studio_plugins.classify.maps import bounded
from oct_studio_plugins.classify.model import Model
from oct_studio_plugins.classify.parameters import REPEATS
from oct_studio_plugins.classify.result import CRITERIA, Evaluation
from oct_studio_plugins.classify.train import fitting
from oct_studio_plugins.classify.train.cohort import CaseMaker, Cohort
from oct_studio_plugins.classify.train.statistics import Method, compare, summarise

_VARIANTS = (("sectors", "sectors"), ("none", "sectors"), ("sectors", "none"))


def evaluate(
    cohort: Cohort, repeats: int = REPEATS, progress: Progress = quiet, model: Model | None = None
) -> Evaluation:
    """Score each classifier that the cohort can train, and each criterion. `model` is also scored as it is."""
    from sklearn.metrics import roc_curve

    check_range("number of repeats", repeats, 1, 1000)
    classifiers = [*_forests(cohort, repeats, progress), *_regressions(cohort, progress)]
    if not classifiers:
        raise cohort.too_few()
    glaucoma, patients, ages = cohort.glaucoma, cohort.patients, cohort.ages
    classifiers += _as_it_is(model, cohort) if model else []
    best = max(classifiers, key=lambda method: method.accuracies(glaucoma, method.answered).mean())
    rows = [summarise(method, glaucoma, patients, ages) for method in classifiers]
    rows += [summarise(c, glaucoma, patients, ages) | compare(best, c, glaucoma) for c in criteria(cohort)]
    curves = {
        method.name: [axis.tolist() for axis in roc_curve(glaucoma[eyes], method.scores[0, eyes])[:2]]
        for method in classifiers
        for eyes in [method.answered]
    }
    about = f"{len(glaucoma)} eyes of {patients.max() + 1} patients, {glaucoma.sum()} with glaucoma."
    return Evaluation(about, repeats, best.name, rows, curves, cohort.notes)


def evaluate_file(
    path: str | Path,
    repeats: int = REPEATS,
    model: str | Path = "",
    progress: Progress = quiet,
    settings: Settings = DEFAULT_SETTINGS,
) -> dict[str, Any]:
    """Compare classifiers and conventional criteria on labelled eyes, leaving each patient out.

    Args:
        path: A manifest of exams or a table of sectors, with a `diagnosis` column.
        repeats: How often each forest is grown anew.
        model: The model whose network gives the maps' features; by default the shipped one.
        progress: Told how it goes.
        settings: How the exams are measured.

    Returns:
        The fields of an `Evaluation`, as plain data.
    """
    chosen = models.load(model)
    cohort = CaseMaker(chosen, device=settings.device).of_file(Path(path), settings, share_of(progress, 0, 2))
    return dict(to_plain(evaluate(cohort, repeats, share_of(progress, 1, 2), chosen)))


def _method(name: str, cohort: Cohort, part: Cohort, scores: np.ndarray) -> Method:
    """From the scores of some of the cases."""
    kept = {id(case) for case in part.cases}
    whole = np.full((len(scores), len(cohort.cases)), np.nan)
    whole[:, [id(case) in kept for case in cohort.cases]] = scores
    return Method(name, whole)


def _forests(cohort: Cohort, repeats: int, progress: Progress) -> list[Method]:
    read, methods = list(dict.fromkeys(inputs for case in cohort.cases for inputs in case.features)), []
    for number, inputs in enumerate(read):
        part, samples = cohort.for_maps(inputs)
        if part.is_enough:
            votes = []
            for repeat in range(repeats):
                progress((number + repeat / repeats) / len(read), f"{inputs.title}, repeat {repeat + 1} of {repeats}")
                votes.append(fitting.held_out_votes(samples, np.random.default_rng(repeat)))
            methods.append(_method(inputs.title, cohort, part, np.array(votes)))
    return methods


def _regressions(cohort: Cohort, progress: Progress) -> list[Method]:
    """They hold no randomness, so there is nothing to repeat."""
    methods = []
    for variant in _VARIANTS:
        part, features = cohort.for_sectors(variant)
        if part.is_enough:
            title = sectors.title_of(variant)
            progress(1, title)
            scores = fitting.held_out_probabilities(features, part.glaucoma, part.patients)
            methods.append(_method(title[0].upper() + title[1:], cohort, part, scores[None]))
    return methods


def _as_it_is(model: Model, cohort: Cohort) -> list[Method]:
    """The map classifier without retraining."""
    part, samples = cohort.for_maps(model.inputs)
    if not part.is_enough:
        return []
    trees = model.forest(samples.features.shape[2])
    unbounded = [float(trees.probability(trees.vote(eye[0])[0])) for eye in samples.features]
    scores = np.array([[bounded(model, p, case.sectors)[0] for p, case in zip(unbounded, part.cases, strict=True)]])
    return [_method("Maps, not retrained", cohort, part, scores)]


def criteria(cohort: Cohort) -> list[Method]:
    """Those that can be told for eyes of both kinds. Like the paper, one cuts the mean RNFL where it does best."""
    answers = {
        title: np.array([case.criteria[key].abnormal if key in case.criteria else None for case in cohort.cases], float)
        for key, (title, _) in CRITERIA.items()
    }
    means = np.array([case.sectors.um.get("rnfl", [None])[0] if case.sectors else None for case in cohort.cases], float)
    if (known := np.isfinite(means)).any():
        cuts = np.arange(40, 131)
        cut = cuts[((means[known] < cuts[:, None]) == cohort.glaucoma[known]).sum(axis=1).argmax()]
        answers = {f"Mean RNFL below {cut} µm, the best cut": np.where(known, means < cut, np.nan), **answers}
    methods = [Method(title, scores[None], is_criterion=True) for title, scores in answers.items()]
    return [method for method in methods if len(set(cohort.glaucoma[method.answered])) == 2]
