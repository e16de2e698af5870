"""The reviewed B-scans of a user's exams, split by patient."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import WORKING_SET, Exam, Scan
from oct_studio.core.grading import ADJUDICATED
from oct_studio.core.labels import LabelSet
from oct_studio.core.patient import patient_key
from oct_studio.core.progress import Progress, quiet

MAX_BSCANS = 20_000
_ONE_IN, _FEWEST_PATIENTS = 5, 3


@dataclass(frozen=True)
class ReviewedBscan:
    """One B-scan, as a scan of its own, and its labels. `patient` is empty where the exam has no code."""

    scan: Scan
    labels: LabelSet
    patient: str
    simulated: bool


def is_held_out(patient: str) -> bool:
    """One patient in five. It depends on the code alone, so it never changes as cases are added.

    The digits are summed, not hashed, so that patients who are numbered in a row are dealt out evenly.
    """
    letters = hashlib.sha256(re.sub("[0-9]", "", patient).encode(errors="replace")).digest()
    return bool(patient) and (int.from_bytes(letters) + sum(map(int, re.findall("[0-9]", patient)))) % _ONE_IN == 0


def reviewed_sets(scan: Scan) -> dict[int, LabelSet]:
    """For each reviewed B-scan, the label set that counts: an adjudicated one, else the working one, else the first."""
    order = sorted(scan.label_sets, key=lambda name: (not name.startswith(ADJUDICATED), name != WORKING_SET))
    sets = [scan.label_sets[name] for name in reversed(order)]
    return dict(sorted({b: labels for labels in sets for b in np.flatnonzero(labels.reviewed).tolist()}.items()))


def cases(exams: Sequence[Exam], progress: Progress = quiet) -> list[ReviewedBscan]:
    """A B-scan that comes twice, as in a scan and the exam file made from it, counts once."""
    by_pixels: dict[bytes, ReviewedBscan] = {}
    for number, exam in enumerate(exams):
        progress(0, f"Reading exam {number + 1} of {len(exams)}")
        for scan in exam.scans:
            for bscan, labels in reviewed_sets(scan).items():
                only = np.s_[bscan : bscan + 1]
                alone = Scan(scan.grey(only).copy(), replace(scan.geometry, paths=scan.geometry.paths[only]))
                case = ReviewedBscan(
                    alone, labels.part(only), patient_key(exam.details.patient), exam.details.simulated
                )
                by_pixels.setdefault(hashlib.sha256(alone.pixels.data).digest(), case)
        if len(by_pixels) > MAX_BSCANS:
            raise UserError(f"There are more than {MAX_BSCANS:,} reviewed B-scans, which is the limit.")
    if not any(case.labels.volume.any() and case.labels.gradable.any() for case in by_pixels.values()):
        raise UserError("None of these exams has a reviewed B-scan with labels, and nothing else is learned from.")
    return list(by_pixels.values())


def held_out(patients: set[str]) -> set[str]:
    """The patients to keep back. None, if there are too few to spare any."""
    kept = set(filter(is_held_out, patients))
    return kept if len(patients - {""}) >= _FEWEST_PATIENTS and kept != patients else set()
