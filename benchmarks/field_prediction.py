"""The field model on fresh simulated eyes and, trained anew in folds of people, on real ones."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio import api
from oct_studio.core.progress import quiet
from oct_studio.formats.fields import read_fields
from oct_studio.measure.fundus_map import FundusMap
from oct_studio.measure.perimetry import analyse
from oct_studio.measure.statistics import scoring
from oct_studio.plugin.contract import Training
from oct_studio.simulate import field_of, make_eye, map_eye
from oct_studio_plugins.field import inputs
from oct_studio_plugins.field.model import predict_field
from oct_studio_plugins.field.train.recipe import train

BANDS_DB = {"all": (-99, 99), "better than -6": (-6, 99), "-6 to -15": (-15, -6), "worse than -15": (-99, -15)}


def thickness_of(eye):
    made = map_eye(eye, shape=(100, 100))
    return inputs.of_map(FundusMap.from_map(replace(made.measured, disc_centre=tuple(made.disc_centre)), eye.side))


def simulated(model):
    """The simulator's RNFL stops at a high floor, as a Cirrus's does. No real map of ours shows that."""
    eyes = [make_eye(seed, "glaucoma") for seed in range(300)]
    true, maps = np.array([analyse(field_of(eye)).md_db for eye in eyes]), list(map(thickness_of, eyes))
    for method in ("auto", "map"):
        records = [predict_field(each, method, model, "cpu") for each in maps]
        md, low, high, at_floor = np.array([(r.md_db, *r.md_interval_db, r.at_floor) for r in records]).T
        for name, (least, most) in BANDS_DB.items():
            rows = (true > least) & (true <= most)
            errors, inside = np.abs(md - true)[rows], ((low <= true) & (true <= high))[rows]
            interval = scoring.interval(
                scoring.resampled(np.arange(len(errors)), lambda some, e=errors: e[some].mean())
            )
            print(
                f"simulated maps, {method}, {name} ({rows.sum()}): MD error {errors.mean():.1f} dB {interval}; "
                f"{inside.mean():.0%} inside the interval; {at_floor[rows].mean():.0%} at the floor"
            )


def real_cube(data, model):
    """The one real raster with a field, through our own segmentation. Its scale and direction are guesses."""
    facts = api.Facts(6, 6000 / 384, 6000 / 256, eye="OS", first_bscan="superior")
    predicted = api.field(api.load(data / "disc_cube", facts), model=model)
    (measured,) = read_fields(data / "fields" / "disc_cube_24-2.csv", point_order="printed")
    print(f"disc_cube: MD {measured.printed['md_db']}, predicted", predicted["md_db"], predicted["md_interval_db"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="without it, only the shipped model on simulated eyes")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as folder:
        for figure in train(Training(Path(folder), data, device="cpu"), quiet).figures if data else ():
            print(f"{figure['what']}: {figure['value']}")
        simulated(folder if data else "")
        if data:
            real_cube(data, folder)
