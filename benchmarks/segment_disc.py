"""Score a segmentation model at the disc and in 3D, on the real check sets.

python benchmarks/segment_disc.py DATA [--model MODEL] [PART...]

The cube has no labels, so its figures are of consistency: between views of one eye that should give one answer.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

from oct_studio import api
from oct_studio.api import Facts, Tissue
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.facts import complete
from oct_studio.core.labels import LOW_CONFIDENCE
from oct_studio_plugins.segment.train.evaluate import overlap

#: Between B-scans, in depth, and between A-scans. Those of the cube are its publisher's guesses.
CUBE_UM, EXAM_UM, TOPCON_UM = (6000 / 256, 6.0, 6000 / 384), (1, 3.87, 5.8), (1, 2.6, 10.0)
RNFL_FLOOR, IPL_FLOOR, RPE_TOP, BRUCH, CHOROID_FLOOR = 1, 2, 3, 4, 5


def segment(pixels, spacing_um, model):
    facts = Facts(spacing_um[1], spacing_um[2], spacing_um[0] if len(pixels) > 1 else None)
    return api.segment(complete(Exam([Scan.bare(np.ascontiguousarray(pixels))]), facts), model)


def rnfl_um(labels):
    return labels.thickness_px(Tissue.RNFL) * CUBE_UM[1]


def outside_bmo_um(labels, lateral_um):
    """`(bscan, side, ascan)`: how far each A-scan lies outside the left and the right end. NaN without that end."""
    columns = np.arange(labels.volume.shape[2]) + 0.5
    return (columns - labels.bmo[:, :, :1]) * np.array([[-lateral_um], [lateral_um]])


def at_the_bmo(name, labels, spacing_um):
    _, axial_um, lateral_um = spacing_um
    surfaces, away = labels.surfaces() * axial_um, outside_bmo_um(labels, lateral_um)
    gaps, swallowed, off = [], [], []
    for bscan, side in np.argwhere(np.isfinite(labels.bmo[..., 0])):
        lines, (column, row) = surfaces[bscan], labels.bmo[bscan, side]
        here = away[bscan, side]
        ends = [here[(here > -100) & (lines[k + 1] > lines[k])].min(initial=2000) for k in (RNFL_FLOOR, IPL_FLOOR)]
        gaps.append(ends)
        height = lines[RPE_TOP] - lines[RNFL_FLOOR]
        swallowed.append([np.nanmean(height[np.abs(here - um) < 25]) for um in (50, 100, 200, 400)])
        off.append(
            np.nanmin(np.hypot((np.arange(len(here)) + 0.5 - column) * lateral_um, lines[BRUCH] - row * axial_um))
        )
    gcc, retina = np.median(gaps, axis=0)
    print(f"{name}: GCL+IPL ends {gcc:.0f} µm outside the BMO, and the other retina {retina:.0f} (medians)")
    print("  Their height in µm at 50, 100, 200 and 400 µm from it:", np.nanmedian(swallowed, axis=0).round())
    print(f"  {len(off)} ends; from Bruch's membrane: median {np.median(off):.0f} µm, most {max(off):.0f}")


def floor_jumps(labels, spacing_um):
    """A-scans 0.4 to 2 mm outside the BMO where the RNFL has swallowed GCL+IPL, and those of them that are flagged."""
    away = outside_bmo_um(labels, spacing_um[2])
    beside = ((away > 400) & (away < 2000)).any(axis=1)
    gcc, retina = ((labels.volume == tissue).sum(axis=1) * spacing_um[1] for tissue in (Tissue.GCC, Tissue.RETINA))
    jumped = beside & (gcc < 10) & (retina > 60)
    return jumped, jumped & ((labels.confidence < LOW_CONFIDENCE) | ~labels.gradable)


def beside_the_peer(labels, data):
    """Whether the RNFL swells into a ring that another project's model does not see; and the ILM's worst miss."""
    peer = np.isin(np.load(data / "peer_labels/onh_exam.npz")["labels"][:24], (1, 5))
    away = outside_bmo_um(labels, EXAM_UM[2])[:24]
    both = [(labels.volume[:24] == Tissue.RNFL).sum(axis=1) * EXAM_UM[1], peer.sum(axis=1) * EXAM_UM[1]]
    for um in (100, 200, 400):
        ours, theirs = (rnfl[(np.abs(away - um) < 25).any(axis=1)].mean() for rnfl in both)
        print(f"  RNFL {um} µm outside the BMO: {ours:.0f} µm; the peer's {theirs:.0f}")
    above_um = (peer.argmax(axis=1) - labels.surfaces()[:24, 0])[(away > 200).any(axis=1) & peer.any(axis=1)]
    print(f"  The ILM is at most {np.nanmax(above_um) * EXAM_UM[1]:.0f} µm above the peer's")


def radials(data, model):
    labels = api.segment(api.load(data / "onh_exam", Facts(*EXAM_UM[1:])), model)
    at_the_bmo("onh_exam", labels, EXAM_UM)
    beside_the_peer(labels, data)
    radii = np.abs(labels.bmo[:24, :, 0].T.ravel() - labels.volume.shape[2] / 2) * EXAM_UM[2]
    steps = np.abs(radii - (np.roll(radii, 1) + np.roll(radii, -1)) / 2)
    print(f"  From the mean of its two neighbours: mean {np.nanmean(steps):.0f} µm, most {np.nanmax(steps):.0f}")
    paths = sorted((data / "peripapillary/val/img").glob("*.png"))
    singles = {path.stem: segment(api.load(path).scans[0].pixels, TOPCON_UM, model) for path in paths}
    joined = type(labels)(**{k: np.concatenate([one.arrays[k] for one in singles.values()]) for k in labels.arrays})
    at_the_bmo("peripapillary/val", joined, TOPCON_UM)
    for name, (jumped, flagged) in {
        "onh_exam": floor_jumps(labels, EXAM_UM),
        "peripapillary/val": floor_jumps(joined, TOPCON_UM),
    }.items():
        print(
            f"{name}: the RNFL's floor is the IPL's in {jumped.sum()} A-scans of {jumped.any(axis=1).sum()} B-scans; "
            f"{flagged.sum()} are flagged"
        )
    print(
        "7_L_05: lamina in",
        (singles["7_L_05"].volume == Tissue.LAMINA).any(axis=1).sum() * TOPCON_UM[2],
        "µm of its width",
    )
    known = np.isfinite(joined.surfaces()[:, CHOROID_FLOOR])[joined.thickness_px(Tissue.RPE) > 0]
    print(f"peripapillary/val: the choroid has a floor in {known.mean():.0%}")


def dark_choroid(data, model):
    pixels = api.load(data / "cube_spectralis").scans[0].pixels[::6]
    floors = segment(pixels, (180, 3.872, 11.182), model).surfaces()[:, CHOROID_FLOOR]
    print(f"cube_spectralis: the choroid has a floor in {np.isfinite(floors).mean():.0%} of A-scans")


def cube(data, model):
    pixels = api.load(data / "disc_cube").scans[0].pixels
    labels = segment(pixels, CUBE_UM, model)
    at_the_bmo("disc_cube", labels, CUBE_UM)
    usual, (bscans, _, ascans) = rnfl_um(labels), pixels.shape
    opened = np.flatnonzero(np.isfinite(labels.bmo[..., 0]).all(axis=1))
    y = (np.arange(bscans)[:, None] - np.median(opened)) * CUBE_UM[0]
    x = (np.arange(ascans) - np.median(labels.bmo[opened, :, 0].mean(axis=1))) * CUBE_UM[2]
    annulus = (np.hypot(x, y) > 1300) & (np.hypot(x, y) < 2400)
    nasal = annulus & (-x > np.abs(y))  # It is a left eye.

    def report(what, other):
        whole, part = (np.nanmean((other - usual)[where]) for where in (annulus, nasal))
        print(f"  {what} moves the mean RNFL, 1.3 to 2.4 mm out, by {whole:+.1f} µm; nasally {part:+.1f}")

    bruch = labels.surfaces()[:, BRUCH]
    known = np.isfinite(bruch) & (np.hypot(x, y) > 1300)
    slope = np.polyfit(np.broadcast_to(x, bruch.shape)[known], bruch[known], 1)[0]
    shifts = np.rint(slope * x).astype(int).tolist()
    levelled = np.stack([np.roll(pixels[..., column], -shift, axis=1) for column, shift in enumerate(shifts)], axis=2)
    report("Levelling it", rnfl_um(segment(levelled, CUBE_UM, model)))
    report("Segmenting across its B-scans", rnfl_um(segment(pixels.transpose(2, 1, 0), CUBE_UM[::-1], model)).T)

    even, odd = (rnfl_um(segment(pixels[first::2], (2 * CUBE_UM[0], *CUBE_UM[1:]), model)) for first in (0, 1))
    apart = ndimage.convolve1d(odd[:-1] - (even[:-1] + even[1:]) / 2, np.full(8, 1 / 8), axis=1)
    for name, where in {"1.3 to 2.4 mm out": annulus, "beyond 1.3 mm": np.hypot(x, y) > 1300}.items():
        print(f"  Odd against even B-scans, {name}: SD per half {np.nanstd(apart[where[1:-1:2]]) / 2**0.5:.2f} µm")


def onh_net(data, model):
    """ONH-Net against the default model. `--model` chooses the ONH-Net."""
    pixels = api.load(data / "disc_cube").scans[0].pixels
    default, other = (segment(pixels, CUBE_UM, chosen) for chosen in ("", model or "onh-net"))
    labelled = (default.volume > 0) & (other.volume > 0)
    scores = overlap(other.volume[labelled], default.volume[labelled])[0]
    print(f"disc_cube, ONH-Net against the default model: Dice {scores.mean():.3f}, by tissue {scores.round(3)}")
    apart = (rnfl_um(other) - rnfl_um(default))[default.thickness_px(Tissue.GCC) > 0]
    print(f"  RNFL: mean difference {np.nanmean(apart):+.1f} µm, mean absolute {np.nanmean(np.abs(apart)):.1f}")
    print(
        f"  Pointed out: {(other.confidence < LOW_CONFIDENCE).mean():.1%}; ungradable: {1 - other.gradable.mean():.1%}"
    )


PARTS = {"onh-net": onh_net, "radials": radials, "choroid": dark_choroid, "cube": cube}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["radials", "choroid", "cube"], help=f"any of {list(PARTS)}")
    parser.add_argument("--model", default="")
    options = parser.parse_args()
    for name in options.parts:
        PARTS[name](options.data, options.model)


if __name__ == "__main__":
    main()
