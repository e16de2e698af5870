"""What an exam's surveys show together: the fovea-disc axis and the rim."""

from dataclasses import dataclass
from functools import cached_property

from oct_studio.core.geometry import as_point
from oct_studio.measure.anatomy import landmarks
from oct_studio.measure.structure import rim
from oct_studio.measure.structure.rim import Rim
from oct_studio.measure.structure.survey import Survey

#: Radials that are turned further than this were not laid out from the axis.
_STEEPEST_AXIS_DEG = 25


@dataclass(frozen=True, eq=False)
class Anatomy:
    """`main` is the survey that goes round the disc."""

    surveys: list[Survey]
    main: Survey

    @cached_property
    def axis(self) -> tuple[float, str] | None:
        """The fovea's angle from the disc, negative below it, and whether it was `placed`, `found`, `scanned` along
        or `assumed`. None where the directions are unknown."""
        main, circle = self.main, next(iter(self.main.geometry.circles.values()), None)
        centre = circle.centre if circle else main.disc
        if centre is None or not (main.knows_superior and main.knows_temporal):
            return None
        for found in self.surveys:
            on_one_localizer = all(survey.scan and survey.geometry.placed for survey in (found, main))
            if (found is main or on_one_localizer) and found.fovea:
                return main.axis_deg(centre, found.fovea), "placed" if found.geometry.fovea else "found"
        if circle and main.geometry.placed and main.geometry.pattern == "radial":
            # Spectralis lays its first radial at right angles to the axis.
            start, end = map(as_point, main.geometry.line_ends[0])
            if 0.05 < abs(turn_deg := main.axis_deg(start, end) % 180 - 90) < _STEEPEST_AXIS_DEG:
                return turn_deg, "scanned"
        return landmarks.FOVEA_DEG, "assumed"

    @cached_property
    def rim(self) -> Rim | None:
        """Radials come first, since they cross the rim at right angles."""
        ordered = sorted(self.surveys, key=lambda found: found.geometry.pattern != "radial")
        return next(filter(None, map(rim.of_survey, ordered)), None)
