"""Train the field model on the public data, or adapt one to a user's eyes. Its figures are cross-validated."""

import copy

import numpy as np
import torch

from oct_studio.core.errors import UserError
from oct_studio.core.progress import Progress, share_of
from oct_studio.learn import public_sets
from oct_studio.learn.cards import Card
from oct_studio.learn.device import choose_device
from oct_studio.learn.public_maps import CIRRUS, TOPCON_WIDE
from oct_studio.learn.weights import load_network, save_model
from oct_studio.measure.settings import Settings
from oct_studio.pipeline.study import Study
from oct_studio.plugin.contract import Training
from oct_studio_plugins.field.model import error_limits
from oct_studio_plugins.field.networks import FieldModel, SectorNet
from oct_studio_plugins.field.parameters import METHODS, TASK
from oct_studio_plugins.field.train import examples as sets
from oct_studio_plugins.field.train import fitting, validation
from oct_studio_plugins.field.train.cohort import WITHIN_DAYS, card_entry, read_cohort
from oct_studio_plugins.field.train.examples import LEI, SIMULATED, FieldExample
from oct_studio_plugins.field.train.forecast_recipe import GRAPE_MODEL, train_forecaster

_STEPS, _TUNING_STEPS = 1500, 150
#: A 90% interval needs this many held-out errors.
_FEWEST = 20
_LIMITS = [
    "A predicted field is not a test of vision, and cannot replace one.",
    "It sees only the RNFL and the GCL+IPL: loss from cataract, the outer retina or the brain is missed.",
    "Thickness stops falling before vision does. At that floor it cannot tell how much worse the field is.",
    "It takes no account of age, and the device only sets the floor.",
]
_PUBLIC_LIMITS = [
    "Of its 20 real maps, two are worse than -10 dB, both from a Topcon; it saw no such Cirrus map.",
    "By default it reads the circle, since on real maps held out by person the CNN does no better.",
    "The default learned from real eyes alone; only the CNN also learned from simulated ones.",
    "What it makes of the GCL+IPL rests on 12 eyes of one Topcon.",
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
        uses = {
            LEI: "last visits",
            CIRRUS: "all eyes",
            TOPCON_WIDE: "RNFL and GCL+IPL maps",
            SIMULATED: "maps and their fields",
        }
        about = "Field predictor", f"--data DATA --steps {steps}", public_sets.credits(uses), public_sets.TERMS
    else:
        start, earlier = load_network(TASK, training.model, FieldModel)
        exams, settings = training.exams, Settings(device=training.device)  # type: ignore[arg-type]
        study = exams if isinstance(exams, Study) else Study.of_exams(exams, settings)
        tuning, visits = training.steps or _TUNING_STEPS, read_cohort(study, stages[0])
        own = card_entry(visits)
        real = [FieldExample(v.thickness, v.field_db, v.person, own["name"]) for v in visits if v.field_db is not None]
        if len(real) < _FEWEST or len({example.person for example in real}) < validation.FOLDS:
            raise UserError(
                f"Training needs {_FEWEST} gradable exams of {validation.FOLDS} people or more, each with a 24-2 "
                f"that is reliable and within {WITHIN_DAYS} days. There are {len(real)}."
            )
        simulated = sets.simulated_examples(4 * min(tuning, 500) + 20, stages[1])
        about = training.output.name, f"EXAMS --steps {tuning}", [*earlier.data, own], earlier.terms

    def fit(examples: list[FieldExample], show: Progress) -> FieldModel:
        model = copy.deepcopy(start).to(device)
        if training.data:  # The start has seen the people who are now held out.
            model.sectors = SectorNet().to(device)
        fitting.fit_sectors(model.sectors, examples, 0.05 if training.data else 0.01)
        fitting.fit_linear(model.linear, examples)
        model.macula = fitting.fit_macula(examples) or model.macula
        maps, circles = ([e for e in examples if (e.thickness.polar_um is None) == bare] for bare in (False, True))
        groups = [(simulated, 32), (circles, 8), (maps, min(len(maps) // 2, 32))]
        fitting.fit_map(model, fitting.mixture([group for group in groups if group[0]]), tuning, 1.5e-3, show)
        return model

    held_out = validation.cross_validate(real, fit, stages[2])
    model = fit(real, stages[3])
    true = np.array([example.field_db for example in real])
    for index, method in enumerate(METHODS):
        enough = np.isfinite(held_out[method][:, 0]).sum() >= _FEWEST
        model.limits[index] = torch.tensor(error_limits(true, held_out[method if enough else "circle"]))
    name, flags, data, terms = about
    limits = _LIMITS + _PUBLIC_LIMITS if training.data else _LIMITS
    command = f"oct-studio train field {flags} -o MODEL"
    network = {"width": 12, "macula": model.macula and list(model.macula)}
    card = Card(name, TASK, network, command, data, terms, True, limits, validation.figures(real, held_out))
    save_model(model, card, training.output)
    return card
