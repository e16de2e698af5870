"""A study's signed-off gradings as tables and masks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oct_studio import exports
from oct_studio.core import extras, forms
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.progress import Progress, quiet
from oct_studio.core.protocol import Protocol
from oct_studio.formats import tables
from oct_studio.formats.store.atomic import new_folder
from oct_studio.measure.grading import sizes
from oct_studio.pipeline.grading.study import GradingStudy

Row = dict[str, Any]


def export(folder: Path, target: Path, masks: bool = False, progress: Progress = quiet) -> int:
    """Write every signed-off grading of a study into a new folder, as docs/reference/protocol.md describes.

    Args:
        folder: The study's.
        target: Must not exist yet.
        masks: Whether to write a NIfTI volume of each boundary, region and set of points too.

    Returns:
        How many gradings were written.
    """
    study = GradingStudy(folder)
    people = [*dict.fromkeys(who for graders in study.graders.values() for who in graders), *study.team.adjudicators]
    tasks = [task for who in people for task in study.queue(who) if task.status == "Signed off"]
    rows: dict[str, list[Row]] = {"gradings": [], "bscans": [], "places": []}
    with new_folder(target) as temporary:
        for number, task in enumerate(sorted(tasks, key=lambda task: task.exam)):
            progress(number / len(tasks), f"Grading {number + 1} of {len(tasks)}")
            exam, name, protocol = study.read(task.exam, [task.who]), study.set_of(task.who), study.protocol
            about = {"exam": task.exam, "grader": task.who, "final": study.final(task.exam) == task.who}
            rows["gradings"].append(about | _summary(exam, name, protocol))
            rows["bscans"] += [about | row for row in _bscans(exam, name, protocol)]
            rows["places"] += [about | row for row in _places(exam, name, protocol)]
            if masks:
                _write_masks(exam, name, protocol, temporary / "masks" / task.who / task.exam)
        for title, records in rows.items():
            if records:
                tables.write_records(records, temporary / f"{title}.csv")
    return len(tasks)


def _summary(exam: Exam, name: str, protocol: Protocol) -> Row:
    form = forms.form_of(exam, name)
    return {
        **{key: getattr(exam.details, key) for key in ("patient", "eye", "date")},
        **{key: getattr(form, key) for key in ("signed_off", "protocol_version", "seconds")},
        "answer": {one.id: form.answers.get(one.id) for one in protocol.questions if one.per == "exam"},
        "label": {label.id: sizes.measure(exam, name, label) for label in protocol.labels},
    }


def _marked_bscans(exam: Exam, name: str) -> Iterator[tuple[Row, extras.Marks]]:
    for index, scan in enumerate(exam.scans):
        for bscan, marks in sorted(scan.label_sets[name].extras.items()):
            yield {"scan": index, "bscan": bscan}, marks


def _bscans(exam: Exam, name: str, protocol: Protocol) -> Iterator[Row]:
    for place, marks in _marked_bscans(exam, name):
        answers = {one.id: extras.answer(marks, one.key) for one in protocol.questions if one.per == "bscan"}
        if any(answer is not None for answer in answers.values()):
            yield place | {"answer": answers}


def _places(exam: Exam, name: str, protocol: Protocol) -> Iterator[Row]:
    """Each point, each A-scan of a boundary, and each corner of an outline, in pixels."""
    for place, marks in _marked_bscans(exam, name):
        for label in (label for label in protocol.labels if label.kind != "region" and label.key in marks):
            yield from (
                {"label": label.id, **place, "x": x, "y": y}
                for x, y in sizes.places_of(marks[label.key], label).tolist()
            )
    for number, outline in enumerate(forms.form_of(exam, name).outlines):
        about = {"label": outline.label, "picture": outline.picture, "outline": number}
        yield from (about | {"x": x, "y": y} for x, y in outline.corners)


def _write_masks(exam: Exam, name: str, protocol: Protocol, folder: Path) -> None:
    for index, scan in enumerate(exam.scans):
        for label in (label for label in protocol.labels if label.kind != "outline"):
            path = folder / f"{label.id}{f'-scan{index}' if index else ''}.nii.gz"
            exports.export(
                Exam([Scan(sizes.volume_of(scan, name, label), scan.geometry)], exam.details), "pixels", path
            )
