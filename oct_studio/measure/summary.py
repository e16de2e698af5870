"""The old names of `workup`, until every plugin has moved."""

from oct_studio.core.exam import Exam, Scan
from oct_studio.measure.settings import Settings
from oct_studio.measure.workup import MIN_GRADABLE, Workup

__all__ = ["MIN_GRADABLE", "measure_exam", "scan_to_measure"]


def scan_to_measure(exam: Exam) -> Scan:
    return next((scan for scan in exam.scans if scan.geometry.circles), exam.scans[0])


def measure_exam(exam: Exam, label_set: str | None = None) -> Workup:
    return Workup(exam, Settings(label_set=label_set or ""))
