"""Train the two classifiers on labelled eyes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.core.progress import Progress, quiet
from oct_studio.core.records import to_plain
from oct_studio.learn.cards import Card, own_data
from oct_studio.measure.settings import DEFAULT_SETTINGS, Settings
from oct_studio_plugins.classify import model as models
from oct_studio_plugins.classify import sectors
from oct_studio_plugins.classify.model import Model, TrainingSummary, named, regression_arrays
from oct_studio_plugins.classify.parameters import BUNDLE_INPUT, Inputs
from oct_studio_plugins.classify.train import fitting
from oct_studio_plugins.classify.train.cohort import CaseMaker, Cohort
from oct_studio_plugins.classify.train.statistics import auc, cut_accuracy, sensitivity_at


@dataclass(frozen=True)
class Trained:
    """One of the two classifiers, and its card's figures."""

    arrays: dict[str, np.ndarray]
    summary: TrainingSummary
    figures: list[dict[str, Any]]


def train_sectors(cohort: Cohort, whose: str) -> Trained | None:
    """A regression for each set of measures that enough eyes have."""
    arrays, accuracy, figures = dict[str, np.ndarray](), {}, list[dict[str, Any]]()
    for variant in sectors.VARIANTS:
        part, features = cohort.for_sectors(variant)
        if part.is_enough:
            title, eyes = sectors.title_of(variant), (features, part.glaucoma, part.patients)
            arrays |= regression_arrays(variant, fitting.fit_regression(*eyes))
            scores = fitting.held_out_probabilities(*eyes)
            accuracy[title] = cut_accuracy(scores, part.glaucoma, part.patients, _held_out(part))
            if "mean" not in variant or not figures:
                figures.append(_figure("sectors", title, part, scores))
    return Trained(arrays, replace(_summary(cohort, whose), accuracy=accuracy), figures) if arrays else None


def train_maps(cohort: Cohort, base: Model, inputs: Inputs, whose: str) -> Trained | None:
    """A new forest on `base`'s features. One that saw no real eye keeps `base`'s bounds."""
    part, samples = cohort.for_maps(inputs)
    if not part.is_enough:
        return None
    rng = np.random.default_rng(0)
    votes = fitting.held_out_votes(samples, rng)
    forest = fitting.grow_forest(samples, votes, rng)
    accuracy = cut_accuracy(forest.probability(votes), part.glaucoma, part.patients, _held_out(part))
    bounds = base.training("maps").bounds if all(case.simulated for case in part.cases) else None
    summary = replace(_summary(part, whose), accuracy={"maps": accuracy}, bounds=bounds)
    if inputs.name == BUNDLE_INPUT:
        sentence = f"{summary.sentence} Its features were learned from simulated eyes."
        summary = replace(summary, sentence=sentence, simulated=True)
    return Trained(named("forest", vars(forest)), summary, [_figure("maps", inputs.title, part, votes)])


def _scans_of(cohort: Cohort) -> str:
    simulated = [case.simulated for case in cohort.cases]
    kind = "simulated" if all(simulated) else "real and simulated" if any(simulated) else "real"
    return f"{len(simulated):,} {kind} scans of {cohort.patients.max() + 1:,} people"


def _held_out(cohort: Cohort) -> str:
    return f"{_scans_of(cohort)}, each person left out in turn"


def _summary(cohort: Cohort, whose: str) -> TrainingSummary:
    prevalence = float(np.clip(cohort.glaucoma.mean().round(2), 0.01, 0.99))
    simulated = any(case.simulated for case in cohort.cases)
    return TrainingSummary(f"Learned from {_scans_of(cohort)}{whose}.", prevalence, simulated)


def _figure(method: str, title: str, cohort: Cohort, scores: np.ndarray) -> dict[str, Any]:
    value = f"AUC {auc(scores, cohort.glaucoma):.3f}"
    if np.isfinite(banded := auc(scores, cohort.glaucoma, cohort.ages)):
        value += f", {banded:.3f} within age bands"
    value += f"; sensitivity {sensitivity_at(0.95, scores, cohort.glaucoma):.0%} at 95% specificity"
    return {"what": f"Leaving each patient out of {len(scores):,} scans ({title})", "value": value, "method": method}


def train_on(cohort: Cohort, base: Model, inputs: Inputs, output: Path, command: str) -> Card:
    """Retrain the classifier of each kind of exam that the cohort has enough of. The other stays as in `base`."""
    whose = " of your own"
    made = {
        "maps": train_maps(cohort, base, inputs, whose),
        "sectors": train_sectors(cohort.where(lambda case: case.method == "sectors"), whose),
    }
    trained = {method: part for method, part in made.items() if part}
    if not trained:
        raise cohort.too_few()
    replaced = tuple({"maps": "forest/", "sectors": "sectors"}[method] for method in trained)
    arrays = {name: array for name, array in base.arrays.items() if not name.startswith(replaced)}
    network = base.card.network | {method: to_plain(part.summary) for method, part in trained.items()}
    use = f"The classifier of {' and of '.join(trained)}"
    card = replace(
        base.card,
        name=f"Classifier ({output.resolve().name})",
        network=network | ({"inputs": to_plain(inputs)} if "maps" in trained else {}),
        command=f"{command}, from {base.card.name}",
        data=[*base.card.data, own_data("your eyes", use)],
        learned_from_simulation=any(network[method]["simulated"] for method in made),
        limits=[*cohort.notes, *base.card.limits],
        figures=[
            *(figure for part in trained.values() for figure in part.figures),
            *(figure for figure in base.card.figures if figure.get("method") not in trained),
        ],
    )
    Model(card, arrays | {name: a for part in trained.values() for name, a in part.arrays.items()}).save(output)
    return card


def train_file(
    path: str | Path,
    output: str | Path,
    model: str | Path = "",
    progress: Progress = quiet,
    settings: Settings = DEFAULT_SETTINGS,
) -> Card:
    """Train a classifier on labelled eyes.

    Args:
        path: A manifest of exams or a table of sectors, with a `diagnosis` column.
        output: The new model's folder.
        model: The model to start from; by default the shipped one.
        progress: Told how it goes.
        settings: How the exams are measured.

    Returns:
        The new model's card, with its leave-one-out figures.
    """
    base = models.load(model)
    cohort = CaseMaker(base, device=settings.device).of_file(Path(path), settings, progress)
    return train_on(cohort, base, Inputs(), Path(output), "oct-studio train classify ... -o MODEL")
