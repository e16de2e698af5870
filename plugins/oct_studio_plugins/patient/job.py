"""From one eye's scans, fields and record to its overview."""

from functools import partial

from oct_studio.core.progress import Progress, quiet
from oct_studio.measure.progression import wording
from oct_studio.measure.progression.scan_summary import MEASURE_NAMES
from oct_studio.measure.progression.verdict import HEADLINES
from oct_studio.pipeline.series import Assessment, assess, read_history
from oct_studio.pipeline.study import EyeSeries
from oct_studio.plugin.contract import Result
from oct_studio_plugins.patient.figure.words import headline_of
from oct_studio_plugins.patient.parameters import Parameters
from oct_studio_plugins.patient.result import SCALES, EyeOverview
from oct_studio_plugins.patient.timeline import timeline

_WORSE = ("progressing", "possible")


def run(series: EyeSeries, parameters: Parameters, progress: Progress) -> Result:
    series.check_readable()
    overview = overview_of(series, parameters, progress)
    overview.history.check_has_data()
    return Result(
        record=overview,
        values=overview.record,
        message=overview.headline,
        headline=headline_of(overview),
        text=_as_text(overview, series),
        draw_pdf=partial(_draw_pdf, overview, series.fellow, parameters),
    )


def _draw_pdf(overview: EyeOverview, fellow: EyeSeries | None, parameters: Parameters) -> bytes:
    from oct_studio_plugins.patient.figure.sheets import pdf_of_eyes

    return pdf_of_eyes([overview, run(fellow, parameters, quiet).record] if fellow else [overview], parameters)


def overview_of(series: EyeSeries, parameters: Parameters, progress: Progress) -> EyeOverview:
    """Inputs that cannot be used are left out, and named in its `cautions`."""
    history = read_history(series, parameters, progress=progress)
    assessment = assess(history, parameters.change_model)
    verdict, structure, function = assessment.verdict, assessment.structure, assessment.function
    structure_why = assessment.doubt or wording.structure_text(structure, verdict.structure)
    function_why = assessment.doubt or wording.function_text(function, verdict.function)
    places, reasons = [], []
    if verdict.structure.level in _WORSE:
        places.append(f"{wording.place_text(structure)} {MEASURE_NAMES[structure.leading.measure]}")
        reasons.append(structure_why)
    if verdict.function.level in _WORSE:
        places.append(f"{wording.field_place_text(function)} field")
        reasons.append(function_why)
    if verdict.whole.level == "progressing" and "progressing" not in (verdict.structure.level, verdict.function.level):
        reasons = ["Neither the scans nor the fields would show it alone, but together they do."]
    visits, lines = timeline(history, assessment)
    return EyeOverview(
        history,
        verdict.whole.level,
        verdict.structure.level,
        verdict.function.level,
        verdict.whole.p_value,
        " ".join(dict.fromkeys(reasons or [structure_why, function_why])),
        structure_why,
        function_why,
        " and ".join(places),
        _agreement(assessment),
        lines,
        visits,
        function.series.projection,
        assessment.cautions,
        assessment.doubt,
    )


def _agreement(assessment: Assessment) -> str:
    """The upper retina serves the lower field."""
    levels = assessment.verdict.structure.level, assessment.verdict.function.level
    if "cannot-tell" in levels:
        return ""
    is_thinner, is_worse = (level in _WORSE for level in levels)
    if is_thinner != is_worse:
        return "Only the scans show loss." if is_thinner else "Only the fields show loss."
    if not is_thinner:
        return "Scans and fields agree."
    retina, field = wording.place_text(assessment.structure), wording.field_place_text(assessment.function)
    if field in ("superior", "inferior") and retina[:3] == field[:3]:
        return "Scans and fields both show loss, but in places that do not correspond."
    return "Scans and fields agree."


def _as_text(overview: EyeOverview, series: EyeSeries) -> str:
    whose = " ".join(filter(None, (overview.patient or series.first.name, overview.eye)))
    lines = [
        f"{whose}: {overview.headline}",
        f"Structure: {HEADLINES[overview.structure].lower()}. {overview.structure_why}",
        f"Function: {HEADLINES[overview.function].lower()}. {overview.function_why}",
        overview.agreement,
    ]
    rates = ((scale, overview.rate(quantity)) for quantity, scale in SCALES.items())
    lines += [f"{scale.title}: {wording.rate_text(trend, scale.unit)}" for scale, trend in rates if trend]
    lines += [*overview.cautions, *(f"Boundaries by {name}." for name in overview.labellers)]
    return "\n  ".join(filter(None, lines))
