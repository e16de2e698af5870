"""The field model on fresh simulated eyes, by severity: python benchmarks/field_simulated.py [MODEL]

The figures on real eyes are cross-validated by `oct-studio train field --data DATA`, and stand on the model's card.
"""

import sys
import time
from dataclasses import replace

import numpy as np

from oct_studio.core.field import POINTS_DEG, SCORED
from oct_studio.learn.weights import load_network
from oct_studio.measure.fundus_map import FundusMap
from oct_studio.measure.perimetry import analyse
from oct_studio.simulate import field_of, make_eye, map_eye
from oct_studio_plugins.field import inputs
from oct_studio_plugins.field.model import predict
from oct_studio_plugins.field.networks import FieldModel
from oct_studio_plugins.field.parameters import METHODS
from oct_studio_plugins.field.train.examples import outputs

UPPER = np.append(0, np.sign(POINTS_DEG["24-2"][SCORED["24-2"], 1])) / 26
BANDS_DB = {"all": (-99, 99), "better than -6": (-6, 99), "-6 to -15": (-15, -6), "worse than -15": (-99, -15)}

if __name__ == "__main__":
    network, _ = load_network("field", "".join(sys.argv[1:]), FieldModel)
    eyes = [make_eye(seed, "glaucoma") for seed in range(300)]
    analyses = [analyse(field_of(eye)) for eye in eyes]
    true = np.array([outputs(a.total_db[SCORED["24-2"]], a.md_db) for a in analyses])
    lopsided = np.abs(true @ UPPER) > 3
    for pattern, shape in (("disc", (100, 100)), ("wide", (108, 144))):
        made = [map_eye(eye, pattern, shape=shape) for eye in eyes]
        pictures = [replace(each.measured, disc_centre=tuple(each.disc_centre)) for each in made]
        started = time.process_time()
        seen = [
            inputs.of_map(FundusMap.from_map(picture, eye.side)) for picture, eye in zip(pictures, eyes, strict=True)
        ]
        predicted = {method: predict(network, method, seen) for method in METHODS}
        print(f"{pattern} maps, {1000 * (time.process_time() - started) / len(eyes):.0f} ms each; MD error in dB")
        for method, fields in predicted.items():
            errors = np.abs(fields - true)
            bands = {name: (true[:, 0] > low) & (true[:, 0] <= high) for name, (low, high) in BANDS_DB.items()}
            side = np.mean((fields @ UPPER * (true @ UPPER) > 0)[lopsided])
            by_band = ", ".join(f"{name} ({rows.sum()}) {errors[rows, 0].mean():.1f}" for name, rows in bands.items())
            print(f"  {method}: {by_band}; points {errors[:, 1:].mean():.1f}; worse hemifield named {side:.0%}")
