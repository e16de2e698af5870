"""DICOM Ophthalmic Visual Field Static Perimetry Measurements (PS3.3 C.8.26)."""

import datetime
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset

from oct_studio.core.errors import UserError, plain
from oct_studio.core.field import NOT_SEEN_DB, VisualField
from oct_studio.formats.fields.points import STANDARD_STIMULUS, arrange
from oct_studio.formats.scans.common import details

PERIMETRY = "1.2.840.10008.5.1.4.1.1.80.1"
_VFI, _HEMIFIELD_TEST, _BLUE_ON_YELLOW = "111852", "111855", "111816"
#: SNOMED CT's code for white, and the older SNOMED RT one.
_WHITE = ("371251000", "G-A12B")
_SIZE_III_DEG2, _BACKGROUND_CD_M2 = 0.146, 10


def read(path: Path) -> VisualField:
    try:
        with warnings.catch_warnings(action="ignore"):
            return _field(pydicom.dcmread(path, stop_before_pixels=True))
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"This DICOM is damaged: {plain(error)[:120]}.") from error


def _first(dataset: Dataset, sequence: str) -> Dataset:
    return (dataset.get(sequence) or [Dataset()])[0]


def _value(dataset: Dataset, name: str) -> float:
    value = dataset.get(name)
    return np.nan if value in (None, "") else float(value)


def _date(header: Dataset, *names: str) -> datetime.date | None:
    for name in names:
        with suppress(ValueError):
            return datetime.date.fromisoformat(str(header.get(name) or "")[:8])
    return None


def _rate(item: Dataset, errors: str, trials: str, estimate: str = "") -> float | None:
    """From the perimeter's estimate, which is in percent, or else from its catch trials."""
    estimated = _value(item, estimate) / 100 if estimate else np.nan
    counted = _value(item, errors) / (_value(item, trials) or np.nan)
    return next((round(rate, 4) for rate in (estimated, counted) if 0 <= rate <= 1), None)


def _printed(header: Dataset) -> dict[str, Any]:
    results = _first(header, "ResultsNormalsSequence")
    numbers = {
        "md_db": _value(results, "GlobalDeviationFromNormal"),
        "psd_db": _value(results, "LocalizedDeviationFromNormal"),
    }
    words = {}
    for index in header.get("VisualFieldGlobalResultsIndexSequence") or []:
        observation = _first(index, "DataObservationSequence")
        code = _first(observation, "ConceptNameCodeSequence").get("CodeValue")
        if code == _VFI:
            numbers["vfi"] = _value(observation, "NumericValue")
        elif code == _HEMIFIELD_TEST and (meaning := _first(observation, "ConceptCodeSequence").get("CodeMeaning")):
            words["hemifield"] = str(meaning).lower()
    return {**{name: round(value, 2) for name, value in numbers.items() if np.isfinite(value)}, **words}


def _check_stimulus(header: Dataset) -> None:
    """Refuse a test to which the normal values do not apply."""
    unusual = []
    if any(code.get("CodeValue") == _BLUE_ON_YELLOW for code in header.get("PerformedProtocolCodeSequence") or []):
        unusual.append("is blue-on-yellow")
    for part, name in (("stimulus", "Stimulus"), ("background", "BackgroundIllumination")):
        colour = _first(header, f"{name}ColorCodeSequence")
        meaning = str(colour.get("CodeMeaning") or "coloured").lower()
        if colour and colour.get("CodeValue") not in _WHITE and meaning != "white":
            unusual.append(f"has a {meaning} {part}")
    # A value that is absent or 0 says nothing.
    area, luminance = _value(header, "StimulusArea"), _value(header, "BackgroundLuminance")
    if area > 0 and abs(area / _SIZE_III_DEG2 - 1) > 0.3:
        unusual.append(f"has a stimulus of {area:.2g} square degrees")
    if luminance > 0 and abs(luminance / _BACKGROUND_CD_M2 - 1) > 0.3:
        unusual.append(f"has a background of {luminance:.3g} cd/m²")
    if unusual:
        raise UserError(f"This test {' and '.join(unusual[:2])}. {STANDARD_STIMULUS}")


def _field(header: Dataset) -> VisualField:
    if header.get("SOPClassUID") != PERIMETRY or not header.get("VisualFieldTestPointSequence"):
        raise UserError("This DICOM holds no static perimetry measurements.")
    _check_stimulus(header)
    side = header.get("MeasurementLaterality") or header.get("Laterality")
    examined = _date(header, "PerformedProcedureStepStartDate", "SeriesDate", "StudyDate")
    about = details(None, side, header.get("PatientID"), examined, _date(header, "PatientBirthDate"))
    if about.eye is None:
        raise UserError("This test is not of one named eye.")
    x, y, threshold, deviation = np.array(
        [
            (
                _value(point, "VisualFieldTestPointXCoordinate"),
                _value(point, "VisualFieldTestPointYCoordinate"),
                NOT_SEEN_DB if point.get("StimulusResults") == "NOT SEEN" else _value(point, "SensitivityValue"),
                _value(_first(point, "VisualFieldTestPointNormalsSequence"), "AgeCorrectedSensitivityDeviationValue"),
            )
            for point in header.VisualFieldTestPointSequence
        ]
    ).T
    if not any("SensitivityValue" in point for point in header.VisualFieldTestPointSequence):
        raise UserError("This is a screening test, without thresholds.")
    # Right and up are positive in either eye.
    pattern, values = arrange(np.column_stack([-x if about.eye == "OS" else x, y]), threshold, deviation)
    fixation, trials = _first(header, "FixationSequence"), _first(header, "VisualFieldCatchTrialSequence")
    stated_age = str(header.get("PatientAge") or "")
    return VisualField(
        pattern,
        values[0],
        values[1],
        about.eye,
        about.patient,
        float(stated_age[:3]) if about.age is None and stated_age.endswith("Y") else about.age,
        about.date,
        fixation_losses=_rate(fixation, "PatientNotProperlyFixatedQuantity", "FixationCheckedQuantity"),
        false_positives=_rate(
            trials, "FalsePositivesQuantity", "PositiveCatchTrialsQuantity", "FalsePositivesEstimate"
        ),
        false_negatives=_rate(
            trials, "FalseNegativesQuantity", "NegativeCatchTrialsQuantity", "FalseNegativesEstimate"
        ),
        printed=_printed(header) if len(x) < 76 else {},  # A 30-2's indices are not those of its 24-2.
    )
