"""What Heidelberg's formats share: the numbering of lines, dates, and the way a circle runs."""

import datetime
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from oct_studio.core.exam import Details, Exam, Scan
from oct_studio.core.tissues import Tissue, top_of
from oct_studio.formats.scans.common import add_device_lines, with_quality

DEVICE = "Heidelberg Spectralis"
#: Each line that we have a surface for: its number, its name in HEYEX, and the tissue that begins at it.
_LINES = (
    (0, "ILM", Tissue.RNFL),
    (1, "BM", Tissue.CHOROID),
    (2, "RNFL", Tissue.GCC),
    (2, "NFL", Tissue.GCC),
    (4, "IPL", Tissue.RETINA),
    (11, "CHO", Tissue.LAMINA),
    (16, "RPE", Tissue.RPE),
)
SURFACE_BY_NUMBER = {number: top_of(tissue) for number, _, tissue in _LINES}
SURFACE_BY_NAME = {name: top_of(tissue) for _, name, tissue in _LINES}


def from_filetime(ticks: int) -> datetime.date | None:
    """The day of a Windows FILETIME, in UTC."""
    with suppress(OverflowError):
        day = datetime.date(1601, 1, 1) + datetime.timedelta(microseconds=ticks // 10)
        return day if day.year >= 1990 else None
    return None


def from_ole_date(days: float) -> datetime.date | None:
    with suppress(OverflowError, ValueError):
        return datetime.date(1899, 12, 30) + datetime.timedelta(days=days) if days >= 2 else None
    return None


def exam_of(
    scans: Iterable[tuple[Scan, np.ndarray]], about: Details, localizer: np.ndarray | None, quality_db: list[float]
) -> Exam:
    """An exam of placed scans, each given with its lines `(bscan, 7, ascan)`, and with each B-scan's quality."""
    finished = []
    for scan, lines in scans:
        add_device_lines(scan, lines, "Heidelberg")
        if scan.geometry.circles and about.eye != "OD":  # Only a right eye's is confirmed to pass the top first.
            scan.geometry = replace(scan.geometry, origins=scan.geometry.origins | {"direction": "assumed"})
        finished.append(scan)
    scores = [score for score in quality_db if 1.5 < score < 100]
    return Exam(finished, with_quality(about, float(np.mean(scores)) if scores else None, "Q (dB)"), localizer)
