"""What a report says in words."""

from dataclasses import dataclass, replace

import numpy as np

from oct_studio.core import header
from oct_studio.core.exam import Details, Exam
from oct_studio.measure import perimetry
from oct_studio.measure.agreement import Agreement
from oct_studio.measure.settings import Settings
from oct_studio.measure.structure.sectors import percent
from oct_studio.measure.workup import Workup

EYES = {"OD": "OD · right eye", "OS": "OS · left eye", None: "Eye unknown"}
_AXES = {"found": "found", "placed": "placed by hand", "scanned": "as scanned", "assumed": "assumed"}
LAYERS = {"rnfl": "RNFL", "mrw": "rim", "gcc": "GCL+IPL", "retina": "retina"}


@dataclass(frozen=True, eq=False)
class Eye:
    """All that is drawn of one exam, taken at one moment. `findings` are other plugins', by title."""

    found: Workup
    localizer: np.ndarray | None
    labels: str
    findings: dict[str, str]

    @classmethod
    def of(cls, exam: Exam, label_set: str | None, choices: Settings) -> "Eye":
        found = Workup(exam, replace(choices, label_set=label_set or ""))
        scan = found.main.scan
        if scan is None:
            return cls(found, None, "An imported thickness map.", _findings(exam))
        name = label_set or scan.default_set or ""
        labels = scan.label_sets[name]
        state = "Reviewed." if labels.reviewed.all() else "Not reviewed."
        said = " ".join(filter(None, [f"{(labels.author or name).rstrip('.')}.", labels.note, state]))
        return cls(found, exam.localizer, said, _findings(exam) if name == scan.default_set else {})


def _findings(exam: Exam) -> dict[str, str]:
    """Only those that no later change has outdated."""
    fresh = {name: finding.values for name, finding in header.fresh_findings(exam).items()}
    said = {}
    if (verdict := fresh.get("classify", {})).get("probability") is not None:
        chance = "over 99%" if verdict["probability"] >= 0.995 else percent(max(verdict["probability"], 1e-9))
        said["Classifier"] = f"Probability of glaucoma {chance}, by {verdict.get('model')}. {verdict.get('note') or ''}"
    if (predicted := fresh.get("field", {})).get("md_db") is not None:
        low, high = (number(db, 1) for db in predicted["md_interval_db"])
        said["Predicted"] = (
            f"Field MD {number(predicted['md_db'], 1)} dB (90% interval {low} to {high}), predicted from this OCT "
            f"by {predicted['model']} and not measured. {predicted['model_note']}"
        )
    if ratio := fresh.get("fill", {}).get("artifact_ratio"):
        said["Artifacts"] = f"Found in {percent(ratio)} of the map. This report shows the map as measured, unfilled."
    return said


def number(value: float | None, digits: int = 0, sign: str = "") -> str:
    return "–" if value is None else f"{value:{sign}z.{digits}f}".replace("-", "−")


def exam_line(details: Details) -> str:
    age = "age unknown" if details.age is None else f"age {int(details.age)}"
    return " · ".join([age, details.date or "date unknown", details.device or "device unknown"])


def quality(found: Workup) -> str:
    main = found.main
    parts = [] if found.gradable else ["Not gradable."]
    if main.scan:
        parts.append(f"A-scans: {percent(main.gradable.mean())} gradable, {percent(main.corrected.mean())} corrected.")
    if found.rnfl:
        whole = found.rnfl.mean.readings["G"]
        parts.append(f"Circle: {percent(1 - whole.missing)} measured, {percent(whole.corrected)} corrected by hand.")
    return " ".join(filter(None, [*parts, found.note])) or "The map does not go round the disc."


def layout(found: Workup) -> str:
    """Where the measures were laid out from."""
    parts = []
    if found.rnfl and found.rnfl.level.bscan is None:
        parts.append(f"Disc centre {'placed by hand' if found.main.geometry.disc_centre else 'found'}.")
    if found.axis:
        turned = {"auto": "the six sectors follow it", "fovea": "all sectors follow it", "horizontal": "not used"}
        parts.append(
            f"Fovea-disc axis {number(found.axis[0], 1)}° ({_AXES[found.axis[1]]}); {turned[found.settings.axis]}."
        )
    if found.magnification:
        parts.append(f"Scale × {found.magnification:.3f} for an axial length of {found.details.axial_length_mm:g} mm.")
    elif found.details.axial_length_mm:
        parts.append("The scale is the file's own, not corrected for axial length.")
    return " ".join(parts)


def references(found: Workup) -> str:
    """Each source of limits, with what it judges."""
    uses: dict[str, list[str]] = {}
    judged = {f"{LAYERS[name.split('_')[0]]} {name.split('_')[-1]}": t.limits for name, t in found.tables.items()}
    if found.macula:
        layer, grid = found.macula.shown_etdrs
        judged[f"{LAYERS[layer]} ETDRS"] = grid.limits
    judged["RNFL profile"] = found.rnfl.limits if found.rnfl else None
    judged |= {f"{LAYERS[layer]} map": m.limits for layer in ("rnfl", "gcc") if (m := found.layer_map(layer))}
    for name, own in judged.items():
        if own:
            uses.setdefault(found.cite(own.source), []).append(name)
    return " ".join(f"{source}: {_listed(names)}." for source, names in uses.items())


def limits(found: Workup) -> str:
    return " ".join(filter(None, [references(found), found.reference_note])) or "None apply to what was measured."


def _listed(names: list[str]) -> str:
    """`RNFL global, hours; rim global`."""
    parts: dict[str, list[str]] = {}
    for name in names:
        parts.setdefault(name.split()[0], []).append(name.split()[1])
    return "; ".join(f"{layer} {', '.join(kinds)}" for layer, kinds in parts.items())


def field(agreement: Agreement) -> str:
    analysis = agreement.analysis
    parts = [analysis.field.date, f"MD {number(analysis.md_db, 1)} dB", f"PSD {number(analysis.psd_db, 1)} dB"]
    parts += [analysis.hemifield and f"hemifields {analysis.hemifield}"]
    parts += ["unreliable" if perimetry.is_reliable(analysis.field) is False else None]
    return ", ".join(filter(None, parts))
