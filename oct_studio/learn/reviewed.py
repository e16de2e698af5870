"""The reviewed B-scans of a user's exams, split by patient."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import WORKING_SET, Exam, Scan
from oct_studio.core.extras import Key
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


def case_of(exam: Exam, scan: Scan, labels: LabelSet, bscan: int) -> ReviewedBscan:
    only = np.s_[bscan : bscan + 1]
    alone = Scan(scan.grey(only).copy(), replace(scan.geometry, paths=scan.geometry.paths[only]))
    return ReviewedBscan(alone, labels.part(only), patient_key(exam.details.patient), exam.details.simulated)


def marked(exams: Iterable[Exam], label_id: str, label_set: str = "") -> tuple[Key, list[ReviewedBscan]]:
    """A study's boundary or region, and the B-scans where a person drew it, or reviewed it or a region's absence.

    Of several gradings of a B-scan, an adjudicated one counts, else the first. `label_set` allows only that one.
    """
    keys, by_pixels = {Key(kind, label_id) for kind in ("boundary", "region")}, dict[bytes, ReviewedBscan]()
    key = None
    for exam, scan in ((one, scan) for one in exams for scan in one.scans):
        for name, labels in scan.label_sets.items():
            held = {bscan: marks for bscan, marks in labels.extras.items() if keys & marks.keys()}
            if not held or label_set not in ("", name):
                continue
            key = key or min(keys & next(iter(held.values())).keys())
            for bscan in range(scan.shape[0]):
                mark = held.get(bscan, {}).get(key)
                if (mark and mark.by == "hand") or (labels.reviewed[bscan] and (mark or key.kind == "region")):
                    case = case_of(exam, scan, labels, bscan)
                    pixels = hashlib.sha256(case.scan.pixels.data).digest()
                    by_pixels[pixels] = case if name.startswith(ADJUDICATED) else by_pixels.get(pixels, case)
        if len(by_pixels) > MAX_BSCANS:
            raise UserError(f"There are more than {MAX_BSCANS:,} marked B-scans, which is the limit.")
    if not (key and by_pixels):
        raise UserError(f"No B-scan has a boundary or a region {label_id!r} that someone drew or reviewed.")
    return key, sorted(by_pixels.values(), key=lambda case: key not in case.labels.extras.get(0, {}))


def cases(exams: Sequence[Exam], progress: Progress = quiet) -> list[ReviewedBscan]:
    """A B-scan that comes twice, as in a scan and the exam file made from it, counts once."""
    by_pixels: dict[bytes, ReviewedBscan] = {}
    for number, exam in enumerate(exams):
        progress(0, f"Reading exam {number + 1} of {len(exams)}")
        for scan in exam.scans:
            for bscan, labels in reviewed_sets(scan).items():
                case = case_of(exam, scan, labels, bscan)
                by_pixels.setdefault(hashlib.sha256(case.scan.pixels.data).digest(), case)
        if len(by_pixels) > MAX_BSCANS:
            raise UserError(f"There are more than {MAX_BSCANS:,} reviewed B-scans, which is the limit.")
    if not any(case.labels.volume.any() and case.labels.gradable.any() for case in by_pixels.values()):
        raise UserError("None of these exams has a reviewed B-scan with labels, and nothing else is learned from.")
    return list(by_pixels.values())


def held_out(patients: set[str]) -> set[str]:
    """The patients to keep back. None, if there are too few to spare any."""
    kept = set(filter(is_held_out, patients))
    return kept if len(patients - {""}) >= _FEWEST_PATIENTS and kept != patients else set()
