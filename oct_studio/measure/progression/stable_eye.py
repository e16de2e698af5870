"""What an eye without progression does: how fast it ages, and how far its visits scatter."""

from dataclasses import dataclass

import numpy as np

from oct_studio.measure.progression.scan_summary import Measure
from oct_studio.measure.statistics.trends import Trend

#: Each measure's ageing and scatter, as a multiple of the RNFL's. It is taken to go as the healthy mean does.
_SCALES = {"rnfl": 1.0, "gcc": 81.1 / 97.8, "mrw": 336.1 / 97.8}
#: The SD of healthy eyes' true rates, in µm of RNFL a year.
_AGEING_SD_UM = 0.25


@dataclass(frozen=True)
class StableEye:
    """Both are of the mean RNFL. A site's own model can give others.

    Attributes:
        rnfl_ageing_um: Lost in a year; by default, as by the healthy eyes of Bowd et al. 2021.
        rnfl_retest_sd_um: Between visits; by default, as on Cirrus (Mwanza et al. 2010).
    """

    rnfl_ageing_um: float = 0.61
    rnfl_retest_sd_um: float = 1.67

    def ageing_um(self, measure: Measure) -> float:
        return self.rnfl_ageing_um * _SCALES[measure]

    def retest_sd_um(self, measure: Measure) -> float:
        return self.rnfl_retest_sd_um * _SCALES[measure]

    def band_um_per_year(self, measure: Measure) -> tuple[float, float]:
        """The true rates of the middle 90% of healthy eyes, the fastest loss first."""
        reach = 1.645 * _AGEING_SD_UM * _SCALES[measure]
        return -self.ageing_um(measure) - reach, -self.ageing_um(measure) + reach

    def p_beyond_ageing(self, measure: Measure, years: np.ndarray, values_um: np.ndarray) -> float:
        """The fall must be beyond ageing both by this eye's own scatter, and by how much healthy eyes differ."""
        from scipy.special import ndtr

        if (trend := Trend.through(years, values_um)) is None:
            return 1.0
        excess_um = trend.slope + self.ageing_um(measure)
        among_eyes = float(ndtr(excess_um / (_AGEING_SD_UM * _SCALES[measure])))
        return max(trend.p_below(-self.ageing_um(measure)), among_eyes)
