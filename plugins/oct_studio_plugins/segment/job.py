"""The plugin's function."""

from pathlib import Path
from typing import Any

import torch

from oct_studio.core.exam import Exam, Scan
from oct_studio.core.labels import LabelSet
from oct_studio.core.progress import Progress, quiet, share_of
from oct_studio.learn.cards import Card, model_folder, model_version
from oct_studio.learn.device import choose_device, device_of
from oct_studio.learn.weights import kept_network
from oct_studio.plugin.contract import Result, each_scan
from oct_studio_plugins.segment.inference import label_scan
from oct_studio_plugins.segment.network import Design, LayerNet
from oct_studio_plugins.segment.onh_net.network import OnhNet
from oct_studio_plugins.segment.onh_net.volumes import on_grid, relabel, trace_cube
from oct_studio_plugins.segment.parameters import Parameters
from oct_studio_plugins.segment.specialists import Specialists, network_for

TASK = "segment"
ONH_NET = "onh-net"


def build(architecture: str = "layer-net", specialists: Any = None, **design: Any) -> Any:
    if architecture == ONH_NET:
        return OnhNet(**design)
    return Specialists(Design(**design), specialists) if specialists else LayerNet(Design(**design))


def load_model(chosen: str | Path, device: torch.device) -> tuple[Any, Card]:
    """A `LayerNet`, `Specialists` or an `OnhNet`, ready for use."""
    return kept_network(TASK, chosen, build, device, _speed_up)


def _speed_up(model: Any) -> None:
    for network in [part for part in model.modules() if isinstance(part, LayerNet)]:
        network.fuse()
    model.to(memory_format=torch.channels_last_3d if isinstance(model, OnhNet) else torch.channels_last)


def label_with(model: torch.nn.Module, scan: Scan, progress: Progress = quiet) -> LabelSet:
    """ONH-Net cannot tell what is ungradable or where Bruch's membrane ends, so the shipped LayerNet does."""
    network = network_for(model, scan)
    if isinstance(network, LayerNet):
        return label_scan(network, scan, progress)
    volume = on_grid(scan, network.spacing_um, device_of(network))
    labels = label_scan(load_model(TASK, device_of(network))[0], scan, share_of(progress, 0, 2))
    relabel(labels, trace_cube(network, volume, share_of(progress, 1, 2)), volume.shape[1])
    return labels


def run(exam: Exam, parameters: Parameters, progress: Progress) -> Result:
    device = choose_device(parameters.device)
    network, card = load_model(parameters.model, device)
    version = model_version(model_folder(TASK, parameters.model))
    label_sets = {index: label_with(network, scan, part) for index, scan, part in each_scan(exam, progress)}
    for labels in label_sets.values():
        labels.author, labels.note, labels.version = card.name, card.summary, version
    flags = [labels.gradable for labels in label_sets.values()]
    gradable = float(sum(flag.sum() for flag in flags) / sum(flag.size for flag in flags))
    values = {"model": card.name, "device": device.type, "gradable_share": round(gradable, 4)}
    message = f"{gradable:.0%} of A-scans are gradable. Run on {device.type.upper()}."
    if isinstance(network, Specialists):
        values["retrained_for_scan"] = all(network_for(network, scan) is not network.general for scan in exam.scans)
        message += " It was not retrained on this kind of scan." * (not values["retrained_for_scan"])
    return Result(label_sets, values=values, message=message)
