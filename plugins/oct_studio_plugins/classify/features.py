"""The two CNNs that turn maps into features for the forest: our BundleNet, and VGG-16 as in the paper."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from oct_studio.core.geometry import angles_deg
from oct_studio.learn import vgg
from oct_studio.learn.device import choose_device, device_of, inferring
from oct_studio.measure.anatomy.bundles import bundle_at
from oct_studio_plugins.classify import pictures
from oct_studio_plugins.classify.aligned_maps import AlignedMaps
from oct_studio_plugins.classify.model import Model
from oct_studio_plugins.classify.network import ANSWERS, BundleNet, at_reference_age
from oct_studio_plugins.classify.parameters import BUNDLE_INPUT, Inputs

_ANSWERS_DEG = (np.arange(ANSWERS) + 0.5) * 360 / ANSWERS
#: Features are pooled over all the bundles, over each half, and over each of twelve equal parts.
_PARTS = (1, 2, 12)


@dataclass(frozen=True)
class Features:
    """What a CNN makes of an eye's maps, and the way back from a feature to the retina.

    Attributes:
        values: `(2, feature)`: of the eye, and of its copy turned upside down.
        bundles_deg: For each place that the network looks at, the bundle that it lies on.
        spread: Shares out among those places what each feature added to the vote.
        paint: Reads values that are given by place at points in mm.
        layers: The maps that it saw.
        has_macula: Whether they covered the macula.
    """

    values: np.ndarray
    bundles_deg: np.ndarray
    spread: Callable[[np.ndarray], np.ndarray]
    paint: Callable[[np.ndarray, np.ndarray], np.ndarray]
    layers: tuple[str, ...]
    has_macula: bool


Extractor = Callable[[AlignedMaps], Features]


def extractor_of(model: Model, inputs: Inputs, backbone: str, device: str) -> Extractor:
    chosen = choose_device(device)
    if inputs.name == BUNDLE_INPUT:
        return partial(_read_bundles, network_of(model).to(chosen))
    return partial(_read_picture, *_backbone(vgg.weights_file(backbone), chosen), inputs)


def network_of(model: Model) -> BundleNet:
    with model.checked():
        network = BundleNet(model.card.network["width"])
        network.load_state_dict({name: torch.tensor(array) for name, array in model.part("network").items()})
    return network.eval()


def bundle_features(network: BundleNet, thickness_um: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Each part's evidence and mean loss, `(n, feature)`; and each bundle's share in them, `(n, feature, ANSWERS)`.

    Parts are ranked, the worst first. The forest then asks how bad the worst is, and credits that one.
    """
    features, shares = [], []
    with inferring():
        evidence, lost = (answer.cpu()[:, None] for answer in network(thickness_um.to(device_of(network))))
        for parts in _PARTS:
            spans = torch.eye(parts).repeat_interleave(ANSWERS // parts, dim=1)
            odds, loss = evidence + spans.log(), lost.sigmoid() * spans * parts / ANSWERS
            for pooled, share in (
                (odds.logsumexp(2), odds.softmax(2)),
                (loss.sum(2), functional.normalize(loss, 1, 2)),
            ):
                ranked, order = pooled.sort(dim=1, descending=True)
                features.append(ranked)
                shares.append(share.take_along_dim(order[..., None], dim=1))
    return torch.cat(features, dim=1).numpy(), torch.cat(shares, dim=1).numpy()


def _read_bundles(network: BundleNet, maps: AlignedMaps) -> Features:
    points = network.points_mm.cpu().numpy()
    thickness = np.full((2, *points.shape[:2]), np.nan, np.float32)
    for layer, aligned in maps.layers.items():
        thickness[int(layer == "gcc")] = aligned.read(points)
    upright = torch.from_numpy(at_reference_age(thickness, maps.workup.details.age))
    features, shares = bundle_features(network, torch.stack([upright, upright.flip(-1)]))
    # What raised the vote is traced to its bundles. What lowered it is shared evenly, since health has no place.
    return Features(
        features,
        _ANSWERS_DEG,
        lambda moved: moved.clip(min=0) @ shares[0] + moved.clip(max=0).sum() / ANSWERS,
        lambda values, points_mm: np.interp(_bundles_deg(points_mm), _ANSWERS_DEG, values, period=360),
        tuple(maps.layers),
        maps.has_macula,
    )


def _bundles_deg(points_mm: np.ndarray) -> np.ndarray:
    return bundle_at(np.linalg.norm(points_mm, axis=-1), angles_deg(points_mm * (1, -1)))


@lru_cache(1)
def _backbone(path: Path, device: torch.device) -> tuple[vgg.Vgg, list[torch.Tensor]]:
    convolutions = vgg.Vgg(path, device)
    return convolutions, convolutions.layer("pre_logits.fc1")


def _read_picture(convolutions: vgg.Vgg, dense: list[torch.Tensor], inputs: Inputs, maps: AlignedMaps) -> Features:
    """The features are the outputs of the first fully connected layer, the paper's fc6."""
    window, (weight, bias) = pictures.Crop.of(inputs, maps), dense
    upright = torch.from_numpy(pictures.picture(maps, inputs, vgg.SIDE)).permute(2, 0, 1).to(convolutions.device)
    with inferring():
        for _, last in convolutions.convolved(torch.stack([upright, upright.flip(1)])):  # noqa: B007
            pass
        cells = functional.max_pool2d(last, 2).flatten(2)
        features = functional.linear(cells.flatten(1), weight.flatten(1), bias).relu().cpu().numpy()

    def spread(moved: np.ndarray) -> np.ndarray:
        """By how strongly each cell of the last convolution acts on each feature."""
        used = np.flatnonzero(moved)
        with inferring():
            pull = (weight[torch.from_numpy(used)].flatten(2) * cells[0]).sum(dim=1).abs()
        return np.asarray(moved[used] @ functional.normalize(pull, 1, 1).cpu().numpy())

    def paint(values: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
        places = window.to_pixels(points_mm, vgg.CELLS)
        return np.asarray(ndimage.map_coordinates(values.reshape(vgg.CELLS, -1), places, order=1, mode="grid-constant"))

    layers = pictures.layers_of(inputs)
    has_macula = maps.has_macula and window.middle_mm > 0
    return Features(features, _bundles_deg(window.points(vgg.CELLS)).ravel(), spread, paint, layers, has_macula)
