"""The paper's claim on real scans: train on one device, and test on another, with and without the Enhancer.

    python benchmarks/leave_out.py DATA [--steps N] [--seeds N] [--train topcon spectralis]

People's labels exist for two devices: Topcon radials through the disc, and Spectralis maculas. So the other device
is also another part of the eye, and other graders. Dice is of the four tissues from the RNFL to the RPE.
"""

import argparse
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from scipy import stats

from oct_studio import api
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.surfaces import fill
from oct_studio.learn.public_sets import read_grey
from oct_studio_plugins.segment.inference import label_scan
from oct_studio_plugins.segment.train import public_data
from oct_studio_plugins.segment.train.evaluate import dice, overlap
from oct_studio_plugins.segment.train.examples import Pool
from oct_studio_plugins.segment.train.layer_net import train_network


@cache
def read_enhanced(path):
    grey = read_grey(path)
    return grey if path.parent.name == "mask" else api.enhance(Exam([Scan.bare(grey[None])]))[0]


def on_spectralis(network, data):
    return [
        overlap(label_scan(network, scan).volume[0], fill(np.nan_to_num(lines, nan=scan.shape[1]), scan.shape[1]))[0]
        for scan, lines in list(public_data.macula_scans(data / "macula_layers"))[::3]
    ]


def on_topcon(network, data):
    scans = public_data.peripapillary_scans(data / "peripapillary/val")
    return [dice(label_scan(network, scan).volume[0], truth, disc) for scan, truth, disc in scans]


#: A device's examples, and the scores on the other one.
DEVICES = {
    "topcon": (lambda data: public_data.peripapillary(data / "peripapillary/train"), on_spectralis),
    "spectralis": (lambda data: public_data.macula_layers(data / "macula_layers"), on_topcon),
}


def interval(values):
    """The mean over seeds, with its 95% t interval."""
    return f"{np.mean(values):.3f} ± {stats.sem(values) * stats.t.ppf(0.975, len(values) - 1):.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--train", nargs="+", choices=DEVICES, default=list(DEVICES))
    options = parser.parse_args()
    for device in options.train:
        (examples, score), means = DEVICES[device], {}
        for name, read in (("raw", read_grey), ("enhanced", read_enhanced)):
            with mock.patch.object(public_data, "read_grey", read):
                pools, runs = [Pool(1, examples(options.data))], []
                for seed in range(options.seeds):
                    network = train_network(lambda *_, p=pools: p, options.steps, torch.device("cpu"), seed=seed)
                    runs.append(np.mean(score(network, options.data), axis=0)[:4])
                    print(f"  {device}, {name}, seed {seed}, by tissue: {runs[-1].round(3)}", flush=True)
            means[name] = np.mean(runs, axis=1)
        cells = {**means, "difference": means["enhanced"] - means["raw"]}
        print(f"Trained on {device}:", "; ".join(f"{name} {interval(v)}" for name, v in cells.items()), flush=True)


if __name__ == "__main__":
    main()
