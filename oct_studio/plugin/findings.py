"""Keep a plugin's result with its exam, and tell when an edit or another setting has outdated it."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

import numpy as np

from oct_studio.core import header
from oct_studio.core.exam import Exam
from oct_studio.core.finding import ARTIFACT_MARKS, Finding
from oct_studio.core.records import to_plain
from oct_studio.measure.settings import Settings

if TYPE_CHECKING:
    from oct_studio.measure.workup import Workup

#: Among what a finding rests on: the exam's visual fields.
FIELDS = "fields"


def make_finding(
    workup: "Workup", record: Any, summary: str, arrays: Mapping[str, np.ndarray] = {}, also: Sequence[str] = ()
) -> Finding:
    """Make a finding that knows what it was worked out from.

    Args:
        workup: What it was worked out from. It rests on that exam's details, geometry, maps, labels and marked
            artifacts, and on the settings.
        record: The result, as a dataclass. `Finding.read` gives it back.
        summary: One line for the report, which names the model and what that learned from. Empty to print nothing.
        arrays: Maps and other small arrays to keep.
        also: What else it rests on: `FIELDS`, or other findings by name, whether or not the exam has them yet.
    """
    basis = _basis(_digest(workup.exam, workup.settings), workup.exam, also)
    return Finding(to_plain(record), dict(arrays), basis, summary)


def current_findings(exam: Exam, settings: Settings) -> dict[str, Finding]:
    """The exam's findings, by name, that `make_finding` made and that nothing has outdated since."""
    based = {name: finding for name, finding in exam.findings.items() if finding.basis}
    digest = _digest(exam, settings) if based else ""
    return {
        name: finding
        for name, finding in based.items()
        if finding.basis == _basis(digest, exam, [unquote(other) for other in finding.basis.split()[:-1]])
    }


def _digest(exam: Exam, settings: Settings) -> str:
    described = header.describe(replace(exam, fields=[], findings={}))
    facts = [described["details"], described["maps"], [scan["geometry"] for scan in described["scans"]]]
    chosen = [float(settings.circle_mm), settings.axis, settings.reference, settings.magnify]
    digest = hashlib.sha256(json.dumps([facts, chosen], sort_keys=True).encode())
    arrays = [thickness_map.values for thickness_map in exam.maps]
    for scan in exam.scans:
        if labels := scan.label_sets.get(settings.label_set) or scan.label_sets.get(scan.default_set or ""):
            arrays += [labels.surfaces(), labels.bmo]
    if marks := exam.findings.get(ARTIFACT_MARKS):
        arrays += marks.arrays.values()
    for array in arrays:
        digest.update(np.ascontiguousarray(np.where(np.isnan(array), np.inf, array), "<f4").data)  # NaNs' bits vary.
    return digest.hexdigest()


def _basis(digest: str, exam: Exam, also: Sequence[str]) -> str:
    """The names of what else it rests on, and then one hash."""
    findings = {name: finding.values for name, finding in exam.findings.items() if name in also}
    tests = [field.record for field in exam.fields if FIELDS in also]
    whole = hashlib.sha256(json.dumps([digest, findings, tests], sort_keys=True).encode())
    return " ".join([*map(quote, also), whole.hexdigest()[:32]])
