"""Learn lines that the segmentation model has no class for from ten B-scans of two people, and score other people.

    python benchmarks/propose.py DATA [--learn 1 2] [--score 5 6 7 8 9 10]

Persons 3 and 4 were used to choose the network, so they are not scored by default.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from oct_studio import api
from oct_studio.core import extras
from oct_studio.core.extras import Key, Mark

AXIAL_UM, LATERAL_UM = 3.87, 11.2
INL_OPL, IS_OS, INL = Key("boundary", "inl_opl"), Key("boundary", "is_os"), Key("region", "inl")


def bscans(folder, person):
    """Each B-scan as a segmented exam, with its true marks."""
    top, inl_opl, is_os = (
        np.loadtxt(folder / f"boundaries/Subject{person}_{n}.txt", delimiter=",") - 0.5 for n in (3, 4, 6)
    )
    for number in range(top.shape[1]):
        (path,) = (folder / "images").glob(f"Subject{person}_{number + 1:02}.*")
        exam = api.load(path, api.Facts(AXIAL_UM, LATERAL_UM))
        rows = np.arange(api.segment(exam).volume.shape[1])[:, None] + 0.5
        lines = {key: Mark(line[:, number].astype(np.float32)) for key, line in ((INL_OPL, inl_opl), (IS_OS, is_os))}
        yield exam, {**lines, INL: Mark.of_region((rows >= top[:, number]) & (rows < inl_opl[:, number]))}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--learn", type=int, nargs=2, default=[1, 2])
    parser.add_argument("--score", type=int, nargs="+", default=[5, 6, 7, 8, 9, 10])
    parser.add_argument("--minutes", type=float, default=2)
    options = parser.parse_args()
    folder = options.data / "macula_layers"
    scored = [one for person in options.score for one in bscans(folder, person)]
    with tempfile.TemporaryDirectory() as temporary:
        examples = []
        for exam, truth in (one for person in options.learn for one in list(bscans(folder, person))[::2]):
            exam.scans[0].label_sets["Segmentation"].extras[0] = truth
            examples.append(f"{temporary}/{len(examples)}.h5")
            api.save(exam, examples[-1])
        for key in (INL_OPL, IS_OS, INL):
            scores, seconds, covered = [], [], []
            for exam, truth in scored:
                labels, start = exam.scans[0].label_sets["Segmentation"], time.process_time()
                api.run("propose", exam, label=key.id, examples=tuple(examples), minutes=options.minutes)
                seconds.append(time.process_time() - start)
                if key == INL:
                    ours, theirs = (extras.mask(one, key, labels.volume.shape[1:]) for one in (labels.extras[0], truth))
                    scores.append(2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()))
                else:
                    errors = np.abs(labels.extras[0][key].values - truth[key].values) * AXIAL_UM
                    scores.append(np.nanmean(errors))
                    covered.append(np.isfinite(errors).mean())
            score = (
                f"{np.mean(scores):.2f} µm in {np.mean(covered):.1%} of A-scans"
                if covered
                else f"Dice {np.mean(scores):.3f}"
            )
            print(f"{key.id}: {score}, over {len(scores)} B-scans; {seconds[0]:.0f} s of CPU to learn", flush=True)


if __name__ == "__main__":
    main()
