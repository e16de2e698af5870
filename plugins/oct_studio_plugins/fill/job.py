"""The plugin's function."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import ThicknessMap
from oct_studio.core.facts import Facts, complete, facts_of
from oct_studio.core.progress import Progress
from oct_studio.formats.store import document
from oct_studio.measure import visit
from oct_studio.measure.artifacts.marks import marks_on
from oct_studio.measure.fundus_map import FundusMap
from oct_studio.measure.quality.checks import painted_map
from oct_studio.measure.quality.scan_quality import MOST_LOST
from oct_studio.measure.workup import Workup
from oct_studio.pipeline.prepare import prepare
from oct_studio.plugin.contract import Result
from oct_studio.plugin.findings import make_finding
from oct_studio_plugins.fill.circle import circle_of
from oct_studio_plugins.fill.correct import Filled, by_rule, check_size, fill_artifacts
from oct_studio_plugins.fill.model import load_model
from oct_studio_plugins.fill.parameters import Parameters
from oct_studio_plugins.fill.result import FILL, NO_MAP, FillResult


def run(workup: Workup, parameters: Parameters, progress: Progress) -> Result:
    if (chosen := painted_map(workup.measured_scans)) is None:
        raise UserError(f"{NO_MAP} A bare map needs its size in mm.")
    measured, layer = chosen
    original, is_poor = measured.thickness_map(layer), bool(measured.quality and measured.quality.grade == "poor")
    check_size(original)
    if measured.problem and not is_poor:
        raise UserError(measured.problem)
    progress(0.0, "Filling")
    artifacts = by_rule(measured.artifacts[layer], parameters.artifacts, original)
    artifacts = artifacts.with_marks(marks_on(workup.exam, measured.scan), original)
    visits = (_other_visit(Path(path), workup, original, progress) for path in parameters.other_visits)
    others = [fundus for fundus in visits if fundus]
    network, card = load_model(parameters.model, parameters.device)
    filled = fill_artifacts(original, measured.eye, artifacts, network, others, decline=is_poor)

    ring = workup.circle(workup.circle_mm, "rnfl", measured) if not measured.geometry.circles else None
    sectors, arrays = circle_of(ring, filled) if ring else (None, {})
    half_widths_um = filled.half_width_um[np.isfinite(filled.half_width_um)]
    record = FillResult(
        artifact_ratio=artifacts.ratio,
        artifacts=parameters.artifacts,
        layer=layer,
        declined=filled.declined,
        filled_pixels=len(half_widths_um),
        mean_half_width_um=float(half_widths_um.mean()) if len(half_widths_um) else None,
        sectors=sectors,
        model=card.name,
        model_note=card.summary,
        note=f"Not filled. {measured.problem}" if is_poor else _note(filled, parameters, len(others)),
        other_visits_used=len(others) if filled.used_other_visits else 0,
    )
    arrays |= {"filled_um": filled.values, "mask": artifacts.mask, "half_width_um": filled.half_width_um}
    summary = f"Artifact ratio {artifacts.ratio:.1%}. No number here uses filled values. {card.name}. {card.summary}"
    written = {"filled": filled.values, "mask": artifacts.mask.astype(np.uint8), "uncertainty": filled.half_width_um}
    findings = {FILL: make_finding(workup, record, summary, arrays)}
    return Result(record=record, message=record.note, findings=findings, map=written[parameters.write])


def _other_visit(path: Path, workup: Workup, like: ThicknessMap, progress: Progress) -> FundusMap | None:
    """Its map of the same layer, unless it has none that passes the checks, as a circle scan has not.

    A bare array is taken to be of the same kind as this exam.
    """
    known = facts_of(workup.exam).known
    facts = Facts(**{name: value for name, value in known.items() if name not in ("patient", "date", "age", "eye")})
    try:
        exam = document.load(path, facts)
        exam = exam if facts_of(exam).axial_um else complete(exam, facts)
        eye = visit.joined([workup.exam, exam]).details.eye
        other = prepare(replace(exam, details=replace(exam.details, eye=eye)), workup.settings, progress)
    except UserError as error:
        raise UserError(f"The other visit {path.name} cannot be used. {error}") from error
    fundus = other.fundus_map(like.layer)
    return fundus if fundus and fundus.disc else None


def _note(filled: Filled, parameters: Parameters, used: int) -> str:
    ratio = filled.artifacts.ratio
    if filled.declined:
        return f"Not filled: {ratio:.0%} of the map is artifact, which leaves too little. The limit is {MOST_LOST:.0%}."
    if not ratio:
        return "No artifact was found, so nothing is filled."
    note = f"Filled {f'{ratio:.1%}' if ratio >= 0.001 else 'under 0.1%'} of the map."
    if filled.used_other_visits:
        note += f" Its detail is from other visits ({used} of {len(parameters.other_visits)}), "
        note += "so it is no evidence of change or of stability."
    elif parameters.other_visits:
        note += " The other visits have no map that matches this one there, and were not used."
    return f"{note} The 50 µm rule also replaces true loss." if parameters.artifacts == "under-50" else note
