"""The plugin's function."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from oct_studio.core.enhanced import Enhanced
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.progress import Progress
from oct_studio.learn.device import choose_device, device_of, in_batches
from oct_studio.learn.weights import kept_network
from oct_studio.plugin.contract import Result, each_scan
from oct_studio_plugins.enhance.digital import enhance_digitally
from oct_studio_plugins.enhance.network import Enhancer
from oct_studio_plugins.enhance.parameters import Parameters
from oct_studio_plugins.enhance.result import Enhancement

TASK = "enhance"


def enhance_bscans(network: Enhancer, scan: Scan) -> Iterator[np.ndarray]:
    device = device_of(network)

    def run(batch: Sequence[int]) -> np.ndarray:
        images = torch.from_numpy(np.stack([scan.grey(bscan) for bscan in batch])).to(device)
        return (255 * network(images[:, None] / 255)[:, 0]).round().byte().cpu().numpy()

    bscans, depth, ascans = scan.shape
    return in_batches(run, range(bscans), depth * ascans, device)


def run(exam: Exam, parameters: Parameters, progress: Progress) -> Result:
    network, author, note = None, "Digital enhancement", "Averaging, compensation and CLAHE."
    if parameters.method == "network":
        network, card = kept_network(TASK, parameters.model, Enhancer, choose_device(parameters.device))
        author, note = card.name, card.summary
    enhanced = {}
    for index, scan, share in each_scan(exam, progress):
        count = scan.shape[0]
        made = enhance_bscans(network, scan) if network else (enhance_digitally(scan.grey(b)) for b in range(count))
        enhanced[index] = Enhanced(np.empty(scan.shape, np.uint8), author, note)
        for bscan, pixels in enumerate(made):
            enhanced[index].pixels[bscan] = pixels
            share((bscan + 1) / count, f"B-scan {bscan + 1} of {count}")
    return Result(enhanced=enhanced, record=Enhancement(author), message=f"{author}. {note}")
