"""DICOM Height Map Segmentation (PS3.3 A.91): a frame for each surface, and in it a row for each B-scan."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from pydicom.multival import MultiValue
from pydicom.sr.coding import Code

from oct_studio.core.errors import UserError
from oct_studio.core.tissues import Tissue, top_of
from oct_studio.formats.scans.common import no_lines
from oct_studio.formats.scans.dicom import pixels
from oct_studio.formats.scans.dicom.headers import DicomFrame, Instance

SOP_CLASS = "1.2.840.10008.5.1.4.1.1.66.8"
#: The surface at the top of each tissue, from CID 4273. That list has none for the lamina's floor.
SURFACE_CODES = {
    Tissue.RNFL: Code("280677004", "SCT", "ILM - Internal limiting membrane"),
    Tissue.GCC: Code("128289", "DCM", "Outer surface of RNFL"),
    Tissue.RETINA: Code("128291", "DCM", "Outer surface of IPL"),
    Tissue.RPE: Code("128297", "DCM", "Anterior surface of the RPE"),
    Tissue.CHOROID: Code("128300", "DCM", "Outer surface of the BM"),
    Tissue.LAMINA: Code("128301", "DCM", "Surface of the choroid-sclera interface"),
    Tissue.NOISE: Code("lamina_floor", "99OCTSTUDIO", "Posterior surface of the lamina cribrosa"),
}
#: The ILM's older code, and the RPE's posterior surface, which stands for Bruch's membrane in a file without it.
_FALLBACK_CODES = {"T-AA62D": Tissue.RNFL, "128299": Tissue.CHOROID}
#: A B-scan, as the UID of its file and its frame's number there, from 1.
FrameId = tuple[str, int]


def source_uids(path: Path) -> frozenset[str]:
    """The scans that a height map was drawn on. A damaged one has none."""
    try:
        return _source_uids(path.absolute(), path.stat().st_mtime_ns, path.stat().st_size)
    except Exception:
        return frozenset()


@lru_cache(maxsize=8192)
def _source_uids(path: Path, *stamp: int) -> frozenset[str]:
    return frozenset(uid for uid, _ in _rows(Instance.read(path).frame(), 1))


def _rows(frame: DicomFrame, count: int) -> list[FrameId]:
    """The B-scan of each row. A lone source without frame numbers stands for its `count` frames in order."""
    sources = [one for item in frame.group("DerivationImageSequence") for one in item.get("SourceImageSequence") or []]
    rows = []
    for source in sources:
        numbers = source.get("ReferencedFrameNumber") or list(range(1, 1 + (count if len(sources) == 1 else 1)))
        numbers = numbers if isinstance(numbers, list | MultiValue) else [numbers]
        rows += [(str(source.ReferencedSOPInstanceUID), int(number)) for number in numbers]
    return rows


def read_lines(instance: Instance, bscans: list[FrameId], ascans: int) -> np.ndarray:
    """Surfaces `(bscan, 7, ascan)` of these B-scans, in rows. Padding lies outside the picture, and so is unknown."""
    count, rows, columns = instance.shape
    if columns != ascans or rows > len(bscans) or count > 64 * len(bscans):
        raise UserError(f"The lines in {instance.path.name} do not fit their scan.")
    heights, lines = pixels.read(instance), no_lines(len(bscans), ascans)
    place = {bscan: index for index, bscan in enumerate(bscans)}
    codes = {
        segment.SegmentNumber: segment.SegmentedPropertyTypeCodeSequence[0].CodeValue
        for segment in instance.header.SegmentSequence
    }
    tissues = {code.value: tissue for tissue, code in SURFACE_CODES.items()}
    present = {tissues.get(code) for code in codes.values()}
    tissues |= {code: tissue for code, tissue in _FALLBACK_CODES.items() if tissue not in present}
    for index in range(count):
        frame = instance.frame(index)
        segment = frame.get("SegmentIdentificationSequence", "ReferencedSegmentNumber") or index + 1
        if tissue := tissues.get(codes.get(segment, "")):
            for bscan, line in zip(_rows(frame, rows), heights[index], strict=True):
                if bscan in place:
                    lines[place[bscan], top_of(tissue)] = line
    return lines
