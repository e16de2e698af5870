"""What an exam's scans show together: the fovea-disc axis and the rim."""

from dataclasses import dataclass
from functools import cached_property

from oct_studio.core.geometry import as_point
from oct_studio.measure.anatomy import landmarks
from oct_studio.measure.structure import rim
from oct_studio.measure.structure.measured_scan import MeasuredScan
from oct_studio.measure.structure.rim import Rim

#: Radials that are turned further than this were not laid out from the axis.
_STEEPEST_AXIS_DEG = 25


@dataclass(frozen=True, eq=False)
class Anatomy:
    """`main` is the scan that goes round the disc."""

    measured_scans: list[MeasuredScan]
    main: MeasuredScan

    @cached_property
    def axis(self) -> tuple[float, str] | None:
        """The fovea's angle from the disc, negative below it, and whether it was `placed`, `found`, `scanned` along
        or `assumed`. None where the directions are unknown."""
        main, circle = self.main, next(iter(self.main.geometry.circles.values()), None)
        centre = circle.centre if circle else main.disc
        if centre is None or not (main.knows_superior and main.knows_temporal):
            return None
        for measured in self.measured_scans:
            on_one_localizer = measured.exam_index == main.exam_index and all(
                one.scan and one.geometry.placed for one in (measured, main)
            )
            if (measured is main or on_one_localizer) and measured.fovea:
                return main.axis_deg(centre, measured.fovea), "placed" if measured.geometry.fovea else "found"
        if circle and main.geometry.placed and main.geometry.pattern == "radial":
            # Spectralis lays its first radial at right angles to the axis.
            start, end = map(as_point, main.geometry.line_ends[0])
            if 0.05 < abs(turn_deg := main.axis_deg(start, end) % 180 - 90) < _STEEPEST_AXIS_DEG:
                return turn_deg, "scanned"
        return landmarks.FOVEA_DEG, "assumed"

    @cached_property
    def rim(self) -> Rim | None:
        """Radials come first, since they cross the rim at right angles."""
        ordered = sorted(self.measured_scans, key=lambda measured: measured.geometry.pattern != "radial")
        return next(filter(None, map(rim.of_scan, ordered)), None)
