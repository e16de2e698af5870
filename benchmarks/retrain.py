"""Retrain on 20 real B-scans with a systematic error put right, and score on other people and elsewhere.

    python benchmarks/retrain.py DATA [--steps N] [CASE...]

`convention` moves the RNFL's floor 3 pixels down in `macula_layers`; five of its people are trained on and five
are scored. `linear` and `noisy` give `peripapillary` another device's look; they train on `train` and score on `val`.
"""

import argparse
import itertools
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from oct_studio import api
from oct_studio.core.exam import WORKING_SET, Exam
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.progress import quiet
from oct_studio.core.surfaces import fill_partial, trace, with_surroundings
from oct_studio.core.tissues import Tissue
from oct_studio.measure.structure.thickness import thickness
from oct_studio.plugin.contract import Training
from oct_studio.plugin.registry import find
from oct_studio_plugins.segment.model import label_with, load_model
from oct_studio_plugins.segment.train.evaluate import dice
from oct_studio_plugins.segment.train.public_data import macula_scans, peripapillary_scans


def reviewed(scan, volume):
    labels = LabelSet.of(volume[None], Source.IMPORTED)
    labels.reviewed[:] = True
    return Exam([replace(scan, label_sets={WORKING_SET: labels})])


def convention(data):
    """Exams to train on, and a model's mean absolute error in µm on other people."""
    pairs = list(macula_scans(data / "macula_layers"))
    for _, lines in pairs:
        lines[1] = np.minimum(lines[1] + 3, lines[2])

    def error(model):
        off = np.hstack([label_with(model, scan).traced(0)[0][1] - lines[1] for scan, lines in pairs[50:]]) * 3.87
        return f"RNFL floor: bias {np.nanmean(off):+.1f} µm, mean absolute error {np.nanmean(np.abs(off)):.1f} µm"

    chosen = [pairs[i] for i in np.linspace(0, 49, 20).astype(int)]
    return [reviewed(scan, fill_partial(lines, scan.shape[1])) for scan, lines in chosen], error


def linear(scan):
    """Brightness on a linear scale, not a logarithmic one, as some devices export it. Little is lost."""
    return replace(scan, pixels=(scan.pixels / np.float32(255)) ** 4)


def noisy(scan):
    """Coarse, streaky speckle on a washed-out picture, whose signal fades with depth. Much is lost for good."""
    grey = scan.pixels[0] / 255
    grain = ndimage.gaussian_filter(np.random.default_rng(int(scan.pixels.sum())).normal(size=grey.shape), (1.5, 5))
    faded = grey * np.exp(-0.012 * np.cumsum((grey - np.median(grey)).clip(0), axis=0))
    return replace(scan, pixels=(255 * (faded**0.6 + 0.06 * grain / grain.std())).clip(0, 255).astype(np.uint8)[None])


def mean_dice(model, folder, change=lambda scan: scan):
    scans = peripapillary_scans(folder)
    return np.mean([dice(label_with(model, change(scan)).volume[0], truth, disc) for scan, truth, disc in scans])


def other_exams_um(model, data):
    """The mean RNFL of each unchanged exam, by device."""
    topcon = [scan for scan, _, _ in peripapillary_scans(data / "peripapillary/val")]
    scans = {"each Topcon scan": topcon, "the Spectralis circle": api.load(data / "vol/circle.vol").scans}
    return {
        name: np.array([np.nanmean(thickness(scan, label_with(model, scan), Tissue.RNFL)) for scan in some])
        for name, some in scans.items()
    }


def device(unfamiliar, data):
    exams = []
    for scan, labels, disc in itertools.islice(peripapillary_scans(data / "peripapillary/train"), 0, 60, 3):
        volume = with_surroundings(labels) * ~disc.any(axis=0)
        exams.append(reviewed(unfamiliar(scan), volume * trace(volume)[1]))
    return exams, lambda model: f"Dice in that look {mean_dice(model, data / 'peripapillary/val', unfamiliar):.3f}"


CASES = {"convention": convention, "linear": partial(device, linear), "noisy": partial(device, noisy)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--steps", type=int, default=1000, help="about what the default two minutes give")
    options = parser.parse_args()
    for name in options.cases:
        (exams, error), means = CASES[name](options.data), {}
        with tempfile.TemporaryDirectory() as folder:
            find("segment").train(Training(Path(folder), None, exams, "segment", options.steps), quiet)
            for title, chosen in {"before": "segment", "after": folder}.items():
                model = load_model(chosen, torch.device("cpu"))[0]
                elsewhere = mean_dice(model, options.data / "peripapillary/val")
                print(f"{name}, {title}: {error(model)}; Dice on plain peripapillary/val {elsewhere:.3f}", flush=True)
                means[title] = other_exams_um(model, options.data)
            for other, before in means["before"].items():
                moved = np.abs(means["after"][other] - before)
                print(f"  The mean RNFL of {other} moves by {moved.mean():.1f} µm, at most {moved.max():.1f}")


if __name__ == "__main__":
    main()
