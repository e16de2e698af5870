"""What people did to an exam by hand, and how it is carried into a newer result for the same scans."""

import logging
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from oct_studio.core import grading
from oct_studio.core.edits import signed_off
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.facts import facts_of, origins_of, revise
from oct_studio.core.finding import ARTIFACT_MARKS, FORM_OF, PHOTOGRAPH, Finding
from oct_studio.core.labels import LabelSet

_LANDMARKS = ("disc_centre", "fovea")


def kinds_in(exam: Exam) -> list[str]:
    """The kinds of hand work that an exam holds, in words for a message. Empty if a command could make it again."""
    sets = [item for scan in exam.scans for item in scan.label_sets.items()]
    held = {
        "edited or reviewed labels": any(_is_own(name, labels) for name, labels in sets),
        "typed details or landmarks": bool(exam.edited_facts),
        "attached visual fields": bool(exam.fields) and not exam.details.simulated,
        "painted artifacts": ARTIFACT_MARKS in exam.findings,
        "a grading's form or photograph": any(name.startswith((FORM_OF, PHOTOGRAPH)) for name in exam.findings),
    }
    return [kind for kind, is_held in held.items() if is_held]


def _is_own(name: str, labels: LabelSet) -> bool:
    return labels.has_own_work or grading.is_graders(name)


def facts_and_landmarks(exam: Exam) -> dict[str, object]:
    """Whatever can be typed or placed, by the names that `Exam.edited_facts` uses."""
    holders = [*(scan.geometry for scan in exam.scans), *exam.maps]
    return vars(facts_of(exam)) | {name: [getattr(holder, name) for holder in holders] for name in _LANDMARKS}


def same_scans(first: Exam, second: Exam) -> bool:
    """Whether two exams hold the same pixels and maps."""
    ones, others = ([*(s.pixels for s in exam.scans), *(m.values for m in exam.maps)] for exam in (first, second))
    return len(ones) == len(others) and all(
        np.array_equal(one, other, equal_nan=one.dtype.kind == "f") for one, other in zip(ones, others, strict=True)
    )


def check_signed_off_kept(exam: Exam, earlier: Exam) -> None:
    """Refuse a later state of an exam in which a grading was changed without being reopened."""
    for name, form in signed_off(earlier.findings).items():
        now, then = (
            [
                labels.pack(b)
                for scan in one.scans
                if (labels := scan.label_sets.get(name))
                for b in range(scan.shape[0])
            ]
            for one in (exam, earlier)
        )
        if exam.findings.get(FORM_OF + name) == form and now != then:
            raise UserError(f"{name} is signed off. Reopen it in the window to change it.")


def merged(exam: Exam, earlier: Exam, override: bool = False) -> Exam:
    """A copy of `exam` with the hand work of `earlier`, which has the same scans. Neither is changed.

    Args:
        exam: The newer result.
        earlier: Its edits, reviews, logs, graders' sets, typed facts, landmarks, fields and painted marks are kept.
        override: Whether facts that were given for `exam` win over those that were typed by hand in `earlier`.

    Raises:
        UserError: If each has edits to one B-scan that the other lacks.
    """
    result = _with_typed_facts(exam, earlier, override)
    attached = [field.record for field in exam.fields]
    choices = {name: finding for name, finding in earlier.findings.items() if not finding.basis}
    marks = {
        name: finding
        for name, finding in choices.items()
        if name.startswith((ARTIFACT_MARKS, FORM_OF, PHOTOGRAPH)) and _steps(finding) >= _steps(exam.findings.get(name))
    }
    return replace(
        result,
        scans=[
            _merged_scan(scan, old, signed_off(earlier.findings))
            for scan, old in zip(result.scans, earlier.scans, strict=True)
        ],
        maps=[replace(new, **_landmarks(old)) for new, old in zip(result.maps, earlier.maps, strict=True)],
        fields=[*exam.fields, *(field for field in earlier.fields if field.record not in attached)],
        findings=choices | exam.findings | marks,
        edited_facts=exam.edited_facts | earlier.edited_facts,
    )


def _steps(finding: Finding | None) -> int:
    """The length of a form's log, which tells the later of two."""
    return len(finding.values.get("log", ())) if finding else 0


def _landmarks(holder: object) -> dict:
    return {name: point for name in _LANDMARKS if (point := getattr(holder, name))}


def _with_typed_facts(exam: Exam, earlier: Exam, override: bool) -> Exam:
    """What was typed by hand stands. What an earlier command's flags gave only fills gaps."""
    now, now_origins, then = facts_of(exam), origins_of(exam), facts_of(earlier)
    kept = {}
    for name, value in vars(then).items():
        is_given = now_origins.get(name) == "typed"
        if value == getattr(now, name) or (override and is_given):
            continue
        if name in earlier.edited_facts:
            kept[name] = value
            if is_given:
                message = "The exam file's %s was typed as %s, so %s is not used."
                logging.getLogger(__name__).warning(message, name, value, getattr(now, name))
        elif origins_of(earlier).get(name) == "typed" and not is_given:
            kept[name] = value
    return revise(exam, replace(now, **kept)) if kept else exam


def _merged_scan(scan: Scan, earlier: Scan, locked: Collection[str]) -> Scan:
    sets = dict(scan.label_sets)
    for name, labels in earlier.label_sets.items():
        if _is_own(name, labels) or name in locked:
            sets[name] = _merged_labels(name, sets[name], labels) if name in sets and name not in locked else labels
    geometry = scan.geometry
    if geometry.paths == earlier.geometry.paths:
        geometry = replace(geometry, **_landmarks(earlier.geometry))
    return replace(scan, geometry=geometry, label_sets=sets)


def _merged_labels(name: str, labels: LabelSet, earlier: LabelSet) -> LabelSet:
    """In each B-scan, the log tells which of the two has the later hand work."""
    result = labels.part()
    result.keep_hand_edits(earlier, and_reviewed=True)
    for bscan in range(len(labels.volume)):
        new, old = labels.log.get(bscan, ()), earlier.log.get(bscan, ())
        if new[: len(old)] != old[: len(new)]:
            raise UserError(f"B-scan {bscan + 1} of {name} was edited differently in each.")
        is_untouched = not (old or earlier.reviewed[bscan] or earlier.by_hand[bscan].any())
        if is_untouched or (new and len(new) >= len(old)):
            result.unpack(bscan, labels.pack(bscan))
    return result
