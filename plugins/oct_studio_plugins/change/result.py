"""What was found in one eye, in numbers and in words. The window reads this, so it needs only numpy."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from oct_studio.measure.statistics.trends import MIN_VISITS, Trend
from oct_studio_plugins.change.choices import Note
from oct_studio_plugins.change.series import CELL_MM, WHY, Series

#: The paper's three classes: the error of the auto-encoder is small, a thinning, or a thickening.
NO_CHANGE, LIKELY, NOT_LIKELY = range(3)
EVENTS = ("none", "possible", "likely")
ALPHA = 0.05
LAYERS = {"rnfl": "RNFL", "gcc": "GCL+IPL", "circle": "RNFL"}


@dataclass(frozen=True, eq=False)
class Course:
    """The mean thickness of some cells at each visit. `healthy_slope` is the fifth percentile of healthy eyes there."""

    name: str
    cells: np.ndarray
    values_um: np.ndarray
    trend: Trend | None
    healthy_slope: float | None = None
    floor_um: float | None = None

    @property
    def meets_paper_rule(self) -> bool | None:
        """A slope that differs from 0 and is faster than healthy. It does not allow for how the cells were chosen."""
        if self.trend is None or self.healthy_slope is None:
            return None
        return self.trend.p_value < ALPHA and self.trend.slope < min(self.healthy_slope, 0)

    @property
    def record(self) -> dict[str, Any]:
        trend = self.trend
        return {
            "slope_um_per_year": trend and trend.slope,
            "interval_um_per_year": trend and list(trend.interval),
            "p_value": trend and trend.p_value,
            "healthy_fifth_percentile": self.healthy_slope,
            "meets_paper_rule": self.meets_paper_rule,
        }


@dataclass(frozen=True, eq=False)
class Change:
    """`map_um` is the fitted change from the first visit to the last, on the baseline's own pixels.

    With too few visits it is their difference, and all from `p_value` on is absent. `classes` and `events` (by
    visit) are on the series' cells. `sector_events` are those of the last visit.
    """

    series: Series
    map_um: np.ndarray
    annulus: Course
    sectors: list[Course]
    notes: list[Note]
    model: str
    model_note: str
    p_value: float | None = None
    is_local: bool = False
    region: Course | None = None
    classes: np.ndarray | None = None
    events: np.ndarray | None = None
    sector_events: dict[str, str] = field(default_factory=dict)

    @property
    def progressing(self) -> bool | None:
        return None if self.p_value is None else self.p_value < ALPHA

    @property
    def main(self) -> Course:
        """The region where loss is local. Otherwise the annulus, which was not chosen for having fallen."""
        return self.region if self.is_local and self.region and self.region.trend else self.annulus

    @property
    def event(self) -> str | None:
        return None if self.events is None else EVENTS[self.events[-1].max()]

    @property
    def headline(self) -> str:
        if self.progressing is None:
            return "No verdict"
        return (
            f"Progressing: {'local' if self.is_local else 'diffuse'} loss"
            if self.progressing
            else "No progression found"
        )

    @property
    def evidence(self) -> str:
        count = len(self.series.used)
        if self.p_value is None:
            return (
                f"It takes {MIN_VISITS} visits that can be compared, and there {'is' if count == 1 else 'are'} {count}."
            )
        return f"{p_text(self.p_value)}, allowing for ageing, this eye's noise and the search for a region."

    @property
    def cautions(self) -> list[str]:
        series, step = self.series, "A step between them can pass for change."
        lines = [f"{v.date} is not used: {WHY[why]}." for v, why in series.left_out.items() if why in WHY]
        if len(series.devices) > 1:
            lines.append(f"Devices are pooled ({', '.join(series.devices)}). {step}")
        elif series.baseline.details.device is None and len({visit.shape for visit in series.used}) > 1:
            lines.append(f"The maps differ in size, so they may be from different devices. {step}")
        return lines

    @property
    def record(self) -> dict[str, Any]:
        """What `--json` prints."""
        series, trend = self.series, self.main.trend
        region = self.region and {
            **self.region.record,
            "area_mm2": None if series.is_circle else float(self.region.cells.sum() * CELL_MM**2),
        }
        visits = [
            {"input": v.name, "date": v.date, "quality": v.quality, "left_out": series.left_out.get(v)}
            | {
                "aligned_by": series.aligned_by.get(v),
                "alignment": asdict(series.rigids[v]) if v in series.rigids else None,
            }
            for v in series.visits
        ]
        return {
            "patient": series.baseline.details.patient,
            "eye": series.baseline.details.eye,
            "progressing": self.progressing,
            "p_value": self.p_value,
            "slope_um_per_year": trend and trend.slope,
            "slope_of": trend and self.main.name,
            "loss": ("local" if self.is_local else "diffuse") if self.progressing else None,
            "event": self.event,
            "layer": LAYERS[series.baseline.kind],
            "visits_used": len(series.used),
            "years": float(series.years.max(initial=0)),
            "region": region,
            "annulus": self.annulus.record,
            "sectors": {s.name: {**s.record, "event": self.sector_events.get(s.name)} for s in self.sectors},
            "visits": visits,
            "note": " ".join([self.evidence] * (self.p_value is None) + self.cautions) or None,
            "model": f"{self.model}. {self.model_note}",
            "simulated": series.baseline.details.simulated,
        }


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}" if p_value < 0.1 else f"p = {p_value:.2f}"


def signed(value: float, digits: int = 1) -> str:
    return f"{value:+z.{digits}f}".replace("-", "−")


def rate_text(trend: Trend) -> str:
    return f"{signed(trend.slope)} µm/year ({' to '.join(map(signed, trend.interval))})"
