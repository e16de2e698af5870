"""The numbers that the report prints, over time: a line for each measure, device and baseline."""

from dataclasses import dataclass

import numpy as np

from oct_studio.core.patient import EyeRecord
from oct_studio.measure.progression import selection
from oct_studio.measure.progression import series as reasons
from oct_studio.measure.progression.scan_summary import Measure, ScanSummary
from oct_studio.measure.progression.series import years_between
from oct_studio.measure.progression.stable_eye import StableEye
from oct_studio.measure.progression.structure import Structure
from oct_studio.measure.statistics.trends import Trend

_MEASURES: dict[str, tuple[Measure, ...]] = {"rnfl": ("rnfl", "mrw"), "gcc": ("gcc",)}
_OTHER_LINES = (reasons.OTHER_DEVICE, reasons.OTHER_KIND, reasons.OTHER_SCALE)


@dataclass(frozen=True, eq=False)
class MeanLine:
    """One measure in scans that can be compared.

    Attributes:
        measure: What it is of.
        scans: Those that have it, one a day.
        is_followed: Whether the verdict rests on these scans. Other lines are of other devices, or before the baseline.
    """

    measure: Measure
    scans: list[ScanSummary]
    is_followed: bool

    @property
    def values_um(self) -> np.ndarray:
        return np.array([scan.means_um[self.measure] for scan in self.scans])

    @property
    def trend(self) -> Trend | None:
        """Its years count from the line's first scan."""
        years = np.array([years_between(self.scans[0].date, scan.date) for scan in self.scans])
        return Trend.through(years, self.values_um, StableEye().retest_sd_um(self.measure))


def mean_lines(structure: Structure, record: EyeRecord) -> list[MeanLine]:
    """Of each measure, the line that is followed comes first."""
    lines = []
    for series in (layer.series for layer in structure.layers):
        layer, groups = series.baseline.layer, [series.used]
        for why in (_OTHER_LINES, (reasons.BEFORE_BASELINE,)):
            scans = [scan for scan in series.visits if series.left_out.get(scan) in why and scan.layer == layer]
            groups += selection.lines_of(scans, record.pool_devices)
        for measure in _MEASURES[layer]:
            for group in groups:
                if scans := selection.one_a_day(group, measure):
                    is_followed = scans == structure.rim if measure == "mrw" and structure.rim else group is series.used
                    lines.append(MeanLine(measure, scans, is_followed))
    return sorted(lines, key=lambda line: not line.is_followed)
