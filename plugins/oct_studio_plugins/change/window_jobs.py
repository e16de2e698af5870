"""What the page has the worker do. Only the worker imports this."""

from pathlib import Path
from typing import Any

from oct_studio.core.errors import UserError
from oct_studio.core.facts import Facts
from oct_studio.core.progress import Progress
from oct_studio.formats.tables import manifest
from oct_studio.formats.tables.manifest import Row
from oct_studio.gui import demo
from oct_studio.learn.cards import Card
from oct_studio.measure.settings import Settings
from oct_studio.pipeline.patient_files import PatientFiles
from oct_studio.pipeline.study import Study
from oct_studio.plugin.contract import Training
from oct_studio_plugins.change import cohort, job
from oct_studio_plugins.change.parameters import Parameters
from oct_studio_plugins.change.result import Change
from oct_studio_plugins.change.train.recipe import train


def find_change(
    path: Path, files: PatientFiles, settings: Settings, options: dict[str, Any], progress: Progress
) -> Change:
    """Of the eye whose exam is at `path`, from the same files as the Patient page."""
    if path in demo.patient():
        progress(0, "Simulating the visits")
        demo.make_if_missing(demo.folder())
        eyes = Study([Row(one.name, one) for one in demo.patient()], settings=settings).eyes(progress)
    else:
        eyes = files.eyes(settings, progress)
    for eye in eyes:
        if any(row.path == path for row in eye.rows):
            return job.change_of(eye, Parameters(**options), progress)
    raise UserError("The open exam is not among this patient's files.")


def compare_groups(path: Path, facts: Facts, settings: Settings, options: dict[str, Any], progress: Progress) -> str:
    study = Study(manifest.read(path), facts, settings)
    comparisons, problems = cohort.compare(study, Parameters(**options), "", progress)
    return "\n".join([cohort.as_text(comparisons), *(f"Not used: {problem}" for problem in problems)])


def learn(path: Path, facts: Facts, settings: Settings, output: Path, progress: Progress) -> Card:
    study = Study(manifest.read(path), facts, settings)
    return train(Training(output, exams=study, rows=study.rows, device=settings.device), progress)
