"""One eye's overview. The window reads it, so it imports no torch, and it holds no B-scans."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from oct_studio.core.patient import ClinicNote
from oct_studio.core.records import to_plain
from oct_studio.measure.perimetry import Analysis
from oct_studio.measure.perimetry.events import FieldEvents
from oct_studio.measure.perimetry.series import Projection
from oct_studio.measure.progression.function import FieldTest
from oct_studio.measure.progression.scan_summary import ScanSummary
from oct_studio.measure.progression.verdict import HEADLINES, Level
from oct_studio.measure.statistics.trends import Trend
from oct_studio.pipeline.series import EyeHistory

Quantity = Literal["rnfl", "mrw", "gcc", "md", "iop"]


@dataclass(frozen=True)
class Scale:
    """How a quantity is charted. A chart shows a fixed span within its `limits`, so that slopes compare."""

    title: str
    unit: str
    limits: tuple[float, float]


SCALES: dict[Quantity, Scale] = {
    "rnfl": Scale("Mean RNFL", "µm", (30, 130)),
    "mrw": Scale("Rim width", "µm", (50, 450)),
    "gcc": Scale("Macular GCL+IPL", "µm", (40, 110)),
    "md": Scale("Field MD", "dB", (-30, 5)),
    "iop": Scale("Pressure", "mmHg", (0, 40)),
}


@dataclass(frozen=True, eq=False)
class VisitScan:
    """A visit's disc scan or macular scan.

    Attributes:
        summary: Its `key` for the patient record, its `path` to open, its `means_um`, and its own `thickness_um`.
        quality: The share of it that was measured and is free of artifacts.
        left_out: Why it is not in the verdict, in a few words; None if it is.
        aligned_um: If it is used, its thickness on the baseline: `(rows, columns)` in cells of `series.CELL_MM` about
            the baseline's middle, `(1, 120)` round a circle from temporal through superior, or `(1, 6)` sectors.
        events: On the same cells: 1 is possible loss and 2 likely. None with too few visits.
    """

    summary: ScanSummary
    quality: float
    left_out: str | None
    aligned_um: np.ndarray | None = None
    events: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class VisitField:
    """A visit's field.

    Attributes:
        test: Its `key` for the patient record, its `field`, and the `path` of its exam, table or DICOM file.
        analysis: Its deviations and indices; None if it cannot be scored.
        left_out: Why it is not in the verdict, in a few words; None if it is.
        events: Each point against the two baselines; None for those, and for a test that is not used.
    """

    test: FieldTest
    analysis: Analysis | None
    left_out: str | None
    events: FieldEvents | None = None


@dataclass(frozen=True, eq=False)
class VisitSummary:
    """All that was done to the eye on one day.

    Attributes:
        date: YYYY-MM-DD; None for a field whose table only counts days.
        day: Days from 1970, or else that count.
        scans: The disc's first, and those that are used before those that are not.
        values: What was measured, in the unit of its `Scale`. Scans and tests that were left out by hand, or as
            unreliable, give none.
    """

    date: str | None
    day: float
    scans: list[VisitScan]
    fields: list[VisitField]
    notes: list[ClinicNote]
    values: dict[Quantity, float]


@dataclass(frozen=True, eq=False)
class Point:
    """One value of a `TrendLine`. `source` is what a click on it opens; None for a value that was typed."""

    visit: VisitSummary
    value: float
    source: ScanSummary | FieldTest | None


@dataclass(frozen=True, eq=False)
class TrendLine:
    """Values of one quantity that can be compared. Another device, or a new baseline, starts another line.

    Attributes:
        label: What tells it from the quantity's other lines, such as its device.
        points: In order of time.
        trend: Its `slope` and 95% `interval`, a year. None with fewer than four points, and for pressures.
        is_followed: Whether the verdict rests on it.
        healthy_per_year: The rates of the middle 90% of healthy eyes, the fastest loss first.
    """

    quantity: Quantity
    label: str
    points: list[Point]
    trend: Trend | None
    is_followed: bool
    healthy_per_year: tuple[float, float] | None

    def fitted(self, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The trend at these days, counted as `VisitSummary.day` is, and half the width of its 95% band."""
        assert self.trend
        return self.trend.at((days - self.points[0].visit.day) / 365.25)


