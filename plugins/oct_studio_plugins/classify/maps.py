"""The map classifier: a CNN's features of an eye's maps, and a forest's vote on them."""

from contextlib import suppress

import numpy as np
from scipy.special import logit

from oct_studio.measure.workup import Workup
from oct_studio_plugins.classify.aligned_maps import AlignedMap, align
from oct_studio_plugins.classify.estimate import NO_MACULA, Estimate, NotAssessable, by_region, in_probability
from oct_studio_plugins.classify.features import extractor_of
from oct_studio_plugins.classify.model import Model
from oct_studio_plugins.classify.parameters import BUNDLE_INPUT, PICTURES
from oct_studio_plugins.classify.sectors import RNFL_SECTORS, Sectors, sectors_of

_NAMES = {"rnfl": "RNFL", "gcc": "GCL+IPL"}
#: The maps that are kept for the figure have pixels no finer than this.
_KEPT_MM = 0.04


def classify_maps(model: Model, workup: Workup, backbone: str = "", device: str = "auto") -> Estimate:
    """Raises `NotAssessable` if the exam has no map that can be read."""
    maps, inputs = align(workup, model.sampling), model.inputs
    features = extractor_of(model, inputs, backbone, device)(maps)
    forest, sectors = model.forest(features.values.shape[1]), None
    with suppress(NotAssessable):
        sectors = sectors_of(workup)
    vote, moved = forest.vote(features.values[0])
    probability, interval = bounded(model, float(forest.probability(vote)), sectors)
    start, _ = bounded(model, float(forest.probability(forest.start)), None)
    moves = in_probability(features.spread(moved), start, probability)

    arrays: dict[str, np.ndarray] = {}
    for layer in features.layers:
        thickness, points, size_mm = _for_display(maps.layers[layer])
        arrays |= {
            f"{layer}_um": thickness.astype(np.float16),
            f"{layer}_moves": features.paint(moves, points).astype(np.float16),
            f"{layer}_size_mm": size_mm,
        }
    notes = []
    if bounds := model.training("maps").bounds:
        notes.append(f"Real eyes bear out estimates only from {bounds.lowest:.0%} to {bounds.highest:.0%}.")
    if not features.has_macula:
        notes.append(NO_MACULA)
    elif not maps.has_disc or features.layers == ("gcc",):
        notes.append("The disc was not assessed.")
    elif "gcc" not in features.layers:
        notes.append("The macula was assessed by its RNFL alone.")
    reads = " and ".join(_NAMES[layer] for layer in features.layers) + (" maps" if len(features.layers) > 1 else " map")
    if inputs.name != BUNDLE_INPUT:
        reads = PICTURES[inputs.name]
    main = next(iter(maps.layers.values())).map
    regions = by_region(moves, features.bundles_deg, main.knows_superior, main.eye_origin == "typed")
    return Estimate(probability, interval, start, regions, reads, features.has_macula, notes + maps.notes, arrays)


def bounded(model: Model, probability: float, sectors: Sectors | None) -> tuple[float, tuple[float, float] | None]:
    """A forest's probability within the model's `Bounds`, and its interval. Without bounds there is none."""
    maps = model.training("maps")
    if maps.bounds is None:
        return probability, None
    return maps.bounds.apply(probability, sectors_log_odds(model, sectors))


def sectors_log_odds(model: Model, sectors: Sectors | None) -> float | None:
    """What real eyes say of these RNFL sectors, at the map classifier's prevalence."""
    regression, training = model.regressions.get(RNFL_SECTORS), model.training("sectors")
    if sectors is None or regression is None or training.simulated:
        return None
    log_odds = regression.log_odds(sectors.features(RNFL_SECTORS))
    shift = logit(model.training("maps").prevalence) - logit(training.prevalence)
    return float(log_odds + shift) if np.isfinite(log_odds) else None


def _for_display(layer: AlignedMap) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The part of a map that was read, made coarser; its pixels' points; and its width and height in mm."""
    thickness, points = layer.map.thickness_um, layer.map.points_mm(layer.frame)
    pixel_mm = np.divide(layer.map.pixel_um, 1000)
    if layer.map.layer == "gcc":
        rows, columns = (layer.sampling.in_macula(points).sum(axis=axis) for axis in (1, 0))
        box = np.ix_(rows > rows.max() / 2, columns > columns.max() / 2)
        thickness, points = thickness[box], points[box]
    across, down = np.maximum(np.rint(_KEPT_MM / pixel_mm), 1).astype(int)
    kept = np.s_[down // 2 :: down, across // 2 :: across]
    return thickness[kept], points[kept], pixel_mm * thickness.shape[::-1]
