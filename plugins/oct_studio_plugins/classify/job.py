"""The plugin's function."""

from typing import Any

from oct_studio.core import header
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.finding import Finding
from oct_studio.core.progress import Progress
from oct_studio.measure.workup import Workup
from oct_studio.plugin.contract import Result
from oct_studio_plugins.classify import model as models
from oct_studio_plugins.classify import sectors
from oct_studio_plugins.classify.criteria import TITLES, criteria_of
from oct_studio_plugins.classify.layout import has_disc_map
from oct_studio_plugins.classify.model import Model
from oct_studio_plugins.classify.parameters import TASK, Parameters
from oct_studio_plugins.classify.verdict import NotAssessable, Verdict
from oct_studio_plugins.classify.words import headline

_NO_AGE = "The age is unknown, so normal ageing was not allowed for."


def method_for(work: Workup) -> str:
    """`sectors` where the disc was scanned only with circles or radials, and otherwise `maps`."""
    round_disc = any(found.geometry.circles or found.geometry.pattern == "radial" for found in work.surveys)
    return "sectors" if round_disc and not has_disc_map(work) else "maps"


def values_of(model: Model, method: str, verdict: Verdict | NotAssessable, age: float | None) -> dict[str, Any]:
    """What `--json` prints of a verdict, or of why there is none."""
    lesson = model.lesson(method)
    about = {"model": model.card.name, "method": method, "learned_from": lesson.sentence}
    if isinstance(verdict, NotAssessable):
        blank = dict.fromkeys(("probability", "flagged", "reads", "macula_assessed", "prevalence", "start"))
        return {**blank, **about, "regions": {}, "note": str(verdict)}
    return {
        "probability": round(verdict.probability, 5),
        "flagged": verdict.probability > 0.5,
        "reads": verdict.reads,
        "macula_assessed": verdict.macula_assessed,
        "prevalence": lesson.prevalence,
        "start": round(verdict.start, 3),
        **about,
        "regions": {name: round(moved, 3) for name, moved in verdict.regions.items()},
        "note": " ".join([lesson.sentence, *verdict.notes, *[_NO_AGE] * (age is None)]),
    }


def run(exam: Exam, parameters: Parameters, progress: Progress) -> Result:
    if parameters.method not in ("auto", "maps", "sectors"):
        raise UserError(f"The method must be auto, maps or sectors, not {parameters.method!r}.")
    progress(0.1, "Measuring")
    model, work = models.load(parameters.model), Workup(exam)
    method = method_for(work) if parameters.method == "auto" else parameters.method
    verdict: Verdict | NotAssessable
    try:
        if method == "sectors":
            verdict = sectors.judge(model.regressions, sectors.sectors_of(work))
        else:
            from oct_studio_plugins.classify import maps  # Circles and radials need not wait for torch.

            verdict = maps.judge(model, work, parameters.backbone, parameters.device)
    except NotAssessable as lack:
        verdict = lack
    progress(0.8, "Applying the conventional criteria")
    criteria = criteria_of(exam, work)
    values = values_of(model, method, verdict, exam.details.age)
    values["criteria"] = {key: criterion.abnormal for key, criterion in criteria.items()}
    shown = {
        "criteria_rows": [[TITLES[key], criterion.abnormal, criterion.detail] for key, criterion in criteria.items()],
        "criteria_note": work.reference_note or f"Limits: {work.reference.source.name}.",
        "eye": exam.details.eye,
    }
    finding = Finding(values | shown, verdict.arrays if isinstance(verdict, Verdict) else {}, header.basis(exam))
    return Result(values=values, findings={TASK: finding}, message=headline(values))
