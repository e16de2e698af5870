"""Score a segmentation model on the real check sets, and on simulated eyes with known truth.

python benchmarks/segment_accuracy.py DATA [--model MODEL]
"""

import argparse
from dataclasses import replace
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from oct_studio import api
from oct_studio.api import Facts, Tissue
from oct_studio.core.labels import LOW_CONFIDENCE
from oct_studio.measure.structure.thickness import thickness
from oct_studio.simulate import TRUTH, Flaws, make_eye, scan_eye
from oct_studio_plugins.segment import inference
from oct_studio_plugins.segment.inference import label_scan
from oct_studio_plugins.segment.model import load_model
from oct_studio_plugins.segment.train.evaluate import figures, overlap, peripapillary_dice
from oct_studio_plugins.segment.train.public_data import peripapillary_scans

LOOKS = ("spectralis", "cirrus", "rtvue", "topcon")
SEED = 50_000
PEER_RNFL, PEER_MEMBRANE = (1, 5), (2, 3, 6, 7, 8)
EXAM_UM = (3.87, 5.8)
HARD = {
    "None, circle": ("circle", {}),
    "An eye 29 mm long": ("circle", {"axial_length_mm": 29}),
    "Signal 7 dB weaker": ("circle", {"flaws": Flaws(weak_db=7)}),
    "Shadows of six floaters": ("circle", {"flaws": Flaws(floaters=6)}),
    "None, macula": ("macula", {}),
    "Cysts and schisis": ("macula", {"diseases": ("cysts", "schisis")}),
    "Drusen": ("macula", {"diseases": ("drusen",)}),
}


def rim_width(bmo, ilm):
    """The shortest distance in µm from a landmark (A-scan, row) to the ILM."""
    return np.nanmin(np.hypot((np.arange(len(ilm)) + 0.5 - bmo[0]) * EXAM_UM[1], (ilm - bmo[1]) * EXAM_UM[0]))


def against_peer(network, data):
    """On `onh_exam`, against another project's model: the circles' RNFL, then BMO and rim width on the radials."""
    (scan,) = api.load(data / "onh_exam", Facts(*EXAM_UM)).scans
    ours, peer = label_scan(network, scan), np.load(data / "peer_labels/onh_exam.npz")["labels"]
    rnfl = np.isin(peer, PEER_RNFL)
    means = (
        np.nanmean(thickness(scan, ours, Tissue.RNFL)[24:], axis=1),
        rnfl[24:].sum(axis=1).mean(axis=1) * EXAM_UM[0],
    )
    distances, widths = [], []
    for bscan in range(24):
        membrane = np.isin(peer[bscan], PEER_MEMBRANE)
        columns = np.flatnonzero(membrane.any(axis=0))
        gap = np.diff(columns).argmax()
        their_ilm = np.where(rnfl[bscan].any(axis=0), rnfl[bscan].argmax(axis=0), np.nan)
        for predicted, column in zip(ours.bmo[bscan], columns[gap : gap + 2], strict=True):
            theirs = column + 0.5, np.flatnonzero(membrane[:, column]).mean() + 0.5
            distances.append(np.hypot(*((predicted - theirs) * EXAM_UM[::-1])))
            if np.isfinite(predicted).all():
                widths.append((rim_width(predicted, ours.surfaces()[bscan, 0]), rim_width(theirs, their_ilm)))
    return means, np.array(distances), np.array(widths)


def glaucoma_circles(count=96, thick=12):
    """Eyes of every severity, in each look by turns; then early ones whose mean RNFL is still over 100 µm."""
    for i in range(count):
        yield scan_eye(make_eye(SEED + i, "glaucoma", severity=(i / count) ** 1.5), "circle", LOOKS[i % 4])
    early = (scan_eye(make_eye(SEED + i, "glaucoma", severity=0.02), "circle", LOOKS[i % 4]) for i in range(count, 999))
    yield from islice((scan for scan in early if mean_rnfl(scan, scan.label_sets[TRUTH]) > 100), thick)


def mean_rnfl(scan, labels):
    return np.nanmean(thickness(scan, labels, Tissue.RNFL))


def hard_eyes(network, pattern, flaws=None, **choices):
    """On eight eyes, two in each look: Dice and the RNFL's mean absolute error where gradable, and that share."""
    rows = []
    for i in range(8):
        eye = make_eye(SEED + i, "glaucoma" if i < 4 else "healthy", **choices)
        scan = scan_eye(eye, pattern, LOOKS[i % 4], flaws=flaws, size=(1 if pattern == "circle" else 5, 512))
        truth, predicted = scan.label_sets[TRUTH], label_scan(network, scan)
        errors = np.abs(thickness(scan, predicted, Tissue.RNFL) - thickness(scan, truth, Tissue.RNFL))
        kept = predicted.gradable & truth.gradable
        dice = overlap(*(labels.volume.transpose(0, 2, 1)[kept] for labels in (predicted, truth)))[0].mean()
        rows.append([dice, np.nanmean(errors), kept.sum() / truth.gradable.sum()])
    return np.mean(rows, axis=0)


