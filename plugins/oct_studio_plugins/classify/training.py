"""Train the two classifiers on labelled eyes."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.core.progress import Progress, quiet
from oct_studio.learn.cards import Card, own_data
from oct_studio_plugins.classify import forest, sectors
from oct_studio_plugins.classify import model as models
from oct_studio_plugins.classify.cohort import Cohort, Gatherer
from oct_studio_plugins.classify.model import Lesson, Model, named
from oct_studio_plugins.classify.parameters import BUNDLE_INPUT, Inputs
from oct_studio_plugins.classify.statistics import auc, sensitivity_at


@dataclass(frozen=True)
class Trained:
    """One of the two classifiers, and its card's figures."""

    arrays: dict[str, np.ndarray]
    lesson: Lesson
    figures: list[dict[str, Any]]


def train_sectors(cohort: Cohort, whose: str) -> Trained | None:
    """A regression for each set of measures that enough eyes have."""
    regressions, figures = {}, list[dict[str, Any]]()
    for variant in sectors.VARIANTS:
        part, features = cohort.for_sectors(variant)
        if part.is_enough:
            regressions[variant] = sectors.fit(features, part.glaucoma)
            if "mean" not in variant or not figures:
                scores = sectors.leave_one_out(features, part.glaucoma, part.patients)
                figures.append(_figure("sectors", sectors.title_of(variant), part, scores))
    return Trained(named("sectors", regressions), _lesson(cohort, whose), figures) if regressions else None


def train_maps(cohort: Cohort, inputs: Inputs, whose: str) -> Trained | None:
    part, samples = cohort.for_maps(inputs)
    if not part.is_enough:
        return None
    rng = np.random.default_rng(0)
    votes = forest.leave_one_out(samples, rng)
    lesson = _lesson(part, whose)
    if inputs.name == BUNDLE_INPUT:
        lesson = replace(
            lesson, sentence=f"{lesson.sentence} Its features were learned from simulated eyes.", simulated=True
        )
    arrays = named("forest", vars(forest.grow(samples, votes, rng)))
    return Trained(arrays, lesson, [_figure("maps", inputs.title, part, votes)])


def _lesson(cohort: Cohort, whose: str) -> Lesson:
    simulated = [case.simulated for case in cohort.cases]
    kind = "simulated" if all(simulated) else "real and simulated" if any(simulated) else "real"
    sentence = f"Learned from {len(simulated):,} {kind} scans of {cohort.patients.max() + 1:,} people{whose}."
    return Lesson(sentence, round(float(cohort.glaucoma.mean()), 2), any(simulated))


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
        "maps": train_maps(cohort, inputs, whose),
        "sectors": train_sectors(cohort.where(lambda case: case.method == "sectors"), whose),
    }
    trained = {method: part for method, part in made.items() if part}
    if not trained:
        raise cohort.too_few()
    replaced = tuple({"maps": "forest/", "sectors": "sectors/"}[method] for method in trained)
    arrays = {name: array for name, array in base.arrays.items() if not name.startswith(replaced)}
    network = base.card.network | {method: asdict(part.lesson) for method, part in trained.items()}
    use = f"The classifier of {' and of '.join(trained)}"
    card = replace(
        base.card,
        name=f"Classifier ({output.resolve().name})",
        network=network | ({"inputs": asdict(inputs)} if "maps" in trained else {}),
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


def train_file(path: str | Path, output: str | Path, model: str | Path = "", progress: Progress = quiet) -> Card:
    """`train_on` a manifest with a diagnosis column, or a table of sectors."""
    base = models.load(model)
    cohort = Gatherer(base).of_file(Path(path), progress)
    return train_on(cohort, base, Inputs(), Path(output), "oct-studio train classify ... -o MODEL")
