"""The plugin's function."""

from pathlib import Path
from typing import Any

import torch

from oct_studio.core.exam import Exam, Scan
from oct_studio.core.labels import LabelSet
from oct_studio.core.progress import Progress, share_of
from oct_studio.learn.cards import Card
from oct_studio.learn.device import choose_device, device_of
from oct_studio.learn.weights import load_network
from oct_studio.plugin.contract import Result, each_scan
from oct_studio_plugins.segment.inference import label_scan
from oct_studio_plugins.segment.network import Design, LayerNet
from oct_studio_plugins.segment.onh_net.network import OnhNet
from oct_studio_plugins.segment.onh_net.volumes import on_grid, relabel, trace_cube
from oct_studio_plugins.segment.parameters import Parameters

TASK = "segment"
ONH_NET = "onh-net"


def build(architecture: str = "layer-net", **design: Any) -> Any:
    return OnhNet(**design) if architecture == ONH_NET else LayerNet(Design(**design))


def load_model(chosen: str | Path, device: torch.device) -> tuple[Any, Card]:
    """A `LayerNet` or an `OnhNet`, ready for use."""
    network, card = load_network(TASK, chosen, build)
    if isinstance(network, LayerNet):
        network.fuse()
    layout = torch.channels_last if isinstance(network, LayerNet) else torch.channels_last_3d
    return network.to(device, memory_format=layout), card


def _label(network: LayerNet | OnhNet, scan: Scan, progress: Progress) -> LabelSet:
    """ONH-Net cannot tell what is ungradable or where Bruch's membrane ends, so the default model does."""
    if isinstance(network, LayerNet):
        return label_scan(network, scan, progress)
    volume = on_grid(scan, network.spacing_um)
    labels = label_scan(load_model("", device_of(network))[0], scan, share_of(progress, 0, 2))
    relabel(labels, trace_cube(network, volume, share_of(progress, 1, 2)), volume.shape[1])
    return labels


def run(exam: Exam, parameters: Parameters, progress: Progress) -> Result:
    device = choose_device(parameters.device)
    network, card = load_model(parameters.model, device)
    label_sets = {index: _label(network, scan, part) for index, scan, part in each_scan(exam, progress)}
    for labels in label_sets.values():
        labels.author, labels.note = card.name, card.summary
    flags = [labels.gradable for labels in label_sets.values()]
    gradable = float(sum(flag.sum() for flag in flags) / sum(flag.size for flag in flags))
    values = {"model": card.name, "device": device.type, "gradable_share": round(gradable, 4)}
    message = f"{gradable:.0%} of A-scans are gradable. Run on {device.type.upper()}."
    return Result(label_sets, values=values, message=message)
