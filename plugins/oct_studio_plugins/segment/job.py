"""The plugin's function."""

from pathlib import Path

import torch

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.header import with_tuples
from oct_studio.core.progress import Progress
from oct_studio.learn.cards import WEIGHTS, Card, model_folder, read_card
from oct_studio.learn.device import choose_device
from oct_studio.learn.weights import load_weights
from oct_studio.plugin.contract import Result
from oct_studio_plugins.segment.inference import label_scan
from oct_studio_plugins.segment.network import Design, LayerNet
from oct_studio_plugins.segment.parameters import Parameters

TASK = "segment"


def load_model(folder: Path, device: torch.device) -> tuple[LayerNet, Card]:
    card = read_card(folder)
    if card.task != TASK:
        raise UserError(f"The model {card.name} is for {card.task}, not for segmenting.")
    try:
        network = LayerNet(Design(**with_tuples(card.network))).eval()
    except (TypeError, ValueError, RuntimeError, IndexError) as error:
        raise UserError(f"The card of the model {card.name} describes an unknown network.") from error
    load_weights(network, folder / WEIGHTS)
    network.fuse()
    return network.to(device, memory_format=torch.channels_last), card  # type: ignore[call-overload]


def run(exam: Exam, parameters: Parameters, progress: Progress) -> Result:
    if not exam.scans:
        raise UserError("This is a thickness map, with no B-scans to segment.")
    device = choose_device(parameters.device)
    network, card = load_model(model_folder(TASK, parameters.model), device)
    label_sets = {}
    for index, scan in enumerate(exam.scans):

        def overall(fraction: float, message: str, done: int = index) -> None:
            progress((done + fraction) / len(exam.scans), message)

        label_sets[index] = labels = label_scan(network, scan, overall)
        labels.author, labels.note = card.name, card.summary
    gradable = sum(s.gradable.sum() for s in label_sets.values()) / sum(
        s.gradable.size for s in label_sets.values()
    )
    values = {"model": card.name, "device": device.type, "gradable_share": round(float(gradable), 4)}
    return Result(
        label_sets, values, f"{gradable:.0%} of A-scans are gradable. Run on {device.type.upper()}."
    )
