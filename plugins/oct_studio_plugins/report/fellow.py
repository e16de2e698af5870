"""Read the other eye's exam."""

from dataclasses import replace
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.facts import Facts, complete, facts_of, origins_of
from oct_studio.core.progress import Progress, quiet
from oct_studio.formats.reading import could_be_map
from oct_studio.formats.tables.manifest import Row
from oct_studio.measure.settings import Settings
from oct_studio.measure.workup import Workup
from oct_studio.pipeline.prepare import ensure_labels, prepare
from oct_studio.pipeline.study import Input

#: What is as true of one eye's file as of the other's.
_SHARED = ("patient", "age", "axial_um", "lateral_um", "bscan_um", "pattern", "first_bscan", "circle_order")


def shared_facts(exam: Exam) -> Facts:
    """What the user said of this exam, as it would be for the other eye's."""
    known, origins = facts_of(exam), origins_of(exam)
    typed = {name: getattr(known, name) for name in _SHARED if origins.get(name) == "typed"}
    facts = Facts(size_mm=known.size_mm, layer=known.layer, **typed)
    return facts if known.eye is None else replace(facts, eye="OS" if known.eye == "OD" else "OD")


def load(path: str, facts: Facts, settings: Settings, progress: Progress = quiet) -> Exam:
    """The other eye, with labels. `facts` fill only what its file does not say."""
    try:
        as_map = Facts(size_mm=facts.size_mm, layer=facts.layer) if could_be_map(Path(path)) else Facts()
        exam = Input(Row(path, Path(path)), as_map).load()
        origins = origins_of(exam)
        lacking = {name: value for name, value in facts.known.items() if origins.get(name, "assumed") == "assumed"}
        exam = complete(exam, replace(Facts(**lacking), size_mm=None, layer=None))
        ensure_labels(exam, replace(settings, label_set=""), progress)
    except UserError as error:
        raise UserError(f"The other eye, {Path(path).name}: {error}") from error
    return exam


def work_up(fellow: Exam, settings: Settings) -> Workup:
    """With the first eye's settings. If it lacks that eye's label set, its usual one is measured."""
    has_set = all(settings.label_set in scan.label_sets for scan in fellow.scans)
    return prepare(fellow, settings if has_set else replace(settings, label_set=""))
