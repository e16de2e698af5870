"""The work-up against simulated truth and real references.

python benchmarks/workup.py DATA [accuracy] [segmented] [real]
"""

import argparse
from pathlib import Path

import numpy as np

from oct_studio import api
from oct_studio.core import surfaces
from oct_studio.core.exam import Details, Exam, ThicknessMap
from oct_studio.core.geometry import directions, from_temporal
from oct_studio.core.labels import LabelSet, Source
from oct_studio.measure.artifacts import find_artifacts
from oct_studio.measure.structure.macula import ELLIPSE_MM, INNER_SHARE
from oct_studio.measure.structure.profile import ANGLES_DEG, SCHEMES, in_sector
from oct_studio.measure.workup import Workup
from oct_studio.simulate import TRUTH, Flaws, make_eye, scan_eye, to_units, truth

SEED, EYES = 820_000, 6
PATTERNS = {
    ("disc", "cirrus"): None,
    ("disc", "spectralis"): None,
    ("wide", "cirrus"): (256, 256),
    ("macula", "cirrus"): (128, 128),
    ("radial", "topcon"): None,
    ("radial-circles", "spectralis"): None,
    ("circle", "rtvue"): None,
}
PRINTED = {"mean": [82], "quadrants": [61, 109, 69, 91], "hours": [100, 100, 58, 48, 89, 99, 84, 51, 55, 77, 115, 112]}
#: Where a model, looking at each wide Topcon map, put the disc's centre, in pixels.
MODEL_LABELLED_DISCS = [
    *((200, 90), (195, 101), (201, 92), (195, 106), (210, 97), (194, 94)),
    *((201, 90), (194, 91), (209, 98), (197, 97), (181, 92), (195, 108)),
]
COMPARED = ("rnfl_global_um", "bmo_area_mm2", "mrw_global_um")
PEER_RNFL, PEER_MEMBRANE = (1, 5), (2, 3, 6, 7, 8)


def true_means(true_um, scheme):
    return np.array([true_um[in_sector(ANGLES_DEG, *arc)].mean() for arc in SCHEMES[scheme].values()])


def errors_of(eye, pattern, look, size=None):
    """Found less true, from true labels: in µm, or in percent for the rim."""
    scan = scan_eye(eye, pattern, look, size=size, flaws=Flaws(drift_um=6, tilt=(0.02, 0.01)))
    workup, errors = Workup(Exam([scan], Details(eye.side))), {}
    outline_mm = truth.bmo_mm(eye)
    centre_mm = 2 / 3 * np.average(outline_mm, axis=0, weights=np.sum(outline_mm**2, axis=1))  # The BMO's centroid.
    for layer in ("rnfl", "gcc"):
        for ring in workup.standard_circles(layer):
            circle_mm = ring.level.diameter_mm / 2 * directions(from_temporal(ANGLES_DEG, eye.side))
            true_um = truth.thickness_um(eye, circle_mm + centre_mm * (ring.level.bscan is None), layer)
            for scheme in SCHEMES:
                ours = np.array(list(ring.level.means_um(scheme).values()), float)
                errors.setdefault(f"{layer} {scheme} µm", []).extend(ours - true_means(true_um, scheme))
    if workup.rim:
        errors["BMO area %"] = [100 * (workup.bmo_area_mm2 / truth.bmo_area_mm2(eye) - 1)]
        for scheme in ("global", "sectors"):
            ours = np.array(list(workup.rim.width.means_um(scheme).values()), float)
            errors[f"rim {scheme} %"] = 100 * (ours / true_means(truth.rim_width_um(eye), scheme) - 1)
    if workup.macula:
        places = np.moveaxis(np.mgrid[-2.5:2.5:0.03, -2.5:2.5:0.03], 0, -1)
        reach = np.linalg.norm(places / ELLIPSE_MM, axis=-1)
        true_um = truth.thickness_um(eye, places[(reach > INNER_SHARE) & (reach <= 1)] + eye.fovea_mm, "gcc").mean()
        errors["macular gcc µm"] = [(workup.macula.mean.um["G"] or np.nan) - true_um]
    for name, place, true_mm in (("disc", workup.main.disc, centre_mm), ("fovea", workup.main.fovea, eye.fovea_mm)):
        if place:
            errors[f"{name} centre µm"] = [
                np.hypot(*(place - to_units(eye, true_mm, pattern, look)) * workup.main.unit_um)
            ]
    return errors


