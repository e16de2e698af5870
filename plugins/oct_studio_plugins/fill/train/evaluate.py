"""Score a filler on maps whose truth is known, beside biharmonic inpainting."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from skimage.restoration import inpaint_biharmonic

from oct_studio.measure.artifacts.features import MapInput
from oct_studio_plugins.fill.inpaint import inpaint
from oct_studio_plugins.fill.model import Filler
from oct_studio_plugins.fill.train.pseudo_artifacts import draw_gaps

_MOST_CASES, _MOST_EACH = 40, 8


def biharmonic(um: np.ndarray) -> np.ndarray:
    """Every NaN filled by scikit-image, so that the disc pulls no value down."""
    return np.asarray(inpaint_biharmonic(np.nan_to_num(um), np.isnan(um)))


def score(filler: Filler, inputs: Sequence[MapInput]) -> tuple[float, float, float]:
    """Under pseudo-artifacts: the mean error in µm, that of biharmonic inpainting, and the 90% interval's coverage."""
    rng, scores = np.random.default_rng(1), []
    for case in range(min(_MOST_CASES, _MOST_EACH * len(inputs))):
        truth = inputs[case % len(inputs)]
        gaps = draw_gaps(truth, rng)
        map_input = replace(truth, um=np.where(gaps, np.nan, truth.um))
        um, half_width = inpaint(filler, map_input, gaps)[:, gaps]
        errors, plain = np.abs(um - truth.um[gaps]), np.abs(biharmonic(map_input.um) - truth.um)[gaps]
        scores.append((errors.mean(), plain.mean(), (errors <= half_width).mean()))
    ours, theirs, covered = np.mean(scores, axis=0).tolist()
    return ours, theirs, covered
