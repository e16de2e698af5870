"""Time the whole `segment` command against the forward passes alone of MONAI's UNet, in one run.

    pip install monai; python benchmarks/segment_speed.py [--device cpu|cuda]

The scans are simulated, with seeds that no model was trained or tuned on.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import torch
from monai.networks.nets import UNet

from oct_studio import api
from oct_studio.core.exam import Exam
from oct_studio.simulate import make_eye, scan_eye

SCANS = {"circle": ("circle", "spectralis"), "disc cube": ("disc", "cirrus"), "wide field": ("wide", "topcon")}


def seconds(act, runs):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        act()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def command(peaks, *words):
    with psutil.Popen([sys.executable, "-m", "oct_studio", *words], stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            peaks.append(child.memory_info().rss)
            time.sleep(0.02)
    assert child.returncode == 0


def monai_forward(pixels, device, runs):
    """At its fastest here: channels last, and two B-scans at a time."""
    network = UNet(2, 1, 8, (16, 32, 64, 128, 256), (2, 2, 2, 2), num_res_units=2).eval()
    network.to(device, memory_format=torch.channels_last)
    images = torch.from_numpy(pixels)[:, None]
    images = torch.nn.functional.pad(images, (0, -images.shape[3] % 16, 0, -images.shape[2] % 16))

    def forward():
        with torch.inference_mode():
            for batch in images.split(2 if device == "cpu" else 32):
                logits = network(batch.to(device).float().contiguous(memory_format=torch.channels_last))
        logits[0, 0, 0, 0].item()

    if device != "cpu":
        forward()
    return seconds(forward, runs)


def warm(job, scan, device, runs):
    """The seconds of a job on a scan in memory, after a run that loads its model, and its result."""
    made = []
    job(Exam([replace(scan, label_sets={})]), device=device)
    return seconds(lambda: made.append(job(Exam([replace(scan, label_sets={})]), device=device)), runs), made[0]


def row(name, device, runs):
    scan, peaks = scan_eye(make_eye(20_000, "glaucoma"), *SCANS[name]), []
    scan.label_sets.clear()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "scan.h5"
        api.save(Exam([scan]), path)
        words = "segment", path, "-o", path.with_suffix(".npy"), "--force", "--device", device
        monai, whole = monai_forward(scan.pixels, device, runs), seconds(lambda: command(peaks, *words), runs)
    (segment, labels), (enhance, _) = (warm(job, scan, device, runs) for job in (api.segment, api.enhance))
    same = np.mean(labels.volume == api.segment(Exam([scan]), device="cpu").volume)
    cells = f"{monai:.3g} | {whole:.3g} | {max(peaks) / 2**20:.0f} | {segment:.3g} | {enhance:.3g} | {same:.4%}"
    return f"| {name}, {' x '.join(map(str, scan.shape))} | {cells} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--scans", nargs="+", choices=SCANS, default=list(SCANS))
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    print("| Scan | MONAI, s | The command, s | Its memory, MB | api.segment, s | api.enhance, s | As on the CPU |")
    for name in options.scans:
        print(row(name, options.device, options.runs), flush=True)


if __name__ == "__main__":
    main()
