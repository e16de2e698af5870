"""What DICOM has no attribute for, in the Image Comments of our own files: `Assumed: direction. Unknown: date.`"""

import re
from dataclasses import replace

from pydicom.dataset import Dataset

from oct_studio.core.exam import Exam
from oct_studio.core.geometry import Origin
from oct_studio.formats.scans.common import with_quality
from oct_studio.formats.scans.dicom.headers import OUR_NAME

_SIMULATED, _NO_DATE = "Simulated eye.", "Unknown: date."


def write(exam: Exam) -> str:
    details = exam.details
    origins = exam.scans[0].geometry.origins | details.origins
    assumed = sorted(name for name, origin in origins.items() if origin == "assumed")
    sentences = {
        f"Assumed: {' '.join(assumed)}.": assumed,
        _NO_DATE: details.date is None,
        _SIMULATED: details.simulated,
        f"Quality: {details.device_quality} [{details.device_quality_scale}].": details.device_quality is not None,
    }
    return " ".join(sentence for sentence, holds in sentences.items() if holds)


def apply(exam: Exam, header: Dataset) -> None:
    """Restore what `write` said, if the file is one of ours."""
    if header.get("Manufacturer") != OUR_NAME:
        return
    text, scan, details = str(header.get("ImageComments") or ""), exam.scans[0], exam.details
    assumed = " ".join(re.findall(r"Assumed: ([\w ]*)\.", text)).split()

    def marked(names: dict[str, Origin]) -> dict[str, Origin]:
        return {name: "assumed" if name in assumed else "read" for name in names}

    scan.geometry = replace(scan.geometry, origins=marked(scan.geometry.origins))
    if length_mm := header.get("AxialLengthOfTheEye"):  # A device's scale may allow for this already. Ours does not.
        origins: dict[str, Origin] = details.origins | {"axial_length_mm": "read"}
        details = replace(details, axial_length_mm=round(length_mm, 3), origins=origins)
    if quality := re.search(r"Quality: ([\d.]+) \[(.*)\]", text):
        details = with_quality(details, float(quality[1]), quality[2])
    date = None if _NO_DATE in text else details.date
    exam.details = replace(details, date=date, simulated=_SIMULATED in text, origins=marked(details.origins))
