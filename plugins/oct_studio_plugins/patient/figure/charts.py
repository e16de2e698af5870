"""The trend charts of a patient's eyes, as shapes that pyqtgraph and matplotlib both draw. Their x is `Visit.day`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from oct_studio.measure.progression.wording import signed
from oct_studio_plugins.patient.figure import words
from oct_studio_plugins.patient.result import SCALES, EyeOverview, Point, Quantity, TrendLine

YEAR = 365.25
#: A chart spans at least this long, so that a slow fall looks slow.
_FEWEST_YEARS = 4
#: The least that a chart spans when all five are shown. Fewer are taller, and span as much more, up to their whole
#: scale, so that a rate has much the same slope for every patient.
_SPANS: dict[Quantity, float] = {"rnfl": 45, "mrw": 180, "gcc": 30, "md": 15, "iop": 30}
_STEPS = np.array([5, 10, 15, 20, 25, 50, 100, 200])
#: The markers of a quantity's lines, in their order. Both libraries know these.
_SYMBOLS = "osd"
KEY = "Blue: the trend and its 95% band. Green wedge: healthy ageing. Hollow: another device or baseline. ×: left out."

Role = Literal["followed", "other", "healthy"]


class ChartItem(NamedTuple):
    """A curve through `y`, a band from `y` to `top`, or markers of a `symbol`."""

    role: Role
    x: np.ndarray
    y: np.ndarray
    top: np.ndarray | None = None
    symbol: str = ""


@dataclass(frozen=True, eq=False)
class Chart:
    """One quantity of one eye. Both eyes' charts of it have the same dates.

    Attributes:
        is_dated: False for fields that only count days. They have an axis of their own.
        points: Each that is drawn, with a note if it is on no line, or on another than the one that is followed.
        treatments: By day.
    """

    quantity: Quantity
    is_dated: bool
    days: tuple[float, float]
    limits: tuple[float, float]
    lines: list[TrendLine]
    points: dict[Point, str]
    treatments: dict[float, str]

    @property
    def ticks(self) -> list[float]:
        step = _STEPS[np.abs(_STEPS - np.ptp(self.limits) / 2.7).argmin()]
        return (step * np.arange(np.ceil(self.limits[0] / step), self.limits[1] // step + 1) + 0.0).tolist()

    @property
    def year_ticks(self) -> dict[float, str]:
        """For a chart without dates: years from day 0."""
        first, last = (day / YEAR for day in self.days)
        years = range(int(np.ceil(first)), int(last) + 1, 1 + int(last - first) // 7)
        return {year * YEAR: f"{year} y" for year in years}

    @property
    def is_high(self) -> bool:
        """Whether its lower half has more room for words."""
        return bool(self.points) and np.median([point.value for point in self.points]) > np.mean(self.limits)

    @property
    def caption(self) -> list[str]:
        """The last value, the rate, its interval, and healthy eyes' rates, as far as there are any."""
        if not self.lines:
            return ["", "", "not measured"]
        line, unit = self.lines[0], SCALES[self.quantity].unit
        values = [point.value for point in line.points]
        last = f"{words.value_text(self.quantity, values[-1])} {unit}"
        if self.quantity == "iop":
            return [last, "", f"mean {np.mean(values):.0f}, peak {max(values):g}"]
        if not (line.trend and line.is_followed):
            return [last, "", "no rate yet"]
        healthy = ["healthy {} to {}".format(*map(signed, line.healthy_per_year))] if line.healthy_per_year else []
        interval = "95%: {} to {}".format(*map(signed, line.trend.interval))
        return [last, f"{signed(line.trend.slope)} {unit}/year", interval, *healthy]

    def treatment_places(
        self, x_of: Callable[[float], float], right: float, width_of: Callable[[str], float]
    ) -> Iterator[tuple[float, float, str]]:
        """Where each treatment's name starts, and its room: from its day to the next. The last may start earlier."""
        places, free = [x_of(day) for day in self.treatments], x_of(self.days[0])
        for x, end, name in zip(places, [*places[1:], right], self.treatments.values(), strict=False):
            start = x if end < right else min(x, max(right - width_of(name) - 2, free))
            yield start, min(end, right) - start, name
            free = min(start + width_of(f"{name}  "), end)

    def shapes(self) -> Iterator[ChartItem]:
        """In the order in which they are painted."""
        for number, line in reversed(list(enumerate(self.lines))):
            role: Role = "followed" if line.is_followed else "other"
            days, values = np.array([(point.visit.day, point.value) for point in line.points]).T
            if line.trend:
                x = np.linspace(days[0], days[-1], 24)
                fitted, reach = line.fitted(x)
                if line.is_followed and line.healthy_per_year:
                    ahead = np.array([days[0], self.days[1]])
                    low, high = (fitted[0] + rate * (ahead - days[0]) / YEAR for rate in line.healthy_per_year)
                    yield ChartItem("healthy", ahead, low, high)
                yield ChartItem(role, x, fitted - reach, fitted + reach)
                yield ChartItem(role, x, fitted)
            elif self.quantity == "iop":
                yield ChartItem("other", days, values)
            yield ChartItem(role, days, values, symbol=_SYMBOLS[number % len(_SYMBOLS)])
        on_lines = {point for line in self.lines for point in line.points}
        if others := [(point.visit.day, point.value) for point in self.points if point not in on_lines]:
            days, values = np.array(others).T
            yield ChartItem("other", days, values.clip(*self.limits), symbol="x")

    def describe(self, point: Point) -> str:
        value = f"{words.value_text(self.quantity, point.value)} {SCALES[self.quantity].unit}"
        return " · ".join(
            filter(None, (words.when(point.visit), value, self.points[point], words.treatments(point.visit)))
        )


