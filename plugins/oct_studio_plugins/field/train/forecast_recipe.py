"""Train a forecaster, on GRAPE or on a user's cohort, and measure it by three folds of people."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.nn import functional as F

from oct_studio.core.errors import UserError
from oct_studio.core.progress import Progress, quiet, share_of
from oct_studio.formats import tables
from oct_studio.learn import public_sets
from oct_studio.learn.cards import Card
from oct_studio.learn.device import choose_device
from oct_studio.learn.weights import save_model
from oct_studio.measure.statistics import scoring
from oct_studio.measure.structure.profile import QUADRANTS_DEG
from oct_studio_plugins.field import inputs
from oct_studio_plugins.field.forecast import Forecaster
from oct_studio_plugins.field.inputs import Thickness
from oct_studio_plugins.field.networks import MapNet
from oct_studio_plugins.field.parameters import FORECAST_TASK, STUDY_STEPS
from oct_studio_plugins.field.progression import CRITERIA
from oct_studio_plugins.field.train import fitting
from oct_studio_plugins.field.train.cohort import CohortExam, card_entry

FOLDS = 3
GRAPE_MODEL = "field-grape"
#: A criterion is forecast only if this many people meet it, and this many do not.
_FEWEST = 2 * FOLDS
#: The inverse of the penalty, per µm²: about one for each quadrant in units of its SD.
_LOOSENESS = 1e-4
_GRAPE = {
    "md": "Mean defect worsens (GRAPE's label)",
    "plr2": "Two points worsen (GRAPE's label)",
    "plr3": "Three points worsen (GRAPE's label)",
}


def grape_visits(data: Path) -> list[CohortExam]:
    """The eyes that have baseline quadrants, with the set's own labels."""
    visits = []
    for row in tables.read_records(data / "tables" / "grape_baseline.csv", "subject_number"):
        quadrants = [row[f"oct_rnfl_thickness_{name.lower()}"] for name in QUADRANTS_DEG]
        if "/" not in quadrants:
            labels = {name: row[f"progression_status_{name}"] == "1" for name in _GRAPE}
            thickness = inputs.of_sectors(list(map(float, quadrants)), "quadrants")
            visits.append(CohortExam(row["subject_number"], thickness, labels=labels))
    return visits


def labels_of(visits: Sequence[CohortExam]) -> tuple[list[str], np.ndarray]:
    """The criteria that enough people meet and fail, and `(visit, criterion)` labels. Every visit must have some."""
    labelled = [(visit.person, visit.labels or {}) for visit in visits]

    def people(name: str, met: bool) -> int:
        return len({person for person, labels in labelled if labels[name] == met})

    names = [
        name for name in (labelled[0][1] if visits else ()) if min(people(name, True), people(name, False)) >= _FEWEST
    ]
    return names, np.array([[labels[name] for name in names] for _, labels in labelled], float)


def _fit(model: Forecaster, eyes: Sequence[Thickness], labels: np.ndarray, steps: int, progress: Progress) -> None:
    shares = (labels.sum(axis=0) + 0.5) / (len(labels) + 1)
    weights, biases = np.zeros((labels.shape[1], len(eyes[0].circle_um))), np.log(shares / (1 - shares))
    if isinstance(model.network, MapNet):
        model.network.start_at(biases)
        fitting.fit_alone(model.network, eyes, labels, F.binary_cross_entropy_with_logits, steps, progress)
    elif isinstance(model.network, nn.Linear):
        circles = np.array([thickness.circle_um for thickness in eyes], float)
        for column in np.flatnonzero(np.ptp(labels, axis=0)):
            fitted = LogisticRegression(C=_LOOSENESS, solver="newton-cholesky").fit(circles, labels[:, column])
            weights[column], biases[column] = fitted.coef_[0], fitted.intercept_[0]
        fitting.set_linear(model.network, weights, biases)


def held_out_chances(
    visits: Sequence[CohortExam], eyes: Sequence[Thickness], method: str, steps: int, device: str, progress: Progress
) -> np.ndarray:
    """`(visit, criterion)`, each from a model that did not learn from that person."""
    names, labels = labels_of(visits)
    chances = np.zeros_like(labels)
    for fold, (train, test) in enumerate(scoring.folds([v.person for v in visits], (-labels).tolist(), FOLDS)):
        torch.manual_seed(fold)
        model = Forecaster(method, names).to(choose_device(device))
        _fit(model, [eyes[row] for row in train], labels[train], steps, share_of(progress, fold, FOLDS))
        chances[test] = model.chances([eyes[row] for row in test])
    return chances


def _figure(title: str, people: list[str], true: np.ndarray, chances: np.ndarray) -> dict[str, Any]:
    auc = round(scoring.auc(true, chances), 3)
    low, high = scoring.interval(scoring.resampled(people, lambda rows: scoring.auc(true[rows], chances[rows])))
    return {
        "what": f"{title}: {true.sum():.0f} of {len(true)} baselines, held out by person",
        "value": f"AUC {auc:.2f} (95% CI {low:.2f} to {high:.2f})" + (", no better than chance" if low <= 0.5 else ""),
        **{"title": title, "share": round(true.mean(), 3), "auc": auc, "auc_interval": [low, high]},
        "beats_chance": low > 0.5,
    }


def train_forecaster(
    cohort: Sequence[CohortExam] | Path,
    output: Path,
    method: str = "circle",
    steps: int = STUDY_STEPS,
    device: str = "auto",
    progress: Progress = quiet,
) -> Card:
    """`cohort` is a user's visits, or the folder of the public data, for GRAPE."""
    visits = grape_visits(cohort) if isinstance(cohort, Path) else [visit for visit in cohort if visit.labels]
    if method == "map" and any(visit.thickness.polar_um is None for visit in visits):
        raise UserError("The method map needs a map of every baseline. GRAPE and circle scans have none.")
    names, labels = labels_of(visits)
    if not names:
        raise UserError(
            f"{len(visits)} dated exams have a long enough series of fields after them. A forecaster needs "
            f"{_FEWEST} people who progress by some criterion, and {_FEWEST} who do not."
        )
    eyes, people = [visit.thickness for visit in visits], [visit.person for visit in visits]
    chances = held_out_chances(visits, eyes, method, steps, device, share_of(progress, 0, 2))
    model = Forecaster(method, names).to(choose_device(device))
    _fit(model, eyes, labels, steps, share_of(progress, 1, 2))
    limits = ["A forecast holds only for eyes like those it learned from, treated and followed as they were."]
    if isinstance(cohort, Path):
        name, titles, terms = "GRAPE forecaster", _GRAPE, public_sets.TERMS
        command = f"oct-studio train field --data DATA --model {GRAPE_MODEL} -o MODEL"
        data = public_sets.credits({"tables/grape": "baseline quadrants and progression labels"})
        limits.append("GRAPE's fields are from an Octopus, and most of its series are shorter than the paper's.")
    else:
        name, titles, terms, data = output.name, CRITERIA, "The user's own.", [card_entry(visits)]
        command = f"oct-studio fields train-forecast EXAMS --method {method} --steps {steps} -o MODEL"
    figures = [_figure(titles[name], people, labels[:, i], chances[:, i]) for i, name in enumerate(names)]
    network, simulated = {"method": method, "criteria": names}, any(visit.simulated for visit in visits)
    card = Card(name, FORECAST_TASK, network, command, data, terms, simulated, limits, figures)
    save_model(model, card, output)
    return card
