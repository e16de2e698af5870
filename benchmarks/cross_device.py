"""The paper's cross-device table, on simulated disc cubes: train on one look, and test on each.

    python benchmarks/cross_device.py [--steps N] [--width N] [--device cpu|cuda]

Each cell is the mean Dice of five tissues, for one of ONH-Net's three CNNs (type 1).
"""

import argparse

import numpy as np
import torch

from oct_studio_plugins.segment.onh_net.network import segmentation_cnn
from oct_studio_plugins.segment.train.onh_net import as_cube, simulated_scan, train_stage
from oct_studio_plugins.segment.train.onh_net_recipe import TEST_SEEDS, scores

LOOKS = ("spectralis", "cirrus", "rtvue")
TRAINING_EYES, TEST_EYES = 6, 2


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--width", type=int, default=8)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    device = torch.device(options.device)
    print("| Trained on | Enhancer |", " | ".join(LOOKS), "|")
    for look in LOOKS:
        for enhanced in (False, True):
            cubes = [as_cube(simulated_scan(seed, look), device, enhanced=enhanced) for seed in range(TRAINING_EYES)]
            torch.manual_seed(0)
            network = segmentation_cnn(options.width, 1).to(device, memory_format=torch.channels_last_3d)
            train_stage(network, network, cubes, options.steps)
            seeds = range(TEST_SEEDS, TEST_SEEDS + TEST_EYES)
            dice = [[scores(network, simulated_scan(s, tested), enhanced)[0][0] for s in seeds] for tested in LOOKS]
            cells = (f"{mean:.2f}" for mean in np.mean(dice, axis=(1, 2)))
            print(f"| {look} | {'with' if enhanced else 'without'} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
