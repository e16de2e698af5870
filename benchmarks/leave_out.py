"""Leave a device out, and see whether the Enhancer helps the default network.

    python benchmarks/leave_out.py DATA [--steps N]

The network learns from the real Topcon scans alone, raw or enhanced, and is scored on Topcon scans of other
people and on the Spectralis scans of `macula_layers`, a device and a part of the eye that it has not seen.
"""

import argparse
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from oct_studio import api
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.surfaces import fill
from oct_studio.core.tissues import Tissue
from oct_studio.learn.public_sets import read_grey
from oct_studio_plugins.segment.inference import label_scan
from oct_studio_plugins.segment.train import public_data
from oct_studio_plugins.segment.train.evaluate import overlap, peripapillary_dice
from oct_studio_plugins.segment.train.examples import Pool
from oct_studio_plugins.segment.train.layer_net import train_network


def read_enhanced(path):
    grey = read_grey(path)
    return grey if path.parent.name == "mask" else api.enhance(Exam([Scan.bare(grey[None])]))[0]


def spectralis_dice(network, data):
    """Of the four tissues that have lines above and below them."""
    scores = []
    for scan, lines in public_data.macula_scans(data / "macula_layers"):
        truth = fill(np.nan_to_num(lines, nan=scan.shape[1]), scan.shape[1])
        scores.append(overlap(label_scan(network, scan).volume[0], truth)[0, : Tissue.CHOROID - Tissue.RNFL])
    return np.mean(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_args()
    for name, read in (("raw", read_grey), ("enhanced", read_enhanced)):
        with mock.patch.object(public_data, "read_grey", read):
            pools = [Pool(1, public_data.peripapillary(options.data / "peripapillary" / "train"))]
            network = train_network(lambda *_, pools=pools: pools, options.steps, torch.device("cpu"))
            topcon = peripapillary_dice(network, options.data / "peripapillary" / "val")["mean"]
            print(f"{name}: Topcon {topcon:.3f}, Spectralis {spectralis_dice(network, options.data):.3f}", flush=True)


if __name__ == "__main__":
    main()
