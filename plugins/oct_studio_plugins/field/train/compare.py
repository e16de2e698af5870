"""The paper's comparison: does filling artifacts improve prediction and forecasting, and at what artifact ratio?"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from oct_studio.core.errors import UserError
from oct_studio.core.field import VisualField
from oct_studio.core.progress import Progress, quiet, share_of
from oct_studio.learn.device import choose_device, inferring
from oct_studio.measure.statistics import scoring
from oct_studio.measure.structure.profile import NoProfile
from oct_studio.measure.workup import Workup
from oct_studio.pipeline.study import Study
from oct_studio.plugin import registry
from oct_studio_plugins.field import inputs
from oct_studio_plugins.field.inputs import Thickness
from oct_studio_plugins.field.networks import FieldModel, tensor
from oct_studio_plugins.field.parameters import STUDY_STEPS
from oct_studio_plugins.field.progression import MIN_FIELDS, MIN_YEARS
from oct_studio_plugins.field.train import fitting
from oct_studio_plugins.field.train.cohort import CohortExam, read_cohort
from oct_studio_plugins.field.train.examples import FieldExample
from oct_studio_plugins.field.train.forecast_recipe import FOLDS, held_out_chances, labels_of

#: The paper's bands of artifact ratio.
_BANDS = {"all": (-1, 1), "up to 10%": (-1, 0.1), "over 10%": (0.1, 1), "over 20%": (0.2, 1)}
_FEWEST_PEOPLE = 2 * FOLDS
Row = dict[str, Any]
Score = Callable[[np.ndarray, np.ndarray], float]


def _with_filling(options: dict[str, Any], one: CohortExam, workup: Workup) -> CohortExam:
    """The map with its artifacts left in, as the paper has it, and filled. Where filling declines, they are alike."""
    rnfl, original = workup.fundus_map(), workup.thickness_map()
    if rnfl is None or original is None or one.thickness.polar_um is None:
        raise NoProfile("There is no map to fill.")
    result = registry.find("fill").run(workup, options, quiet)
    filled = original if result.map is None else replace(original, values=result.map)
    before, after = (inputs.of_map(replace(rnfl, thickness_um=each.measured_um)) for each in (original, filled))
    return replace(one, thickness=before, filled=after, artifact_ratio=workup.artifact_ratio or 0.0)


def _held_out_fields(
    visits: Sequence[CohortExam], eyes: Sequence[Thickness], method: str, steps: int, device: str, progress: Progress
) -> np.ndarray:
    true, where = np.array([visit.field_db for visit in visits]), choose_device(device)
    predicted = np.zeros_like(true)
    for fold, (train, test) in enumerate(scoring.folds([v.person for v in visits], true[:, 0].tolist(), FOLDS)):
        torch.manual_seed(fold)
        model = FieldModel().to(where)
        if method == "map":
            model.map.start_at(np.nanmedian(true[train], axis=0))
            some = [eyes[row] for row in train]
            fitting.fit_alone(model.map, some, true[train], fitting.field_loss, steps, share_of(progress, fold, FOLDS))
            network, values = model.map, [eyes[row].polar_um for row in test]
        else:
            fitting.fit_linear(model.linear, [FieldExample(eyes[row], true[row], "", "") for row in train])
            network, values = model.linear, [eyes[row].circle_um for row in test]  # type: ignore[assignment]
        with inferring():
            predicted[test] = network(tensor(values, where)).cpu().numpy()
    return predicted


def _paired(people: np.ndarray, score: Score, true: np.ndarray, without: np.ndarray, filled: np.ndarray) -> Row | None:
    """Both arms and their difference, on the same resamples of people."""
    if len(set(people)) < _FEWEST_PEOPLE or not np.isfinite(score(true, without)):
        return None
    scores = [
        scoring.resampled(people, partial(lambda arm, rows: score(true[rows], arm[rows]), arm))
        for arm in (without, filled)
    ]
    first, second, differences = score(true, without), score(true, filled), scores[1] - scores[0]
    rarer = min(np.sum(differences <= 0), np.sum(differences >= 0))
    return {
        "exams": len(people),
        "people": len(set(people)),
        "without": round(first, 3),
        "without_interval": scoring.interval(scores[0]),
        "with": round(second, 3),
        "with_interval": scoring.interval(scores[1]),
        "difference": round(second - first, 3),
        "difference_interval": scoring.interval(differences),
        "p_value": round(min(2 * float(rarer + 1) / (len(differences) + 1), 1), 4),
    }


def _rows(
    visits: Sequence[CohortExam], true: np.ndarray, arms: list[np.ndarray], scores: list[tuple[str, str, Any, Score]]
) -> Iterator[Row]:
    """`scores` name an outcome and a measure, and give the outcome's columns."""
    people, ratios = np.array([v.person for v in visits]), np.array([v.artifact_ratio for v in visits])
    for outcome, measure, columns, score in scores:
        for band, (low, high) in _BANDS.items():
            rows = (ratios > low) & (ratios <= high)
            if paired := _paired(people[rows], score, *(values[rows][:, columns] for values in (true, *arms))):
                yield {"outcome": outcome, "measure": measure, "artifact_ratio": band, **paired}


def compare_filling(
    study: Study,
    table: Sequence[VisualField] = (),
    shortest: tuple[int, float] = (MIN_FIELDS, MIN_YEARS),
    steps: int = STUDY_STEPS,
    device: str = "auto",
    fill_options: dict[str, Any] | None = None,
    progress: Progress = quiet,
) -> tuple[list[Row], list[str]]:
    """A row per task, model, outcome, measure and band, and notes on what was left out.

    Every model is trained from scratch on the cohort, in three folds of people, once on each kind of map.
    """
    fill = partial(_with_filling, {"device": device, **(fill_options or {})})
    visits = read_cohort(study, share_of(progress, 0, 3), table, shortest, fill)
    tested, followed = [v for v in visits if v.field_db is not None], [v for v in visits if v.labels]
    notes = [
        f"Of {len(study)} exams, {len(visits)} have a gradable map; {len(tested)} of those have a field of the same "
        f"month, and {len(followed)} a series after them."
    ]
    if any(visit.simulated for visit in visits):
        notes.append("The cohort holds simulated eyes.")
    tasks: dict[str, Any] = {}
    if len({visit.person for visit in tested}) >= _FEWEST_PEOPLE:
        parts = {"md": 0, "td": slice(1, None)}
        measures = {"mae_db": scoring.mean_error, "r2": scoring.r_squared}
        scores = [(name, measure, parts[name], measures[measure]) for name in parts for measure in measures]
        tasks["prediction"] = tested, np.array([v.field_db for v in tested]), _held_out_fields, scores
    names, labels = labels_of(followed)
    if names:
        scores = [(name, "auc", column, scoring.auc) for column, name in enumerate(names)]
        tasks["forecast"] = followed, labels, held_out_chances, scores
    if not tasks:
        raise UserError(f"{notes[0]} The comparison needs at least {_FEWEST_PEOPLE} people.")
    notes.append(f"Criteria that enough people meet and fail to be forecast: {', '.join(names) or 'none'}.")
    rows = []
    for number, (task, (some, true, held_out, scores)) in enumerate(tasks.items(), 1):
        kinds, share = ([v.thickness for v in some], [v.filled for v in some]), share_of(progress, number, 3)
        for method in ("map", "circle"):
            arms = [held_out(some, kind, method, steps, device, share_of(share, i, 2)) for i, kind in enumerate(kinds)]
            rows += [{"task": task, "model": method, **row} for row in _rows(some, true, arms, scores)]
    return rows, notes
