"""The reviewed B-scans as a 2D data set in nnU-Net v2's layout."""

import argparse
import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oct_studio.commands.arguments import Run, add_inputs, study_from
from oct_studio.commands.console import Meter
from oct_studio.core import extras
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.extras import Key
from oct_studio.core.facts import Facts
from oct_studio.core.progress import Progress, quiet
from oct_studio.core.surfaces import possible_tissues
from oct_studio.core.tissues import Tissue
from oct_studio.formats.scans.volumes import write_nifti
from oct_studio.formats.store.atomic import new_folder
from oct_studio.learn import reviewed

#: nnU-Net wants the highest number for it. The tissues keep their own, and background is never used.
IGNORE = len(Tissue)
#: nnU-Net takes the axis with the largest spacing for the one that is not in the picture.
_FAR_APART_UM = 5000.0
_NOMINAL_UM = (3.9, 12.0)


def _mask(case: reviewed.ReviewedBscan, key: Key | None) -> np.ndarray:
    """Of the tissues or, for a study's label, 1 in its region or below its boundary and 2 where that is unknown."""
    labels, (_, depth, ascans) = case.labels, case.scan.shape
    if key is None:
        low, high = possible_tissues(labels.volume[0])
        return np.where((low == high) & labels.gradable, low, np.uint8(IGNORE))
    if key.kind == "region":
        inside, known = extras.mask(labels.extras.get(0, {}), key, (depth, ascans)), labels.gradable[0]
        return np.where(inside | known, inside, 2).astype(np.uint8)
    line = extras.line(labels.extras[0], key, ascans)
    return np.where(np.isfinite(line), np.arange(depth)[:, None] + 0.5 >= line, 2).astype(np.uint8)


def export(exams: Sequence[Exam], target: Path, progress: Progress = quiet, label: str = "") -> int:
    """Write the tissues, or a study's `label`. Returns how many B-scans it wrote. No name in it tells of a patient."""
    if not re.fullmatch(r"Dataset\d{3}_\w+", target.name):
        raise UserError("nnU-Net needs a folder that is named like Dataset501_OCT.")
    with new_folder(target) as folder:
        key, cases = reviewed.marked(exams, label) if label else (None, reviewed.cases(exams, progress))
        kept = reviewed.held_out({case.patient for case in cases})
        split: dict[str, list[str]] = {"train": [], "val": []}
        for number, case in enumerate(cases):
            progress(number / len(cases), f"B-scan {number + 1} of {len(cases)}")
            name, (_, axial_um, lateral_um) = f"bscan_{number:05}", case.scan.geometry.spacing_um
            split["val" if case.patient in kept else "train"].append(name)
            facts = Facts(axial_um or _NOMINAL_UM[0], lateral_um or _NOMINAL_UM[1], _FAR_APART_UM)
            for path, array in {
                f"imagesTr/{name}_0000.nii.gz": case.scan.pixels,
                f"labelsTr/{name}.nii.gz": _mask(case, key)[None],
            }.items():
                (folder / path).parent.mkdir(exist_ok=True)
                with (folder / path).open("wb") as file:
                    write_nifti(array, facts, file, compress=True)
        names = [f"label_{label}"] if label else [tissue.name.lower() for tissue in Tissue if tissue]
        labels = {name: number for number, name in enumerate(["background", *names, "ignore"])}
        about = {"channel_names": {"0": "OCT"}, "labels": labels, "numTraining": len(cases), "file_ending": ".nii.gz"}
        simulated = ", simulated ones among them" if any(case.simulated for case in cases) else ""
        about["description"] = f"Reviewed OCT B-scans{simulated}"
        (folder / "dataset.json").write_text(json.dumps(about, indent=2))
        if kept:
            (folder / "splits_final.json").write_text(json.dumps([split], indent=2))
    return len(cases)


def configure(parser: argparse.ArgumentParser) -> Run:
    add_inputs(parser, "exams with reviewed B-scans, or a folder of them")
    parser.add_argument("-o", "--output", type=Path, metavar="FOLDER", required=True, help="such as Dataset501_OCT")
    parser.add_argument(
        "--label", default="", metavar="ID", help="a study's boundary or region, in place of the tissues"
    )

    def run(arguments: argparse.Namespace) -> bool:
        meter = Meter()
        count = export(study_from(arguments), arguments.output, meter, arguments.label)
        meter.clear()
        print(f"Wrote {count} B-scans to {arguments.output}")
        return True

    return run
