"""The files, folders and manifests that a user has added to an eye in the window."""

from dataclasses import replace
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.core.facts import Facts, facts_of
from oct_studio.core.patient import patient_key
from oct_studio.core.progress import Progress
from oct_studio.formats import reading, tables
from oct_studio.formats.store import patient_record
from oct_studio.formats.tables import manifest
from oct_studio.formats.tables.manifest import Row
from oct_studio.pipeline.series import anchors_of
from oct_studio.pipeline.study import EyeSeries, Input, Study


def with_added_visits(series: EyeSeries, progress: Progress) -> EyeSeries:
    """The eye with the `sources` of its record.

    A file need not say whose it is, and a bare map is taken to be like the eye's first. A manifest's rows must say, and
    can tell whose the eye's own files are.
    """
    sources = [Path(name) for name in patient_record.read(anchors_of(series)).patient.eye(series.eye).sources]
    if not (sources and series.inputs):
        return series
    first, rows, problems = facts_of(series.inputs[0].load()), [], list(series.problems)
    for source in sources:
        try:
            rows += _rows_of(source)
        except UserError as error:
            problems.append(str(error))
    study = Study(rows, settings=series.settings)
    own = {one.path.resolve(): one for one in series.inputs}
    listed = {one.path.resolve(): one for one in study.inputs if one.name}
    stated = next((listed[path].stated for path in own if path in listed), series.inputs[0].stated)
    patient, eye = series.patient or stated.patient, series.eye or stated.eye

    def completed(one: Input, flags: Facts) -> Input:
        if first.size_mm and reading.could_be_map(one.path):
            flags = replace(flags, size_mm=first.size_mm, layer=first.layer)
        is_vouched = one.path in sources or one.path.resolve() in own
        return replace(one, flags=replace(flags, patient=patient, eye=eye) if is_vouched else flags)  # type: ignore[arg-type]

    def is_ours(code: str | None, side: str | None) -> bool:
        return (patient_key(code), side) == (patient_key(patient), eye)

    others = [one for one in study.inputs if not one.name or one.path.resolve() not in own]
    study.inputs = [completed(listed.get(path, one), one.flags) for path, one in own.items()]
    study.inputs += [completed(o, Facts()) for o in others if is_ours(o.stated.patient or patient, o.stated.eye or eye)]
    joined = series
    for each in study.eyes(progress):
        if is_ours(each.patient, each.eye):
            joined = replace(series, patient=patient, eye=eye, inputs=each.inputs, rows=[*each.rows, *series.rows])
            problems += each.problems
        elif any(row.path in sources for row in each.rows):
            problems += each.problems or [f"{each.first.name}: It is of another eye or patient, so it is not used."]
    return replace(joined, problems=problems)


def _rows_of(source: Path) -> list[Row]:
    """A table that has a `path` column is a manifest. Any other is a map."""
    try:
        return manifest.read(source) if source.suffix.lower() in tables.SUFFIXES else [Row(source.name, source)]
    except tables.NoColumn:
        return [Row(source.name, source)]
