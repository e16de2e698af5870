"""Lay an eye's scans, fields and notes out by day, and join their values into lines."""

from collections import defaultdict

import numpy as np

from oct_studio.measure.progression import series as reasons
from oct_studio.measure.progression.events import LIKELY, POSSIBLE
from oct_studio.measure.progression.function import OTHER_TIME, FieldTest
from oct_studio.measure.progression.lines import mean_lines
from oct_studio.measure.progression.scan_summary import ScanSummary
from oct_studio.measure.statistics.trends import Trend
from oct_studio.pipeline.series import Assessment, EyeHistory
from oct_studio_plugins.patient.result import Point, Quantity, TrendLine, VisitField, VisitScan, VisitSummary

#: The MD allows for age, so healthy eyes' rates lie about 0. The width is a convention.
_HEALTHY_MD_DB = (-0.25, 0.25)
_ON_A_LINE = (None, reasons.BEFORE_BASELINE, OTHER_TIME)
#: A day, as its date and its number.
_When = tuple[str | None, float]


def timeline(history: EyeHistory, assessment: Assessment) -> tuple[list[VisitSummary], list[TrendLine]]:
    scans, fields, notes = defaultdict(list), defaultdict(list), defaultdict(list)
    for scan in _scans(assessment):
        scans[_on(scan.summary.date)].append(scan)
    for field in _fields(assessment):
        fields[_when(field.test)].append(field)
    for note in history.record.notes:
        notes[_on(note.date)].append(note)
    days = sorted({*scans, *fields, *notes}, key=lambda when: (when[0] is None, when[1]))
    visits = {when: VisitSummary(*when, scans[when], fields[when], notes[when], {}) for when in days}
    lines = [*_scan_lines(history, assessment, visits), *_field_lines(assessment, visits)]
    lines += _typed_lines(assessment, list(visits.values()))
    lines.sort(key=lambda line: not line.is_followed)
    for line in lines:
        for point in line.points:
            point.visit.values.setdefault(line.quantity, point.value)
    return list(visits.values()), lines


def _on(date: str) -> _When:
    return date, float(np.datetime64(date, "D").astype(float))


def _when(test: FieldTest) -> _When:
    return test.field.date, test.day or 0.0


def _scans(assessment: Assessment) -> list[VisitScan]:
    """The main layer also lists the scans of a layer that has too few for a test, which keep their own reasons."""
    scans: dict[ScanSummary, VisitScan] = {}
    most = LIKELY if assessment.verdict.structure.level == "progressing" else POSSIBLE
    for layer in assessment.structure.layers:
        series = layer.series
        for scan in series.visits:
            aligned = events = None
            if scan in series.used:
                number = series.used.index(scan)
                aligned = series.stack[number]
                events = None if layer.events is None else np.minimum(layer.events[number], most)
            why = None if scan in assessment.structure.rim else series.left_out.get(scan)
            scans[scan] = VisitScan(scan, layer.quality(scan), why, aligned, events)
    return sorted(scans.values(), key=lambda one: (one.summary.layer != "rnfl", bool(one.left_out)))


def _fields(assessment: Assessment) -> list[VisitField]:
    function = assessment.function
    events = dict(zip(function.used[2:], function.series.events, strict=False))
    fields = [VisitField(t, function.analyses.get(t), function.left_out.get(t), events.get(t)) for t in function.tests]
    return sorted(fields, key=lambda one: bool(one.left_out))


def _scan_lines(history: EyeHistory, assessment: Assessment, visits: dict[_When, VisitSummary]) -> list[TrendLine]:
    lines = []
    for line in mean_lines(assessment.structure, history.record):
        points = [Point(visits[_on(scan.date)], scan.means_um[line.measure], scan) for scan in line.scans]
        label = ", ".join(sorted({scan.details.device or "" for scan in line.scans} - {""}))
        band = assessment.stable.band_um_per_year(line.measure)
        lines.append(TrendLine(line.measure, label, points, line.trend, line.is_followed, band))
    return lines


def _field_lines(assessment: Assessment, visits: dict[_When, VisitSummary]) -> list[TrendLine]:
    function = assessment.function
    groups: dict[str | None, list[Point]] = defaultdict(list)
    for test in (test for test in function.tests if test.field.pattern == "24-2"):
        if (why := function.left_out.get(test)) in _ON_A_LINE and test in function.analyses:
            point = Point(visits[_when(test)], function.analyses[test].md_db, test)
            groups[why].append(point)
    return [_line("md", "24-2", points, why is None and not function.typed_trend) for why, points in groups.items()]


def _typed_lines(assessment: Assessment, visits: list[VisitSummary]) -> list[TrendLine]:
    def points(name: str) -> list[Point]:
        values = {
            visit: value for visit in visits for note in visit.notes if (value := getattr(note, name)) is not None
        }
        return [Point(visit, value, None) for visit, value in values.items()]

    function = assessment.function
    followed, mds, lines = function.typed if function.typed_trend else {}, points("md_db"), []
    for is_followed in (True, False):
        if some := [point for point in mds if (point.visit.date in followed) == is_followed]:
            lines.append(_line("md", "Typed", some, is_followed))
    return [*lines, TrendLine("iop", "", pressures, None, True, None)] if (pressures := points("iop_mmhg")) else lines


def _line(quantity: Quantity, label: str, points: list[Point], is_followed: bool) -> TrendLine:
    years = np.array([(point.visit.day - points[0].visit.day) / 365.25 for point in points])
    trend = Trend.through(years, np.array([point.value for point in points])) if years[-1] else None
    return TrendLine(quantity, label, points, trend, is_followed, _HEALTHY_MD_DB)
