"""Train the segmentation network on simulated scans alone, and score it on real ones.

    python benchmarks/simulator_transfer.py DATA [--steps N] [--score train val]

DATA holds `peripapillary/train` and `peripapillary/val`. Score only `train` while changing the simulator.
"""

import argparse
import itertools
import time
from collections import deque
from pathlib import Path

import torch

from oct_studio.simulate import TRUTH, training_scan
from oct_studio_plugins.segment.evaluate import peripapillary_dice
from oct_studio_plugins.segment.examples import Pool, allowed_tissues, example
from oct_studio_plugins.segment.training import train_network

KEPT_BSCANS = 400
CROPS_PER_EYE = 8


def simulated_pool():
    """Crops come from the latest B-scans, to which a fresh eye is added every few draws."""
    recent, seeds, draws = deque(maxlen=KEPT_BSCANS), itertools.count(), itertools.count()

    def draw(rng):
        if next(draws) % CROPS_PER_EYE == 0:
            scan = training_scan(next(seeds), bscans=2)
            truth, (_, axial_um, lateral_um) = scan.label_sets[TRUTH], scan.geometry.spacing_um
            for grey, labels, gradable in zip(scan.pixels, truth.volume, truth.gradable, strict=True):
                recent.append(example(grey, allowed_tissues(labels), gradable * 1.0, axial_um, lateral_um))
        return recent[rng.integers(len(recent))]

    return Pool(1, draw)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=2500)
    parser.add_argument("--score", nargs="+", choices=["train", "val"], default=["train"])
    options = parser.parse_args()
    torch.set_num_threads(1)
    pools = [simulated_pool()]
    network = train_network(lambda network, done: pools, options.steps, torch.device("cpu"))
    print(f"{options.steps} steps in {time.process_time() / 60:.1f} CPU minutes")
    for name in options.score:
        print(name, peripapillary_dice(network, options.data / "peripapillary" / name))
    return network


if __name__ == "__main__":
    main()
