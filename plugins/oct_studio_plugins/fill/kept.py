"""What the plugin keeps with an exam, for the job and the window alike."""

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan, ThicknessMap
from oct_studio.core.finding import Finding
from oct_studio.measure.structure import maps

RESULT, PAINTED = "fill", "fill_painted"
NO_MAP = "Filling needs a thickness map, or a raster scan whose scale is known."


def map_to_fill(exam: Exam) -> ThicknessMap | None:
    """The RNFL's map or, without one, the GCC's."""
    return maps.map_of(exam, "rnfl") or maps.map_of(exam, "gcc")


def directions_known(exam: Exam, thickness_map: ThicknessMap) -> tuple[bool, bool]:
    """Whether the map's top is known to be superior, and whether it is known which side is temporal."""
    source, eye = maps.source_of(exam, thickness_map.layer), exam.details.eye
    if isinstance(source, Scan):
        return source.geometry.knows_superior(eye), source.geometry.knows_temporal(eye)
    return True, eye is not None


def _in_scan_order(exam: Exam, marks: np.ndarray) -> np.ndarray:
    """To or from the order of the B-scans, so that marks stay on their tissue if the scan's direction is corrected."""
    source = maps.source_of(exam) or maps.source_of(exam, "gcc")
    ends = source.geometry.line_ends if isinstance(source, Scan) else None
    return marks[::-1] if ends is not None and ends[-1, 0, 1] < ends[0, 0, 1] else marks


def painted_on(exam: Exam) -> np.ndarray | None:
    """int8, in the map's shape: 1 where the user marked an artifact, and -1 where they marked the map as sound."""
    marks = exam.findings[PAINTED].arrays.get("marks") if PAINTED in exam.findings else None
    return None if marks is None else _in_scan_order(exam, marks)


def as_painted(exam: Exam, marks: np.ndarray | None) -> dict[str, Finding]:
    """The findings that keep these marks with the exam."""
    arrays = {} if marks is None or not marks.any() else {"marks": _in_scan_order(exam, marks).astype(np.int8)}
    return {PAINTED: Finding(arrays=arrays)}


def overruled(mask: np.ndarray, painted: np.ndarray | None, thickness_map: ThicknessMap) -> np.ndarray:
    """A mask of artifacts with the user's marks on it. A pixel without data cannot be marked as sound."""
    if painted is None:
        return mask
    if painted.shape != mask.shape:
        raise UserError("The painted mask does not have the shape of the map. Clear it, and paint again.")
    return np.asarray(np.where(painted == 0, mask, painted > 0) | np.isnan(thickness_map.measured_um))
