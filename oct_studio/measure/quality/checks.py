"""Take an exam's scans and maps through the artifact mask, the plausibility check and the quality score."""

import math
from collections.abc import Sequence
from dataclasses import replace

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Layer
from oct_studio.measure.artifacts.marks import marks_on
from oct_studio.measure.quality import plausibility
from oct_studio.measure.quality.scan_quality import assess
from oct_studio.measure.structure import measured_scan
from oct_studio.measure.structure.measured_scan import MASKED_LAYERS, MeasuredScan


def checked_scans(exam: Exam, label_set: str, magnification: float) -> list[MeasuredScan]:
    """One for each labelled scan, circles first, and then each map. What fails a check is `withheld`.

    Raises:
        UserError: If the first scan lacks the label set.
    """
    eye, unchecked = exam.details.eye, list[MeasuredScan]()
    for scan in sorted(exam.scans, key=lambda scan: not scan.geometry.circles):
        name = label_set or scan.default_set or ""
        if name in scan.label_sets:
            unchecked.append(measured_scan.of_scan(scan, scan.label_sets[name], eye, magnification))
        elif not unchecked:
            raise UserError(
                f"It has no label set named {name or None!r}. It has: {', '.join(scan.label_sets) or 'none'}."
            )
    odd = [one for one in exam.maps if plausibility.values_problem(one)]  # None may take another layer down with it.
    for group in ([one for one in exam.maps if one not in odd], *([one] for one in odd)):
        unchecked += measured_scan.of_maps(group, eye, magnification)
    painted = painted_map(unchecked)
    scans = [_checked(one, exam, painted[1] if painted and painted[0] is one else None) for one in unchecked]
    if problem := next(filter(None, map(plausibility.eye_problem, scans)), None):
        return [one if one.problem else one.withheld(problem) for one in scans]
    return scans


def painted_map(scans: Sequence[MeasuredScan]) -> tuple[MeasuredScan, Layer] | None:
    """The one map of an exam that a user can paint and fill: the RNFL's, round the disc if there is a choice."""
    for layer in MASKED_LAYERS:
        if rasters := [one for one in scans if one.is_raster and layer in one.unmasked_um]:
            return max(rasters, key=lambda one: (bool(one.maps), bool(one.scan and one.disc))), layer
    return None


def _checked(measured: MeasuredScan, exam: Exam, painted_layer: Layer | None) -> MeasuredScan:
    if problem := plausibility.scale_problem(measured):
        return measured.withheld(problem)
    marks = marks_on(exam, measured.scan) if painted_layer else None
    if marks is not None and marks.shape != measured.grid.shape:
        return measured.withheld("The painted artifacts do not have the shape of the map. Clear them, and paint again.")
    masked = measured.masked({painted_layer: marks} if painted_layer and marks is not None else {})
    if problem := plausibility.anatomy_problem(masked):
        return masked.withheld(problem)
    quality = assess(masked)
    scored = replace(masked, quality=quality)
    vars(scored)["fovea"] = masked.fovea  # It is slow to find again.
    if quality.grade != "poor":
        return scored
    axial_um, is_read = masked.geometry.axial_um, masked.geometry.origins.get("axial_um") == "read"
    is_odd_scale = axial_um and not is_read and abs(math.log(axial_um / 3.5)) > math.log(2.5)
    hint = f" Check the axial spacing: {axial_um:.3g} µm is unusual." if is_odd_scale else ""
    return scored.withheld(f"The quality is too poor to measure ({quality.score} of 100). {quality.reasons[0]}.{hint}")
