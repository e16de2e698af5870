"""An exam's standard numbers."""

from dataclasses import dataclass

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.labels import LabelSet
from oct_studio.core.tissues import Tissue
from oct_studio.measure import profile as profiles
from oct_studio.measure.profile import NoProfile, Profile
from oct_studio.measure.thickness import as_fundus, thickness

#: Without a circle to judge by, a scan is gradable if this share of its A-scans is.
MIN_GRADABLE = 0.5


@dataclass(frozen=True)
class Measurements:
    """`note` says why a number is missing. `circles` has a profile for each circle scan."""

    gradable: bool
    profile: Profile | None
    circles: list[Profile]
    rnfl_map_um: np.ndarray | None
    note: str | None
    label_set: str | None = None
    labelled_by: str | None = None

    @property
    def rnfl_global_um(self) -> float | None:
        return self.profile.global_um if self.profile else None

    @property
    def rnfl_quadrants_um(self) -> dict[str, float | None]:
        return self.profile.quadrants_um if self.profile else dict.fromkeys(profiles.QUADRANTS_DEG)

    @property
    def rnfl_clock_hours_um(self) -> dict[int, float | None]:
        return self.profile.clock_hours_um if self.profile else dict.fromkeys(range(1, 13))


def scan_to_measure(exam: Exam) -> Scan:
    """The first scan with a circle, else the first."""
    return next((scan for scan in exam.scans if scan.geometry.circles), exam.scans[0])


def measure_exam(exam: Exam, label_set: str | None = None) -> Measurements:
    if not exam.scans:
        return measure_map(exam)
    scan = scan_to_measure(exam)
    name = label_set or scan.default_set
    if name not in scan.label_sets:
        raise UserError(f"It has no label set named {name!r}. It has: {', '.join(scan.label_sets) or 'none'}.")
    return measure_scan(scan, name, exam.details.eye)


def measure_map(exam: Exam) -> Measurements:
    chosen = next((m for m in exam.maps if m.layer == "rnfl"), exam.maps[0])
    values = chosen.values if chosen.layer == "rnfl" else None
    try:
        profile = profiles.of_map(chosen, exam.details.eye)
    except NoProfile as lack:
        return Measurements(bool(np.isfinite(chosen.measured_um).mean() >= MIN_GRADABLE), None, [], values, str(lack))
    return Measurements(profile.global_um is not None, profile, [], values, _note(profile))


def measure_scan(scan: Scan, label_set: str, eye: str | None, circle: int | None = None) -> Measurements:
    labels: LabelSet = scan.label_sets[label_set]
    geometry = scan.geometry
    values = as_fundus(thickness(scan, labels, Tissue.RNFL), geometry) if geometry.axial_um else None
    about = label_set, labels.author or None
    try:
        profile = profiles.of_scan(scan, labels, eye, circle)
    except NoProfile as lack:
        gradable = bool(labels.gradable.mean() >= MIN_GRADABLE)
        note = str(lack) if gradable else "Most of its A-scans cannot be graded."
        return Measurements(gradable, None, [], values, note, *about)
    circles = [profiles.of_scan(scan, labels, eye, bscan) for bscan in geometry.circles]
    return Measurements(profile.global_um is not None, profile, circles, values, _note(profile), *about)


def _note(profile: Profile) -> str | None:
    if profile.global_um is None:
        return f"{1 - profile.measured_share:.0%} of the circle is ungradable, unlabelled or outside the scan."
    if not profile.knows_superior:
        return (
            "Which way is superior is unknown."
            if profile.knows_temporal
            else "The eye or the scan's direction is unknown."
        )
    return None if profile.knows_temporal else "The eye is unknown."
