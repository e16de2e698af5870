"""Decide which of a layer's scans can share a trend, before any of them is aligned."""

from collections.abc import Sequence

import numpy as np

from oct_studio.core.patient import EyeRecord
from oct_studio.measure.progression import series as reasons
from oct_studio.measure.progression.scan_summary import ScanSummary
from oct_studio.measure.statistics.trends import MIN_VISITS

_LEAST_QUALITY = 0.5
#: The RNFL thins outwards, so circles and scales that differ by more than these shares are not compared.
_SAME_DIAMETER, _SAME_SCALE = 0.1, 0.02
#: Two scans whose speckle correlates this well are one.
_SAME_SPECKLE = 0.7


def in_order(scans: Sequence[ScanSummary]) -> list[ScanSummary]:
    """By date. Of one day's, the one to use comes first: that which was corrected by hand, and else the best."""
    return sorted(scans, key=lambda scan: (scan.date, not scan.is_edited, -scan.quality, scan.key))


def select(scans: Sequence[ScanSummary], record: EyeRecord) -> dict[ScanSummary, str]:
    """The reason for each of these scans, which are `in_order`, that is not in the line to be followed.

    That line is the latest that has enough visits for a verdict, or else the longest.
    """
    left_out: dict[ScanSummary, str] = {}
    originals: list[ScanSummary] = []
    for scan in scans:
        if reason := reasons.reason_by_hand(record.scans_left_out, scan.key, scan.date):
            left_out[scan] = reason
        elif scan.problem:
            left_out[scan] = reasons.UNUSABLE
        elif any(is_copy(scan, other) for other in originals):
            left_out[scan] = reasons.REPEATED
        else:
            originals.append(scan)
            if scan.date < record.start:
                left_out[scan] = reasons.BEFORE_BASELINE
            elif scan.quality < _LEAST_QUALITY:
                left_out[scan] = reasons.UNGRADABLE

    def rank(line: list[ScanSummary]) -> tuple[int, str, bool, bool, bool]:
        first, visits = line[0], min(len({scan.date for scan in line}), MIN_VISITS)
        return visits, line[-1].date, first.is_map, first.boundaries is not None, first.kind != "sectors"

    lines = lines_of([scan for scan in scans if scan not in left_out], record.pool_devices)
    followed = max(lines, key=rank, default=[])
    for line in lines:
        if line is not followed:
            left_out |= dict.fromkeys(line, _difference(line[0], followed[0], record.pool_devices))
    return left_out


def lines_of(scans: Sequence[ScanSummary], pool_devices: bool) -> list[list[ScanSummary]]:
    """Group scans of one kind, scale and device."""
    lines: list[list[ScanSummary]] = []
    for scan in scans:
        if line := next((line for line in lines if not _difference(scan, line[0], pool_devices)), None):
            line.append(scan)
        else:
            lines.append([scan])
    return lines


def one_a_day(line: Sequence[ScanSummary], measure: str) -> list[ScanSummary]:
    """The first of each day's scans that gives this mean."""
    return list({scan.date: scan for scan in reversed(line) if measure in scan.means_um}.values())[::-1]


def _difference(scan: ScanSummary, other: ScanSummary, pool_devices: bool) -> str:
    """Why two scans cannot share a trend; empty if they can."""
    if not pool_devices and scan.device.casefold() != other.device.casefold():
        return reasons.OTHER_DEVICE
    is_other_circle = scan.kind == "circle" and not np.isclose(scan.size_mm[0], other.size_mm[0], _SAME_DIAMETER)
    if _pattern(scan) != _pattern(other) or is_other_circle:
        return reasons.OTHER_KIND
    return "" if np.isclose(scan.magnification, other.magnification, _SAME_SCALE) else reasons.OTHER_SCALE


def _pattern(scan: ScanSummary) -> tuple[str, bool]:
    """An imported map is not a cube's, and a circle that is read from radials is not a circle scan."""
    return scan.kind, scan.boundaries is not None


def is_copy(scan: ScanSummary, other: ScanSummary) -> bool:
    """Whether two summaries are of one scan, whatever its date, and however its format has rounded or scaled it."""
    first, second = scan.sample, other.sample
    if scan.kind != other.kind or first is None or second is None or bool(scan.labeller) != bool(other.labeller):
        return False
    if scan.labeller:
        if first.any() and np.array_equal(first, second):
            return True
        is_alike = first @ second > _SAME_SPECKLE * np.linalg.norm(first) * np.linalg.norm(second)
        return bool(is_alike and _has_same_thickness(scan, other))
    measured = (first > 0) & (second > 0)
    first, second = first[measured], second[measured]
    is_whole = any(np.array_equal(a, f(b)) for a, b in ((first, second), (second, first)) for f in (np.rint, np.floor))
    return bool(measured.any() and (is_whole or np.allclose(first, second, 1e-3, 0.051)))


def _has_same_thickness(scan: ScanSummary, other: ScanSummary) -> bool:
    if scan.thickness_um.shape != other.thickness_um.shape:
        return False
    apart = scan.thickness_um - other.thickness_um
    return bool(np.isfinite(apart).any() and np.nanmean(np.abs(apart)) < 2)
