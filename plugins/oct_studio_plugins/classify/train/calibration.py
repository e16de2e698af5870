"""Fit the `Bounds` of a map classifier that learned from simulated eyes, on the public real eyes."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from oct_studio.learn.public_maps import PublicEye, public_eyes
from oct_studio.measure import perimetry
from oct_studio.pipeline.prepare import prepare
from oct_studio_plugins.classify.bounds import Bounds
from oct_studio_plugins.classify.model import Model
from oct_studio_plugins.classify.result import CUT
from oct_studio_plugins.classify.sectors import RNFL_SECTORS
from oct_studio_plugins.classify.train import fitting
from oct_studio_plugins.classify.train.cohort import CaseMaker, Cohort
from oct_studio_plugins.classify.train.statistics import cut_accuracy
from oct_studio_plugins.classify.training import Trained

#: The share of the real scans, those with the highest scores, that sets `Bounds.highest`.
_TOP_SHARE = 0.1
#: A classifier that tells nothing still gets bounds this far from one half.
_NARROWEST = 0.01


def has_field_loss(eye: PublicEye) -> bool:
    """The real maps have no diagnoses. This stands in: a hemifield test outside normal limits, or MD below -6 dB."""
    field = perimetry.analyse(eye.field, eye.exam.details.age)
    return eye.md_db < -6 or bool(field and field.criteria["ght"])


def real_maps(model: Model, data: Path) -> tuple[Cohort, np.ndarray]:
    """The real RNFL maps that can be read, and the forest's probability of each, without bounds."""
    maker, left_out = CaseMaker(model), Counter[str]()
    cases = [
        maker.case(eye.person, prepare(replace(eye.exam, maps=[eye.rnfl])), has_field_loss(eye), left_out)
        for eye in public_eyes(data)
    ]
    cohort, samples = Cohort(cases, left_out).for_maps(model.inputs)
    forest = model.forest(samples.features.shape[2])
    return cohort, np.array([forest.probability(forest.vote(eye[0])[0]) for eye in samples.features])


def log_likelihood_ratio(positive: np.ndarray, glaucoma: np.ndarray) -> tuple[float, float]:
    """Of a test's result, and its standard error. Half an eye is added to each cell, so neither is infinite."""
    hits = np.array([positive[glaucoma].sum(), positive[~glaucoma].sum()]) + 0.5
    eyes = np.array([glaucoma.sum(), (~glaucoma).sum()]) + 1
    return float(np.log(hits / eyes) @ (1, -1)), float(np.sqrt((1 / hits - 1 / eyes).sum()))


def fit_bounds(flagged: np.ndarray, field_loss: np.ndarray, prevalence: float, top_log_ratio: float) -> Bounds:
    """From which real maps were flagged, and the log likelihood ratio of the most abnormal real sectors."""
    (up, up_sd), (down, down_sd) = (log_likelihood_ratio(answer, field_loss) for answer in (flagged, ~flagged))
    lowest, alone, highest = expit(logit(prevalence) + np.array([down, up, max(up, top_log_ratio)])).round(3).tolist()
    return Bounds(min(lowest, CUT - _NARROWEST), max(alone, CUT + _NARROWEST), highest, round(max(up_sd, down_sd), 3))


def calibrate(model: Model, data: Path, table: Cohort) -> Trained:
    """The map classifier's summary, with its bounds and the accuracy of its cut on the real maps."""
    part, features = table.for_sectors(RNFL_SECTORS)
    scores = fitting.held_out_probabilities(features, part.glaucoma, part.patients)
    top_log_ratio, _ = log_likelihood_ratio(scores > np.quantile(scores, 1 - _TOP_SHARE), part.glaucoma)
    (cohort, probabilities), summary = real_maps(model, data), model.training("maps")
    bounds = fit_bounds(probabilities > CUT, cohort.glaucoma, summary.prevalence, top_log_ratio)
    measured_on = f"{len(cohort.cases)} real maps, of which {cohort.glaucoma.sum()} have field loss"
    accuracy = cut_accuracy(probabilities, cohort.glaucoma, cohort.patients, measured_on)
    figure = {"what": "Real maps", "value": accuracy.as_text(), "method": "maps"}
    return Trained({}, replace(summary, accuracy={"maps": accuracy}, bounds=bounds), [figure])
