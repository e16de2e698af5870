"""What the contrastive and the consistency loss add: short runs from one seed, scored on the same real gaps.

python benchmarks/fill_ablation.py DATA [--steps 300]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from fill_cases import gap_cases
from scipy.stats import wasserstein_distance

from oct_studio.core.progress import quiet
from oct_studio.learn.loop import fit
from oct_studio.measure.artifacts.features import MapInput
from oct_studio_plugins.fill.inpaint import inpaint
from oct_studio_plugins.fill.model import RNFLTCorrect, load_model
from oct_studio_plugins.fill.train.dataset import public_set
from oct_studio_plugins.fill.train.losses import LossWeights, filler_loss
from oct_studio_plugins.fill.train.recipe import RATES, split_public

VARIANTS = {
    "correction loss alone": LossWeights(0, 0),
    "with the contrastive loss": LossWeights(consistency=0),
    "with the consistency loss": LossWeights(contrast=0),
    "with both": LossWeights(),
}


def scores(filler, cases):
    """For each gap: the mean error, and the distance between the distributions of filled and true values."""
    rows = []
    for _, clean, own, gap in cases:
        map_input = MapInput.of(own.masked(clean, "OD"))
        um = inpaint(filler, replace(map_input, um=np.where(gap, np.nan, map_input.um)), gap)[0, gap]
        rows.append((np.abs(um - clean.values[gap]).mean(), wasserstein_distance(um, clean.values[gap])))
    return np.array(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=300)
    arguments = parser.parse_args()
    training_set, cases, results = (
        public_set(split_public(arguments.data)[0], 200),
        list(gap_cases(arguments.data, 3)),
        {},
    )
    for name, weights in VARIANTS.items():
        torch.manual_seed(0)
        filler = RNFLTCorrect().filler
        fit(filler, filler_loss(filler, training_set, weights), arguments.steps, quiet, None, RATES)
        results[name] = scores(filler, cases)
    results |= {"untrained": scores(RNFLTCorrect().filler, cases), "shipped": scores(load_model()[0].filler, cases)}
    print(f"{len(cases)} gaps: error, its difference from the first (standard error), distance between distributions")
    for name, rows in results.items():
        (error, distance), change = rows.mean(axis=0), (rows - next(iter(results.values())))[:, 0]
        print(f"{name}: {error:.2f}, {change.mean():+.2f} ({change.std() / len(rows) ** 0.5:.2f}), {distance:.2f}")
