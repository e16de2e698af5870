"""Classify one eye."""

from dataclasses import replace

from oct_studio.core.errors import UserError
from oct_studio.core.progress import Progress
from oct_studio.measure.workup import Workup
from oct_studio.plugin.contract import Result
from oct_studio.plugin.findings import FIELDS, make_finding
from oct_studio_plugins.classify import model as models
from oct_studio_plugins.classify.aligned_maps import has_disc_map
from oct_studio_plugins.classify.criteria import Criterion, criteria_of
from oct_studio_plugins.classify.estimate import Estimate, NotAssessable
from oct_studio_plugins.classify.model import Model
from oct_studio_plugins.classify.parameters import TASK, Parameters
from oct_studio_plugins.classify.result import CUT, Classification
from oct_studio_plugins.classify.sectors import classify_sectors, sectors_of

_NO_AGE = "The age is unknown, so normal ageing was not allowed for."


def run(workup: Workup, parameters: Parameters, progress: Progress) -> Result:
    """The probability of glaucoma and the conventional criteria, as a `Classification` and a finding."""
    if parameters.method not in ("auto", "maps", "sectors"):
        raise UserError(f"The method must be auto, maps or sectors, not {parameters.method!r}.")
    progress(0.1, "Classifying")
    model = models.load(parameters.model)
    method = method_for(workup) if parameters.method == "auto" else parameters.method
    estimate: Estimate | NotAssessable
    try:
        if method == "sectors":
            estimate = classify_sectors(model.regressions, sectors_of(workup))
        else:
            from oct_studio_plugins.classify.maps import classify_maps  # Circles and radials need not wait for torch.

            estimate = classify_maps(model, workup, parameters.backbone, parameters.device)
    except NotAssessable as reason:
        estimate = reason
    record = replace(
        classification_of(model, method, estimate, criteria_of(workup), workup.details.age),
        assumptions=tuple(workup.assumptions),
        criteria_note=" ".join(filter(None, [f"Limits: {workup.reference.source.name}.", workup.reference_note])),
        eye=workup.details.eye,
    )
    arrays = estimate.arrays if isinstance(estimate, Estimate) else {}
    finding = make_finding(workup, record, record.summary, arrays, also=[FIELDS])
    return Result(record=record, findings={TASK: finding}, message=record.headline)


def method_for(workup: Workup) -> str:
    """`sectors` where the disc was scanned only with circles or radials, and otherwise `maps`."""
    round_disc = any(
        measured.geometry.circles or measured.geometry.pattern == "radial" for measured in workup.measured_scans
    )
    return "sectors" if round_disc and not has_disc_map(workup) else "maps"


def classification_of(
    model: Model, method: str, estimate: Estimate | NotAssessable, criteria: dict[str, Criterion], age: float | None
) -> Classification:
    """An estimate, or the reason why there is none, with what the model says of itself."""
    training = model.training(method)
    record = Classification(
        model=model.card.name,
        method=method,
        learned_from=training.sentence,
        criteria={key: criterion.abnormal for key, criterion in criteria.items()},
        criteria_details={key: criterion.detail for key, criterion in criteria.items()},
    )
    if isinstance(estimate, NotAssessable):
        return replace(record, note=str(estimate))
    interval = estimate.interval
    return replace(
        record,
        probability=round(estimate.probability, 5),
        probability_interval=(round(interval[0], 3), round(interval[1], 3)) if interval else None,
        flagged=estimate.probability > CUT,
        cut_accuracy=training.accuracy.get(estimate.reads if method == "sectors" else method),
        reads=estimate.reads,
        macula_assessed=estimate.macula_assessed,
        prevalence=training.prevalence,
        start=round(estimate.start, 3),
        regions={name: round(added, 3) for name, added in estimate.regions.items()},
        note=" ".join([training.sentence, *estimate.notes, *([_NO_AGE] if age is None else [])]),
    )
