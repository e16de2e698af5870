"""Write TIFF with its scale, as ImageJ reads it."""

from typing import BinaryIO

import numpy as np

from oct_studio.formats.scans.stated import StatedFacts


def write(array: np.ndarray, stated: StatedFacts, file: BinaryIO) -> None:
    """A stack of B-scans, or a map whose size and layer are stated. A spacing that is unknown is written as 1."""
    import tifffile

    facts = stated.facts
    if facts.size_mm:
        width_um, height_um = (1000 * mm / pixels for mm, pixels in zip(facts.size_mm, array.shape[::-1], strict=True))
    else:
        width_um, height_um = facts.lateral_um or 1, facts.axial_um or 1
    metadata = {"axes": "ZYX"[-array.ndim :], "unit": "um", "spacing": facts.bscan_um or 1, "Info": stated.note}
    is_for_imagej = array.dtype in (np.uint8, np.uint16, np.float32)
    resolution = 1 / width_um, 1 / height_um
    tifffile.imwrite(
        file,
        array,
        photometric="minisblack",
        imagej=is_for_imagej,
        resolution=resolution,
        resolutionunit="NONE",
        metadata=metadata,
    )
