"""Label a whole scan with a trained network."""

from collections.abc import Sequence

import numpy as np

from oct_studio.core.exam import Scan
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.progress import Progress, quiet
from oct_studio.learn.device import device_of, in_batches, inferring
from oct_studio_plugins.segment.network import LayerNet
from oct_studio_plugins.segment.opening import place_openings
from oct_studio_plugins.segment.postprocess import smooth, store
from oct_studio_plugins.segment.tracing import BRUCH, CONFIDENCE, ILM, READABLE, RPE_TOP, NetworkGrid, trace

#: Up to this many B-scans are seen both ways round, which is a little steadier and takes twice as long. Of more,
#: every other one is mirrored, so that smoothing across them averages the two views.
_BOTH_WAYS_UP_TO = 40
_TYPICAL_RETINA_UM, _TYPICAL_WIDTH_UM, _TYPICAL_CIRCLE_UM = 295.0, 6000.0, 11_000.0


def label_scan(network: LayerNet, scan: Scan, progress: Progress = quiet) -> LabelSet:
    """Labels at the scan's own resolution, with each A-scan's confidence and gradability, and the BMO."""
    bscans = scan.shape[0]
    both_ways = bscans <= _BOTH_WAYS_UP_TO
    mirrored = np.full(bscans, _is_mirrored(scan))
    mirrored[1::2] ^= not both_ways
    axial_um = scan.geometry.axial_um or guess_axial_um(network, scan)
    groups: dict[NetworkGrid, list[int]] = {}
    for bscan in range(bscans):
        groups.setdefault(_grid(network, scan, bscan, axial_um), []).append(bscan)
    labels = LabelSet.of(np.empty(scan.shape, np.uint8), Source.MODEL)
    done = 0
    for grid, members in groups.items():

        def run(batch: Sequence[int], grid: NetworkGrid = grid) -> np.ndarray:
            together = batch[-1] - batch[0] == len(batch) - 1
            greys = scan.grey(np.s_[batch[0] : batch[-1] + 1]) if together else np.stack([*map(scan.grey, batch)])
            return trace(network, greys, grid, mirrored[list(batch)], both_ways)

        traced = []
        for one in in_batches(run, members, grid.rows * grid.columns, device_of(network)):
            traced.append(one)
            done += 1
            progress(done / bscans, f"B-scan {done} of {bscans}")
        traces = smooth(np.stack(traced), grid.closed, axial_um, None if grid.closed else scan.geometry.bscan_um)
        if not grid.closed:
            labels.bmo[members] = place_openings(traces, scan.geometry, members, axial_um)
        store(traces, labels, members, axial_um)
    return labels


def _is_mirrored(scan: Scan) -> bool:
    """A canonical orientation from the pixels, so that a scan and its mirror image get mirrored labels."""
    profile = scan.grey(np.s_[:: max(1, scan.shape[0] // 5)]).sum(axis=(0, 1), dtype=np.int64).tolist()
    return bool(profile < profile[::-1])


def guess_axial_um(network: LayerNet, scan: Scan) -> float:
    """A working scale for a scan that has none: the one at which its retina is of typical thickness.

    This only sets the size at which the network sees the picture. It is never used to measure.
    """
    bscans, depth, _ = scan.shape
    mirrored = np.array([_is_mirrored(scan)])
    greys = {b: scan.grey(b)[None] for b in (bscans // 4, bscans // 2, 3 * bscans // 4)}

    def probe(axial_um: float) -> tuple[float, float]:
        """How well the network reads the scan at this scale, and the scale that its retina then suggests."""
        grids = {b: _grid(network, scan, b, axial_um) for b in greys}
        traces = np.hstack([trace(network, greys[b], grid, mirrored, both_ways=False)[0] for b, grid in grids.items()])
        traces = traces[:, (traces[READABLE] > 0) & (traces[BRUCH] > traces[RPE_TOP])]
        if not traces.size:
            return 0.0, axial_um
        retina_px = float(np.median(traces[BRUCH] - traces[ILM]))
        return float(traces[CONFIDENCE].sum()), _TYPICAL_RETINA_UM / retina_px

    usual = float(np.clip(2000 / depth, 0.5, 3.9))
    with inferring():
        _, suggested = max(probe(usual * factor) for factor in (0.6, 1, 1.7))
    return float(np.clip(suggested, usual / 2, usual * 3))


def width_um(scan: Scan, bscan: int) -> float:
    """A B-scan's length, or a typical one where it has no scale."""
    if lateral_um := scan.geometry.lateral_um(bscan):
        return scan.shape[2] * lateral_um
    return _TYPICAL_CIRCLE_UM if bscan in scan.geometry.circles else _TYPICAL_WIDTH_UM


def _grid(network: LayerNet, scan: Scan, bscan: int, axial_um: float) -> NetworkGrid:
    _, depth, ascans = scan.shape
    return NetworkGrid.of(
        network.design, depth * axial_um, width_um(scan, bscan), ascans, bscan in scan.geometry.circles
    )