def accuracy(_):
    print(f"{EYES} simulated eyes a pattern, left and right, half with glaucoma: mean and largest absolute error")
    for (pattern, look), size in PATTERNS.items():
        pooled = {}
        for i in range(EYES):
            eye = make_eye(SEED + i, ("healthy", "glaucoma")[i // 3], side=("OD", "OS")[i % 2], axial_length_mm=23.6)
            for name, errors in errors_of(eye, pattern, look, size).items():
                pooled.setdefault(name, []).extend(np.abs(errors))
        print(pattern, look)
        for name, errors in pooled.items():
            lacking = f"  ({np.isnan(errors).sum()} of {len(errors)} without a value)" * bool(np.isnan(errors).any())
            print(f"  {name:20}{np.nanmean(errors):7.2f}{np.nanmax(errors):7.2f}{lacking}")


def segmented(_):
    print("Simulated Cirrus disc cubes, from the shipped model's labels and from true labels")
    for i in range(4):
        eye = make_eye(SEED + 20 + i, ("healthy", "glaucoma")[i // 2], side=("OD", "OS")[i % 2], age=60)
        exam = Exam([scan_eye(eye)], Details(eye.side, age=eye.age))
        ours, true = api.measure(exam, model="segment"), api.measure(exam, TRUTH)
        pairs = {name: [getattr(w, name) or np.nan for w in (ours, true)] for name in COMPARED}
        pairs["share below 5%"] = [np.mean(w.layer_map("rnfl").percentile < 5) for w in (ours, true)]
        print(f"  {eye.health:9}", *(f"{name} {a:.2f} / {b:.2f}" for name, (a, b) in pairs.items()), sep="  ")


def with_peer_labels(data):
    """`onh_exam`, with the ILM and the BMO that another project's model found. The layers below are made up."""
    exam = api.load(data / "onh_exam", api.Facts(3.87, 5.8, eye="OD"))
    peer = np.load(data / "peer_labels/onh_exam.npz")["labels"]
    rnfl, membrane = np.isin(peer, PEER_RNFL), np.isin(peer, PEER_MEMBRANE)
    outside = membrane.any(axis=1)
    depths = rnfl.argmax(axis=1)[:, None] + np.array([0, 5, 5, 5, 5, 5, 5.0])[:, None]
    depths[:, 3:] += 70 * outside[:, None]
    labels = LabelSet.of(surfaces.fill(depths, peer.shape[1]), Source.IMPORTED)
    labels.gradable[:] = rnfl.any(axis=1)
    for bscan in range(24):
        columns = np.flatnonzero(outside[bscan])
        ends = columns[np.diff(columns).argmax() :][:2]
        labels.bmo[bscan] = [(end + 0.5, np.flatnonzero(membrane[bscan, :, end]).mean() + 0.5) for end in ends]
    exam.scans[0].label_sets["Peer"] = labels
    return exam


def real(data):
    ring = api.measure(api.load(data / "maps/cirrus_printout_OD.npy", api.Facts(size_mm=(6, 6), eye="OD"))).rnfl
    for name, printed in PRINTED.items():
        errors = np.array(list(getattr(ring, name).um.values())) - printed
        print(f"Cirrus printout, {name}: ours less printed {errors.mean():+.1f} µm, largest {np.abs(errors).max():.1f}")
    exam = with_peer_labels(data)
    for name, workup in (("the peer's", api.measure(exam, "Peer")), ("our", api.measure(exam, model="segment"))):
        print(f"onh_exam, {name} labels: BMO-MRW {workup.mrw_global_um:.1f} µm, BMO {workup.bmo_area_mm2:.2f} mm²")
    wide = [ThicknessMap(np.load(path), (12, 9)) for path in sorted(data.glob("maps/topcon_wide/*_rnfl.npy"))]
    apart = [
        np.hypot(*np.subtract(find_artifacts(m).disc, seen) * m.unit_um)
        for m, seen in zip(wide, MODEL_LABELLED_DISCS, strict=True)
    ]
    print(f"Unmarked disc, 12 wide maps: median {np.median(apart):.0f} µm, largest {max(apart):.0f}")
    marked = [ThicknessMap(np.load(path), (6, 6)) for path in sorted(data.glob("maps/cirrus*/*.npy"))]
    zeroed = [ThicknessMap(np.where(m.values > 0, m.values, 0), (6, 6)) for m in marked]
    apart = [
        np.hypot(*np.subtract(find_artifacts(a).disc, find_artifacts(b).disc) * a.unit_um)
        for a, b in zip(marked, zeroed, strict=True)
    ]
    print(f"Disc set to 0, {len(marked)} Cirrus maps: median {np.median(apart):.0f} µm, largest {max(apart):.0f}")


def main():
    parts = {"accuracy": accuracy, "segmented": segmented, "real": real}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
