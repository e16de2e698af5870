"""How well two raters agree over a study. A rater is a person, the model, or a label set that the scans came with."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from oct_studio.core import extras, forms
from oct_studio.core.errors import UserError
from oct_studio.core.exam import WORKING_SET, Exam
from oct_studio.core.progress import Progress, quiet, share_of
from oct_studio.core.protocol import Protocol, Question
from oct_studio.core.tissues import NAMES
from oct_studio.measure.grading import disputes, sizes
from oct_studio.measure.grading.agreement import Answers, Measurement, Overlap, StudyAgreement
from oct_studio.measure.record import record_of
from oct_studio.measure.settings import DEFAULT_SETTINGS, Settings
from oct_studio.measure.structure import comparison
from oct_studio.pipeline.grading.study import GradingStudy
from oct_studio.pipeline.prepare import ensure_labels, prepare

#: The rater that stands for the segmentation model, run afresh.
MODEL = "Model"


def agreement(
    folder: Path, first: str, second: str, settings: Settings = DEFAULT_SETTINGS, progress: Progress = quiet
) -> StudyAgreement:
    """Compare two raters on every exam that both have finished.

    Args:
        folder: The study's.
        first: A grader or an adjudicator, whose signed-off gradings count. Differences are theirs less the second's.
        second: Another; or `Model`; or a label set of the scans, such as `Device`.
        settings: How the tissues are measured, and which model segments.

    Raises:
        UserError: If they have no exam in common.
    """
    study = GradingStudy(folder)
    people = {row.who for row in study.progress()}
    if first not in people or first == second:
        raise UserError(f"Name one of {', '.join(sorted(people)) or 'the graders'} first, and someone else second.")
    raters = [who for who in (first, second) if who in people]
    signed = [{task.exam for task in study.queue(who) if task.status == "Signed off"} for who in raters]
    exams = [exam for exam in study.graders if all(exam in own for own in signed)]
    names = study.set_of(first), study.set_of(second) if second in people else second
    pairs, left_out = _Pairs(study.protocol, names, second in people), {}
    for number, name in enumerate(exams):
        step = share_of(progress, number, len(exams))
        step(0, f"Exam {number + 1} of {len(exams)}")
        try:
            exam = study.read(name, raters)
            if second == MODEL and second not in people:
                _add_models_labels(exam, settings, step)
            if not all(names[1] in scan.label_sets for scan in exam.scans):
                raise UserError(f"It has no label set named {second}.")
            pairs.add(exam, settings)
        except UserError as error:
            left_out[name] = str(error)
    if len(left_out) == len(exams):
        raise UserError(
            " ".join([f"{first} and {second} have finished no exam in common.", *list(left_out.values())[:1]])
        )
    about = study.protocol.name, study.protocol.version, first, second, len(exams) - len(left_out)
    return StudyAgreement(*about, *pairs.scores(), left_out, pairs.simulated)


def _add_models_labels(exam: Exam, settings: Settings, progress: Progress) -> None:
    bare = replace(exam, scans=[replace(scan, label_sets={}) for scan in exam.scans])
    ensure_labels(bare, replace(settings, label_set=""), progress)
    for scan, segmented in zip(exam.scans, bare.scans, strict=True):
        scan.label_sets[MODEL] = segmented.label_sets[WORKING_SET]


def _tissue_measures(exam: Exam, settings: Settings) -> dict[str, float | None]:
    if not exam.scans:
        return {}
    record = record_of(prepare(exam, settings))
    return {
        "RNFL mean, µm": record.rnfl_global_um,
        **{f"RNFL quadrant {name}, µm": um for name, um in record.rnfl_quadrants_um.items()},
        "Minimum rim width, µm": record.mrw_global_um,
        "BMO area, mm²": record.bmo_area_mm2,
        "GCL+IPL mean, µm": record.gcc_global_um,
        "Retina over the scan, µm": record.scan_mean_um.get("retina"),
    }


class _Pairs:
    """What two raters gave, gathered exam by exam. Only a person's lack of a mark means that a thing is absent."""

    def __init__(self, protocol: Protocol, names: tuple[str, str], are_people: bool) -> None:
        self._protocol, self._names, self._are_people, self.simulated = protocol, names, are_people, False
        self._numbers, self._answers = defaultdict[str, list[Any]](list), defaultdict[Question, list[Any]](list)
        self._overlaps = defaultdict[tuple[str, str], list[float | None]](list)

    def add(self, exam: Exam, settings: Settings) -> None:
        names = self._names
        first, second = (_tissue_measures(exam, replace(settings, label_set=name)) for name in names)
        self.simulated |= exam.details.simulated
        for label in self._protocol.labels:
            if self._are_people or sizes.is_marked(exam, names[1], label):
                for values, name in zip((first, second), names, strict=True):
                    measured = sizes.measure(exam, name, label).items()
                    values |= {f"{label.name}: {sizes.TITLES[key]}": size for key, size in measured if key != "area_px"}
                if label.kind == "boundary":
                    self._overlaps[label.name, "distance_um"].append(disputes.distance_um(exam, names, label))
                elif label.kind != "point":
                    self._overlaps[label.name, "dice"].append(disputes.dice(exam, names, label))
        for title in first:
            self._numbers[title].append((first[title], second.get(title)))
        by_tissue = defaultdict(list)
        for scan in exam.scans:
            for tissue, one in comparison.compare(scan, *(scan.label_sets[name] for name in names)).items():
                by_tissue[NAMES[tissue]].append(one.dice)
        for title, scores in by_tissue.items():
            self._overlaps[title, "dice"].append(float(np.mean(scores)))
        for question in (question for question in self._protocol.questions if question.kind != "text"):
            given = [pair for pair in _answers(exam, names, question) if all(map(question.accepts, pair))]
            (self._answers[question] if question.kind == "choice" else self._numbers[question.text]).extend(given)

    def scores(self) -> tuple[list[Measurement], list[Overlap], list[Answers]]:
        numbers = {title: [pair for pair in pairs if None not in pair] for title, pairs in self._numbers.items()}
        overlaps = {key: [score for score in scores if score is not None] for key, scores in self._overlaps.items()}
        return (
            [Measurement.of(title, pairs) for title, pairs in numbers.items() if np.any(pairs)],
            [Overlap.of(*key, scores) for key, scores in overlaps.items() if scores],
            [Answers.of(question, pairs) for question, pairs in self._answers.items() if pairs],
        )


def _answers(exam: Exam, names: tuple[str, str], question: Question) -> list[tuple[Any, ...]]:
    if question.per == "exam":
        return [tuple(forms.form_of(exam, name).answers.get(question.id) for name in names)]
    return [
        tuple(extras.answer(scan.label_sets[name].extras.get(bscan, {}), question.key) for name in names)
        for scan in exam.scans
        for bscan in scan.label_sets[names[0]].extras
    ]
