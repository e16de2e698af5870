"""DICOM Ophthalmic Thickness Map (PS3.3 A.67)."""

import numpy as np
from pydicom.dataset import Dataset
from pydicom.uid import OphthalmicThicknessMapStorage

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, ThicknessMap
from oct_studio.core.facts import Facts
from oct_studio.formats.scans.common import with_quality
from oct_studio.formats.scans.dicom import headers, pixels
from oct_studio.formats.scans.dicom.headers import Instance

_ABSOLUTE_THICKNESS, _RNFL, _GANGLION_CELL_COMPLEX = "111930", "111925", "111926"
_UM_PER = {"um": 1.0, "mm": 1000.0}


def _code(dataset: Dataset, name: str) -> Dataset:
    return (dataset.get(name) or [Dataset()])[0]


def needs_facts(instance: Instance) -> bool:
    """Whether it is a map whose layer or size the user must state."""
    code = _code(instance.header, "RetinalThicknessDefinitionCodeSequence").get("CodeValue")
    is_open = code in (None, _GANGLION_CELL_COMPLEX) or (code == _RNFL and not instance.header.get("PixelSpacing"))
    return is_open and instance.header.get("SOPClassUID") == OphthalmicThicknessMapStorage


def read(instance: Instance, facts: Facts) -> Exam:
    """`facts` give the layer where the file leaves it open."""
    header = instance.header
    if _code(header, "OphthalmicThicknessMapTypeCodeSequence").get("CodeValue") != _ABSOLUTE_THICKNESS:
        raise UserError("This DICOM map shows deviations from a device's normals, not thickness.")
    definition = _code(header, "RetinalThicknessDefinitionCodeSequence")
    code = definition.get("CodeValue")
    if code not in (None, _RNFL, _GANGLION_CELL_COMPLEX):
        raise UserError(f"This DICOM map is of {definition.get('CodeMeaning')}, not of the RNFL or GCL+IPL.")
    if code == _GANGLION_CELL_COMPLEX and facts.layer != "gcc":
        raise UserError(
            "A map of the ganglion cell complex may include the RNFL. It opens only as GCL+IPL, if it is that."
        )
    if (layer := "rnfl" if code == _RNFL else facts.layer) is None:
        raise UserError("This DICOM map does not name its layer. Give --layer rnfl or --layer gcc.")

    thickness_um = _in_um(pixels.read(instance)[0], _code(header, "RealWorldValueMappingSequence"))
    # We see the fundus with the patient's left to the right, and their feet below.
    along_rows, down_columns = header.get("PatientOrientation") or "LF"
    if along_rows[0] not in "LR" or down_columns[0] not in "FH":
        raise UserError("This DICOM map is turned on its side.")
    thickness_um = thickness_um[:: -1 if down_columns[0] == "H" else 1, :: -1 if along_rows[0] == "R" else 1]
    if spacing := header.get("PixelSpacing"):
        size_mm = float(spacing[1]) * header.Columns, float(spacing[0]) * header.Rows
    elif facts.size_mm:
        size_mm = facts.size_mm
    else:
        raise UserError("This DICOM map does not give its size. Give --size-mm WIDTH HEIGHT.")
    rating = _code(header, "OphthalmicThicknessMapQualityRatingSequence")
    scale = _code(rating, "ConceptNameCodeSequence").get("CodeMeaning") or "Quality rating"
    about = with_quality(headers.details_of(instance.frame()), rating.get("NumericValue"), str(scale))
    return Exam(details=about, maps=[ThicknessMap(np.ascontiguousarray(thickness_um), size_mm, layer)])


def _in_um(stored: np.ndarray, mapping: Dataset) -> np.ndarray:
    """A stored value that the mapping does not cover is no data."""
    unit = _code(mapping, "MeasurementUnitsCodeSequence").get("CodeValue")
    if unit not in _UM_PER:
        raise UserError("This DICOM map does not say how its pixels turn into µm.")
    first, last = mapping.RealWorldValueFirstValueMapped, mapping.RealWorldValueLastValueMapped
    if "RealWorldValueLUTData" in mapping:
        values = np.array(mapping.RealWorldValueLUTData).take(stored.astype(int) - first, mode="clip")
    else:
        values = stored * float(mapping.RealWorldValueSlope) + float(mapping.RealWorldValueIntercept)
    return np.where((stored >= first) & (stored <= last), values * _UM_PER[unit], 0).astype(np.float32)
