"""What a user has painted on a map, as it is kept with the exam.

Marks are int8 in the map's shape: 1 is an artifact, -1 is tissue, and 0 leaves it to the finder.
"""

import numpy as np

from oct_studio.core.exam import Exam, Scan
from oct_studio.core.finding import ARTIFACT_MARKS, Finding


def _in_scan_order(marks: np.ndarray, scan: Scan | None) -> np.ndarray:
    """To or from the order of the B-scans, so that marks stay on their tissue if the scan's direction is corrected."""
    ends = scan.geometry.line_ends if scan else None
    return marks[::-1] if ends is not None and ends[-1, 0, 1] < ends[0, 0, 1] else marks


def marks_on(exam: Exam, scan: Scan | None) -> np.ndarray | None:
    """The exam's marks, seen as the fundus is. `scan` is the raster that its map is made from, if any."""
    marks = exam.findings[ARTIFACT_MARKS].arrays.get("marks") if ARTIFACT_MARKS in exam.findings else None
    return None if marks is None else _in_scan_order(marks, scan)


def as_findings(marks: np.ndarray | None, scan: Scan | None) -> dict[str, Finding]:
    """The findings that keep these marks with an exam."""
    arrays = {} if marks is None or not marks.any() else {"marks": _in_scan_order(marks, scan).astype(np.int8)}
    return {ARTIFACT_MARKS: Finding(arrays=arrays)}
