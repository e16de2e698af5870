"""The reviewed B-scans as a 2D data set in nnU-Net v2's layout."""

import argparse
import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oct_studio.commands.arguments import Run, add_inputs, study_from
from oct_studio.commands.console import Meter
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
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


def export(exams: Sequence[Exam], target: Path, progress: Progress = quiet) -> int:
    """Returns how many B-scans it wrote. No name in it tells of a patient."""
    if not re.fullmatch(r"Dataset\d{3}_\w+", target.name):
        raise UserError("nnU-Net needs a folder that is named like Dataset501_OCT.")
    with new_folder(target) as folder:
        cases = reviewed.cases(exams, progress)
        kept = reviewed.held_out({case.patient for case in cases})
        split: dict[str, list[str]] = {"train": [], "val": []}
        for number, case in enumerate(cases):
            progress(number / len(cases), f"B-scan {number + 1} of {len(cases)}")
            name, (_, axial_um, lateral_um) = f"bscan_{number:05}", case.scan.geometry.spacing_um
            split["val" if case.patient in kept else "train"].append(name)
            low, high = possible_tissues(case.labels.volume[0])
            mask = np.where((low == high) & case.labels.gradable, low, np.uint8(IGNORE))[None]
            facts = Facts(axial_um or _NOMINAL_UM[0], lateral_um or _NOMINAL_UM[1], _FAR_APART_UM)
            for path, array in {
                f"imagesTr/{name}_0000.nii.gz": case.scan.pixels,
                f"labelsTr/{name}.nii.gz": mask,
            }.items():
                (folder / path).parent.mkdir(exist_ok=True)
                with (folder / path).open("wb") as file:
                    write_nifti(array, facts, file, compress=True)
        labels = {
            "background": 0,
            **{tissue.name.lower(): tissue.value for tissue in Tissue if tissue},
            "ignore": IGNORE,
        }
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

    def run(arguments: argparse.Namespace) -> bool:
        meter = Meter()
        count = export(study_from(arguments), arguments.output, meter)
        meter.clear()
        print(f"Wrote {count} B-scans to {arguments.output}")
        return True

    return run