def doubt(network, data):
    """The share of real A-scans that are pointed out or ungradable, among the wrong ones and the others.

    One is wrong if a quarter of its pixels from the RNFL to the RPE differ from the mask.
    """
    doubted, wrong = [], []
    for scan, truth, disc in peripapillary_scans(data / "peripapillary/val"):
        predicted, scored = label_scan(network, scan), (truth == Tissue.RETINA).any(axis=0) & ~disc.any(axis=0)
        retina = (truth >= Tissue.RNFL) & (truth <= Tissue.RPE)
        wrong += list((4 * (retina & (predicted.volume[0] != truth)).sum(axis=0) > retina.sum(axis=0))[scored])
        doubted += list(((predicted.confidence[0] < LOW_CONFIDENCE) | ~predicted.gradable[0])[scored])
    doubted, wrong = np.array(doubted), np.array(wrong)
    return f"{doubted[wrong].mean():.0%} of the wrong {wrong.mean():.1%}, {doubted[~wrong].mean():.1%} of others"


def icc(pairs):
    """ICC(2,1): two-way, absolute agreement."""
    n = len(pairs)
    eyes, raters = 2 * pairs.mean(axis=1).var(ddof=1), n * pairs.mean(axis=0).var(ddof=1)
    error = np.diff(pairs).var(ddof=1) / 2
    return (eyes - error) / (eyes + error + 2 * (raters - error) / n)


def retest_sd(network, look, repeats=5):
    """Of the RNFL averaged over 120 µm of a circle, between scans that differ only in their speckle."""
    variances = []
    for seed in range(SEED, SEED + 3):
        eye, runs = make_eye(seed, "glaucoma" if seed % 2 else "healthy"), []
        for speckle in range(repeats):
            scan = scan_eye(eye, "circle", look, speckle_seed=speckle)
            window = max(1, round(120 / scan.geometry.lateral_um()))
            values = thickness(scan, label_scan(network, scan), Tissue.RNFL)[0]
            runs.append(np.convolve(values, np.ones(window) / window, "valid"))
        variances.append(np.nanmean(np.var(runs, axis=0, ddof=1)))
    return np.sqrt(np.mean(variances))


def thinned(network, data, keep=0.25):
    """Real scans with the middle of the RNFL cut out: true and predicted RNFL in µm, and the GCC's Dice.

    Also the error where a thickness is given, which leaves out what is taken for the disc or is ungradable.
    """
    rows, errors = [], []
    for scan, labels, disc in peripapillary_scans(data / "peripapillary/val"):
        scored = (labels == Tissue.RETINA).any(axis=0) & (labels == Tissue.RNFL).any(axis=0) & ~disc.any(axis=0)
        x, rnfl = np.arange(len(scored)), labels == Tissue.RNFL
        top, size = (np.interp(x, x[scored], values[scored]) for values in (rnfl.argmax(axis=0), rnfl.sum(axis=0)))
        left = np.minimum(size, np.maximum(keep * size, 4))
        y = np.arange(len(labels))[:, None]
        source = np.where(y < top + size - left / 2, y - np.rint(size - left), y).astype(int).clip(0)
        truth = labels[source, x][:, scored]
        ours = label_scan(network, replace(scan, pixels=scan.pixels[0][source, x][None]))
        predicted = ours.volume[0][:, scored]
        errors += list(thickness(scan, ours, Tissue.RNFL)[0, scored] - 2.6 * (truth == Tissue.RNFL).sum(axis=0))
        rows.append(
            [
                *(2.6 * (a == Tissue.RNFL).sum(axis=0).mean() for a in (truth, predicted)),
                overlap(predicted, truth)[0, 1],
            ]
        )
    return (
        f"means {np.mean(rows, axis=0).round(3)}, medians {np.median(rows, axis=0).round(3)}; "
        f"{np.nanmean(errors):+.1f} µm in the {np.isfinite(errors).mean():.0%} of A-scans that get a thickness"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="")
    options = parser.parse_args()
    network, _ = load_model(options.model, torch.device("cpu"))
    for figure in figures(network, options.data):
        print(f"{figure['what']}: {figure['value']}")
    with mock.patch.object(inference, "_BOTH_WAYS_UP_TO", 0):
        print("Dice as in a cube:", peripapillary_dice(network, options.data / "peripapillary/val")["mean"])
    print("Doubted A-scans:", doubt(network, options.data))
    (ours, theirs), distances, widths = against_peer(network, options.data)
    print("onh_exam circles, ours and the peer's:", ours.round(1), theirs.round(1))
    print(f"onh_exam BMO: {len(widths)} of 48 found, {np.nanmean(distances):.0f} µm from the peer's on average")
    print(
        "onh_exam rim width, ours and the peer's:",
        widths.mean(axis=0).round(),
        f"MAE {np.abs(np.diff(widths)).mean():.1f}",
    )
    print("Thinned real scans: true RNFL, predicted RNFL, GCC Dice:", thinned(network, options.data))
    sets = ((scan, scan.label_sets[TRUTH], label_scan(network, scan)) for scan in glaucoma_circles())
    pairs = np.array([[mean_rnfl(scan, labels) for labels in both] for scan, *both in sets])
    print(f"Simulated glaucoma circles: ICC {icc(pairs):.4f}")
    for low in range(20, 140, 20):
        if (level := (pairs[:, 0] >= low) & (pairs[:, 0] < low + 20)).any():
            print(f"  {low} to {low + 20} µm: bias {np.diff(pairs[level]).mean():+.1f} ({level.sum()} eyes)")
    print("Simulated retest SD:", {look: round(float(retest_sd(network, look)), 2) for look in LOOKS})
    for name, (pattern, choices) in HARD.items():
        print(f"Simulated, {name}: Dice, RNFL error, gradable:", hard_eyes(network, pattern, **choices).round(3))


if __name__ == "__main__":
    main()
