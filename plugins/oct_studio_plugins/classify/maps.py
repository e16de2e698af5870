"""The hybrid classifier: a CNN's features of an eye's maps, and a forest's vote on them."""

import numpy as np

from oct_studio.measure.workup import Workup
from oct_studio_plugins.classify.layout import lay_out
from oct_studio_plugins.classify.model import Model
from oct_studio_plugins.classify.parameters import BUNDLE_INPUT, PICTURES
from oct_studio_plugins.classify.placed import Placed, in_macula
from oct_studio_plugins.classify.readers import reader_of
from oct_studio_plugins.classify.verdict import NO_MACULA, Verdict, by_region, in_probability

_NAMES = {"rnfl": "RNFL", "gcc": "GCL+IPL"}
#: The maps that are kept for the figure have pixels no finer than this.
_KEPT_MM = 0.04


def judge(model: Model, work: Workup, backbone: str = "", device: str = "auto") -> Verdict:
    layout, inputs = lay_out(work), model.inputs
    reading = reader_of(model, inputs, backbone, device)(layout, work.details.age)
    forest = model.forest(reading.features.shape[1])
    vote, moved = forest.vote(reading.features[0])
    start, probability = float(forest.probability(forest.start)), float(forest.probability(vote))
    moves = in_probability(reading.spread(moved), start, probability)

    arrays: dict[str, np.ndarray] = {}
    for layer in reading.layers:
        thickness, points, size_mm = _for_display(layout.layers[layer][0])
        arrays |= {
            f"{layer}_um": thickness.astype(np.float16),
            f"{layer}_moves": reading.paint(moves, points).astype(np.float16),
            f"{layer}_size_mm": size_mm,
        }
    notes = list(layout.notes)
    if not reading.has_macula:
        notes.insert(0, NO_MACULA)
    elif not layout.has_disc or reading.layers == ("gcc",):
        notes.insert(0, "The disc was not assessed.")
    elif "gcc" not in reading.layers:
        notes.insert(0, "The macula was assessed by its RNFL alone.")
    reads = " and ".join(map(_NAMES.__getitem__, reading.layers)) + (" maps" if len(reading.layers) > 1 else " map")
    if inputs.name != BUNDLE_INPUT:
        reads = PICTURES[inputs.name]
    regions = by_region(moves, reading.bundles_deg, layout.knows_superior, layout.knows_temporal)
    return Verdict(probability, start, regions, reads, reading.has_macula, notes, arrays)


def _for_display(placed: Placed) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The part of a map that was read, made coarser; its pixels' points; and its width and height in mm."""
    thickness, points, unit_mm = placed.map.measured_um, placed.points, np.divide(placed.map.unit_um, 1000)
    if placed.map.layer == "gcc":
        rows, columns = (in_macula(points).sum(axis=axis) for axis in (1, 0))
        box = np.ix_(rows > rows.max() / 2, columns > columns.max() / 2)
        thickness, points = thickness[box], points[box]
    across, down = np.maximum(np.rint(_KEPT_MM / unit_mm), 1).astype(int)
    kept = np.s_[down // 2 :: down, across // 2 :: across]
    return thickness[kept], points[kept], unit_mm * thickness.shape[::-1]