@dataclass(frozen=True, eq=False)
class EyeOverview:
    """Is this eye getting worse, where, and how fast?

    Attributes:
        history: What it was worked out from. Give `history.stored` to `patient_record.write` with an edit.
        verdict: Of the whole eye.
        structure: Of its scans alone. It is `progressing` only if the whole eye is.
        function: Likewise, of its fields.
        p_value: Of the verdict, which is `progressing` below 0.05. None if it is `cannot-tell`.
        why: The verdict in a sentence, with where the loss is.
        structure_why: What the scans show, in a sentence.
        function_why: What the fields show.
        where: The place of the loss, in a few words; empty without any.
        agreement: Whether structure and function agree, in a sentence; empty unless both can be told.
        lines: Of each quantity, the one that is followed first.
        visits: In order of time, those without a date last.
        projection: Of the MD, against age; None with too short a series.
        cautions: A sentence for whatever was not used, or may mislead.
        doubt: Why there is no verdict, if two people seem to share the code. The scans and tests that do not fit are
            left out as `series.OTHER_EYE`, until their keys are put in the record's `same_eye`.
    """

    history: EyeHistory
    verdict: Level
    structure: Level
    function: Level
    p_value: float | None
    why: str
    structure_why: str
    function_why: str
    where: str
    agreement: str
    lines: list[TrendLine]
    visits: list[VisitSummary]
    projection: Projection | None
    cautions: list[str]
    doubt: str

    @property
    def patient(self) -> str | None:
        return self.history.patient

    @property
    def eye(self) -> str | None:
        return self.history.eye

    @property
    def headline(self) -> str:
        return HEADLINES[self.verdict]

    @property
    def last_visit(self) -> str | None:
        """The date of the last scan or field."""
        return max((visit.date for visit in self.visits if visit.date and (visit.scans or visit.fields)), default=None)

    @property
    def labellers(self) -> list[str]:
        """What drew the boundaries of the scans that are used."""
        used = (scan.summary for visit in self.visits for scan in visit.scans if not scan.left_out)
        return sorted({summary.labeller for summary in used} - {""})

    @property
    def simulated(self) -> bool:
        return any(scan.details.simulated for scan in self.history.scans)

    def rate(self, quantity: Quantity) -> Trend | None:
        """The trend of a quantity's followed line, if it has one."""
        return next((line.trend for line in self.lines if line.quantity == quantity and line.is_followed), None)

    @cached_property
    def record(self) -> dict[str, Any]:
        """What `--json` prints."""
        names = ("patient", "eye", "verdict", "structure", "function", "p_value", "why", "where", "agreement")
        record = {name: getattr(self, name) or None for name in names} | {"p_value": self.p_value}
        for quantity in ("rnfl", "mrw", "gcc", "md"):
            trend, unit = self.rate(quantity), "db" if quantity == "md" else "um"
            record[f"{quantity}_{unit}_per_year"] = trend and trend.slope
            record[f"{quantity}_interval"] = trend and trend.interval
        record |= {
            "scans_used": sum(any(not scan.left_out for scan in visit.scans) for visit in self.visits),
            "fields_used": sum(not field.left_out for visit in self.visits for field in visit.fields),
            "last_visit": self.last_visit,
            "projection": self.projection,
            "visits": [_visit_record(visit) for visit in self.visits],
            "note": " ".join(self.cautions) or None,
            "labelled_by": ", ".join(self.labellers) or None,
            "simulated": self.simulated,
        }
        return dict(to_plain(record))


def _visit_record(visit: VisitSummary) -> dict[str, Any]:
    values = {
        f"{name}_{scale.unit.lower().replace('µ', 'u')}": visit.values.get(name) for name, scale in SCALES.items()
    }
    scans = [
        {"input": one.summary.name, "kind": one.summary.kind, "quality": one.quality, "left_out": one.left_out}
        for one in visit.scans
    ]
    fields = [
        {"input": one.test.name, "pattern": one.test.field.pattern, "left_out": one.left_out} for one in visit.fields
    ]
    when = {"date": visit.date, "day": None if visit.date else visit.day}
    treatment = "; ".join(words for note in visit.notes for words in (note.treatment, note.surgery) if words)
    return when | values | {"treatment": treatment or None, "scans": scans, "fields": fields}
