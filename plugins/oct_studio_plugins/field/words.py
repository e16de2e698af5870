"""Results in words, for the window, the printout and the terminal alike."""

from typing import Any

from oct_studio.core.exam import Details
from oct_studio.core.field import VisualField
from oct_studio.measure.perimetry import RELIABLE_UP_TO, Analysis, is_reliable
from oct_studio.measure.perimetry.field_normals import NORMAL, normals
from oct_studio_plugins.field.parameters import METHODS

_CRITERIA = {"md": "MD", "psd": "PSD", "ght": "hemifield test", "cluster": "cluster"}


def whose(about: Details) -> str:
    """The line that heads a printout."""
    age = None if about.age is None else f"age {int(about.age)}"
    eye = {"OD": "right eye", "OS": "left eye"}.get(about.eye or "")
    parts = (
        "Visual field",
        about.patient,
        eye,
        age,
        about.date,
        "SIMULATED EYE" * about.simulated,
        "For research use only",
    )
    return "  ·  ".join(filter(None, parts))


def title_of(field: VisualField) -> str:
    when = field.date or ("" if field.day is None else f"day {field.day:g}")
    return ", ".join(filter(None, (field.pattern, field.eye, when, "unreliable" * (is_reliable(field) is False))))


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
    beyond = ", extrapolated to this age" * (field.age is not None and not youngest <= field.age <= oldest)
    return f"Limits: public healthy eyes aged {youngest:.0f} to {oldest:.0f}{beyond}, not the perimeter's."


def predicted_md(values: dict[str, Any]) -> str:
    low, high = values["md_interval_db"]
    return f"MD {values['md_db']:z.1f} dB (90% interval {low:z.1f} to {high:z.1f})"


def predicted_by(values: dict[str, Any]) -> str:
    assumed = " around an ASSUMED disc" * values["disc_assumed"]
    return f"From {METHODS[values['method']]}{assumed}, by {values['model']}. {values['model_note']}"


def forecast_lines(values: dict[str, Any]) -> list[str]:
    if not (forecast := values.get("forecast")):
        return []
    lines = [f"Forecast by {forecast['model']}. {forecast['model_note']}"]
    for found in forecast["criteria"].values():
        low, high = found["auc_interval"]
        chance = f"{found['title']}: {found['probability']:.0%}, against {found['share']:.0%} of all eyes"
        doubt = "" if found["beats_chance"] else ", no better than chance"
        lines.append(f"{chance}. AUC {found['auc']:.2f} ({low:.2f} to {high:.2f}){doubt}.")
    return lines
