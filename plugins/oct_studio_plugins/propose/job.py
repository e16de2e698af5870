"""The plugin's function: gather the marked B-scans, learn, and propose. The tissues stay as they are."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio.core.edits import Where
from oct_studio.core.errors import UserError
from oct_studio.core.exam import WORKING_SET, Exam
from oct_studio.core.extras import Key, Mark, encode
from oct_studio.core.facts import Facts
from oct_studio.core.limits import check_range
from oct_studio.core.log import LogEntry
from oct_studio.core.progress import Progress
from oct_studio.formats.store import document
from oct_studio.learn import reviewed
from oct_studio.learn.device import choose_device
from oct_studio.learn.reviewed import ReviewedBscan
from oct_studio.measure.settings import Settings
from oct_studio.pipeline.prepare import ensure_labels
from oct_studio.plugin.contract import Result
from oct_studio_plugins.propose.model import LabelModel, LevelledBscan, learn
from oct_studio_plugins.propose.parameters import Parameters
from oct_studio_plugins.propose.result import ProposalSummary

_MOST_EXAMPLES = 200
#: The last network, by a hash of its examples, so that the next exam need not wait unless more has been marked.
_last: dict[str, LabelModel] = {}


def _picture(case: ReviewedBscan, parameters: Parameters) -> tuple[LevelledBscan, np.ndarray] | None:
    """A B-scan with its tissues' lines, and the A-scans that have them. It is segmented if it lacks most."""
    lines = case.labels.lines(0)
    if np.isfinite(lines[:5]).all(axis=0).sum() < 0.5 * case.labels.gradable.sum():
        ensure_labels(bare := Exam([replace(case.scan, label_sets={})]), Settings(device=parameters.device))
        lines = np.where(case.labels.gradable[0], bare.scans[0].label_sets[WORKING_SET].lines(0), np.nan)
    known = np.isfinite(lines[:5]).all(axis=0)
    return (LevelledBscan.of(case, lines), known) if known.any() else None


def _finder(key: Key, cases: list[ReviewedBscan], parameters: Parameters, progress: Progress) -> LabelModel:
    marks = [case.labels.extras.get(0, {}).get(key) or Mark.of_region(np.zeros((1, 1))) for case in cases]
    hashes = [
        hashlib.sha256(case.scan.pixels.tobytes() + encode({0: {key: one}})).digest()
        for case, one in zip(cases, marks, strict=True)
    ]
    name = repr((sorted(hashes), parameters.minutes, parameters.device))
    if name not in _last:
        pictures = (_picture(case, parameters) for case in cases)
        examples = [(one[0], mark) for one, mark in zip(pictures, marks, strict=True) if one]
        if not any(np.nan_to_num(mark.values).any() for _, mark in examples):
            raise UserError("There is nothing to learn from: the label is erased, or its B-scans are ungradable.")
        _last.clear()
        _last[name] = learn(examples, choose_device(parameters.device), parameters.minutes, progress)
    return _last[name]


def _exams(exam: Exam, parameters: Parameters) -> Iterator[Exam]:
    yield exam
    for path in parameters.examples:
        try:
            yield document.load(Path(path), Facts())
        except UserError as error:
            raise UserError(f"{Path(path).name}: {error}") from error


def run(exam: Exam, parameters: Parameters, progress: Progress) -> Result:
    exam.check_has_scans()
    check_range("time in minutes", parameters.minutes, 0.001, 600)
    key, cases = reviewed.marked(_exams(exam, parameters), parameters.label, parameters.label_set)
    cases = cases[:_MOST_EXAMPLES]
    todo = [
        (Where(index, name, bscan), reviewed.case_of(exam, scan, labels, bscan))
        for index, scan in enumerate(exam.scans)
        if (labels := scan.label_sets.get(name := parameters.label_set or scan.default_set or ""))
        for bscan in np.flatnonzero(~labels.reviewed).tolist()
        if labels.extras.get(bscan, {}).get(key, Mark(by="model")).by != "hand"
    ]
    if not todo:
        raise UserError("Every B-scan here is marked by hand or reviewed, so there is nothing to propose.")
    finder, corrections = _finder(key, cases, parameters, progress), {}
    for number, (at, case) in enumerate(todo):
        progress(number / len(todo), f"Proposing: B-scan {number + 1} of {len(todo)}")
        if seen := _picture(case, parameters):
            one = corrections[at] = case.labels
            one.extras[0] = {**one.extras.get(0, {}), key: finder.find(*seen)}
            one.record(0, LogEntry.now(parameters.grader, "Proposed by a model", slice(0, len(seen[1])), reason=key.id))
    record = ProposalSummary(key.id, len(cases), len(corrections))
    return Result(record=record, message=record.summary, corrections=corrections)
