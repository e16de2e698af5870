"""The RNFL's circle and map: the numbers that need no reference."""

from functools import cached_property

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan
from oct_studio.measure.structure import profile as profiles
from oct_studio.measure.structure import survey
from oct_studio.measure.structure.profile import NoProfile, Profile
from oct_studio.measure.structure.survey import Survey
from oct_studio.measure.structure.thickness import as_fundus

#: Without a circle to judge by, a scan is gradable if this share of its A-scans is.
MIN_GRADABLE = 0.5


def scan_to_measure(exam: Exam) -> Scan:
    """The first scan with a circle, else the first."""
    return next((scan for scan in exam.scans if scan.geometry.circles), exam.scans[0])


class Measurements:
    """Of an exam as it is now: later edits do not change it. Each value is worked out when it is first read.

    `surveys` has one for each labelled scan and each map. The circle is taken from `main`: it is `bscan`, if that
    is a circle scan.
    """

    def __init__(
        self,
        exam: Exam,
        label_set: str | None = None,
        circle_mm: float = profiles.DIAMETER_MM,
        magnify: bool = True,
        bscan: int | None = None,
    ) -> None:
        self.details, self.circle_mm = exam.details, circle_mm
        self.magnification = survey.magnification_of(exam) if magnify else None
        self.label_set = self.labelled_by = None
        self.surveys: list[Survey] = []
        eye, scale = exam.details.eye, self.magnification or 1.0
        if exam.scans:
            first = scan_to_measure(exam)
            name = self.label_set = label_set or first.default_set
            if name not in first.label_sets:
                raise UserError(f"It has no label set named {name!r}. It has: {', '.join(first.label_sets) or 'none'}.")
            self.labelled_by = first.label_sets[name].author or None
            for scan in sorted(exam.scans, key=lambda scan: scan is not first):
                if labels := scan.label_sets.get(label_set or scan.default_set or ""):
                    self.surveys.append(survey.of_scan(scan, labels, eye, scale))
        self.surveys += survey.of_maps(exam.maps, eye, scale)
        round_disc = (s for s in self.surveys if "rnfl" in s.thickness_um and (s.geometry.circles or s.disc))
        self.main = next(round_disc, self.surveys[0])
        self._bscan = bscan

    @cached_property
    def _circle(self) -> Profile | str:
        try:
            return profiles.of_survey(self.main, "rnfl", self.circle_mm, self._bscan)
        except NoProfile as lack:
            return str(lack)

    @property
    def profile(self) -> Profile | None:
        return None if isinstance(self._circle, str) else self._circle

    @cached_property
    def circles(self) -> list[Profile]:
        """A profile for each circle scan."""
        bscans = self.main.geometry.circles if self.profile else ()
        return [profiles.on_circle_scan(self.main, "rnfl", bscan) for bscan in bscans]

    @property
    def gradable(self) -> bool:
        return self.rnfl_global_um is not None if self.profile else float(self.main.gradable.mean()) >= MIN_GRADABLE

    @cached_property
    def rnfl_global_um(self) -> float | None:
        return self.profile.global_um if self.profile else None

    @property
    def rnfl_quadrants_um(self) -> dict[str, float | None]:
        return self.profile.quadrants_um if self.profile else dict.fromkeys(profiles.QUADRANTS_DEG)

    @property
    def rnfl_clock_hours_um(self) -> dict[int, float | None]:
        return self.profile.clock_hours_um if self.profile else dict.fromkeys(range(1, 13))

    @property
    def rnfl_map_um(self) -> np.ndarray | None:
        """An imported map with its own codes, a raster's seen as the fundus is, or else `(bscan, ascan)`."""
        found = self.main
        if "rnfl" not in found.thickness_um:
            return None
        return as_fundus(found.thickness_um["rnfl"], found.geometry) if found.scan else found.maps[0].values

    @property
    def note(self) -> str | None:
        """Why a number is missing."""
        profile = self._circle
        if isinstance(profile, str):
            return profile if self.gradable or not self.main.scan else "Most of its A-scans cannot be graded."
        if self.rnfl_global_um is None:
            return f"{1 - profile.measured_share:.0%} of the circle is ungradable, unlabelled or outside the scan."
        if profile.knows_superior:
            return None if profile.knows_temporal else "The eye is unknown."
        if profile.knows_temporal:
            return "Which way is superior is unknown."
        return "The eye or the scan's direction is unknown."


def measure_exam(exam: Exam, label_set: str | None = None) -> Measurements:
    return Measurements(exam, label_set)
