"""Train the field model on the public data, or adapt one to a user's eyes. Its figures are cross-validated."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from oct_studio.core.errors import UserError
from oct_studio.core.progress import Progress, share_of
from oct_studio.learn import public_sets
from oct_studio.learn.cards import Card
from oct_studio.learn.device import choose_device
from oct_studio.learn.public_maps import CIRRUS, TOPCON_WIDE
from oct_studio.learn.weights import load_network, save_model
from oct_studio.measure.statistics import scoring
from oct_studio.plugin.contract import Training
from oct_studio_plugins.field import examples as sets
from oct_studio_plugins.field import fitting
from oct_studio_plugins.field.cohort import WITHIN_DAYS, card_entry, read_visits
from oct_studio_plugins.field.examples import LEI, SIMULATED, Example
from oct_studio_plugins.field.forecast_recipe import GRAPE_MODEL, train_forecaster
from oct_studio_plugins.field.networks import FieldModel, SectorNet
from oct_studio_plugins.field.parameters import METHODS, TASK
from oct_studio_plugins.field.prediction import bounds, error_limits, predict

_STEPS, _TUNING_STEPS, _FOLDS = 1500, 150, 5
#: A 90% interval needs this many held-out errors.
_FEWEST = 20
_LIMITS = [
    "A predicted field is not a test of vision, and cannot replace one.",
    "It sees only the RNFL: loss from cataract, the macula or the brain is missed.",
    "Thickness stops falling before vision does, so advanced loss is often underestimated.",
    "It takes no account of age, device or the eye's length.",
]
_PUBLIC_LIMITS = [
    "Of its 20 real maps, two are worse than -10 dB, both from a Topcon; it saw no such Cirrus map.",
    "The design was chosen with these same real eyes in view, so its figures are slightly optimistic.",
]


def train(training: Training, progress: Progress) -> Card:
    if training.minutes:
        raise UserError("A field model takes no --minutes.")
    if training.data and training.model:
        if training.model != GRAPE_MODEL or training.steps:
            raise UserError(f"With --data, the only --model is {GRAPE_MODEL}, which takes no --steps.")
        return train_forecaster(training.data, training.output, device=training.device, progress=progress)
    torch.manual_seed(0)
    device, stages = choose_device(training.device), [share_of(progress, stage, 4) for stage in range(4)]
    if training.data:
        steps, tuning = training.steps or _STEPS, min(training.steps or _STEPS, _TUNING_STEPS)
        tabled = sets.lei_examples(training.data)
        real, simulated = tabled + sets.map_examples(training.data), sets.simulated_examples(2 * steps + 20, stages[0])
        start = FieldModel().to(device)
        fitting.fit_sectors(start.sectors, tabled)
        fitting.fit_map(start, fitting.mixture([(simulated, 52), (tabled, 12)]), steps, 4e-3, stages[1])
        uses = {LEI: "last visits", CIRRUS: "all eyes", TOPCON_WIDE: "RNFL maps", SIMULATED: "maps and their fields"}
        about = "Field predictor", f"--data DATA --steps {steps}", public_sets.credits(uses), public_sets.TERMS
    else:
        start, earlier = load_network(TASK, training.model, FieldModel)
        tuning, visits = training.steps or _TUNING_STEPS, read_visits(training.exams, stages[0], device=training.device)
        own = card_entry(visits)
        real = [Example(v.structure, v.field_db, v.person, own["name"]) for v in visits if v.field_db is not None]
        if len(real) < _FEWEST or len({example.person for example in real}) < _FOLDS:
            raise UserError(
                f"Training needs {_FEWEST} gradable exams of at least {_FOLDS} people, each with a reliable 24-2 "
                f"field within {WITHIN_DAYS} days. There are {len(real)}."
            )
        simulated = sets.simulated_examples(4 * min(tuning, 500) + 20, stages[1])
        about = training.output.name, f"EXAMS --steps {tuning}", [*earlier.data, own], earlier.terms

    def fit(examples: list[Example], show: Progress) -> FieldModel:
        model = copy.deepcopy(start).to(device)
        if training.data:  # The start has seen the people who are now held out.
            model.sectors = SectorNet().to(device)
        fitting.fit_sectors(model.sectors, examples, 0.05 if training.data else 0.01)
        fitting.fit_linear(model.linear, examples)
        maps, circles = ([e for e in examples if (e.structure.polar_um is None) == bare] for bare in (False, True))
        groups = [(simulated, 32), (circles, 8), (maps, min(len(maps) // 2, 32))]
        fitting.fit_map(model, fitting.mixture([group for group in groups if group[0]]), tuning, 1.5e-3, show)
        return model

    held_out = _cross_validate(real, fit, stages[2])
    model = fit(real, stages[3])
    true = np.array([example.field_db for example in real])
    for index, method in enumerate(METHODS):
        enough = np.isfinite(held_out[method][:, 0]).sum() >= _FEWEST
        model.limits[index] = torch.tensor(error_limits(true, held_out[method if enough else "circle"]))
    name, flags, data, terms = about
    limits = _LIMITS + _PUBLIC_LIMITS * bool(training.data)
    command = f"oct-studio train field {flags} -o MODEL"
    card = Card(name, TASK, {"width": 12}, command, data, terms, True, limits, _figures(real, held_out))
    save_model(model, card, training.output)
    return card


def _cross_validate(
    examples: list[Example], fit: Callable[[list[Example], Progress], FieldModel], progress: Progress
) -> dict[str, np.ndarray]:
    """Each method's predictions for eyes whose people it did not learn from, and the median of those it did."""
    true = np.array([example.field_db for example in examples])
    held_out = {method: np.full(true.shape, np.nan) for method in (*METHODS, "median")}
    order = [(_group(example), example.field_db[0]) for example in examples]
    for fold, (train_rows, test_rows) in enumerate(scoring.folds([e.person for e in examples], order, _FOLDS)):
        model = fit([examples[row] for row in train_rows], share_of(progress, fold, _FOLDS))
        for method in METHODS:
            if rows := [row for row in test_rows if method != "map" or examples[row].structure.polar_um is not None]:
                held_out[method][rows] = predict(model, method, [examples[row].structure for row in rows])
        for group in {_group(example) for example in examples}:
            alike = np.array([_group(example) == group for example in examples])
            guess = np.nanmedian(true[train_rows[alike[train_rows]]], axis=0)
            held_out["median"][test_rows[alike[test_rows]]] = guess
    return held_out


