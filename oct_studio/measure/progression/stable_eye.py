"""What an eye without progression does: how fast it ages, and how far its visits scatter."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from oct_studio.measure.progression.parts import Parts
from oct_studio.measure.progression.scan_summary import Measure
from oct_studio.measure.statistics.trends import Trend

#: Each measure's ageing and scatter, as a multiple of the RNFL's. It is taken to go as the healthy mean does.
_SCALES = {"rnfl": 1.0, "gcc": 81.1 / 97.8, "mrw": 336.1 / 97.8}
#: The SD of healthy eyes' true rates, in µm of RNFL a year.
_AGEING_SD_UM = 0.25
#: What a site's retests say of an eye's scatter counts for as much as this many of its own visits.
_RETEST_WEIGHT = 12


@dataclass(frozen=True)
class StableEye:
    """A site's own model can give other values.

    Attributes:
        rnfl_ageing_um: What the mean RNFL loses in a year; by default, as by the healthy eyes of Bowd et al. 2021.
        rnfl_retest_sd_um: The least SD of that mean between visits: as on Cirrus (Mwanza et al. 2010).
        site_sd_um: What `scatter_in` gave for the RNFL maps of a site's stable eyes. Empty without any.
    """

    rnfl_ageing_um: float = 0.61
    rnfl_retest_sd_um: float = 1.67
    site_sd_um: dict[str, float] = field(default_factory=dict)

    def ageing_um(self, measure: Measure) -> float:
        return self.rnfl_ageing_um * _SCALES[measure]

    def retest_sd_um(self, measure: Measure) -> float:
        return self.rnfl_retest_sd_um * _SCALES[measure]

    def band_um_per_year(self, measure: Measure) -> tuple[float, float]:
        """The true rates of the middle 90% of healthy eyes, the fastest loss first."""
        reach = 1.645 * _AGEING_SD_UM * _SCALES[measure]
        return -self.ageing_um(measure) - reach, -self.ageing_um(measure) + reach

    def scatter_of(self, parts: Parts) -> dict[str, float]:
        """The SD to expect in each of an eye's `views`: the site's, raised if this eye's cells are noisier."""
        noisier = max(parts.cell_sd_um / self.site_sd_um["cell"], 1) if self.site_sd_um else 1
        return {view: noisier * sd_um for view, sd_um in self.site_sd_um.items()}

    def p_beyond_ageing(
        self, measure: Measure, years: np.ndarray, values_um: np.ndarray, sd_um: float | None = None
    ) -> float:
        """The fall must be beyond ageing by this eye's scatter, pooled with `sd_um`, and by how healthy eyes differ."""
        from scipy.special import ndtr, stdtr

        if (trend := Trend.through(years, values_um)) is None:
            return 1.0
        excess_um, own, borrowed = trend.slope + self.ageing_um(measure), len(trend.years) - 2, 0
        variance = trend.error**2
        if sd_um is not None:
            borrowed, expected = _RETEST_WEIGHT, sd_um**2 / (len(trend.years) * trend.years.var())
            variance = (own * variance + borrowed * expected) / (own + borrowed)
        among_eyes = ndtr(excess_um / (_AGEING_SD_UM * _SCALES[measure]))
        return float(max(stdtr(own + borrowed, excess_um / np.sqrt(variance)), among_eyes))


def scatter_in(eyes: Sequence[tuple[np.ndarray, Parts]]) -> dict[str, float]:
    """Of stable eyes, given each one's years and parts: the SD of each view about its own line, and of a `cell`."""
    long_enough = [(years, parts) for years, parts in eyes if len(years) > 2]
    freedom = sum(len(years) - 2 for years, _ in long_enough)
    squares = {
        view: sum(np.polyfit(years, parts.views[view], 1, full=True)[1].sum() for years, parts in long_enough)
        for view in long_enough[0][1].views
    }
    cell_um = max(float(np.median([parts.cell_sd_um for _, parts in long_enough])), 0.01)
    return {view: float(np.sqrt(total / freedom)) for view, total in squares.items()} | {"cell": cell_um}
