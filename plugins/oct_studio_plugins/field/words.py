"""Results in words, for the window, the printout and the terminal alike."""

from oct_studio.core.field import VisualField
from oct_studio.measure.perimetry import RELIABLE_UP_TO, Analysis, is_reliable
from oct_studio.measure.perimetry.field_normals import NORMAL, normals
from oct_studio.measure.perimetry.series import FieldSeries
from oct_studio.measure.statistics.trends import MIN_VISITS
from oct_studio_plugins.field.parameters import METHODS
from oct_studio_plugins.field.progression import Progression, when
from oct_studio_plugins.field.result import Forecast, PredictedField

_CRITERIA = {"md": "MD", "psd": "PSD", "ght": "hemifield test", "cluster": "cluster"}


def title_of(field: VisualField) -> str:
    doubt = "unreliable" if is_reliable(field) is False else None
    return ", ".join(filter(None, (field.pattern, field.eye, when(field), doubt)))


def reliability(field: VisualField) -> str:
    rates = zip(("FL", "FP", "FN"), (getattr(field, name) for name in RELIABLE_UP_TO), strict=True)
    known = ", ".join(f"{name} {rate:.0%}" for name, rate in rates if rate is not None)
    verdict = {True: "reliable", False: "UNRELIABLE", None: "unknown"}[is_reliable(field)]
    return f"{verdict} ({known})" if known else verdict


def indices(analysis: Analysis) -> dict[str, str]:
    """Ours, each with the perimeter's own where the file gave it."""

    def level(percent: float) -> str:
        return "" if percent == NORMAL else f", p < {percent:g}%"

    def printed(name: str) -> str:
        return f" (perimeter: {value})" if (value := analysis.field.printed.get(name)) is not None else ""

    lines = {
        "MD": f"{analysis.md_db:.2f} dB{level(analysis.md_p)}{printed('md_db')}",
        "PSD": f"{analysis.psd_db:.2f} dB{level(analysis.psd_p)}{printed('psd_db')}",
    }
    if analysis.hemifield:
        differs = analysis.field.printed.get("hemifield") != analysis.hemifield
        lines |= {"VFI": f"{analysis.vfi:.0f}%{printed('vfi')}", "Hemifield": analysis.hemifield}
        if differs and printed("hemifield"):
            lines[""] = printed("hemifield").strip()
    met = [title for name, title in _CRITERIA.items() if analysis.criteria.get(name)]
    return {**lines, "Abnormal by": ", ".join(met) or "no criterion", "Reliability": reliability(analysis.field)}


def reference_note(field: VisualField) -> str:
    youngest, oldest = normals(field.pattern).ages
    beyond = "" if field.age is None or youngest <= field.age <= oldest else ", extrapolated to this age"
    return f"Limits: public healthy eyes aged {youngest:.0f} to {oldest:.0f}{beyond}, not the perimeter's."


def predicted_md(record: PredictedField) -> str:
    low, high = record.md_interval_db or (0, 0)
    doubt = ", or far worse" if record.at_floor else ""
    return f"MD {record.md_db:z.1f} dB{doubt} (90% interval {low:z.1f} to {high:z.1f})"


def _caveats(record: PredictedField) -> list[str]:
    floor = "The RNFL is at its floor, so the scan cannot tell how much worse the field is."
    share = record.measured_share or 1
    caveats = {
        floor: record.at_floor,
        f"{1 - share:.0%} of the RNFL round the disc is missing or an artifact.": share < 0.85,
        "No disc was found, so its usual place is ASSUMED.": record.disc_assumed,
    }
    return [text for text, applies in caveats.items() if applies]


def prediction(record: PredictedField) -> str:
    """One line for the panel and the report."""
    if record.note:
        return f"No field can be predicted. {record.note}"
    line = f"Field {predicted_md(record)}, predicted from this OCT by {record.model} and not measured."
    return " ".join([line, *_caveats(record), str(record.model_note)])


def predicted_by(record: PredictedField) -> str:
    source = METHODS[str(record.method)] + (" and the macula's GCL+IPL" if record.macula_used else "")
    return " ".join([*_caveats(record), f"From {source}, by {record.model}. {record.model_note}", *record.assumptions])


def forecast_lines(forecast: Forecast | None) -> list[str]:
    if forecast is None:
        return []
    lines = [f"Forecast by {forecast.model}. {forecast.model_note}"]
    for risk in forecast.criteria.values():
        low, high = risk.auc_interval
        chance = f"{risk.title}: {risk.probability:.0%}, against {risk.share:.0%} of all eyes"
        doubt = "" if risk.beats_chance else ", no better than chance"
        lines.append(f"{chance}. AUC {risk.auc:.2f} ({low:.2f} to {high:.2f}){doubt}.")
    return lines


def series_summary(progression: Progression) -> str:
    """What stands under the verdict."""
    series, p_value = progression.series, progression.call.p_value
    lines = [f"{len(series.tests)} fields over {series.years.max(initial=0):.1f} years, attached to this exam."]
    if p_value is None:
        return f"{lines[0]} A trend needs {MIN_VISITS} reliable 24-2 fields."
    chance = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    lines.append(f"Test for loss at any of the points: {chance}.")
    if progression.call.level == "progressing" and (falling := int(progression.falling_points.sum())):
        lines.append(f"Points that fall 1 dB a year or more: {falling}.")
    if ahead := series.projection:
        then = f"in {ahead.years_ahead:.0f} years" + ("" if ahead.age is None else f", at age {ahead.age:.0f}")
        low, high = ahead.md_interval_db
        lines.append(
            f"\nAt this rate, {then}: MD {ahead.md_db:z.1f} dB ({low:z.1f} to {high:z.1f}), VFI {ahead.vfi:.0f}%."
        )
    return " ".join(lines)


def left_out(series: FieldSeries) -> str:
    """The tests that do not count, by reason."""
    by_reason: dict[str, list[str]] = {}
    for field, reason in series.left_out.items():
        by_reason.setdefault(reason, []).append(when(field))
    lists = {why: ", ".join(tests) if len(tests) < 5 else f"{len(tests)} tests" for why, tests in by_reason.items()}
    return " ".join(f"Not counted: {tests}. {reason}" for reason, tests in lists.items())