def _group(example: Example) -> str:
    return "real maps" if example.source in (CIRRUS, TOPCON_WIDE) else example.source


def _figures(examples: list[Example], held_out: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    true, groups = np.array([e.field_db for e in examples]), np.array([_group(e) for e in examples])
    people, figures = np.array([e.person for e in examples]), []
    for group in dict.fromkeys(groups.tolist()):
        for method, predicted in held_out.items():
            rows = np.flatnonzero((groups == group) & np.isfinite(predicted[:, 0]))
            if len(rows) < _FOLDS:
                continue
            value = _errors(true[rows], predicted[rows], people[rows])
            if method in METHODS:
                md, points = _coverage(true, predicted, people, rows)
                value += f"; the 90% intervals hold {md:.0%} of MDs and {points:.0%} of points"
            figures.append({"what": f"{group}, {len(rows)} eyes held out by person, {method}", "value": value})
    return figures


def _errors(true: np.ndarray, predicted: np.ndarray, people: np.ndarray) -> str:
    errors = np.abs(true - predicted)
    low, high = scoring.interval(scoring.resampled(people, lambda rows: errors[rows, 0].mean()))
    return (
        f"MD error {errors[:, 0].mean():.2f} dB (95% CI {low:.2f} to {high:.2f}), "
        f"R² {scoring.r_squared(true[:, 0], predicted[:, 0]):.2f}; point error {np.nanmean(errors[:, 1:]):.2f} dB"
    )


def _coverage(true: np.ndarray, predicted: np.ndarray, people: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
    """Each eye is judged by intervals that were set without its person."""
    inside = np.full(true.shape, np.nan)
    for others, some in scoring.folds(people.tolist(), people.tolist(), 100):
        low, high = bounds(predicted[some], error_limits(true[others], predicted[others]))
        inside[some] = np.where(np.isnan(true[some]), np.nan, (low <= true[some]) & (true[some] <= high))
    return float(inside[rows, 0].mean()), float(np.nanmean(inside[rows, 1:]))
