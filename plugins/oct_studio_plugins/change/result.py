"""What was found in one eye, in numbers and in words. The window reads this, so it must not import torch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oct_studio.core.patient import ClinicNote
from oct_studio.core.records import to_plain
from oct_studio.measure.progression.events import EVENT_NAMES, LIKELY, POSSIBLE
from oct_studio.measure.progression.function import OTHER_TIME
from oct_studio.measure.progression.lines import MeanLine, mean_lines
from oct_studio.measure.progression.scan_summary import MEASURE_NAMES
from oct_studio.measure.progression.series import BEFORE_BASELINE, CELL_MM, Series
from oct_studio.measure.progression.structure import LayerChange
from oct_studio.measure.progression.verdict import HEADLINES, Level
from oct_studio.measure.progression.wording import p_text, structure_text
from oct_studio.measure.statistics.trends import ALPHA, Trend
from oct_studio.pipeline.series import Assessment, EyeHistory

#: The paper's classes of the auto-encoder's error: no change, likely progression, and not likely progression.
NO_CHANGE, THINNING, THICKENING = range(3)
#: What the screen calls the places that `--json` names.
PLACE_NAMES = {"annulus": "Around the disc", "circle": "Circle", "whole map": "Whole map", "region": "Thinning area"}


@dataclass(frozen=True, eq=False)
class Course:
    """The mean thickness of some cells over time.

    Attributes:
        name: A sector's, or a key of `PLACE_NAMES`.
        cells: A mask of the series' cells.
        values_um: At each used visit.
        trend: None with too few visits.
        healthy_slope: The fifth percentile of the slopes that were measured there in the model's healthy eyes.
        floor_um: What would be left there if every axon had gone.
    """

    name: str
    cells: np.ndarray
    values_um: np.ndarray
    trend: Trend | None
    healthy_slope: float | None = None
    floor_um: float | None = None

    @property
    def title(self) -> str:
        return PLACE_NAMES.get(self.name, self.name)

    @property
    def meets_paper_rule(self) -> bool | None:
        """A slope that differs from 0 and is faster than healthy. It does not allow for how the cells were chosen."""
        if self.trend is None or self.healthy_slope is None:
            return None
        return self.trend.p_value < ALPHA and self.trend.slope < min(self.healthy_slope, 0)

    @property
    def record(self) -> dict[str, Any]:
        paper = {"healthy_fifth_percentile": self.healthy_slope, "meets_paper_rule": self.meets_paper_rule}
        return _trend_record(self.trend) | paper


def _trend_record(trend: Trend | None) -> dict[str, Any]:
    values = (trend.slope, trend.interval, trend.p_value) if trend else (None, None, None)
    return dict(zip(("slope_um_per_year", "interval_um_per_year", "p_value"), values, strict=True))


@dataclass(frozen=True, eq=False)
class Change:
    """One eye's change. Its verdict is the `structure` of `oct-studio patient`.

    Attributes:
        history: The eye's scans, fields and record.
        assessment: Their tests and the verdict.
        map_um: The fitted change from the first visit to the last, on the baseline's own pixels. With too few visits
            it is their difference.
        annulus: The mean round the disc, or of the whole circle or map.
        sectors: Its six parts, if the eye's sides are known.
        model: The auto-encoder's name, and what it learned from.
        region: The eye's own region of thinning, if it has one.
        classes: `NO_CHANGE`, `THINNING` or `THICKENING` in each of the series' cells.
    """

    history: EyeHistory
    assessment: Assessment
    map_um: np.ndarray
    annulus: Course
    sectors: list[Course]
    model: str
    region: Course | None = None
    classes: np.ndarray | None = None

    @property
    def layer(self) -> LayerChange:
        return self.assessment.structure.layers[0]

    @property
    def series(self) -> Series:
        """The visits of the layer that is mapped. Its `left_out` has those that were not used, with the reasons."""
        return self.layer.series

    @property
    def level(self) -> Level:
        return self.assessment.verdict.structure.level

    @property
    def p_value(self) -> float | None:
        return self.assessment.verdict.structure.p_value

    @property
    def progressing(self) -> bool | None:
        """None if there are too few visits to tell."""
        return None if self.p_value is None else self.level == "progressing"

    @property
    def is_local(self) -> bool:
        """Whether the mapped layer shows local loss, or possibly does."""
        if self.level not in ("progressing", "possible"):
            return False
        leading = self.assessment.structure.leading
        return (leading.measure, leading.extent) == (self.series.baseline.layer, "local")

    @property
    def main(self) -> Course:
        """The region where local loss is progressing. Otherwise the annulus, which was not chosen for having fallen."""
        return self.region if self.progressing and self.is_local and self.region and self.region.trend else self.annulus

    @cached_property
    def lines(self) -> list[MeanLine]:
        """The report's mean RNFL, rim width and GCL+IPL, in the scans that are followed."""
        return [line for line in mean_lines(self.assessment.structure, self.history.record) if line.is_followed]

    @cached_property
    def notes(self) -> list[ClinicNote]:
        """Those of the record and the manifest, and the MD of each dated, reliable field."""
        function = self.assessment.function
        fields = [
            ClinicNote(test.field.date, float(np.clip(analysis.md_db, -40, 10)))
            for test, analysis in function.analyses.items()
            if function.left_out.get(test) in (None, BEFORE_BASELINE, OTHER_TIME)
            if test.field.date and test.field.pattern == "24-2"
        ]
        return sorted([*self.history.record.notes, *fields], key=lambda note: note.date)

    def shown(self, codes: np.ndarray) -> np.ndarray:
        """Event codes as they are shown: loss is likely only in an eye that is progressing."""
        return np.minimum(codes, LIKELY if self.progressing else POSSIBLE)

    @property
    def event(self) -> str | None:
        """At the last visit."""
        return None if self.layer.events is None else EVENT_NAMES[self.shown(self.layer.events[-1]).max()]

    @property
    def sector_events(self) -> dict[str, str]:
        return {name: EVENT_NAMES[self.shown(codes)[-1]] for name, codes in self.layer.sector_events.items()}

    @property
    def headline(self) -> str:
        if self.progressing:
            return f"{HEADLINES[self.level]}: {self.assessment.structure.leading.extent} loss"
        is_field_worse = self.assessment.verdict.function.level in ("progressing", "possible")
        return HEADLINES[self.level] + (" in the scans" if is_field_worse and self.level == "none-found" else "")

    @property
    def evidence(self) -> str:
        text = self.assessment.doubt or structure_text(self.assessment.structure, self.assessment.verdict.structure)
        return f"{text[:-1]}; {p_text(self.p_value)}." if self.progressing and self.p_value is not None else text

    @property
    def labeller(self) -> str | None:
        """What drew the boundaries of every used visit. None for imported maps."""
        return self.series.baseline.labeller or None

    @property
    def cautions(self) -> list[str]:
        """A sentence for whatever was not used, or may mislead."""
        undated = sum(test.field.date is None for test in self.history.tests)
        return self.assessment.cautions + ([f"Fields that have no date are not drawn ({undated})."] if undated else [])

    @property
    def nameless_cautions(self) -> list[str]:
        """For a PDF or an exam file, which must not tell the names of other files: they may be the patient's."""
        problems = self.history.problems
        lines = [line for line in self.cautions if line not in (*problems, self.history.stored.note)]
        return [*lines, f"Other inputs could not be used ({len(problems)})."] if problems else lines

    @cached_property
    def record(self) -> dict[str, Any]:
        """What `--json` prints."""
        series, trend, events = self.series, self.main.trend, self.sector_events
        region = self.region and self.region.record | {
            "area_mm2": self.region.cells.sum() * CELL_MM**2 if series.is_map else None
        }
        visits = [
            {"input": visit.name, "date": visit.date, "quality": self.layer.quality(visit)}
            | {"left_out": series.left_out.get(visit), "problem": visit.problem or None}
            | {"aligned_by": series.aligned_by.get(visit), "alignment": series.rigids.get(visit)}
            for visit in series.visits
        ]
        means: dict[str, Any] = {line.measure: _trend_record(line.trend) for line in self.lines}
        record = {
            "patient": self.history.patient,
            "eye": self.history.eye,
            "verdict": self.level,
            "progressing": self.progressing,
            "p_value": self.p_value,
            "why": self.evidence,
            "slope_um_per_year": trend and trend.slope,
            "slope_of": trend and self.main.name,
            "loss": self.assessment.structure.leading.extent if self.progressing else None,
            "event": self.event,
            "layer": MEASURE_NAMES[series.baseline.layer],
            "visits_used": len(series.used),
            "years": series.years.max(initial=0),
            "region": region,
            "annulus": self.annulus.record,
            "sectors": {sector.name: sector.record | {"event": events.get(sector.name)} for sector in self.sectors},
            "means": {measure: means.get(measure) for measure in MEASURE_NAMES},
            "visits": visits,
            "note": " ".join([self.evidence, *self.cautions] if self.p_value is None else self.cautions) or None,
            "labelled_by": self.labeller,
            "model": self.model,
            "simulated": series.baseline.details.simulated,
        }
        return dict(to_plain(record))
