"""What a report says in words."""

from oct_studio.core.exam import Details
from oct_studio.measure import agreement, perimetry
from oct_studio.measure.structure.sectors import percent
from oct_studio.measure.workup import Workup
from oct_studio.plugin.findings import current_findings
from oct_studio.plugin.registry import plugins

EYES = {"OD": "OD · right eye", "OS": "OS · left eye", None: "Eye unknown"}
_AXES = {"found": "found", "placed": "placed by hand", "scanned": "as scanned", "assumed": "assumed"}
LAYERS = {"rnfl": "RNFL", "mrw": "rim", "gcc": "GCL+IPL", "retina": "retina"}


def labels(workup: Workup) -> str:
    """Who drew what was measured."""
    if (scan := workup.main.scan) is None:
        return "An imported thickness map."
    name = workup.settings.label_set or scan.default_set or ""
    drawn = scan.label_sets[name]
    state = "Reviewed." if drawn.reviewed.all() else "Not reviewed."
    return " ".join(filter(None, [f"{(drawn.author or name).rstrip('.')}.", drawn.note, state]))


def findings(workup: Workup) -> dict[str, str]:
    """The summary of each finding that nothing has outdated, by its plugin's title."""
    titles = {plugin.id: plugin.title for plugin in plugins().values()}
    current = current_findings(workup.exam, workup.settings)
    return {titles.get(name, name): finding.summary for name, finding in current.items() if finding.summary}


def number(value: float | None, digits: int = 0, sign: str = "") -> str:
    return "–" if value is None else f"{value:{sign}z.{digits}f}".replace("-", "−")


def exam_line(details: Details) -> str:
    age = "age unknown" if details.age is None else f"age {int(details.age)}"
    return " · ".join([age, details.date or "date unknown", details.device or "device unknown"])


def quality_score(workup: Workup) -> str:
    """Ours with its reasons, the device's own, and what became of artifacts."""
    score, details, parts = workup.quality, workup.details, []
    if score:
        parts += [f"Quality {score.score} of 100, {score.grade}", *score.reasons]
    if details.device_quality is not None:
        parts.append(f"The device's {details.device_quality_scale or 'score'}: {details.device_quality:g}")
    if workup.artifact_ratio:
        parts.append("Artifacts and gaps are left blank, and count in no number")
    return " ".join(f"{part.rstrip('.')}." for part in parts)


def quality(workup: Workup) -> str:
    main = workup.main
    parts = ["" if workup.gradable else "Not gradable.", quality_score(workup).removeprefix("Quality ")]
    if main.scan:
        parts.append(f"A-scans: {percent(main.gradable.mean())} gradable, {percent(main.corrected.mean())} corrected.")
    if workup.rnfl:
        whole = workup.rnfl.mean.readings["G"]
        parts.append(f"Circle: {percent(1 - whole.missing)} measured, {percent(whole.corrected)} corrected by hand.")
    return " ".join(filter(None, [*parts, workup.note])) or "The map does not go round the disc."


def layout(workup: Workup) -> str:
    """Where the measures were laid out from."""
    parts = []
    if workup.rnfl and workup.rnfl.level.bscan is None:
        parts.append(f"Disc centre {'placed by hand' if workup.main.geometry.disc_centre else 'found'}.")
    if workup.axis:
        turned = {"auto": "the six sectors follow it", "fovea": "all sectors follow it", "horizontal": "not used"}
        parts.append(
            f"Fovea-disc axis {number(workup.axis[0], 1)}° ({_AXES[workup.axis[1]]}); {turned[workup.settings.axis]}."
        )
    if workup.magnification:
        parts.append(
            f"Scale × {workup.magnification:.3f} for an axial length of {workup.details.axial_length_mm:g} mm."
        )
    elif workup.details.axial_length_mm:
        parts.append("The scale is the file's own, not corrected for axial length.")
    return " ".join(parts)


def references(workup: Workup) -> str:
    """Each source of limits, with what it judges."""
    uses: dict[str, list[str]] = {}
    judged = {f"{LAYERS[name.split('_')[0]]} {name.split('_')[-1]}": t.limits for name, t in workup.tables.items()}
    if workup.macula:
        layer, grid = workup.macula.shown_etdrs
        judged[f"{LAYERS[layer]} ETDRS"] = grid.limits
    judged["RNFL profile"] = workup.rnfl.limits if workup.rnfl else None
    layer_maps = filter(None, map(workup.layer_map, ("rnfl", "gcc")))
    judged |= {f"{LAYERS[m.layer]} map": m.limits for m in layer_maps if m.measured.is_raster}
    for name, own in judged.items():
        if own:
            uses.setdefault(workup.cite(own.source), []).append(name)
    return " ".join(f"{source}: {_listed(names)}." for source, names in uses.items())


def limits(workup: Workup) -> str:
    return " ".join(filter(None, [references(workup), workup.reference_note])) or "None apply to what was measured."


def _listed(names: list[str]) -> str:
    """`RNFL global, hours; rim global`."""
    parts: dict[str, list[str]] = {}
    for name in names:
        parts.setdefault(name.split()[0], []).append(name.split()[1])
    return "; ".join(f"{layer} {', '.join(kinds)}" for layer, kinds in parts.items())


def field_tests(workup: Workup) -> dict[str, str]:
    """Each field's indices and reliability, by its pattern."""
    return {pattern: _field_test(agreed.analysis) for pattern, agreed in agreement.of_fields(workup).items()}


def _field_test(analysis: perimetry.Analysis) -> str:
    test = analysis.field
    parts = [test.date, f"MD {number(analysis.md_db, 1)} dB", f"PSD {number(analysis.psd_db, 1)} dB"]
    parts.append(analysis.hemifield and f"hemifields {analysis.hemifield}")
    printed = f", which gave MD {test.printed['md_db']} dB".replace("-", "−") if "md_db" in test.printed else ""
    rates = {name.replace("_", " "): getattr(test, name) for name in perimetry.RELIABLE_UP_TO}
    errors = ", ".join(f"{name} {rate:.0%}" for name, rate in rates.items() if rate is not None)
    verdict = {True: "Reliable", False: "UNRELIABLE", None: "Reliability unknown"}[perimetry.is_reliable(test)]
    return (
        f"{', '.join(filter(None, parts))}. These are worked out by OCT Studio, and are not the perimeter's{printed}. "
        f"{verdict}{f': {errors}' if errors else ''}."
    )
