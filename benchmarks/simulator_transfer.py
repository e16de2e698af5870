"""Train the segmentation network on simulated scans alone, and score it on real ones.

    python benchmarks/simulator_transfer.py DATA [--steps N] [--score train val]

DATA holds `peripapillary/train` and `peripapillary/val`. Score only `train` while changing the simulator.
"""

import argparse
import time
from pathlib import Path

import torch

from oct_studio.simulate import training_scan
from oct_studio_plugins.segment.train.evaluate import peripapillary_dice
from oct_studio_plugins.segment.train.examples import Pool, simulated
from oct_studio_plugins.segment.train.layer_net import train_network

STEPS_PER_EYE = 4


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=2500)
    parser.add_argument("--score", nargs="+", choices=["train", "val"], default=["train"])
    options = parser.parse_args()
    torch.set_num_threads(1)
    pools = [Pool(1, simulated(training_scan(seed, bscans=2) for seed in range(options.steps // STEPS_PER_EYE)))]
    network = train_network(lambda network, done: pools, options.steps, torch.device("cpu"))
    print(f"{options.steps} steps in {time.process_time() / 60:.1f} CPU minutes")
    for name in options.score:
        print(name, peripapillary_dice(network, options.data / "peripapillary" / name))
    return network


if __name__ == "__main__":
    main()
