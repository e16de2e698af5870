"""The kinds of segmentation model: load one, and label a scan with it."""

from pathlib import Path
from typing import Any

import torch

from oct_studio.core.exam import Scan
from oct_studio.core.labels import LabelSet
from oct_studio.core.progress import Progress, quiet, share_of
from oct_studio.learn.cards import Card
from oct_studio.learn.device import device_of, has_bfloat16
from oct_studio.learn.weights import kept_network
from oct_studio_plugins.segment.inference import label_scan
from oct_studio_plugins.segment.network import Design, LayerNet
from oct_studio_plugins.segment.onh_net.network import ONH_NET, OnhNet
from oct_studio_plugins.segment.onh_net.volumes import on_grid, relabel, scan_traces, trace_cube
from oct_studio_plugins.segment.specialists import Specialists, network_for

TASK = "segment"


def build(architecture: str = "layer-net", specialists: Any = None, **design: Any) -> Any:
    if architecture == ONH_NET:
        return OnhNet(**design)
    return Specialists(Design(**design), specialists) if specialists else LayerNet(Design(**design))


def load_model(chosen: str | Path, device: torch.device) -> tuple[Any, Card]:
    """A `LayerNet`, `Specialists` or an `OnhNet`, ready for use. It is shared between calls: do not train it."""
    on_fast_cpu = device.type == "cpu" and has_bfloat16(device)
    return kept_network(TASK, chosen, build, device, _in_bfloat16 if on_fast_cpu else _speed_up)


def _speed_up(model: Any) -> None:
    for network in [part for part in model.modules() if isinstance(part, LayerNet)]:
        network.fuse()
    model.to(memory_format=torch.channels_last_3d if isinstance(model, OnhNet) else torch.channels_last)


def _in_bfloat16(model: Any) -> None:
    """This changes about one voxel's label in 10,000."""
    _speed_up(model)
    if not isinstance(model, OnhNet):
        model.bfloat16()


def label_with(model: torch.nn.Module, scan: Scan, progress: Progress = quiet) -> LabelSet:
    """Label a scan with any kind of model.

    ONH-Net cannot tell what is ungradable or where Bruch's membrane ends, so the shipped LayerNet does.
    """
    network = network_for(model, scan)
    if isinstance(network, LayerNet):
        return label_scan(network, scan, progress)
    volume = on_grid(scan, network.spacing_um, device_of(network), network.flatten)
    labels = label_scan(load_model(TASK, device_of(network))[0], scan, share_of(progress, 0, 2))
    traces = trace_cube(network, volume.pixels, share_of(progress, 1, 2))
    relabel(labels, scan_traces(traces, volume), network.spacing_um[1] / volume.row_step)
    return labels
