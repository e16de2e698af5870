"""Spread corrections of a damaged RPE through the real `cube_spectralis`, beside plain interpolation.

    python benchmarks/spread.py DATA

Every tenth B-scan is corrected to the experts' line. The method was developed on B-scans 1 to 71 only.
"""

import sys
import time
from pathlib import Path

import numpy as np

from oct_studio import api
from oct_studio.core import surfaces
from oct_studio.core.edits import History, Where
from oct_studio.core.exam import WORKING_SET
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.strokes import Stroke
from oct_studio.core.tissues import Tissue, top_of
from oct_studio_plugins.spread.model import interpolated

RPE = top_of(Tissue.RPE)


def errors(data, bscans):
    """Mean absolute errors in µm of spreading and of interpolation, and the seconds that spreading took."""
    exam = api.load(data / "cube_spectralis", api.Facts(3.872, 11.182, 30))
    (scan,) = exam.scans
    drawn = api.load(data / "cube_spectralis_lines").scans[0].pixels > 0
    ascans, depth = np.arange(scan.shape[2]), scan.shape[1]
    truth, floor = (
        np.array(
            [np.interp(ascans, ascans[known], line[known]) for line, known in zip(rows, drawn.any(1), strict=True)]
        )
        for rows in (drawn.argmax(axis=1), depth - drawn[:, ::-1].argmax(axis=1))
    )
    damaged = floor - 14 + 6 * np.sin(ascans / 25 + np.arange(len(floor))[:, None])
    lines = np.stack([floor - 80, floor - 70, floor - 55, damaged, floor, floor + 40, floor + 40], axis=1)
    scan.label_sets[WORKING_SET] = LabelSet.of(surfaces.fill(lines, depth), Source.MODEL)
    history, keys = History(exam), list(bscans[::10])
    for key in keys:
        stroke = Stroke(history, Where(0, WORKING_SET, key), "Boundary")
        stroke.set_surface(RPE, truth[key])
        stroke.finish()
    start = time.perf_counter()
    api.run("spread", exam)
    seconds, rest = time.perf_counter() - start, [b for b in range(keys[0], keys[-1]) if b not in keys]
    lines = scan.label_sets[WORKING_SET].surfaces()[:, RPE], interpolated(truth, keys)
    return [*(3.872 * np.abs(line - truth)[rest].mean() for line in lines), seconds]


if __name__ == "__main__":
    for name, bscans in {"B-scans 71 to 141": range(70, 145), "The whole cube": range(145)}.items():
        ours, plain, seconds = errors(Path(sys.argv[1]), bscans)
        print(f"{name}: {ours:.2f} µm, against {plain:.2f} by interpolation ({ours / plain:.3f}), in {seconds:.1f} s")
