"""What the page has the worker do. Only the worker imports this."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from oct_studio.core.errors import UserError
from oct_studio.core.facts import Facts
from oct_studio.core.patient import patient_key
from oct_studio.core.progress import Progress
from oct_studio.formats import reading, tables
from oct_studio.formats.tables import manifest
from oct_studio.formats.tables.manifest import Row
from oct_studio.gui import demo
from oct_studio.learn.cards import Card
from oct_studio.measure.settings import Settings
from oct_studio.pipeline.study import EyeSeries, Study
from oct_studio.plugin.contract import Training
from oct_studio_plugins.change import cohort, job
from oct_studio_plugins.change.parameters import Parameters
from oct_studio_plugins.change.result import Change
from oct_studio_plugins.change.train.recipe import train


def find_change(
    path: Path, facts: Facts, others: tuple[Path, ...], settings: Settings, options: dict[str, Any], progress: Progress
) -> Change:
    """Of the open exam's eye, from the worklist's exams and the files, folders and manifests that the user added.

    A file that was added by hand need not say whose it is. A manifest's rows and a folder's exams must.
    """
    for number, source in enumerate(others):
        progress(number / len(others), "Gathering the visits")
        demo.make_if_missing(source)
    rows: dict[object, Row] = {}
    problems = []
    for source in others:
        try:
            rows |= {row.path.resolve() if row.name else (source, n): row for n, row in enumerate(_rows_of(source))}
        except UserError as error:
            problems.append(str(error))
    own = rows.setdefault(path.resolve(), Row(path.name, path))
    stated = Study([own]).inputs[0].stated
    series = EyeSeries(facts.patient or stated.patient, facts.eye or stated.eye, settings, problems=problems)
    added = {source.resolve() for source in (path, *others)}
    whose = {"patient": series.patient or "", "eye": series.eye or ""}
    cells = {place: whose if place in added else {} for place in rows} | {
        path.resolve(): whose | {"date": facts.date or ""}
    }
    study = Study([_completed(row, facts, cells[place]) for place, row in rows.items()], settings=settings)
    study.inputs = [one for one in study.inputs if _fits(series, one.stated.patient, one.stated.eye)]
    for eye in study.eyes(progress):
        if (patient_key(eye.patient), eye.eye) == (patient_key(series.patient), series.eye):
            series = replace(eye, problems=series.problems + eye.problems, fellow=None)
        elif any(row.path.resolve() in added for row in eye.rows):
            reason = f"{eye.first.name}: It is of another eye or patient, so it is not used."
            series.problems += eye.problems or [reason]
    return job.change_of(series, Parameters(**options), progress)


def _rows_of(source: Path) -> list[Row]:
    """A table that has a `path` column is a manifest. Any other is a map."""
    try:
        return manifest.read(source) if source.suffix.lower() in tables.SUFFIXES else [Row(source.name, source)]
    except tables.NoColumn:
        return [Row(source.name, source)]


def _completed(row: Row, facts: Facts, cells: dict[str, str]) -> Row:
    """A row gets these cells where it has none, and a bare map is taken to be like the open one."""
    if facts.size_mm and row.name and reading.could_be_map(row.path):
        cells = cells | {"size_mm": "{} {}".format(*facts.size_mm), "layer": str(facts.layer)}
    return replace(row, cells=cells | {name: cell for name, cell in row.cells.items() if cell})


def _fits(series: EyeSeries, patient: str | None, eye: str | None) -> bool:
    pairs = (patient_key(series.patient), patient_key(patient)), (series.eye, eye)
    return all(not (own and other) or own == other for own, other in pairs)


def compare_groups(path: Path, facts: Facts, settings: Settings, options: dict[str, Any], progress: Progress) -> str:
    study = Study(manifest.read(path), facts, settings)
    comparisons, problems = cohort.compare(study, Parameters(**options), "", progress)
    return "\n".join([cohort.as_text(comparisons), *(f"Not used: {problem}" for problem in problems)])


def learn(path: Path, facts: Facts, settings: Settings, output: Path, progress: Progress) -> Card:
    study = Study(manifest.read(path), facts, settings)
    return train(Training(output, exams=study, rows=study.rows, device=settings.device), progress)