def charts_of(eyes: Sequence[EyeOverview]) -> list[list[Chart]]:
    """For each eye, a chart of each quantity that any of them has."""
    visits = [visit for eye in eyes for visit in eye.visits]
    spans = {dated: _span([v.day for v in visits if bool(v.date) == dated]) for dated in (True, False)}
    charts: list[list[Chart]] = [[] for _ in eyes]
    count = len({line.quantity for eye in eyes for line in eye.lines})
    for quantity, scale in SCALES.items():
        lines = [[line for line in eye.lines if line.quantity == quantity] for eye in eyes]
        if both := [point.value for own in lines for line in own for point in line.points]:
            span = min(_SPANS[quantity] * len(SCALES) / count, scale.limits[1] - scale.limits[0])
            usual = next(own[0] for own in lines if own)
            for eye, own, made in zip(eyes, lines, charts, strict=True):
                dated = bool((own[0] if own else usual).points[0].visit.date)
                shown = [line for line in own if bool(line.points[0].visit.date) == dated]
                treated = {v.day: words.treatments(v) for v in eye.visits if dated and words.treatments(v)}
                points = {p: note for p, note in _points(eye, quantity, shown).items() if bool(p.visit.date) == dated}
                values = [point.value for line in shown for point in line.points]
                limits = _limits(quantity, span, both if np.ptp(both) < 0.8 * span else values or both)
                made.append(Chart(quantity, dated, spans[dated], limits, shown, points, treated))
    return charts


def _limits(quantity: Quantity, span: float, values: list[float]) -> tuple[float, float]:
    """That span about the values, moved to lie within the quantity's scale as far as they do."""
    low, high, (floor, ceiling) = min(values), max(values), SCALES[quantity].limits
    span = max(span, 1.25 * (high - low))
    start = np.clip((low + high - span) / 2, floor, max(floor, ceiling - span))
    start = float(np.clip(start, high - 0.93 * span, low - 0.07 * span))
    return start, start + span


def _span(days: list[float]) -> tuple[float, float]:
    first, last = min(days, default=0), max(days, default=0)
    length = max(last - first, _FEWEST_YEARS * YEAR)
    return first - 0.02 * length, first + 1.02 * length


def _points(eye: EyeOverview, quantity: Quantity, lines: list[TrendLine]) -> dict[Point, str]:
    points = {point: line.label if len(lines) > 1 else "" for line in lines for point in line.points}
    drawn = {point.source for point in points}
    for visit in eye.visits:
        for scan in visit.scans:
            if scan.left_out and scan.summary not in drawn and quantity in scan.summary.means_um:
                points[Point(visit, scan.summary.means_um[quantity], scan.summary)] = scan.left_out
        for field in visit.fields if quantity == "md" else ():
            if field.left_out and field.analysis and field.test not in drawn and words.is_24_2(field):
                points[Point(visit, field.analysis.md_db, field.test)] = field.left_out
    return points
