"""Read the other eye's exam."""

from dataclasses import replace
from pathlib import Path

from oct_studio import api
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.facts import Facts, complete, facts_of, origins_of
from oct_studio.core.progress import Progress, quiet
from oct_studio.formats.reading import could_be_map
from oct_studio.plugin.contract import lacks_labels

#: What is as true of one eye's file as of the other's.
_SHARED = ("patient", "age", "axial_um", "lateral_um", "bscan_um", "pattern", "first_bscan", "circle_order")


def shared_facts(exam: Exam) -> Facts:
    """What the user said of this exam, as it would be for the other eye's."""
    known, origins = facts_of(exam), origins_of(exam)
    typed = {name: getattr(known, name) for name in _SHARED if origins.get(name) == "typed"}
    facts = Facts(size_mm=known.size_mm, layer=known.layer, **typed)
    return facts if known.eye is None else replace(facts, eye="OS" if known.eye == "OD" else "OD")


def load(path: str, facts: Facts, progress: Progress = quiet) -> Exam:
    """The other eye, with labels. `facts` fill only what its file does not say."""
    try:
        exam = api.load(path, Facts(size_mm=facts.size_mm, layer=facts.layer) if could_be_map(Path(path)) else None)
        origins = origins_of(exam)
        lacking = {name: value for name, value in facts.known.items() if origins.get(name, "assumed") == "assumed"}
        exam = complete(exam, replace(Facts(**lacking), size_mm=None, layer=None))
        if any(map(lacks_labels, exam.scans)):
            api.segment(exam, progress=progress)
    except UserError as error:
        raise UserError(f"The other eye, {Path(path).name}: {error}") from error
    return exam
